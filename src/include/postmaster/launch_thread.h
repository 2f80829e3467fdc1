/*-------------------------------------------------------------------------
 *
 * launch_thread.h
 *	  Starting and ending the threads that stand in for child processes.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/launch_thread.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LAUNCH_THREAD_H
#define LAUNCH_THREAD_H

#include "libpq/libpq-be.h"
#include "miscadmin.h"

/* The part of a child's start that is the same for a process and a thread */
extern void PostmasterChildMain(BackendType child_type, int child_slot,
								const void *startup_data, size_t startup_data_len,
								const ClientSocket *client_sock);

/* In the postmaster */
extern pid_t LaunchChildThread(BackendType child_type, int child_slot,
							   const void *startup_data, size_t startup_data_len,
							   const ClientSocket *client_sock);
extern bool ChildThreadHasEnded(void);
extern pid_t ReapChildThread(int *exitstatus);
extern int	CountChildThreads(void);

/* In a child thread */
extern ssize_t ChildThreadStackLimit(void);
pg_noreturn extern void ExitChildThread(int code);

/* Anywhere */
#ifdef USE_THREADED_SERVER
extern bool StartupRandom(void *buf, size_t len);
#else
#define StartupRandom(buf, len) pg_strong_random(buf, len)
#endif

#endif							/* LAUNCH_THREAD_H */
