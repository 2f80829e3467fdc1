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

/*
 * Before 5.32, Perl keeps tables for regular expressions in global variables,
 * and frees them with the interpreter that made them.
 */
#if defined(USE_THREADED_SERVER) && PERL_VERSION_GE(5, 32, 0) && \
	defined(USE_ITHREADS) && defined(USE_THREAD_SAFE_LOCALE) && !defined(MYMALLOC)
#define PLPERL_USE_THREADS 1
#endif

/* in plperl_environ.c */
extern int	plperl_thread_parse(PerlInterpreter *my_perl, XSINIT_t xsinit,
								int argc, char **argv);

/* in plperl_imports.c */
extern void plperl_bind_imports(void);
extern void plperl_watch_signals(pTHX);
extern void plperl_ignore_signals(void);
pg_noreturn extern void plperl_exit_session(int status);

/* in plperl_thread.c */
extern PerlInterpreter *plperl_thread_new_interp(Perl_ppaddr_t safe_require);
extern void plperl_thread_finish_interp(pTHX);
extern void plperl_thread_restrict(pTHX);
extern void plperl_thread_free_interps(void);

#endif							/* PLPERL_THREAD_H */
