/*-------------------------------------------------------------------------
 *
 * thread_fault.h
 *	  Deciding whether SIGSEGV and its kin go to a handler or end the server.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/thread_fault.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_FAULT_H
#define THREAD_FAULT_H

extern bool IsFaultSignal(int signo);

/* For the process's action */
extern void InstallFaultHandlers(void);
extern void RemoveFaultHandler(int signo);

/* For this thread's handler */
extern void SetFaultHandler(int signo, pqsigfunc handler);
extern pqsigfunc GetFaultHandler(int signo);

/* For a library whose handler is to get the SIGABRT that it causes */
extern int	pg_raise(int signo);
pg_noreturn extern void pg_abort(void);
pg_noreturn extern void pg_assert_fail(const char *assertion, const char *file,
									   unsigned int line, const char *function);

#endif							/* THREAD_FAULT_H */
