/*-------------------------------------------------------------------------
 *
 * memory_verdict.c
 *	  Stopping the largest session when the server is short of memory.
 *
 * The largest session is first told to cancel its statement.  If it is idle, or has
 * not shrunk by a deadline and is still the largest while memory is still short, it is
 * told to end.  No other session gets a verdict until the deadline, nor for as long
 * as memory keeps coming back.
 *
 * Whoever passes a verdict sees figures that may be out of date by the time it
 * arrives.  So the session dismisses a verdict if it has shrunk in the meantime.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_verdict.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include "portability/instr_time.h"
#include "utils/memory_account.h"

/* How long a session has to start giving memory back.  Only tests change this. */
pg_global int MemoryGraceMs = 2000;

/* If a session has been left alone this long after its error, the shortage is over. */
#define FORGET_MS		10000

/* A session has shrunk once it has given back this fraction, and twice the slack. */
#define SHRINK_DIVISOR	16

/* When deadlines were last looked at; protected by the accounts' lock */
static pg_global int64 last_review;

/*
 * The time for deadlines, in milliseconds
 */
int64
MemoryClock(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MICROSEC(now) / 1000;
}

static inline MemoryVerdict
verdict_of(MemoryAccount *account)
{
	return (MemoryVerdict) pg_atomic_read_u32(&account->verdict);
}

/*
 * From here on, static functions need the accounts' lock and a new tally.
 */
static bool
has_shrunk(const MemoryAccount *account)
{
	return account->tally <= account->verdict_bytes - Max(account->verdict_bytes / SHRINK_DIVISOR, 2 * MEMORY_SLACK);
}

static void
set_verdict(MemoryAccount *account, MemoryVerdict verdict, const MemoryReading *reason)
{
	account->reason = *reason;
	account->verdict_bytes = account->last_bytes = account->tally;
	account->passed_at = MemoryClock();
	account->deadline = account->passed_at + MemoryGraceMs;
	pg_atomic_write_u32(&account->verdict, verdict);
}

/*
 * Return the largest session that may be stopped, or NULL.
 */
static MemoryAccount *
find_largest(dlist_head *accounts)
{
	MemoryAccount *largest = NULL;
	dlist_iter	iter;

	dlist_foreach(iter, accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);

		if (account->stoppable && account->tally >= (largest ? largest->tally + 1 : SMALL_SESSION_BYTES))
			largest = account;
	}
	return largest;
}

/*
 * Look at the sessions whose time is up.  Returns true if any has time left.
 */
static bool
review_deadlines(dlist_head *accounts)
{
	int64		now = MemoryClock();
	bool		pending = false;
	dlist_iter	iter;

	dlist_foreach(iter, accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);

		if (verdict_of(account) == VERDICT_NONE)
			continue;

		/* Time that has passed unwatched may be a pause of the whole server. */
		if (now - last_review > MemoryGraceMs / 2 && account->deadline != 0)
			account->deadline = Max(account->deadline, now + MemoryGraceMs / 2);

		if (now >= account->deadline && verdict_of(account) != VERDICT_TERMINATE && has_shrunk(account))
		{
			/* It is in a long call, and could not say so itself. */
			pg_atomic_write_u32(&account->verdict, VERDICT_NONE);
			pg_atomic_write_u64(&account->held, 0);
			continue;
		}
		if (now >= account->deadline && account->tally <= account->last_bytes - MEMORY_SLACK)
		{
			account->last_bytes = account->tally;
			account->deadline = now + MemoryGraceMs;
		}

		/* It may have been in no state to act on the last signal. */
		if (verdict_of(account) != VERDICT_CANCELED)
			AlertMemoryAccount(account);
		pending |= now < account->deadline;
	}
	last_review = now;
	return pending;
}

/*
 * Return the pid of the session that would be stopped now, or 0.
 */
pid_t
LargestMemoryAccount(void)
{
	dlist_head *accounts = LockMemoryAccounts();
	MemoryAccount *largest;
	pid_t		pid;

	TallyMemoryAccounts(true);
	largest = find_largest(accounts);
	pid = largest ? largest->pid : 0;
	UnlockMemoryAccounts();
	return pid;
}

/*
 * Interrupt the threads that held much when they last said.
 */
void
AlertLargeSessions(void)
{
	dlist_head *accounts = LockMemoryAccounts();
	dlist_iter	iter;

	dlist_foreach(iter, accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);

		if (account->stoppable && (int64) pg_atomic_read_u64(&account->held) >= SMALL_SESSION_BYTES)
			AlertMemoryAccount(account);
	}
	UnlockMemoryAccounts();
}

/*
 * Do the next thing to get the server under a limit.
 *
 * "expected" is what LargestMemoryAccount() returned before the measurement.  If
 * that session has freed its memory since, the next one must not suffer for it.
 * "refusable" says that the caller can be stopped by refusing its request, for
 * which it needs no verdict.
 */
MemoryRelief
StopLargestSession(pid_t expected, const MemoryReading *reason, bool refusable)
{
	dlist_head *accounts = LockMemoryAccounts();
	MemoryAccount *largest;
	MemoryRelief relief = RELIEF_COMING;
	bool		pending;
	bool		mine;

	TallyMemoryAccounts(false);
	pending = review_deadlines(accounts);

	TallyMemoryAccounts(true);
	largest = find_largest(accounts);
	mine = largest != NULL && MyMemoryAccount != NULL && MyMemoryAccount->leader == largest;

	if ((largest ? largest->pid : 0) != expected || (pending && !(mine && verdict_of(largest) != VERDICT_NONE)))
	{
		/* The caller will measure again. */
	}
	else if (largest == NULL)
		relief = RELIEF_NONE;
	else
	{
		MemoryVerdict verdict = verdict_of(largest);

		if (mine)
			relief = RELIEF_FROM_CALLER;
		else if (verdict == VERDICT_TERMINATE)
			relief = RELIEF_NONE;

		if (!pending && verdict != VERDICT_TERMINATE && !(mine && refusable && verdict == VERDICT_NONE))
		{
			set_verdict(largest, verdict == VERDICT_NONE ? VERDICT_CANCEL : VERDICT_TERMINATE, reason);
			AlertMemoryAccount(largest);
		}
	}
	UnlockMemoryAccounts();
	return relief;
}

/*
 * Return this thread's verdict and its reason, unless it can be dismissed.  An idle
 * session has freed all that it is going to.
 */
MemoryVerdict
ReviewMyVerdict(bool idle, MemoryReading *reason)
{
	MemoryAccount *account = MyMemoryAccount;
	MemoryVerdict verdict = verdict_of(account);

	if (likely(verdict == VERDICT_NONE))
		return verdict;

	(void) LockMemoryAccounts();
	TallyMemoryAccounts(false);
	if (has_shrunk(account) ||
		(verdict_of(account) == VERDICT_CANCELED && MemoryClock() - account->passed_at >= FORGET_MS))
		pg_atomic_write_u32(&account->verdict, VERDICT_NONE);
	else if (idle && verdict_of(account) == VERDICT_CANCELED)
	{
		account->last_bytes = account->tally;
		account->deadline = 0;
	}
	verdict = verdict_of(account);
	*reason = account->reason;
	UnlockMemoryAccounts();
	return verdict;
}

/*
 * Note that this thread is raising an error for its session's being the largest.
 * What it has been refused counts as memory that it has given back.
 */
void
NoteMemoryError(const MemoryReading *reason, int64 refused)
{
	MemoryAccount *leader = MyMemoryAccount->leader;

	(void) LockMemoryAccounts();
	if (verdict_of(leader) == VERDICT_NONE || verdict_of(leader) == VERDICT_CANCEL)
	{
		TallyMemoryAccounts(false);
		set_verdict(leader, VERDICT_CANCELED, reason);
		leader->verdict_bytes += refused;
	}
	UnlockMemoryAccounts();
}

#endif							/* USE_THREADED_SERVER */
