/*-------------------------------------------------------------------------
 *
 * memory_limit.c
 *	  Holding a session to session_memory_limit and total_memory_limit.
 *
 * A memory context pays for each block out of a thread-local credit, and comes here
 * when that has run out.  The other files are:
 *
 *	memory_account.c	what each thread holds, for others to read
 *	memory_pressure.c	when to measure the server, and waiting for room
 *	memory_verdict.c	choosing the session to stop
 *	memory_gauge.c		the kernel's figures, and the limits that follow
 *	memory_cgroup.c		the limits of the control group
 *	memory_report.c		the messages
 *
 * Errors at an allocation are rare, and so the code that cleans up after them is
 * little tested.  A session that is just past a limit therefore gets its block, and
 * raises the error at the next CHECK_FOR_INTERRUPTS().  Only a block that would take
 * it well past is refused, which to the context is as if malloc() had failed.
 *
 * Processes have no account, and no limits.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_limit.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memory_limit.h"

/* GUC parameters */
session_local int session_memory_limit = 0;
session_local int total_memory_limit = -1;

#ifdef USE_THREADED_SERVER

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/memory_account.h"
#include "utils/memutils.h"

/* Freeing earns no credit, so this also bounds the error in a session's peak. */
#define FULL_CREDIT		(64 * 1024)

/* No system has so much, and our sums must not overflow. */
#define MAX_REQUEST		((uint64) NO_MEMORY_LIMIT / 1024)

/* What a session is doing, which decides how far past its limit it can go */
typedef enum SessionWork
{
	WORK_EXECUTING,
	WORK_UNKNOWN,				/* such as parsing; it may turn out to be
								 * either */
	WORK_RELEASING,				/* a statement that gets it back under the
								 * limit */
} SessionWork;

typedef enum Refusal
{
	REFUSAL_NONE,
	REFUSAL_SESSION_LIMIT,
	REFUSAL_TOTAL_LIMIT,
} Refusal;

session_local ssize_t MemoryCredit;

static session_local volatile sig_atomic_t interrupt_pending;

/* Have we set ProcDiePending?  That cannot be taken back. */
static session_local volatile sig_atomic_t dying;

/* Why the latest request was refused, if it was */
static session_local Refusal refusal;
static session_local int64 refused_size;
static session_local MemoryReading refusal_reason;

/*
 * A session can be far past its limit through no allocation that we could refuse,
 * as when the limit is lowered.  This is how much it then holds, or else 0.
 */
static session_local int64 excused_bytes;
static session_local int64 seen_limit;

/*
 * Is this a session that could deal with an error now?
 *
 * Commit and abort hold off interrupts, and so does an LWLock.  The commit of a
 * subtransaction does not, but it has left the state of being in progress.
 */
static bool
can_take_error(bool even_if_held_off)
{
	return MyMemoryAccount->stoppable && IsNormalProcessingMode() &&
		CritSectionCount == 0 && (InterruptHoldoffCount == 0 || even_if_held_off) &&
		!proc_exit_inprogress && !ErrorIsInProgress() &&
		(IsTransactionState() || !IsTransactionOrTransactionBlock() || IsAbortedTransactionBlockState());
}

static SessionWork
current_work(void)
{
	if (IsAbortedTransactionBlockState())
		return WORK_RELEASING;
	if (ActivePortal == NULL)
		return AmRegularBackendProcess() ? WORK_UNKNOWN : WORK_EXECUTING;

	switch (ActivePortal->commandTag)
	{
		case CMDTAG_CLOSE_CURSOR:
		case CMDTAG_CLOSE_CURSOR_ALL:
		case CMDTAG_COMMIT:
		case CMDTAG_COMMIT_PREPARED:
		case CMDTAG_DEALLOCATE:
		case CMDTAG_DEALLOCATE_ALL:
		case CMDTAG_DISCARD_ALL:
		case CMDTAG_DISCARD_PLANS:
		case CMDTAG_DISCARD_SEQUENCES:
		case CMDTAG_DISCARD_TEMP:
		case CMDTAG_PREPARE_TRANSACTION:
		case CMDTAG_RESET:
		case CMDTAG_ROLLBACK:
		case CMDTAG_ROLLBACK_PREPARED:
		case CMDTAG_SET:
			return WORK_RELEASING;
		default:
			return WORK_EXECUTING;
	}
}

/*
 * Return this session's limit, or 0, given what it holds.  Autovacuum has settings
 * of its own, and must not be kept from ever finishing.
 */
static inline int64
current_limit(int64 session_held)
{
	int64		limit = (int64) session_memory_limit * 1024;

	if (limit != 0 && AmAutoVacuumWorkerProcess())
		return 0;
	if (unlikely(limit != seen_limit))
	{
		seen_limit = limit;
		excused_bytes = session_held;
		pg_atomic_write_u64(&MyMemoryAccount->session_limit, limit);
	}
	excused_bytes = Min(excused_bytes, session_held);
	return limit;
}

/*
 * How much can a session hold before an allocation is refused?  One that has
 * hoarded up to its limit must still be able to parse and run DISCARD ALL.
 */
static int64
hard_limit(int64 limit, SessionWork work)
{
	if (work == WORK_EXECUTING)
		return limit + MEMORY_SLACK;
	return Max(limit, excused_bytes) + (work == WORK_UNKNOWN ? 2 : 3) * MEMORY_SLACK;
}

/*
 * Decide on a request, and renew the credit.  Raises no error.
 */
static pg_attribute_always_inline bool
admit(const MemoryRequest *request)
{
	int64		held = MyBytesHeld();
	int64		wanted;
	int64		limit;

	MemoryCredit = FULL_CREDIT;
	refusal = REFUSAL_NONE;
	pg_atomic_write_u64(&MyMemoryAccount->landing, 0);
	wanted = PublishBytesHeld(held + request->size);
	limit = current_limit(wanted - request->size);

	if (unlikely(limit != 0 && wanted > limit))
	{
		MemoryCredit = 0;
		if (current_work() == WORK_EXECUTING)
			interrupt_pending = InterruptPending = true;
	}

	/* Segments are made with a lock held, by callers that expect an error. */
	if (can_take_error(request->shared))
	{
		(void) ReviewMyVerdict(false, &refusal_reason);

		if (limit != 0 && wanted > limit && wanted > hard_limit(limit, current_work()))
			refusal = REFUSAL_SESSION_LIMIT;
		else if (!AdmitUnderTotalLimit(request, held, &refusal_reason))
			refusal = REFUSAL_TOTAL_LIMIT;
	}

	if (likely(refusal == REFUSAL_NONE))
	{
		RecordMemoryPeak(held + request->size, wanted);
		return true;
	}

	/* The next request must come here, to forget this refusal. */
	MemoryCredit = 0;
	refused_size = request->size;
	(void) PublishBytesHeld(held);
	return false;
}

/*
 * The slow path of MayTakeMemory().
 */
bool
AdmitPrivateMemory(size_t size, size_t touched)
{
	MemoryRequest request = {.size = Min(size, MAX_REQUEST),.touched = Min(touched, MAX_REQUEST)};

	if (MyMemoryAccount != NULL)
		return admit(&request);
	MemoryCredit = FULL_CREDIT;
	return true;
}

/*
 * Raise the error for the request that has just been refused.
 */
pg_noreturn static void
report_refusal(const char *context_name)
{
	Refusal		kind = refusal;

	refusal = REFUSAL_NONE;
	if (kind == REFUSAL_SESSION_LIMIT)
		ReportSessionMemoryLimit(context_name, refused_size);

	NoteMemoryError(&refusal_reason, refused_size);
	ReportTotalMemoryLimit(ERROR, &refusal_reason, context_name, refused_size);
}

/*
 * A memory context calls this when it has got no block.  If that is because of a
 * limit, we raise the error.  Otherwise the caller must.
 */
void
ReportAllocationFailure(const char *context_name)
{
	if (refusal != REFUSAL_NONE)
		report_refusal(context_name);

	if (IsThreadedServer)
		DumpContextsSparingly();
	else
		MemoryContextStats(TopMemoryContext);
}

/*
 * Count a segment of dynamic shared memory that this thread is about to make for a
 * query, or raise an error.
 */
void
ChargeSharedMemory(size_t size)
{
	MemoryRequest request = {.size = Min(size, MAX_REQUEST),.shared = true};

	if (MyMemoryAccount == NULL)
		return;

	request.touched = request.size;
	if (!admit(&request))
		report_refusal(NULL);
	CountSharedBytes(request.size);
}

/*
 * Undo that.
 */
void
RefundSharedMemory(size_t size)
{
	if (MyMemoryAccount != NULL)
		CountSharedBytes(-(int64) Min(size, MAX_REQUEST));
}

/*
 * Called during InitPostgres(), once the user is known.  The limits take effect
 * when that is over.  Auxiliary threads never come here, and so are exempt.
 */
void
ImposeMemoryLimits(bool am_superuser)
{
	MemoryReading reason;

	if (MyMemoryAccount == NULL ||
		!(AmRegularBackendProcess() || AmWalSenderProcess() || AmBackgroundWorkerProcess() ||
		  AmAutoVacuumWorkerProcess()))
		return;

	if (AmRegularBackendProcess() && !am_superuser && !AdmitLoginUnderTotalLimit(&reason))
		ReportRefusedLogin(&reason);

	(void) LockMemoryAccounts();
	MyMemoryAccount->stoppable = true;
	UnlockMemoryAccounts();
}

/*
 * Called when a session is about to be ready for a query.
 */
void
SettleMemoryAccount(void)
{
	int64		held = MyBytesHeld();
	int64		session_held;
	int64		limit;
	MemoryReading reason;

	Assert(MyMemoryAccount != NULL);
	session_held = PublishBytesHeld(held);
	limit = current_limit(session_held);
	pg_atomic_write_u64(&MyMemoryAccount->landing, 0);
	RecordMemoryPeak(held, session_held);

	if (unlikely(limit != 0 && session_held > limit))
	{
		MemoryCredit = 0;
		if (session_held > hard_limit(limit, WORK_RELEASING))
			excused_bytes = session_held;
	}

	/* A verdict that could not be acted on is taken up again. */
	if (unlikely(ReviewMyVerdict(true, &reason) == VERDICT_CANCEL))
		interrupt_pending = InterruptPending = true;
}

/*
 * Called in the handler of SIGUSR1.
 */
void
HandleMemoryLimitInterrupt(void)
{
	if (MyMemoryAccount == NULL || pg_atomic_exchange_u32(&MyMemoryAccount->alerted, 0) == 0 || proc_exit_inprogress)
		return;

	interrupt_pending = InterruptPending = true;

	/*
	 * This ends the waits that a cancel does not, such as for the client. But
	 * a slow commit is left to finish, and to free its memory.
	 */
	if (pg_atomic_read_u32(&MyMemoryAccount->verdict) == VERDICT_TERMINATE &&
		InterruptHoldoffCount == 0 && CritSectionCount == 0)
		dying = ProcDiePending = true;
}

/*
 * Called first by ProcessInterrupts().  "idle" says that we are reading a command.
 */
void
ProcessMemoryLimitInterrupt(bool idle)
{
	MemoryReading reason;
	MemoryVerdict verdict;
	int64		session_held;
	int64		limit;

	if (!interrupt_pending || MyMemoryAccount == NULL || proc_exit_inprogress)
		return;
	interrupt_pending = false;

	session_held = PublishBytesHeld(MyBytesHeld());
	limit = current_limit(session_held);
	verdict = ReviewMyVerdict(false, &reason);

	if (dying || verdict == VERDICT_TERMINATE || (verdict == VERDICT_CANCEL && idle))
	{
		ProcDiePending = QueryCancelPending = false;
		LockErrorCleanup();

		/* The verdict may have been dismissed too late. */
		(void) LockMemoryAccounts();
		reason = MyMemoryAccount->reason;
		UnlockMemoryAccounts();
		ReportTotalMemoryLimit(FATAL, &reason, NULL, 0);
	}

	if (idle || ProcDiePending)
		return;

	/* As with a cancel, an error must wait while a message is being read. */
	if (QueryCancelHoldoffCount != 0)
	{
		interrupt_pending = InterruptPending = true;
		return;
	}

	/*
	 * Nor may it come between a commit and its acknowledgment.  We will be
	 * interrupted again if the reason lasts.
	 */
	if (!can_take_error(false) || current_work() == WORK_RELEASING ||
		(AmRegularBackendProcess() && !IsTransactionState()))
		return;

	if (verdict == VERDICT_CANCEL || (limit != 0 && session_held > limit && current_work() == WORK_EXECUTING))
	{
		/* Other interrupts may be waiting behind this one. */
		InterruptPending = true;
		LockErrorCleanup();
		if (verdict != VERDICT_CANCEL)
			ReportSessionMemoryLimit(NULL, 0);
		NoteMemoryError(&reason, 0);
		ReportTotalMemoryLimit(ERROR, &reason, NULL, 0);
	}

	if (!QueryCancelPending)
		WaitForMemoryRelief();
}

#endif							/* USE_THREADED_SERVER */
