/*-------------------------------------------------------------------------
 *
 * fdcache_size.c
 *	  The sizes of the files in the shared fd cache.
 *
 * Anything can change a file without telling us, so only the kernel knows its
 * size.  We remember its last answer for the planner alone, which asks
 * in every query, and to which a wrong size can do no harm but a worse plan.
 *
 * An answer is kept with a stamp: the sum of three counters that only grow, so
 * that it differs as soon as any of them does.  They count the file's resizes
 * by md.c, the strong locks that have been released, and seconds.  The stamp
 * and the size in blocks share one word, so they need no lock.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/fdcache_size.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "storage/fdcache_internal.h"
#include "utils/injection_point.h"

/* Every planner reads the count, so it has a cache line to itself. */
static pg_global struct
{
	char		before[PG_CACHE_LINE_SIZE];
	pg_atomic_uint32 count;
	char		after[PG_CACHE_LINE_SIZE];
}			strong_locks;

void
FdSizeInit(void)
{
	pg_atomic_init_u32(&strong_locks.count, 0);
}

static uint32
current_stamp(FdCacheEntry *entry)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return pg_atomic_read_u32(&entry->resizes) +
		pg_atomic_read_u32(&strong_locks.count) + (uint32) now.tv_sec;
}

/*
 * Ask the kernel for the size of a pinned descriptor's file.  Returns -1 with
 * errno set on failure.
 *
 * lseek() would lock the file position, which all threads share.
 */
off_t
FdCacheMeasure(FdCacheHandle *handle, int fd)
{
	FdCacheEntry *entry = handle->entry;
	uint64		stamp = current_stamp(entry);
	uint64		word;
	struct statx st;

	/* A change that the kernel's answer lacks must outdate the stamp. */
	pg_read_barrier();
	if (statx(fd, "", AT_EMPTY_PATH, STATX_SIZE, &st) != 0)
		return -1;
	INJECTION_POINT_CACHED("fdcache-measured", NULL);

	/* Scans of a file that stays as it is write this only once a second. */
	word = stamp << 32 | (uint32) (st.stx_size / BLCKSZ);
	if (pg_atomic_read_u64(&entry->size) != word)
		pg_atomic_write_u64(&entry->size, word);
	return (off_t) st.stx_size;
}

/*
 * Return how many blocks a file had when it was last measured, or
 * InvalidBlockNumber if that may be out of date.  This is for estimates only.
 */
BlockNumber
FdCacheRecentBlocks(const FdCacheHandle *handle)
{
	uint64		word = pg_atomic_read_u64(&handle->entry->size);

	if (word >> 32 != current_stamp(handle->entry))
		return InvalidBlockNumber;
	FdPinCountHit();
	return (BlockNumber) word;
}

/*
 * Call this after a file has been resized or replaced.
 */
void
FdCacheNoteResize(FdCacheEntry *entry)
{
	pg_atomic_fetch_add_u32(&entry->resizes, 1);
}

/*
 * Call this when releasing a lock that kept writers out of a relation.  Its
 * holder may have written to the files directly, as bulk loaders do.
 */
void
FdCacheNoteStrongLock(void)
{
	pg_atomic_fetch_add_u32(&strong_locks.count, 1);
}

#endif							/* USE_THREADED_SERVER */
