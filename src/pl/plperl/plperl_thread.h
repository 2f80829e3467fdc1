/*-------------------------------------------------------------------------
 *
 * plperl_thread.h
 *	  What PL/Perl needs when backends are threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plperl/plperl_thread.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLPERL_THREAD_H
#define PLPERL_THREAD_H

#include "plperl.h"

extern PerlInterpreter *plperl_thread_new_interp(Perl_ppaddr_t safe_require);
extern void plperl_thread_finish_interp(pTHX);
extern void plperl_thread_restrict(pTHX);
extern void plperl_thread_free_interps(void);

#endif							/* PLPERL_THREAD_H */
