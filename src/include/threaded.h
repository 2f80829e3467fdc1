/*-------------------------------------------------------------------------
 *
 * threaded.h
 *	  What code outside the threading modules needs to know about threads.
 *
 * miscadmin.h includes this file.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/threaded.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREADED_H
#define THREADED_H

/* GUC variable: should the postmaster run its children as threads? */
extern PGDLLIMPORT postmaster_guc bool multithreaded;

/*
 * IsThreadedServer is true in every thread of the process that holds the
 * postmaster's loop and its children.  It is false in the supervisor, in the
 * logger, in single-user mode, and whenever children are forked.
 *
 * Where threads are not supported it is a constant, and the functions that
 * are called only under it do not exist.
 */
#ifdef USE_THREADED_SERVER
extern PGDLLIMPORT static_singleton pid_t ThreadedServerPid;

#define IsThreadedServer	(ThreadedServerPid != 0)
#define DEFAULT_MULTITHREADED	VARIABLES_ANNOTATED
#else
#define IsThreadedServer	false
#define DEFAULT_MULTITHREADED	false
#endif

/* True in the threads that stand in for the postmaster's child processes */
#define IsChildThread		(IsThreadedServer && IsUnderPostmaster)

extern pid_t pg_getpid(void);
extern int	pg_kill(pid_t pid, int signo);

extern void on_thread_exit(void (*callback) (void *arg), void *arg);

#endif							/* THREADED_H */
