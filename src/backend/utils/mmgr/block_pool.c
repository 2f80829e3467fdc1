/*-------------------------------------------------------------------------
 *
 * block_pool.c
 *	  Recycling the blocks of all threads' memory contexts.
 *
 * malloc() serves threads badly.  It grows and shrinks its heaps with system
 * calls that lock the whole address space and interrupt every core, and it
 * keeps a thread to one heap, which has gone cold by the thread's next turn.
 *
 * Here a freed block goes on a stack that belongs to the CPU, one for each
 * class of sizes.  The next query on that CPU, of whichever session, finds it
 * in the processor's cache.  The background writer gives back what has lain
 * unused for a second.  New blocks come from block_segment.c.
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
 *	  src/backend/utils/mmgr/block_pool.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include <sched.h>
#include <sys/sysinfo.h>

#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "portability/instr_time.h"
#include "utils/block_sanitizer.h"
#include "utils/block_segment.h"
#include "utils/clear_memory.h"
#include "utils/memutils.h"

/*
 * Classes are 1 to 8 granules, and then four to each doubling.  Larger blocks
 * are left to malloc(), which can resize them without a copy; filling one takes
 * far longer than mapping it.
 */
#define NUM_CLASSES			60
#define MAX_POOLED_BLOCK	((size_t) 64 * 1024 * 1024)

/* The most that a CPU keeps, in blocks from segments and in larger ones */
#define SMALL_BUDGET		((size_t) 32 * 1024 * 1024)
#define LARGE_BUDGET		((size_t) 256 * 1024 * 1024)

#define TRIM_INTERVAL_MS	1000

/* With no more than this on the stacks, the background writer may hibernate. */
#define NEGLIGIBLE_BYTES	((size_t) 4 * 1024 * 1024)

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

typedef struct CpuBlocks
{
	pg_atomic_flag lock;
	size_t		bytes[2];		/* on the stacks: small, large */
	BlockStack	stacks[NUM_CLASSES];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
CpuBlocks;

static static_singleton CpuBlocks *cpus;
static static_singleton unsigned int ncpus;

session_local bool UsingBlockPool = false;

/* In the background writer */
static session_local instr_time last_trim;
static session_local bool more_to_trim;

static inline bool
is_pooled(size_t size)
{
	return SanitizerPaddedSize(size) <= MAX_POOLED_BLOCK;
}

static inline int
class_of(size_t size)
{
	uint32		last = (SanitizerPaddedSize(size) - 1) / BLOCK_GRANULE;
	int			shift;

	Assert(size > 0 && is_pooled(size));
	if (last < 8)
		return last;
	shift = pg_leftmost_one_pos32(last) - 2;
	return 4 * shift + (last >> shift);
}

static inline size_t
size_of(int class)
{
	if (class < 8)
		return (class + 1) * BLOCK_GRANULE;
	return ((class % 4 + 5) * BLOCK_GRANULE) << (class / 4 - 1);
}

static inline bool
is_large(size_t size)
{
	return size > MAX_SEGMENT_BLOCK;
}

static inline unsigned int
current_cpu(void)
{
	unsigned int cpu = sched_getcpu();

	return likely(cpu < ncpus) ? cpu : cpu % ncpus;
}

/*
 * Clear a free block that only this thread can reach.
 */
static pg_noinline void
clear_block(void *block, size_t size)
{
	SanitizerPermit(block, size);
	ClearMemory(block, size);
	SanitizerForbid(block, size);
}

/*
 * Give a block back to its segment, or a large one to the kernel.
 */
static void
release_block(void *block, size_t size)
{
	if (!is_large(size))
		clear_block(block, size);
	ReleaseBlock(block, size);
}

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
		cpu->bytes[is_large(size)] -= size;
	}
	pg_atomic_clear_flag(&cpu->lock);

	if (block != NULL)
	{
		MemoryOwner owner = block->owner;

		SanitizerNewOwner(block, size);
		if (unlikely(!IsMyMemory(&owner)))
			clear_block(block, size);
	}
	return block;
}

pg_attribute_unsanitized()
static inline bool
push_block(CpuBlocks *cpu, int class, size_t size, FreeBlock *block)
{
	BlockStack *stack = &cpu->stacks[class];
	size_t	   *bytes = &cpu->bytes[is_large(size)];
	bool		fits;

	if (!pg_atomic_test_set_flag(&cpu->lock))
		return false;
	fits = *bytes + size <= (is_large(size) ? LARGE_BUDGET : SMALL_BUDGET);
	if (fits)
	{
		Assert(block != stack->top);
		block->next = stack->top;
		block->owner = MyMemoryOwner;
		stack->top = block;
		stack->depth++;
		*bytes += size;
	}
	pg_atomic_clear_flag(&cpu->lock);
	return fits;
}

/*
 * Release the blocks of a class that have not been needed since the last call,
 * or all of them.  Returns the bytes that stay; many, if we could not look.
 */
pg_attribute_unsanitized()
static size_t
trim_stack(CpuBlocks *cpu, int class, bool all)
{
	BlockStack *stack = &cpu->stacks[class];
	size_t		size = size_of(class);
	FreeBlock  *block = NULL;
	FreeBlock **link = &stack->top;
	uint32		count;
	uint32		kept;

	if (!pg_atomic_test_set_flag(&cpu->lock))
		return SMALL_BUDGET;
	count = all ? stack->depth : stack->unused;
	kept = stack->depth - count;
	if (count > 0)
	{
		/* Those are at the bottom. */
		for (uint32 i = 0; i < kept; i++)
			link = &(*link)->next;
		block = *link;
		*link = NULL;
		cpu->bytes[is_large(size)] -= count * size;
	}
	stack->depth = stack->unused = kept;
	pg_atomic_clear_flag(&cpu->lock);

	while (block != NULL)
	{
		FreeBlock  *next = block->next;

		SanitizerNewOwner(block, size);
		release_block(block, size);
		block = next;
	}
	return kept * size;
}

static size_t
trim_stacks(bool all)
{
	size_t		kept = 0;

	for (unsigned int i = 0; i < ncpus; i++)
	{
		for (int class = 0; class < NUM_CLASSES; class++)
			kept += trim_stack(&cpus[i], class, all);
	}
	return kept;
}

static pg_noinline void *
get_new_block(unsigned int here, int class, size_t size)
{
	void	   *block = NULL;

	/*
	 * Try the next CPU, which stands in while this one's lock is taken.  For
	 * a large block try all, or a session would leave its sort's memory on
	 * each CPU that it visits.
	 */
	for (unsigned int i = 1; i < (is_large(size) ? ncpus : 2) && block == NULL; i++)
		block = pop_block(&cpus[(here + i) % ncpus], class, size);

	if (block == NULL)
		block = AcquireBlock(size);
	if (block == NULL)
	{
		trim_stacks(true);
		block = AcquireBlock(size);
	}
	return block;
}

static pg_noinline void
put_block_elsewhere(unsigned int here, int class, size_t size, void *block)
{
	if (!push_block(&cpus[(here + 1) % ncpus], class, size, block))
		release_block(block, size);
}

/*
 * malloc() or realloc() for a block that is too large for the pool.
 */
static pg_noinline void *
resize_unpooled(void *old, size_t size)
{
	void	   *block = context_realloc(old, size);

	if (block == NULL)
	{
		trim_stacks(true);
		block = context_realloc(old, size);
	}
	return block;
}

void *
BlockPoolAlloc(size_t size)
{
	unsigned int here;
	int			class;
	size_t		capacity;
	void	   *block;

	if (unlikely(!is_pooled(size)))
		return resize_unpooled(NULL, size);

	here = current_cpu();
	class = class_of(size);
	capacity = size_of(class);
	block = pop_block(&cpus[here], class, capacity);
	if (unlikely(block == NULL) && (block = get_new_block(here, class, capacity)) == NULL)
		return NULL;

	SanitizerPermit(block, size);
	ContextBytesHeld += capacity;
	return block;
}

void
BlockPoolFree(void *block, size_t size)
{
	unsigned int here;
	int			class;

	if (unlikely(!is_pooled(size)))
	{
		context_free(block);
		return;
	}

	here = current_cpu();
	class = class_of(size);
	size = size_of(class);
	Assert(BlockHasSize(block, size));
	SanitizerForbid(block, size);
	ContextBytesHeld -= size;
	if (unlikely(!push_block(&cpus[here], class, size, block)))
		put_block_elsewhere(here, class, size, block);
}

void *
BlockPoolRealloc(void *old, size_t old_size, size_t size)
{
	void	   *block;

	if (!is_pooled(Min(old_size, size)))
		return resize_unpooled(old, size);
	if (is_pooled(Max(old_size, size)) && class_of(old_size) == class_of(size))
	{
		SanitizerForbid(old, old_size);
		SanitizerPermit(old, size);
		return old;
	}

	block = BlockPoolAlloc(size);
	if (block != NULL)
	{
		memcpy(block, old, Min(old_size, size));
		BlockPoolFree(old, old_size);
	}
	return block;
}

/*
 * Called by the postmaster before it launches a thread.
 */
void
InitBlockPool(void)
{
	if (cpus != NULL)
		return;

	Assert(size_of(NUM_CLASSES - 1) == MAX_POOLED_BLOCK);
	ncpus = get_nprocs_conf();
	cpus = MemoryContextAllocAligned(TopMemoryContext, ncpus * sizeof(CpuBlocks),
									 PG_CACHE_LINE_SIZE, MCXT_ALLOC_ZERO);
	for (unsigned int i = 0; i < ncpus; i++)
		pg_atomic_init_flag(&cpus[i].lock);
	InitBlockSegments();
}

/*
 * Have this thread's memory contexts use the pool.  It must have none yet.
 */
void
AttachToBlockPool(void)
{
	Assert(cpus != NULL && TopMemoryContext == NULL);
	BecomeSoleMemoryOwner();

#ifdef SANITIZE_BLOCKS
	/* A sanitizer's malloc() delays reuse, and so finds more stale pointers. */
	if (getenv("PG_NO_BLOCK_POOL") != NULL)
		return;
#endif
	UsingBlockPool = true;
}

/*
 * Called at the end of a thread, when its memory contexts have been deleted.
 */
void
DetachFromBlockPool(void)
{
	if (UsingBlockPool && ContextBytesHeld != 0)
		SanitizerReportLeakedBlocks();
}

/*
 * How much of the pool do all threads' contexts hold?  This is for finding
 * leaks, and is exact only while nothing else is happening.
 */
pg_attribute_unsanitized()
size_t
BlockPoolBytesInUse(void)
{
	size_t		bytes = AcquiredBlockBytes();

	for (unsigned int i = 0; i < ncpus; i++)
		bytes -= cpus[i].bytes[false] + cpus[i].bytes[true];
	return bytes;
}

/*
 * Give back memory that is not being used.  Returns true if the caller should
 * call again soon.
 */
bool
TrimBlockPool(void)
{
	instr_time	now;
	instr_time	elapsed;
	bool		had_more = more_to_trim;

	if (!UsingBlockPool)
		return false;

	INSTR_TIME_SET_CURRENT(now);
	elapsed = now;
	INSTR_TIME_SUBTRACT(elapsed, last_trim);
	if (INSTR_TIME_GET_MILLISEC(elapsed) < TRIM_INTERVAL_MS)
		return more_to_trim;
	last_trim = now;

	more_to_trim = trim_stacks(false) > NEGLIGIBLE_BYTES;
	TrimBlockSegments();

	/* A peak has passed, and will have left malloc() with free memory too. */
	if (had_more && !more_to_trim)
		malloc_trim(0);
	return more_to_trim;
}

#endif							/* USE_BLOCK_POOL */
