/*-------------------------------------------------------------------------
 *
 * block_stack.c
 *	  Each CPU's free blocks of moderate size.
 *
 * A freed block goes on a stack that belongs to the CPU, one for each class of
 * sizes.  The next query on that CPU, of whichever session, finds it in the
 * processor's cache.
 *
 * A thread can be preempted or moved while it uses a CPU's stacks, so they have
 * a lock.  No one waits for it: a thread that finds it taken goes elsewhere.
 *
 * A block on a stack names its last owner, and is cleared if another takes it;
 * see clear_memory.c.  What is free in a segment is always clear.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_stack.c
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
#define STACK_BUDGET	MEGABYTES(32)

/* A CPU that comes to keep more than this sees to it that a trim will follow. */
#define NOTABLE_BYTES	MEGABYTES(2)

typedef struct FreeBlock
{
	struct FreeBlock *next;
	MemoryOwner owner;
} FreeBlock;

typedef struct BlockStack
{
	FreeBlock  *top;
	uint32		depth;
	uint32		unused;			/* least depth since the last trim */
} BlockStack;

/* The lock protects the rest, though an estimate may read "bytes" without it. */
typedef struct CpuBlocks
{
	pg_atomic_flag lock;
	size_t		bytes;			/* on all the stacks */
	BlockStack	stacks[NUM_BLOCK_CLASSES];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
CpuBlocks;

static static_singleton CpuBlocks *cpus;

/*
 * Called once, before there are threads.
 */
void
InitBlockStacks(void)
{
	Assert(BlockClassSize(NUM_BLOCK_CLASSES - 1) == MAX_SEGMENT_BLOCK);
	cpus = MemoryContextAllocAligned(TopMemoryContext, BlockPoolCpus * sizeof(CpuBlocks),
									 PG_CACHE_LINE_SIZE, MCXT_ALLOC_ZERO);
	for (unsigned int i = 0; i < BlockPoolCpus; i++)
		pg_atomic_init_flag(&cpus[i].lock);
}

/*
 * Clear a free block that only this thread can reach.
 */
pg_noinline void
ClearFreeBlock(void *block, size_t size)
{
	SanitizerPermit(block, size);
	ClearMemory(block, size);
	SanitizerForbid(block, size);
}

/*
 * Take the top block of a stack.  Returns NULL if it is empty or locked.
 */
pg_attribute_unsanitized()
static inline void *
pop_block(CpuBlocks *cpu, int class, size_t size)
{
	BlockStack *stack = &cpu->stacks[class];
	FreeBlock  *block;

	if (!pg_atomic_test_set_flag(&cpu->lock))
		return NULL;
	block = stack->top;
	if (block != NULL)
	{
		stack->top = block->next;
		stack->depth--;
		stack->unused = Min(stack->unused, stack->depth);
		cpu->bytes -= size;
	}
	pg_atomic_clear_flag(&cpu->lock);

	if (block != NULL)
	{
		MemoryOwner owner = block->owner;

		SanitizerNewOwner(block, size);
		if (unlikely(!IsMyMemory(&owner)))
			ClearFreeBlock(block, size);
	}
	return block;
}

/*
 * Put a block on a stack.  Returns false if the CPU is full or locked.
 */
pg_attribute_unsanitized()
static inline bool
push_block(CpuBlocks *cpu, int class, size_t size, FreeBlock *block)
{
	BlockStack *stack = &cpu->stacks[class];
	size_t		bytes;

	if (!pg_atomic_test_set_flag(&cpu->lock))
		return false;
	bytes = cpu->bytes + size;
	if (bytes <= STACK_BUDGET)
	{
		Assert(block != stack->top);
		block->next = stack->top;
		block->owner = MyMemoryOwner;
		stack->top = block;
		stack->depth++;
		cpu->bytes = bytes;
	}
	pg_atomic_clear_flag(&cpu->lock);

	if (unlikely(bytes > NOTABLE_BYTES))
		RequestPoolTrim();
	return bytes <= STACK_BUDGET;
}

/*
 * Find a block when this CPU has none, or return NULL.
 */
static pg_noinline void *
get_new_block(unsigned int here, int class, size_t size, bool growing)
{
	/* The next CPU stands in while this one's lock is taken. */
	void	   *block = pop_block(&cpus[(here + 1) % BlockPoolCpus], class, size);

	if (block == NULL)
		block = AcquireBlock(class, growing, false);
	if (block == NULL)
	{
		MakeRoomInPool(size);
		block = AcquireBlock(class, growing, true);
	}
	if (block == NULL)
	{
		ReleasePooledMemory();
		block = AcquireBlock(class, growing, true);
	}
	return block;
}

/*
 * Get a block, or NULL.  The size is that of the class.
 */
void *
AllocStackedBlock(int class, size_t size, bool growing)
{
	unsigned int here = BlockPoolCpu();
	void	   *block = pop_block(&cpus[here], class, size);

	Assert(size == BlockClassSize(class));
	return likely(block != NULL) ? block : get_new_block(here, class, size, growing);
}

static pg_noinline void
put_block_elsewhere(unsigned int here, int class, size_t size, void *block)
{
	if (push_block(&cpus[(here + 1) % BlockPoolCpus], class, size, block))
		return;
	ClearFreeBlock(block, size);
	ReleaseBlock(block, size);
}

/*
 * Free a block from AllocStackedBlock().
 */
void
FreeStackedBlock(void *block, int class, size_t size)
{
	unsigned int here = BlockPoolCpu();

	Assert(BlockHasSize(block, size));
	if (unlikely(!push_block(&cpus[here], class, size, block)))
		put_block_elsewhere(here, class, size, block);
}

/*
 * Cut so many blocks from a stack, starting at *link.  The lock is held, and is
 * released before they go back to their segments.
 */
pg_attribute_unsanitized()
static void
release_and_unlock(CpuBlocks *cpu, int class, FreeBlock **link, uint32 count)
{
	BlockStack *stack = &cpu->stacks[class];
	size_t		size = BlockClassSize(class);
	FreeBlock  *block = *link;

	Assert(!pg_atomic_unlocked_test_flag(&cpu->lock) && count <= stack->depth);
	for (uint32 i = 0; i < count; i++)
		*link = (*link)->next;
	stack->depth -= count;
	stack->unused = Min(stack->unused, stack->depth);
	cpu->bytes -= count * size;
	pg_atomic_clear_flag(&cpu->lock);

	for (uint32 i = 0; i < count; i++)
	{
		FreeBlock  *next = block->next;

		SanitizerNewOwner(block, size);
		ClearFreeBlock(block, size);
		ReleaseBlock(block, size);
		block = next;
	}
}

/*
 * Estimate the bytes on the stacks, leaving out a reserve for each CPU.
 */
pg_attribute_unsanitized()
size_t
StackedBytes(size_t reserve)
{
	size_t		total = 0;

	for (unsigned int i = 0; i < BlockPoolCpus; i++)
	{
		size_t		bytes = *(volatile size_t *) &cpus[i].bytes;

		total += Max(bytes, reserve) - reserve;
	}
	return total;
}

/*
 * Try to release so many bytes, in the largest blocks first, but none from a CPU
 * that has no more than the reserve.  Returns how many were released.
 */
pg_attribute_unsanitized()
size_t
ShrinkBlockStacks(size_t bytes, size_t reserve)
{
	unsigned int here = BlockPoolCpu();
	size_t		released = 0;

	for (unsigned int i = 0; i < BlockPoolCpus; i++)
	{
		CpuBlocks  *cpu = &cpus[(here + i) % BlockPoolCpus];

		for (int class = NUM_BLOCK_CLASSES - 1; class >= 0 && released < bytes; class--)
		{
			BlockStack *stack = &cpu->stacks[class];
			size_t		size = BlockClassSize(class);
			size_t		wanted;
			uint32		count;

			if (*(volatile size_t *) &cpu->bytes <= reserve)
				break;
			if (*(volatile uint32 *) &stack->depth == 0 || !pg_atomic_test_set_flag(&cpu->lock))
				continue;

			wanted = Min(bytes - released, Max(cpu->bytes, reserve) - reserve);
			count = Min(stack->depth, (wanted + size - 1) / size);
			release_and_unlock(cpu, class, &stack->top, count);
			released += count * size;
		}
	}
	return released;
}

/*
 * Release the blocks that have not been needed since the last call.
 */
pg_attribute_unsanitized()
void
TrimBlockStacks(void)
{
	for (unsigned int i = 0; i < BlockPoolCpus; i++)
	{
		for (int class = 0; class < NUM_BLOCK_CLASSES; class++)
		{
			BlockStack *stack = &cpus[i].stacks[class];
			FreeBlock **link = &stack->top;
			uint32		count;

			if (*(volatile uint32 *) &stack->depth == 0 || !pg_atomic_test_set_flag(&cpus[i].lock))
				continue;

			/* Those are at the bottom. */
			count = stack->unused;
			for (uint32 kept = stack->depth - count; count > 0 && kept > 0; kept--)
				link = &(*link)->next;
			stack->unused = stack->depth;
			release_and_unlock(&cpus[i], class, link, count);
		}
	}
}

#endif							/* USE_BLOCK_POOL */
