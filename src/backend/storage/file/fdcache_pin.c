/*-------------------------------------------------------------------------
 *
 * fdcache_pin.c
 *	  Keeping a shared descriptor open while it is in use.
 *
 * A thread announces the number that it uses in a word of its own.  Whoever
 * wants a descriptor closed looks through all such words, and if one has the
 * number, leaves the closing to its owner.  Nobody waits.  README.fdcache says
 * why this is enough.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/fdcache_pin.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <unistd.h>

#include "miscadmin.h"
#include "storage/aio.h"
#include "storage/fd.h"
#include "storage/fdcache_internal.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/sanitizer.h"

/* A pin is zero, or a descriptor's number plus one, perhaps with this flag. */
#define PIN_MUST_CLOSE		((uint32) 1 << 31)

#define PinOf(fd)			((uint32) (fd) + 1)
#define DescriptorOf(pin)	((int) ((pin) & ~PIN_MUST_CLOSE) - 1)

/* One for each proc number, in cache lines of its own */
typedef struct ThreadPins
{
	pg_atomic_uint64 hits;		/* written by the owner alone */
	pg_atomic_uint32 own;		/* for the system call in progress */
	pg_atomic_uint32 ios_used;	/* ios[] is zero from here on */
	pg_atomic_uint32 ios[FLEXIBLE_ARRAY_MEMBER];	/* for each AIO handle */
} ThreadPins;

static static_singleton char *all_pins;
static static_singleton size_t pins_size;
static static_singleton int num_threads;

static inline ThreadPins *
pins_of(ProcNumber number)
{
	Assert(number >= 0 && number < num_threads);
	return (ThreadPins *) (all_pins + number * pins_size);
}

void
FdPinInit(void)
{
	num_threads = MaxBackends + NUM_AUXILIARY_PROCS;
	pins_size = CACHELINEALIGN(offsetof(ThreadPins, ios) +
							   io_max_concurrency * sizeof(pg_atomic_uint32));
	all_pins = MemoryContextAllocAligned(TopMemoryContext, num_threads * pins_size,
										 PG_CACHE_LINE_SIZE,
										 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	SanitizerIgnoreRaces(all_pins, num_threads * pins_size);

	for (ProcNumber number = 0; number < num_threads; number++)
	{
		ThreadPins *pins = pins_of(number);

		pg_atomic_init_u64(&pins->hits, 0);
		pg_atomic_init_u32(&pins->own, 0);
		pg_atomic_init_u32(&pins->ios_used, 0);
		for (int i = 0; i < io_max_concurrency; i++)
			pg_atomic_init_u32(&pins->ios[i], 0);
	}
}

/*
 * If this pin holds fd, make its owner responsible for closing it.
 */
static inline bool
hand_over(pg_atomic_uint32 *pin, int fd)
{
	uint32		expected = PinOf(fd);

	if (pg_atomic_read_u32(pin) == expected &&
		pg_atomic_compare_exchange_u32(pin, &expected, expected | PIN_MUST_CLOSE))
		return true;

	SanitizerAcquire(pin);
	return false;
}

/*
 * Close a descriptor now, or when its last user is done.  It must no longer be
 * in its entry.
 *
 * Takes no lock, and may be called in a critical section.
 */
void
FdPinCloseWhenUnused(int fd)
{
	/* pairs with the one in FdPinSet() */
	pg_memory_barrier();

	for (ProcNumber number = 0; number < num_threads; number++)
	{
		ThreadPins *pins = pins_of(number);
		uint32		ios_used;

		/* Look in the order in which FdCachePassPinToIo() moves a pin. */
		if (hand_over(&pins->own, fd))
			return;
		pg_read_barrier();
		ios_used = pg_atomic_read_u32(&pins->ios_used);
		for (uint32 i = 0; i < ios_used; i++)
		{
			if (hand_over(&pins->ios[i], fd))
				return;
		}
	}

	/* As in LruDelete(), this can be the only report of a lost write. */
	if (close(fd) != 0)
	{
		HOLD_INTERRUPTS();
		elog(data_sync_elevel(LOG), "could not close relation file: %m");
		RESUME_INTERRUPTS();
	}
}

/*
 * Give a pin a new value, after all earlier writes.  Preserves errno.
 */
static inline void
replace_pin(pg_atomic_uint32 *pin, uint32 value)
{
	uint32		old = pg_atomic_exchange_u32(pin, value);

	if (unlikely(old & PIN_MUST_CLOSE))
	{
		int			save_errno = errno;

		FdPinCloseWhenUnused(DescriptorOf(old));
		errno = save_errno;
	}
}

/*
 * Announce that this thread uses a number, in place of any other.  That keeps
 * the descriptor open only if it is found in its entry afterwards.
 */
void
FdPinSet(int fd)
{
	replace_pin(&pins_of(MyProcNumber)->own, PinOf(fd));

	/* On ARMv8.0, a later load can overtake the store of an exchange. */
	pg_memory_barrier();
}

/*
 * This thread is done with the descriptor from FdCachePin().  Preserves errno.
 */
void
FdCacheUnpin(void)
{
	pg_atomic_uint32 *own = &pins_of(MyProcNumber)->own;

	if (pg_atomic_read_u32(own) != 0)
		replace_pin(own, 0);
}

/* The handles of one backend are numbered consecutively. */
static inline uint32
io_index(PgAioHandle *ioh)
{
	int			index = pgaio_io_get_id(ioh) - pgaio_io_get_owner(ioh) * io_max_concurrency;

	Assert(index >= 0 && index < io_max_concurrency);
	return index;
}

/*
 * An I/O is being staged.  If this thread has a descriptor pinned, it is the
 * I/O's, and must stay open until that completes.
 */
void
FdCachePassPinToIo(PgAioHandle *ioh)
{
	ThreadPins *pins = pins_of(MyProcNumber);
	uint32		pin = pg_atomic_read_u32(&pins->own) & ~PIN_MUST_CLOSE;
	uint32		index = io_index(ioh);

	if (pin == 0)
		return;

	if (pg_atomic_read_u32(&pins->ios_used) <= index)
		pg_atomic_write_u32(&pins->ios_used, index + 1);
	Assert(pg_atomic_read_u32(&pins->ios[index]) == 0);
	pg_atomic_write_u32(&pins->ios[index], pin);
	replace_pin(&pins->own, 0);
}

/*
 * An I/O has completed.  It may be another thread's.
 */
void
FdCacheUnpinIo(PgAioHandle *ioh)
{
	replace_pin(&pins_of(pgaio_io_get_owner(ioh))->ios[io_index(ioh)], 0);

	/* A worker has looked the file up again, with FileGetRawDesc(). */
	if (AmIoWorkerProcess())
		FdCacheUnpin();
}

void
FdPinCountHit(void)
{
	pg_atomic_uint64 *hits = &pins_of(MyProcNumber)->hits;

	pg_atomic_write_u64(hits, pg_atomic_read_u64(hits) + 1);
}

uint64
FdPinTotalHits(void)
{
	uint64		total = 0;

	for (ProcNumber number = 0; number < num_threads; number++)
		total += pg_atomic_read_u64(&pins_of(number)->hits);
	return total;
}

#endif							/* USE_THREADED_SERVER */
