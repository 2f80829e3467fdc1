/*-------------------------------------------------------------------------
 *
 * block_trim.c
 *	  How much of the block pool may lie unused, and for how long.
 *
 * Free blocks wait in the sizes that they had, which may not be those that are
 * wanted next.  Left alone they would add up to the sum of each size's peak, where
 * a process needs only the peak of the sum.  So the pool does not grow much past
 * the most that has lately been in use at once: before it takes more from the
 * kernel, it gives back what is spare.
 *
 * The background writer gives back what has lain unused for a second.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_trim.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include <pthread.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "portability/instr_time.h"
#include "storage/latch.h"
#include "utils/block_internal.h"
#include "utils/heap_usage.h"

#define TRIM_INTERVAL_MS	1000

/* The pool may exceed the peak of its use by this much, and this fraction. */
#define SLACK_BYTES			MEGABYTES(6)
#define SLACK_DIVISOR		32

/* What short queries need on each CPU.  This does not count as spare. */
#define CPU_RESERVE			KILOBYTES(512)

/*
 * The most that has been in use, but no more than the pool held at the last trim.
 * It is sampled only when the pool grows, which is when a new peak must come.
 */
static pg_global pg_atomic_uint64 peak_in_use;

/* Is a trim to come?  While that is so, the background writer stays awake. */
static pg_global pg_atomic_uint32 trim_requested;

/* The address of its latch, which is in shared memory, or 0 */
static pg_global pg_atomic_uint64 trimmer_latch;

/* In the background writer */
static session_local instr_time last_trim;

/*
 * A child of fork() may allocate, but may have closed what wakes a thread.
 */
static void
forget_trimmer(void)
{
	pg_atomic_write_u64(&trimmer_latch, 0);
}

/*
 * Called once, before there are threads.
 */
void
InitBlockTrim(void)
{
	pg_atomic_init_u64(&peak_in_use, 0);
	pg_atomic_init_u32(&trim_requested, 0);
	pg_atomic_init_u64(&trimmer_latch, 0);
	(void) pthread_atfork(NULL, NULL, forget_trimmer);
}

/*
 * How many bytes are in blocks, spare or not, or resident between them?
 */
static uint64
bytes_in_pool(void)
{
	return AcquiredBlockBytes() + DirtySegmentBytes() + MappedLargeBytes();
}

/*
 * Give back what would be too much once the pool has grown by this size.  The
 * figures are read at different moments, so this is not exact.
 */
void
MakeRoomInPool(size_t size)
{
	uint64		spare = StackedBytes(CPU_RESERVE) + DirtySegmentBytes() + SpareLargeBytes() + MyLargeExcess();
	uint64		total = bytes_in_pool() + size;
	uint64		peak = pg_atomic_monotonic_advance_u64(&peak_in_use, total - Min(spare, total));
	uint64		allowed = peak + peak / SLACK_DIVISOR + SLACK_BYTES;
	size_t		surplus = total - Min(allowed, total);

	/* The caller will map memory, and a new segment has some to spare. */
	RequestPoolTrim();

	if (surplus == 0)
		return;

	/* Blocks from the stacks free nothing, unless they empty their segments. */
	(void) ShrinkBlockStacks(surplus, CPU_RESERVE);
	total = bytes_in_pool() + size;
	surplus = total - Min(allowed, total);

	if (surplus > 0 && DirtySegmentBytes() > 0)
		surplus -= Min(ShrinkBlockSegments(Min(surplus, DirtySegmentBytes())), surplus);
	if (surplus > 0)
		surplus -= Min(ShrinkSpareLargeBlocks(surplus), surplus);
	if (surplus > 0)
		ShedLargeExcess();
}

/*
 * Give back all that the pool and malloc() hold unused, but for what other threads
 * have at hand.  Any thread can call this at any point, the postmaster's too.
 */
void
ReleasePooledMemory(void)
{
	if (BlockPoolCpus == 0)
		return;

	SweepPieces();
	ShedLargeExcess();
	(void) ShrinkSpareLargeBlocks(SIZE_MAX);
	(void) ShrinkBlockStacks(SIZE_MAX, 0);
	(void) ShrinkBlockSegments(SIZE_MAX);
	pg_atomic_write_u64(&peak_in_use, 0);
	TrimHeap();
}

/*
 * See to it that a trim comes soon.  Under a steady load this only reads, except
 * for an instant in each interval.
 */
void
RequestPoolTrim(void)
{
	Latch	   *latch;

	if (pg_atomic_read_u32(&trim_requested) != 0 || pg_atomic_exchange_u32(&trim_requested, 1) != 0)
		return;
	latch = (Latch *) (uintptr_t) pg_atomic_read_u64(&trimmer_latch);
	if (latch != NULL)
		SetLatch(latch);
}

/*
 * Give back memory that is not being used.  This is for the background writer,
 * which must call again soon after "true", and otherwise when its latch is set.
 */
bool
TrimBlockPool(void)
{
	instr_time	now;
	instr_time	elapsed;
	bool		more;

	if (!UsingBlockPool)
		return false;

	INSTR_TIME_SET_CURRENT(now);
	elapsed = now;
	INSTR_TIME_SUBTRACT(elapsed, last_trim);
	if (INSTR_TIME_GET_MILLISEC(elapsed) >= TRIM_INTERVAL_MS)
	{
		last_trim = now;
		pg_atomic_write_u64(&trimmer_latch, (uintptr_t) MyLatch);

		TrimBlockStacks();
		TrimLargeBlocks();
		more = TrimBlockSegments();
		more |= TrimHeapIfRequested();
		pg_atomic_write_u64(&peak_in_use, Min(pg_atomic_read_u64(&peak_in_use), bytes_in_pool()));

		/* A request that this loses is served after the writer's hibernation. */
		pg_atomic_write_u32(&trim_requested,
							more || SpareLargeBytes() > 0 || StackedBytes(CPU_RESERVE) > 0);
	}
	return pg_atomic_read_u32(&trim_requested) != 0;
}

#endif							/* USE_BLOCK_POOL */
