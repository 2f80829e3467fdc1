/*-------------------------------------------------------------------------
 *
 * memory_account.h
 *	  What the files that enforce the limits on memory share.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/memory_account.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef MEMORY_ACCOUNT_H
#define MEMORY_ACCOUNT_H

#include "lib/ilist.h"
#include "port/atomics.h"
#include "utils/memory_gauge.h"

/* How far a session may go past a limit on its way to an interrupt check */
#define MEMORY_SLACK	((int64) 1024 * 1024)

/* What has been decided about the largest session */
typedef enum MemoryVerdict
{
	VERDICT_NONE,
	VERDICT_CANCEL,				/* it is to raise an error */
	VERDICT_CANCELED,			/* it has, and is to shrink */
	VERDICT_TERMINATE,			/* it is to end */
} MemoryVerdict;

/*
 * A child thread's memory, in bytes.  Where a field speaks of the session, that
 * includes parallel workers, and only the leader's field is used.
 */
typedef struct MemoryAccount
{
	/* The owner writes these without a lock.  The postmaster may raise two. */
	pg_atomic_uint64 held;		/* when last counted, with what it asked for */
	pg_atomic_uint64 session_limit; /* or 0 */
	pg_atomic_uint64 landing;	/* granted, but perhaps not yet resident */
	pg_atomic_uint64 landed_by; /* when that is taken to be resident */

	/* The owner and its parallel workers write these. */
	pg_atomic_uint64 workers_held;
	pg_atomic_uint64 peak;		/* of the session */

	/* Has the owner been signaled? */
	pg_atomic_uint32 alerted;

	/* The rest is protected by the accounts' lock, but for reading "verdict". */
	pg_atomic_uint32 verdict;	/* a MemoryVerdict */
	int64		verdict_bytes;	/* the session's size at the verdict */
	int64		last_bytes;		/* and when the deadline was set */
	int64		passed_at;		/* the time of the verdict */
	int64		deadline;		/* for giving memory back; 0 if it will not */
	MemoryReading reason;

	pid_t		pid;			/* 0 if the account is not open */
	bool		stoppable;		/* may it get a verdict? */
	struct MemoryAccount *leader;	/* itself, unless it is a parallel worker */
	int64		tally;			/* see TallyMemoryAccounts() */
	dlist_node	link;

	/* The owner's thread-local counters */
	const volatile size_t *context_bytes;
	const volatile ssize_t *heap_bytes;
	const volatile int64 *shared_bytes;
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
MemoryAccount;

/* memory_account.c */
extern PGDLLIMPORT session_local MemoryAccount *MyMemoryAccount;
extern PGDLLIMPORT session_local int64 SharedBytesHeld;

extern dlist_head *LockMemoryAccounts(void);
extern void UnlockMemoryAccounts(void);
extern void CountSharedBytes(int64 change);
extern int64 AllSharedBytesHeld(void);
extern int64 MyBytesHeld(void);
extern int64 PublishBytesHeld(int64 held);
extern void RecordMemoryPeak(int64 held, int64 session_held);
extern void TallyMemoryAccounts(bool with_requests);
extern void AlertMemoryAccount(MemoryAccount *account);
extern void AuditMemoryAccounts(void);

/* memory_pressure.c */
extern bool AdmitUnderTotalLimit(const MemoryRequest *request, int64 held, MemoryReading *reason);
extern void WaitForMemoryRelief(void);
extern bool AdmitLoginUnderTotalLimit(MemoryReading *reason);

/* memory_verdict.c */
typedef enum MemoryRelief
{
	RELIEF_NOT_NEEDED,			/* there is room */
	RELIEF_FROM_CALLER,			/* the caller's session is the largest */
	RELIEF_COMING,				/* another has been told to give way */
	RELIEF_NONE,				/* no session can give way */
} MemoryRelief;

extern PGDLLIMPORT pg_global int MemoryGraceMs;

extern int64 MemoryClock(void);
extern void AlertLargeSessions(void);
extern pid_t LargestMemoryAccount(void);
extern MemoryRelief StopLargestSession(pid_t expected, const MemoryReading *reason, bool refusable);
extern MemoryVerdict ReviewMyVerdict(bool idle, MemoryReading *reason);
extern void NoteMemoryError(const MemoryReading *reason, int64 refused);

/* No session that is smaller than this is stopped for the server's sake. */
#define SMALL_SESSION_BYTES		((int64) 4 * 1024 * 1024)

/* memory_report.c */
pg_noreturn extern void ReportSessionMemoryLimit(const char *context_name, int64 request);
pg_noreturn extern void ReportTotalMemoryLimit(int elevel, const MemoryReading *reason,
											   const char *context_name, int64 request);
pg_noreturn extern void ReportRefusedLogin(const MemoryReading *reason);
extern void DumpContextsSparingly(void);

#endif							/* MEMORY_ACCOUNT_H */
