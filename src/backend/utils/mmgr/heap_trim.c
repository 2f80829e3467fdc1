/*-------------------------------------------------------------------------
 *
 * heap_trim.c
 *	  Giving back what has been freed in glibc's heap.
 *
 * glibc has up to eight arenas for each CPU, and each keeps up to 64 MB free at
 * its top, for good.  That makes a library's next call fast, but a process would
 * give it back at its exit.  malloc_trim() discards the free pages within every
 * arena, but the top of only the first.  The others shrink in just one way: when
 * a block of 64 kB or more is freed in them, and the top is over the threshold.
 *
 * So a thread that has freed much allocates such a block, which comes from its
 * arena, and posts it as a lever.  A trim lowers the threshold, frees the levers,
 * and puts the threshold back.  mallopt() is not meant for use while threads run,
 * but all it does here is store a word, and either value is good for a reader.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/heap_trim.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/heap_usage.h"

#ifdef USE_HEAP_HOOKS

#include <malloc.h>
#include <pthread.h>

#include "port/atomics.h"
#include "portability/instr_time.h"
#include "utils/block_internal.h"

/* As glibc would set it for that threshold of mapping */
#define TRIM_THRESHOLD		(2 * HEAP_MMAP_THRESHOLD)

#define LEVER_SIZE			KILOBYTES(64)
#define MAX_LEVERS			512

/* A lever is posted when a thread, or those that end, have freed this much. */
#define NOTABLE_BYTES		((ssize_t) MEGABYTES(1))

/* A thread that has held this much does not leave the trim to another. */
#define URGENT_BYTES		((ssize_t) MEGABYTES(8))

/* A trim locks each arena in turn, so a pause this many times as long follows. */
#define PAUSE_FACTOR		10

/* These bypass our hooks, which would count levers and clear them. */
extern void *__libc_malloc(size_t size);
extern void __libc_free(void *block);

/* Is this a threaded server's process, with glibc's allocator? */
static static_singleton bool enabled;

/*
 * A ring holds the addresses of the latest levers, and 0 elsewhere.  These take no
 * lock, so that free() does not wait for a trim.
 */
static pg_global pg_atomic_uint64 levers[MAX_LEVERS];
static pg_global pg_atomic_uint32 levers_posted;
static pg_global pg_atomic_uint32 trim_wanted;
static pg_global pg_atomic_uint64 departed_bytes;

/* The lock is held for a trim, and only its holder writes what follows. */
static pg_global pthread_mutex_t trim_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global pg_atomic_uint32 trim_number;
static pg_global pg_atomic_uint64 pause_ends;	/* in nanoseconds */

/* The highest HeapBytesHeld of all, and since the thread last freed much */
static session_local ssize_t peak_bytes;
static session_local ssize_t recent_peak_bytes;

/* The trim for which this thread has last posted a lever */
static session_local uint32 posted_for;

/*
 * A child of fork() has no one to trim for it, and may have the lock taken.
 */
static void
disable_in_child(void)
{
	enabled = false;
}

/*
 * Called once, before there are threads.
 */
void
InitHeapTrim(void)
{
	if (!HeapIsGlibcs)
		return;

	for (int i = 0; i < MAX_LEVERS; i++)
		pg_atomic_init_u64(&levers[i], 0);
	pg_atomic_init_u32(&levers_posted, 0);
	pg_atomic_init_u32(&trim_wanted, 0);
	pg_atomic_init_u64(&departed_bytes, 0);
	pg_atomic_init_u32(&trim_number, 1);
	pg_atomic_init_u64(&pause_ends, 0);

	(void) mallopt(M_MMAP_THRESHOLD, HEAP_MMAP_THRESHOLD);
	(void) mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
	(void) pthread_atfork(NULL, NULL, disable_in_child);
	enabled = true;
}

/*
 * Put a lever, which may be null, in a place of the ring, and free the old one.
 */
static void
replace_lever(uint32 place, void *lever)
{
	__libc_free((void *) (uintptr_t) pg_atomic_exchange_u64(&levers[place], (uintptr_t) lever));
}

/*
 * Have the next trim reach this thread's arena.  Keeps errno.
 */
static void
post_lever(void)
{
	int			save_errno = errno;

	replace_lever(pg_atomic_fetch_add_u32(&levers_posted, 1) % MAX_LEVERS, __libc_malloc(LEVER_SIZE));
	pg_atomic_write_membarrier_u32(&trim_wanted, 1);
	RequestPoolTrim();
	errno = save_errno;
}

/*
 * Take note that this thread has freed a block.  A steady load writes to shared
 * variables once for each trim.
 */
void
CountFreedHeapBytes(size_t size)
{
	peak_bytes = Max(peak_bytes, HeapBytesHeld);
	recent_peak_bytes = Max(recent_peak_bytes, HeapBytesHeld);
	HeapBytesHeld -= (ssize_t) size;

	if (unlikely(recent_peak_bytes - HeapBytesHeld >= NOTABLE_BYTES) && enabled)
	{
		uint32		next_trim = pg_atomic_read_u32(&trim_number);

		recent_peak_bytes = HeapBytesHeld;
		if (posted_for != next_trim)
		{
			posted_for = next_trim;
			post_lever();
		}
	}
}

static uint64
now_in_nanoseconds(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

/*
 * Give back the heap's free memory.  The lock is held, and is released.
 */
static void
trim_and_unlock(void)
{
	uint64		start = now_in_nanoseconds();
	uint64		end;

	pg_atomic_write_u32(&trim_wanted, 0);
	pg_atomic_fetch_add_u32(&trim_number, 1);

	/* This comes first, as it also joins small free blocks to the tops. */
	(void) malloc_trim(0);

	(void) mallopt(M_TRIM_THRESHOLD, 0);
	for (uint32 i = 0; i < MAX_LEVERS; i++)
		replace_lever(i, NULL);
	(void) mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);

	/*
	 * A lever that was posted meanwhile may be gone, so its thread must go
	 * on.
	 */
	pg_atomic_fetch_add_u32(&trim_number, 1);

	end = now_in_nanoseconds();
	pg_atomic_write_u64(&pause_ends, end + (end - start) * PAUSE_FACTOR);
	pthread_mutex_unlock(&trim_lock);
}

/*
 * Trim now, waiting for a trim that is under way.
 */
void
TrimHeap(void)
{
	if (!enabled)
		return;
	pthread_mutex_lock(&trim_lock);
	trim_and_unlock();
}

/*
 * Trim if a thread has asked for it, the pause is over, and no other is under
 * way.  Returns true if a trim is still to come.
 */
bool
TrimHeapIfRequested(void)
{
	if (!enabled || pg_atomic_read_u32(&trim_wanted) == 0)
		return false;
	if (now_in_nanoseconds() >= pg_atomic_read_u64(&pause_ends) && pthread_mutex_trylock(&trim_lock) == 0)
		trim_and_unlock();
	return pg_atomic_read_u32(&trim_wanted) != 0;
}

/*
 * See to it that what this thread has used goes back.  Otherwise a series of
 * sessions would leave as much in each arena.
 */
void
TrimHeapAtThreadExit(void)
{
	uint64		before;

	if (!enabled)
		return;

	if (peak_bytes >= URGENT_BYTES)
	{
		post_lever();

		/*
		 * The trim is short beside the work that took so much, so ignore a
		 * pause.
		 */
		if (pthread_mutex_trylock(&trim_lock) == 0)
			trim_and_unlock();
	}

	/*
	 * The thread's cache is emptied later still, so leave a lever in any
	 * case.
	 */
	before = pg_atomic_fetch_add_u64(&departed_bytes, peak_bytes);
	if (before / NOTABLE_BYTES != (before + peak_bytes) / NOTABLE_BYTES)
		post_lever();
}

#endif							/* USE_HEAP_HOOKS */
