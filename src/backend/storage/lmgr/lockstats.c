/*-------------------------------------------------------------------------
 *
 * lockstats.c
 *	  Counters of events in the lock manager.
 *
 * Each PGPROC has counters of its own, so counting causes no contention.  They
 * are never reset, and their sum is the count since shared memory was created.
 * contrib/pg_lock_stats shows them.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/lmgr/lockstats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lockstats.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"

typedef union LockStats
{
	pg_atomic_uint64 counts[NUM_LOCK_EVENTS];
	char		pad[PG_CACHE_LINE_SIZE];
} LockStats;

/* Indexed by ProcNumber.  Auxiliary processes have nothing to count. */
static LockStats *AllLockStats;

Size
LockStatsShmemSize(void)
{
	return mul_size(MaxBackends, sizeof(LockStats));
}

void
LockStatsShmemInit(void)
{
	bool		found;

	AllLockStats = ShmemInitStruct("Lock Statistics", LockStatsShmemSize(),
								   &found);
	if (found)
		return;

	for (int i = 0; i < MaxBackends; i++)
	{
		for (int event = 0; event < NUM_LOCK_EVENTS; event++)
			pg_atomic_init_u64(&AllLockStats[i].counts[event], 0);
	}
}

/* Count an event in this backend. */
void
CountLockEvent(LockEvent event)
{
	pg_atomic_uint64 *count;

	Assert(MyProcNumber >= 0 && MyProcNumber < MaxBackends);

	/* We are the only writer. */
	count = &AllLockStats[MyProcNumber].counts[event];
	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + 1);
}

/* Return how often an event has occurred, in all backends. */
uint64
GetLockEventCount(LockEvent event)
{
	uint64		sum = 0;

	for (int i = 0; i < MaxBackends; i++)
		sum += pg_atomic_read_u64(&AllLockStats[i].counts[event]);

	return sum;
}
