/*-------------------------------------------------------------------------
 *
 * thread_crash.h
 *	  Stopping every thread at once, and telling the supervisor why.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/thread_crash.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_CRASH_H
#define THREAD_CRASH_H

#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/bgworker.h"

/* What a thread needs for an alternate signal stack */
#define CRASH_STACK_SIZE	(64 * 1024)

/*
 * Who brought the server process down.  This is in memory that the supervisor
 * shares, and only the first thread to give up fills it in.
 */
typedef struct CrashRecord
{
	pg_atomic_uint32 pid;		/* of the culprit, or 0 if unknown */
	int			status;			/* wait status it would have had as a process */
	bool		deliberate;		/* the postmaster did it, and has logged why */
	BackendType type;			/* B_INVALID for the postmaster */
	char		bgw_type[BGW_MAXLEN];
} CrashRecord;

/* In the supervisor */
extern void InitCrashRecord(void);
extern char *TakeCrashRecord(CrashRecord *record);

/* In the server process */
extern void SetCrashIdentity(BackendType type, void *stack);
extern bool ThreadsAreQuitting(void);
pg_noreturn extern void CrashOnSignal(int signo);
pg_noreturn extern void QuitAllThreads(int signo);

#endif							/* THREAD_CRASH_H */
