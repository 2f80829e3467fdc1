/*-------------------------------------------------------------------------
 *
 * block_large.c
 *	  Blocks that have a mapping to themselves.
 *
 * Mapping a block and faulting it in can cost more than the work that is done in
 * it, so each CPU keeps some spare mappings.  Like the stacks, they have a lock
 * that no one waits for.  A spare mapping names its last owner; see clear_memory.c.
 *
 * Sizes vary too much for an exact fit, so a thread may get a larger mapping than
 * it asked for, up to twice the size, and keeps a note of that loan.  A block that
 * is being resized gets the largest mapping in which one has grown before, and so
 * grows in place.  The excess that a thread may hold is what malloc() would leave
 * in a process's heap: twice the largest block up to 32 MB that it has freed.  It
 * holds none while it waits for its client.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_large.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include "port/atomics.h"
#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"
#include "utils/clear_memory.h"
#include "utils/memutils.h"

/* The most that a CPU keeps */
#define MAX_SPARES		64
#define SPARE_BUDGET	MEGABYTES(128)

/* The most that a thread borrows */
#define MAX_LOANS		8
#define MAX_PRECEDENT	MEGABYTES(32)

/*
 * A huge page makes up to 2 MB resident that may never be touched.  That is
 * little only for a thread that holds this much, and has touched it.
 */
#define HUGE_THRESHOLD	MEGABYTES(16)

typedef struct LargeBlock
{
	void	   *start;
	size_t		capacity;		/* of the mapping */
	size_t		size;			/* of the block that is or was in it */
	bool		growing;		/* was that being resized? */
} LargeBlock;

typedef struct SpareMapping
{
	LargeBlock	block;
	MemoryOwner owner;
	bool		stale;			/* was it here at the last trim? */
} SpareMapping;

/* The lock protects the rest, though an estimate may read "bytes" without it. */
typedef struct CpuMappings
{
	pg_atomic_flag lock;
	int			count;
	size_t		bytes;			/* their total capacity */
	SpareMapping spares[MAX_SPARES];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
CpuMappings;

static static_singleton CpuMappings *cpus;

/* In all mappings, spare or not.  This changes only with a system call. */
static pg_global pg_atomic_uint64 mapped_bytes;

/* This thread's blocks that are growing or have an excess, oldest first */
static session_local LargeBlock loans[MAX_LOANS];
static session_local int nloans;
static session_local size_t excess_limit;

/*
 * Called once, before there are threads.
 */
void
InitLargeBlocks(void)
{
	cpus = MemoryContextAllocAligned(TopMemoryContext, BlockPoolCpus * sizeof(CpuMappings),
									 PG_CACHE_LINE_SIZE, MCXT_ALLOC_ZERO);
	for (unsigned int i = 0; i < BlockPoolCpus; i++)
		pg_atomic_init_flag(&cpus[i].lock);
	pg_atomic_init_u64(&mapped_bytes, 0);
}

/*
 * Reduce the capacity of a mapping that only this thread can reach, perhaps to 0.
 */
static void
truncate_mapping(LargeBlock *block, size_t capacity)
{
	if (capacity == block->capacity)
		return;
	TruncateBlockMemory(block->start, block->capacity, capacity);
	pg_atomic_fetch_sub_u64(&mapped_bytes, (int64) (block->capacity - capacity));
	block->capacity = capacity;
}

/*
 * How much larger are this thread's mappings than its blocks?
 */
size_t
MyLargeExcess(void)
{
	size_t		excess = 0;

	for (int i = 0; i < nloans; i++)
		excess += loans[i].capacity - loans[i].size;
	Assert(excess <= excess_limit);
	return excess;
}

/*
 * Unmap all of that.
 */
void
ShedLargeExcess(void)
{
	for (int i = 0; i < nloans; i++)
		truncate_mapping(&loans[i], loans[i].size);
}

/*
 * Describe one of this thread's blocks, and forget its loan if it has one.
 */
static LargeBlock
end_loan(void *start, size_t size)
{
	LargeBlock	block = {.start = start,.capacity = size,.size = size};

	for (int i = 0; i < nloans; i++)
	{
		if (loans[i].start == start)
		{
			block = loans[i];
			memmove(&loans[i], &loans[i + 1], (--nloans - i) * sizeof(LargeBlock));
			break;
		}
	}
	Assert(block.size == size);
	return block;
}

/*
 * Keep a note of a block that needs one, and return its address.
 */
static void *
begin_loan(LargeBlock block)
{
	if (MyLargeExcess() + block.capacity - block.size > excess_limit)
		truncate_mapping(&block, block.size);
	if (block.capacity == block.size && !block.growing)
		return block.start;

	if (nloans == MAX_LOANS)
	{
		LargeBlock	oldest = end_loan(loans[0].start, loans[0].size);

		truncate_mapping(&oldest, oldest.size);
	}
	loans[nloans++] = block;
	return block.start;
}

/*
 * Lock a CPU's mappings, unless it has none or another thread has the lock.
 */
pg_attribute_unsanitized()
static bool
try_lock_spares(CpuMappings *cpu)
{
	return *(volatile size_t *) &cpu->bytes > 0 && pg_atomic_test_set_flag(&cpu->lock);
}

/*
 * Move a CPU's spare mapping to *taken, unless "spare" is null, and release the
 * lock.  Returns whether there was one.
 */
pg_attribute_unsanitized()
static bool
take_and_unlock(CpuMappings *cpu, SpareMapping *spare, SpareMapping *taken)
{
	Assert(!pg_atomic_unlocked_test_flag(&cpu->lock));
	if (spare != NULL)
	{
		*taken = *spare;
		*spare = cpu->spares[--cpu->count];
		cpu->bytes -= taken->block.capacity;
	}
	pg_atomic_clear_flag(&cpu->lock);
	return spare != NULL;
}

/*
 * Choose from a locked CPU's mappings that have a capacity in this range, or
 * return NULL.
 */
pg_attribute_unsanitized()
static SpareMapping *
choose_spare(CpuMappings *cpu, size_t least, size_t most, bool growing)
{
	SpareMapping *smallest = NULL;
	SpareMapping *grown = NULL;

	for (SpareMapping *spare = cpu->spares; spare < cpu->spares + cpu->count; spare++)
	{
		size_t		capacity = spare->block.capacity;

		if (capacity < least || capacity > most)
			continue;
		if (capacity / 2 <= least || least == 0)
		{
			if (smallest == NULL || capacity < smallest->block.capacity)
				smallest = spare;
		}
		else if (!IsMyMemory(&spare->owner))
			continue;			/* too much to clear */
		if (growing && spare->block.growing && (grown == NULL || capacity > grown->block.capacity))
			grown = spare;
	}
	return grown != NULL ? grown : smallest;
}

/*
 * Put a block in a spare mapping, or return NULL.  All CPUs are tried, or a
 * session would leave its sort's memory on each one that it visits.
 */
static void *
reuse_mapping(size_t size, bool growing)
{
	unsigned int here = BlockPoolCpu();
	size_t		most = size + excess_limit - MyLargeExcess();

	for (unsigned int i = 0; i < BlockPoolCpus; i++)
	{
		CpuMappings *cpu = &cpus[(here + i) % BlockPoolCpus];
		SpareMapping spare;

		if (!try_lock_spares(cpu) || !take_and_unlock(cpu, choose_spare(cpu, size, most, growing), &spare))
			continue;

		SanitizerNewOwner(spare.block.start, spare.block.capacity);
		if (!IsMyMemory(&spare.owner))
			ClearFreeBlock(spare.block.start, spare.block.capacity);
		spare.block.size = size;
		spare.block.growing = growing;
		return begin_loan(spare.block);
	}
	return NULL;
}

/*
 * Make a mapping one of a CPU's spares, unless that is full or locked.
 */
pg_attribute_unsanitized()
static bool
add_spare(CpuMappings *cpu, const LargeBlock *block)
{
	bool		fits;

	if (!pg_atomic_test_set_flag(&cpu->lock))
		return false;
	fits = cpu->count < MAX_SPARES && cpu->bytes + block->capacity <= SPARE_BUDGET;
	if (fits)
	{
		SpareMapping *spare = &cpu->spares[cpu->count++];

		spare->block = *block;
		spare->owner = MyMemoryOwner;
		spare->stale = false;
		cpu->bytes += block->capacity;
	}
	pg_atomic_clear_flag(&cpu->lock);
	return fits;
}

/*
 * Leave a mapping that this thread is done with to this CPU or the next, or else
 * unmap it.
 */
static void
keep_mapping(LargeBlock block)
{
	unsigned int here = BlockPoolCpu();

	SanitizerForbid(block.start, block.capacity);
	if (add_spare(&cpus[here], &block) || add_spare(&cpus[(here + 1) % BlockPoolCpus], &block))
		RequestPoolTrim();
	else
		truncate_mapping(&block, 0);
}

/*
 * Count the bytes that have been mapped for a block, and choose its pages.
 */
static void *
finish_mapping(LargeBlock block, size_t added)
{
	/* Half of a growing block may stay untouched. */
	if (block.growing ? block.size >= 2 * HUGE_THRESHOLD : ContextBytesHeld + block.size >= HUGE_THRESHOLD)
	{
		/* A smaller block may lie across the boundary of two huge pages. */
		if (block.size >= MEGABYTES(4))
			AdviseHugePages(block.start, block.size, true);
	}
	pg_atomic_fetch_add_u64(&mapped_bytes, (int64) added);
	return begin_loan(block);
}

/*
 * Get a block, or NULL.  Here and below, sizes are multiples of the page size.
 */
void *
AllocLargeBlock(size_t size, bool growing)
{
	LargeBlock	block = {.capacity = size,.size = size,.growing = growing};

	if ((block.start = reuse_mapping(size, growing)) != NULL)
		return block.start;

	MakeRoomInPool(size);
	if ((block.start = MapBlockMemory(size, 0, false)) == NULL)
	{
		ReleasePooledMemory();
		if ((block.start = MapBlockMemory(size, 0, false)) == NULL)
			return NULL;
	}
	SanitizerForbid(block.start, size);
	return finish_mapping(block, size);
}

/*
 * Resize a block without taking memory for both sizes, and return where it is
 * now.  After NULL it is as it was.
 */
void *
ResizeLargeBlock(void *old, size_t old_size, size_t size)
{
	LargeBlock	block = end_loan(old, old_size);
	size_t		added = size - block.capacity;
	void	   *start;

	block.growing = true;
	if (size <= block.capacity)
	{
		block.size = size;
		return begin_loan(block);
	}

	/* A copy is cheaper than the page faults. */
	if ((start = reuse_mapping(size, true)) != NULL)
	{
		SanitizerPermit(old, old_size);
		SanitizerPermit(start, old_size);
		memcpy(start, old, old_size);
		keep_mapping(block);
		return start;
	}

	MakeRoomInPool(added);
	if ((start = ExtendBlockMemory(old, block.capacity, size)) == NULL)
	{
		ReleasePooledMemory();
		start = ExtendBlockMemory(old, block.capacity, size);
	}
	if (start == NULL)
	{
		(void) begin_loan(block);
		return NULL;
	}
	block.start = start;
	block.size = block.capacity = size;
	return finish_mapping(block, added);
}

/*
 * Free a block that was last given this size.
 */
void
FreeLargeBlock(void *block, size_t size)
{
	if (size <= MAX_PRECEDENT)
		excess_limit = Max(excess_limit, 2 * size);
	keep_mapping(end_loan(block, size));
}

/*
 * How many bytes are in mappings, spare or not?
 */
size_t
MappedLargeBytes(void)
{
	return pg_atomic_read_u64(&mapped_bytes);
}

/*
 * Estimate how many of them are in spare ones.
 */
pg_attribute_unsanitized()
size_t
SpareLargeBytes(void)
{
	size_t		total = 0;

	for (unsigned int i = 0; i < BlockPoolCpus; i++)
		total += *(volatile size_t *) &cpus[i].bytes;
	return total;
}

/*
 * Try to unmap so many bytes of spare mappings, and return how many were.  The
 * smallest go first, since the others can stand in for them.
 */
size_t
ShrinkSpareLargeBlocks(size_t bytes)
{
	unsigned int here = BlockPoolCpu();
	size_t		released = 0;

	for (unsigned int i = 0; i < BlockPoolCpus; i++)
	{
		CpuMappings *cpu = &cpus[(here + i) % BlockPoolCpus];
		SpareMapping spare;

		while (released < bytes && try_lock_spares(cpu) &&
			   take_and_unlock(cpu, choose_spare(cpu, 0, SIZE_MAX, false), &spare))
		{
			released += spare.block.capacity;
			truncate_mapping(&spare.block, 0);
		}
	}
	return released;
}

/*
 * Return a locked CPU's first stale mapping.  If it has none, make all stale.
 */
pg_attribute_unsanitized()
static SpareMapping *
choose_stale(CpuMappings *cpu)
{
	for (int i = 0; i < cpu->count; i++)
	{
		if (cpu->spares[i].stale)
			return &cpu->spares[i];
	}
	for (int i = 0; i < cpu->count; i++)
		cpu->spares[i].stale = true;
	return NULL;
}

/*
 * Unmap the spare mappings that have not been needed since the last call.
 */
void
TrimLargeBlocks(void)
{
	for (CpuMappings *cpu = cpus; cpu < cpus + BlockPoolCpus; cpu++)
	{
		SpareMapping spare;

		while (try_lock_spares(cpu) && take_and_unlock(cpu, choose_stale(cpu), &spare))
			truncate_mapping(&spare.block, 0);
	}
}

#endif							/* USE_BLOCK_POOL */
