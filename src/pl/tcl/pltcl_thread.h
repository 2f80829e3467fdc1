/*-------------------------------------------------------------------------
 *
 * pltcl_thread.h
 *	  What PL/Tcl needs when backends are threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/tcl/pltcl_thread.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLTCL_THREAD_H
#define PLTCL_THREAD_H

#include <tcl.h>

/* in pltcl_environ.c */
extern bool pltcl_tie_environment(Tcl_Interp *interp);

/* in pltcl_thread.c */
extern void pltcl_init_thread(Tcl_NotifierProcs *notifier);
extern bool pltcl_confine_interp(Tcl_Interp *interp);
extern void pltcl_end_thread(Tcl_Interp *hold_interp);

extern void pltcl_create_command(Tcl_Interp *interp, const char *name,
								 Tcl_ObjCmdProc *proc);
extern int	pltcl_eval(Tcl_Interp *interp, Tcl_Obj *script, int flags);

#endif							/* PLTCL_THREAD_H */
