/*-------------------------------------------------------------------------
 *
 * memory_account.c
 *	  How much memory each child thread holds.
 *
 * A thread counts its memory in thread-local variables, and now and then copies the
 * sum to its account.  The accounts are in a mapping that the supervisor shares, so
 * that it can read them once the server process has been killed.  Each has cache
 * lines of its own, to which only the owner and its parallel workers write often.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_account.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "utils/backend_status.h"
#include "utils/heap_usage.h"
#include "utils/memory_account.h"
#include "utils/memory_limit.h"

/* A parallel worker tells its leader of a change of this much. */
#define WORKER_STEP		((int64) 128 * 1024)

/* Indexed by child slot, which counts from 1 */
static static_singleton MemoryAccount *accounts;
static static_singleton int num_accounts;

/*
 * The lock keeps the listed accounts' threads in existence.  Its holder may neither
 * allocate nor raise an error.
 */
static pg_global dlist_head open_accounts;
static pg_global pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static session_local bool have_accounts_lock PG_USED_FOR_ASSERTS_ONLY;

/* NULL in the postmaster, in a dead-end child, and in any process */
session_local MemoryAccount *MyMemoryAccount;

/* In the segments of dynamic shared memory that this thread has made for queries */
session_local int64 SharedBytesHeld;

/* The sum of that over all threads.  It changes only along with a system call. */
static pg_global pg_atomic_uint64 all_shared_bytes;

/* What this parallel worker has added to its leader's workers_held */
static session_local int64 told_leader;

/*
 * A child of fork() must leave its parent's account alone.
 */
static void
forget_account(void)
{
	MyMemoryAccount = NULL;
}

/*
 * Called once, in the supervisor.
 */
void
InitMemoryAccounts(void)
{
	num_accounts = MaxLivePostmasterChildren() + 1;
	accounts = mmap(NULL, num_accounts * sizeof(MemoryAccount), PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (accounts == MAP_FAILED)
		elog(FATAL, "could not map the accounts of memory: %m");
	pg_atomic_init_u64(&all_shared_bytes, 0);
	(void) pthread_atfork(NULL, NULL, forget_account);
}

/*
 * Forget the threads of a server process that is gone.
 */
void
ResetMemoryAccounts(void)
{
	for (int i = 0; i < num_accounts; i++)
		accounts[i].pid = 0;
}

/*
 * After the server process has been killed, say who held the most.  It may have
 * damaged the accounts, so we follow none of their pointers.
 */
void
LogLargestMemoryAccount(void)
{
	char		buffer[1024];
	const char *activity;
	uint64		most = 0;
	pid_t		pid = 0;

	for (MemoryAccount *account = accounts; account < accounts + num_accounts; account++)
	{
		uint64		bytes;

		if (account->pid == 0)
			continue;
		bytes = pg_atomic_read_u64(&account->held) + pg_atomic_read_u64(&account->workers_held);
		if (bytes > most)
		{
			most = bytes;
			pid = account->pid;
		}
	}
	if (pid == 0)
		return;

	activity = pgstat_get_crashed_backend_activity(pid, buffer, sizeof(buffer));
	ereport(LOG,
			errmsg("the backend with PID %d held the most memory, %" PRIu64 " kB", (int) pid, most / 1024),
			activity ? errdetail("Its latest query was: %s", activity) : 0);
}

/*
 * Take the lock, and return the list of open accounts.
 */
dlist_head *
LockMemoryAccounts(void)
{
	Assert(!have_accounts_lock);
	pthread_mutex_lock(&accounts_lock);
	have_accounts_lock = true;
	return &open_accounts;
}

void
UnlockMemoryAccounts(void)
{
	Assert(have_accounts_lock);
	have_accounts_lock = false;
	pthread_mutex_unlock(&accounts_lock);
}

/*
 * Called at the start of a thread.  A dead-end child's slot is 0.
 */
void
OpenMemoryAccount(int child_slot)
{
	MemoryAccount *account = &accounts[child_slot];

	Assert(child_slot >= 0 && child_slot < num_accounts);
	if (child_slot == 0)
		return;

	Assert(account->pid == 0);
	pg_atomic_init_u64(&account->held, 0);
	pg_atomic_init_u64(&account->session_limit, 0);
	pg_atomic_init_u64(&account->landing, 0);
	pg_atomic_init_u64(&account->landed_by, 0);
	pg_atomic_init_u64(&account->workers_held, 0);
	pg_atomic_init_u64(&account->peak, 0);
	pg_atomic_init_u32(&account->alerted, 0);
	pg_atomic_init_u32(&account->verdict, VERDICT_NONE);
	account->pid = gettid();
	account->stoppable = false;
	account->leader = account;
	account->context_bytes = &ContextBytesHeld;
	account->heap_bytes = &HeapBytesHeld;
	account->shared_bytes = &SharedBytesHeld;

	(void) LockMemoryAccounts();
	dlist_push_tail(&open_accounts, &account->link);
	UnlockMemoryAccounts();
	MyMemoryAccount = account;
}

/*
 * Have this parallel worker count towards its leader, whose lock group it has
 * joined.  The leader outlasts its workers, unless the postmaster has died, and
 * then no one else will get its account.
 */
void
JoinLeadersMemoryAccount(int leader_slot)
{
	if (MyMemoryAccount == NULL)
		return;

	Assert(leader_slot > 0 && leader_slot < num_accounts);
	(void) LockMemoryAccounts();
	MyMemoryAccount->leader = &accounts[leader_slot];
	UnlockMemoryAccounts();
}

/*
 * Called at the end of a thread, once it has freed its memory.
 */
void
CloseMemoryAccount(void)
{
	MemoryAccount *account = MyMemoryAccount;

	if (account == NULL)
		return;
	MyMemoryAccount = NULL;
	CountSharedBytes(-SharedBytesHeld);

	(void) LockMemoryAccounts();
	if (account->leader != account)
		pg_atomic_fetch_sub_u64(&account->leader->workers_held, told_leader);
	dlist_delete(&account->link);
	account->pid = 0;
	UnlockMemoryAccounts();
}

/*
 * Add to SharedBytesHeld, or take from it.
 */
void
CountSharedBytes(int64 change)
{
	SharedBytesHeld += change;
	Assert(SharedBytesHeld >= 0);
	if (change != 0)
		pg_atomic_fetch_add_u64(&all_shared_bytes, change);
}

int64
AllSharedBytesHeld(void)
{
	return (int64) pg_atomic_read_u64(&all_shared_bytes);
}

/*
 * What does this thread hold now?
 */
int64
MyBytesHeld(void)
{
	return (int64) ContextBytesHeld + Max(HeapBytesHeld, 0) + SharedBytesHeld;
}

/*
 * The same for any open account.  This races with the owner by design.
 */
__attribute__((no_sanitize("thread")))
static int64
bytes_held_by(const MemoryAccount *account)
{
	ssize_t		heap_bytes = *account->heap_bytes;

	Assert(have_accounts_lock);
	return (int64) *account->context_bytes + Max(heap_bytes, 0) + *account->shared_bytes;
}

/*
 * Enter a figure in this thread's account, and return that of its whole session.
 */
int64
PublishBytesHeld(int64 held)
{
	MemoryAccount *leader = MyMemoryAccount->leader;

	pg_atomic_write_u64(&MyMemoryAccount->held, held);
	if (leader == MyMemoryAccount)
		return held + (int64) pg_atomic_read_u64(&leader->workers_held);

	if (i64abs(held - told_leader) >= WORKER_STEP)
	{
		pg_atomic_fetch_add_u64(&leader->workers_held, held - told_leader);
		told_leader = held;
	}
	return (int64) (pg_atomic_read_u64(&leader->held) + pg_atomic_read_u64(&leader->workers_held));
}

static inline void
raise_peak(MemoryAccount *account, int64 bytes)
{
	if (bytes > (int64) pg_atomic_read_u64(&account->peak))
		(void) pg_atomic_monotonic_advance_u64(&account->peak, bytes);
}

/*
 * Note that this thread and its session have come to hold this much.
 */
void
RecordMemoryPeak(int64 held, int64 session_held)
{
	if (MyMemoryAccount->leader != MyMemoryAccount)
		raise_peak(MyMemoryAccount, held);
	raise_peak(MyMemoryAccount->leader, session_held);
}

/*
 * Set each leader's tally to what its session holds now.  The lock is held.
 *
 * "with_requests" takes a thread's published figure if that is higher.  It then
 * covers what the thread is waiting for, and what it is still handing back to the
 * kernel, but may also be out of date.
 */
void
TallyMemoryAccounts(bool with_requests)
{
	dlist_iter	iter;

	Assert(have_accounts_lock);
	dlist_foreach(iter, &open_accounts)
		dlist_container(MemoryAccount, link, iter.cur)->tally = 0;

	dlist_foreach(iter, &open_accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);
		int64		bytes = bytes_held_by(account);
		int64		published = with_requests ? (int64) pg_atomic_read_u64(&account->held) : 0;

		account->leader->tally += Max(bytes, published);
	}
}

/*
 * Have an account's owner look at its limits and its verdict.  The lock is held.
 */
void
AlertMemoryAccount(MemoryAccount *account)
{
	Assert(have_accounts_lock && account->stoppable);
	pg_atomic_write_membarrier_u32(&account->alerted, 1);
	(void) pg_kill(account->pid, SIGUSR1);
}

/*
 * A thread that grows through malloc() alone does not keep its account up to date.
 * The postmaster calls this to do it in its place.
 */
void
AuditMemoryAccounts(void)
{
	dlist_iter	iter;

	(void) LockMemoryAccounts();
	dlist_foreach(iter, &open_accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);
		uint64		published = pg_atomic_read_u64(&account->held);
		int64		limit = (int64) pg_atomic_read_u64(&account->session_limit);
		int64		bytes = bytes_held_by(account);

		if (bytes > (int64) published + MEMORY_SLACK &&
			pg_atomic_compare_exchange_u64(&account->held, &published, bytes))
		{
			raise_peak(account, bytes);
			if (account->stoppable && limit > 0 &&
				bytes + (int64) pg_atomic_read_u64(&account->workers_held) > limit)
				AlertMemoryAccount(account);
		}
	}
	UnlockMemoryAccounts();
}

#endif							/* USE_THREADED_SERVER */
