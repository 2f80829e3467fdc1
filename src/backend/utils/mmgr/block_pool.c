/*-------------------------------------------------------------------------
 *
 * block_pool.c
 *	  Recycling the blocks of all threads' memory contexts.
 *
 * malloc() serves threads badly.  It grows and shrinks its heaps with system
 * calls that lock the whole address space and interrupt every core.  It keeps a
 * thread to one heap, which has gone cold by the thread's next turn, and it mixes
 * the lasting blocks of sessions that will end at different times.
 *
 * The pool serves a steady load with no system call and no mutex, and in little
 * more memory than processes would take.  This file sorts blocks by size:
 *
 *	block_piece.c	under 4 kB: pieces of pages that belong to the thread
 *	block_stack.c	up to 512 kB: free blocks wait on stacks of the CPU
 *	block_segment.c	where the stacks get blocks, and give them back
 *	block_large.c	above that: a mapping each, of which the CPU keeps some
 *	block_mapping.c	the system calls
 *	block_trim.c	how much may lie unused, and for how long
 *
 * A block must be freed by the thread that allocated it.  Nothing in these files
 * reports errors, since that takes memory.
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

#include <sys/sysinfo.h>
#include <unistd.h>

#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"
#include "utils/clear_memory.h"
#include "utils/heap_usage.h"
#include "utils/memutils.h"

#define MAX_PIECE	(BLOCK_PAGE - BLOCK_GRANULE)

static_singleton unsigned int BlockPoolCpus;

session_local bool UsingBlockPool = false;

/*
 * How much does the pool set aside for a block of this size?
 */
static size_t
rounded_size(size_t size)
{
	size = SanitizerPaddedSize(size);
	if (size <= MAX_PIECE)
		return TYPEALIGN(BLOCK_GRANULE, size);
	if (size > MAX_SEGMENT_BLOCK)
		return TYPEALIGN(getpagesize(), size);
	(void) BlockClassFor(&size);
	return size;
}

/*
 * Get a block, or NULL.  A growing one is being resized, so it will probably be
 * resized again, and its end may never be touched.
 */
static pg_attribute_always_inline void *
alloc_block(size_t size, bool growing)
{
	size_t		rounded = SanitizerPaddedSize(size);
	void	   *block;

	Assert(size > 0);
	if (rounded <= MAX_PIECE)
	{
		rounded = TYPEALIGN(BLOCK_GRANULE, rounded);
		block = AllocPiece(rounded);
	}
	else if (likely(rounded <= MAX_SEGMENT_BLOCK))
	{
		int			class = BlockClassFor(&rounded);

		block = AllocStackedBlock(class, rounded, growing);
	}
	else
	{
		rounded = rounded_size(size);
		block = AllocLargeBlock(rounded, growing);
	}

	if (likely(block != NULL))
	{
		SanitizerPermit(block, size);
		ContextBytesHeld += rounded;
	}
	return block;
}

/*
 * Get a block, or NULL if the system has no memory for it.
 */
void *
BlockPoolAlloc(size_t size)
{
	return alloc_block(size, false);
}

/*
 * Free a block, given the size that it was last asked to have.
 */
void
BlockPoolFree(void *block, size_t size)
{
	size_t		rounded = SanitizerPaddedSize(size);

	SanitizerForbid(block, size);
	if (rounded <= MAX_PIECE)
	{
		rounded = TYPEALIGN(BLOCK_GRANULE, rounded);
		ContextBytesHeld -= rounded;
		FreePiece(block, rounded);
	}
	else if (likely(rounded <= MAX_SEGMENT_BLOCK))
	{
		int			class = BlockClassFor(&rounded);

		ContextBytesHeld -= rounded;
		FreeStackedBlock(block, class, rounded);
	}
	else
	{
		rounded = rounded_size(size);
		ContextBytesHeld -= rounded;
		FreeLargeBlock(block, rounded);
	}
}

/*
 * Resize a block, which may move it.  After NULL, the old one is as it was.
 */
void *
BlockPoolRealloc(void *old, size_t old_size, size_t size)
{
	size_t		old_rounded = rounded_size(old_size);
	size_t		rounded = rounded_size(size);
	void	   *block = NULL;

	Assert(old != NULL);
	if (rounded == old_rounded)
		block = old;
	else if (Min(old_rounded, rounded) > MAX_SEGMENT_BLOCK)
		block = ResizeLargeBlock(old, old_rounded, rounded);

	if (block != NULL)
	{
		SanitizerForbid(block, rounded);
		SanitizerPermit(block, size);
		ContextBytesHeld += rounded - old_rounded;
	}
	else if ((block = alloc_block(size, true)) != NULL)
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
	if (BlockPoolCpus != 0)
		return;

	BlockPoolCpus = get_nprocs_conf();
	InitBlockMappings();
	InitBlockStacks();
	InitBlockSegments();
	InitLargeBlocks();
	InitBlockTrim();
	InitHeapTrim();
}

/*
 * Have this thread's memory contexts use the pool.  It must have none yet.
 */
void
AttachToBlockPool(void)
{
	Assert(BlockPoolCpus != 0 && TopMemoryContext == NULL);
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
	if (!UsingBlockPool)
		return;

	if (ContextBytesHeld != 0)
		SanitizerReportLeakedBlocks();
	SweepPieces();
	TrimHeapAtThreadExit();
}

/*
 * How much of the pool do all threads hold?  This is for finding leaks, and is
 * exact only while nothing else is happening.
 */
size_t
BlockPoolBytesInUse(void)
{
	return AcquiredBlockBytes() - StackedBytes(0) - MySparePieceBytes() +
		MappedLargeBytes() - SpareLargeBytes() - MyLargeExcess();
}

#endif							/* USE_BLOCK_POOL */
