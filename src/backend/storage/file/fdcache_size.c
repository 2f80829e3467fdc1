/*-------------------------------------------------------------------------
 *
 * fdcache_size.c
 *	  The sizes of the files in the shared fd cache.
 *
 * We never compute a size.  We remember what the kernel said, provided that
 * nothing could have changed it from before the question until now.
 *
 * An entry's size word holds either the size, or SIZE_UNKNOWN together with a
 * ticket and the number of threads that are resizing the file.  Each update
 * takes a new ticket, so the word never returns to an earlier unknown value.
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

#include "storage/fdcache_internal.h"
#include "utils/injection_point.h"

#define SIZE_UNKNOWN	(UINT64CONST(1) << 63)

/* A thread counts once for each of its VFDs that an error left resizing. */
#define RESIZER_BITS	22
#define RESIZER_MASK	((UINT64CONST(1) << RESIZER_BITS) - 1)

void
FdSizeInit(FdCacheEntry *entry)
{
	pg_atomic_init_u64(&entry->size, SIZE_UNKNOWN);
	pg_atomic_init_u64(&entry->size_tickets, 0);
}

/*
 * Forget the size, void the measurements in progress, and adjust the number
 * of resizers.
 */
static void
unsettle(FdCacheEntry *entry, int change)
{
	uint64		ticket = pg_atomic_add_fetch_u64(&entry->size_tickets, 1);
	uint64		old = pg_atomic_read_u64(&entry->size);
	uint64		resizers;

	do
	{
		resizers = ((old & SIZE_UNKNOWN) ? (old & RESIZER_MASK) : 0) + change;
		Assert(resizers <= RESIZER_MASK);
	} while (!pg_atomic_compare_exchange_u64(&entry->size, &old,
											 SIZE_UNKNOWN | (ticket << RESIZER_BITS) | resizers));
}

void
FdSizeForget(FdCacheEntry *entry)
{
	unsettle(entry, 0);
}

/*
 * The kernel has mentioned a size.  If ours differs, the file may have been
 * changed behind our back.
 */
void
FdSizeVerify(FdCacheEntry *entry, uint64 size)
{
	uint64		word = pg_atomic_read_u64(&entry->size);

	if (!(word & SIZE_UNKNOWN) && word != size)
		unsettle(entry, 0);
}

/*
 * Get a file's size, if it is known.  If not, get a ticket; the caller should
 * then pin the file, ask the kernel, and tell FdCacheNoteSize().
 */
bool
FdCacheKnownSize(FdCacheHandle *handle, off_t *size, uint64 *ticket)
{
	uint64		word;

	/* Callers compare the size with what they have seen before. */
	pg_read_barrier();
	word = pg_atomic_read_u64(&handle->entry->size);
	pg_read_barrier();

	if (word & SIZE_UNKNOWN)
	{
		*ticket = word;
		return false;
	}
	FdPinCountHit();
	*size = (off_t) word;
	return true;
}

void
FdCacheNoteSize(FdCacheHandle *handle, off_t size, uint64 ticket)
{
	INJECTION_POINT_CACHED("fdcache-measured", NULL);

	if (size >= 0 && (ticket & RESIZER_MASK) == 0)
		(void) pg_atomic_compare_exchange_u64(&handle->entry->size, &ticket, size);
}

static inline bool
is_known_to_reach(FdCacheEntry *entry, off_t end)
{
	uint64		word = pg_atomic_read_u64(&entry->size);

	return !(word & SIZE_UNKNOWN) && word >= (uint64) end;
}

/*
 * Call this before a write that goes up to offset "end", or a truncation.
 */
void
FdCacheBeginChange(FdCacheHandle *handle, off_t end)
{
	FdCacheGrantCredit(handle->entry, FDCACHE_WRITE_CREDIT);

	handle->change_end = end;
	if (!handle->resizing && !is_known_to_reach(handle->entry, end))
	{
		unsettle(handle->entry, 1);
		handle->resizing = true;
	}
}

/*
 * Call this afterwards, whether or not the change succeeded.  Does nothing if
 * none has begun.  Preserves errno.
 */
void
FdCacheEndChange(FdCacheHandle *handle)
{
	if (handle->change_end == 0 && !handle->resizing)
		return;

	INJECTION_POINT_CACHED("fdcache-changed", NULL);

	if (handle->resizing)
		unsettle(handle->entry, -1);
	else
	{
		/* An overwrite that a truncation overtook has extended the file. */
		pg_memory_barrier();
		if (!is_known_to_reach(handle->entry, handle->change_end))
			unsettle(handle->entry, 0);
	}
	handle->change_end = 0;
	handle->resizing = false;
}

#endif							/* USE_THREADED_SERVER */
