/*-------------------------------------------------------------------------
 *
 * thread_signal.h
 *	  Receiving signals in threads, and the timer that sends SIGALRM.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/thread_signal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_SIGNAL_H
#define THREAD_SIGNAL_H

#include <signal.h>
#include <sys/time.h>

/* in src/port/pqsignal.c */
extern pqsigfunc pqsignal_get_handler(int signo);

extern void InitThreadSignals(void);
extern void RouteSignalToThreads(int signo);
extern void LogIgnoredSignals(void);

#ifdef USE_THREADED_SERVER
extern bool SignalIsForProcess(const siginfo_t * info);
extern void IgnoreSignalForProcess(const siginfo_t * info);
#endif

extern int	SetThreadTimer(const struct itimerval *value);
extern void DeleteThreadTimer(void);

#endif							/* THREAD_SIGNAL_H */
