/*-------------------------------------------------------------------------
 *
 * crowd_lock.c
 *	  A mutex for which hundreds of threads may come to wait.
 *
 * With hundreds of runnable threads, one that is woken waits for milliseconds before
 * it runs.  A lock that wakes one waiter at a time, as a plain mutex does, then takes
 * seconds to let a queue through.  And a queue forms whenever the holder is preempted
 * while many sessions do the same thing, such as their first query.  This lock wakes
 * all its waiters at once.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/lmgr/crowd_lock.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/crowd_lock.h"

#ifdef USE_THREADED_SERVER

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Sleep until WakeAllSleepers() is called for this word, unless it has changed
 * already.  This may return early.
 */
void
SleepWhileEqual(pg_atomic_uint32 *word, uint32 value)
{
	int			save_errno = errno;

	(void) syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, value, NULL);
	errno = save_errno;
}

void
WakeAllSleepers(pg_atomic_uint32 *word)
{
	(void) syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void
CrowdLockInit(CrowdLock *lock)
{
	pthread_mutex_init(&lock->mutex, NULL);
	pg_atomic_init_u32(&lock->awaited, 0);
}

void
CrowdLockAcquire(CrowdLock *lock)
{
	while (pthread_mutex_trylock(&lock->mutex) != 0)
	{
		/* Either the holder sees the flag, or we see that it has gone. */
		pg_atomic_write_membarrier_u32(&lock->awaited, 1);
		if (pthread_mutex_trylock(&lock->mutex) == 0)
			break;
		SleepWhileEqual(&lock->awaited, 1);
	}
}

/*
 * This uses the lock after releasing it, so the next holder must not free it.
 */
void
CrowdLockRelease(CrowdLock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
	if (pg_atomic_exchange_u32(&lock->awaited, 0) != 0)
		WakeAllSleepers(&lock->awaited);
}

#endif							/* USE_THREADED_SERVER */
