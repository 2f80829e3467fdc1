/*-------------------------------------------------------------------------
 *
 * block_internal.h
 *	  What the files of the block pool need of each other.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/block_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BLOCK_INTERNAL_H
#define BLOCK_INTERNAL_H

#include <sched.h>

#include "port/pg_bitutils.h"

#define KILOBYTES(n)		((size_t) (n) * 1024)
#define MEGABYTES(n)		((size_t) (n) * 1024 * 1024)

/* All sizes here are multiples of this. */
#define BLOCK_GRANULE		((size_t) 256)

/* A smaller block is a piece of a page that belongs to one thread. */
#define BLOCK_PAGE_SHIFT	12
#define BLOCK_PAGE			((size_t) 1 << BLOCK_PAGE_SHIFT)

/* A larger block has a mapping to itself. */
#define MAX_SEGMENT_BLOCK	KILOBYTES(512)

/*
 * The blocks in between are rounded up to a class.  Class 0 is a page.  Each
 * doubling from there has sixteen even steps, and before them one class for the
 * most common odd size: a chunk that is a power of two, with its headers.
 */
#define CLASSES_PER_DOUBLING	17
#define NUM_BLOCK_CLASSES		(1 + 7 * CLASSES_PER_DOUBLING)

/*
 * Return the smallest class that holds *size bytes, and round that up to it.
 */
static inline int
BlockClassFor(size_t *size)
{
	uint32		last = Max(*size, BLOCK_PAGE) - 1;
	int			shift = pg_leftmost_one_pos32(last);
	int			first = 1 + (shift - BLOCK_PAGE_SHIFT) * CLASSES_PER_DOUBLING;
	uint32		steps = (last >> (shift - 4)) + 1;

	Assert(*size <= MAX_SEGMENT_BLOCK);
	if (last - (1U << shift) < BLOCK_GRANULE)
	{
		*size = (1U << shift) + BLOCK_GRANULE;
		return first;
	}
	*size = (size_t) steps << (shift - 4);
	return first + (int) steps - 16;
}

/*
 * How large are the blocks of this class?
 */
static inline size_t
BlockClassSize(int class)
{
	size_t		base;
	int			step = (class - 1) % CLASSES_PER_DOUBLING;

	Assert(class >= 0 && class < NUM_BLOCK_CLASSES);
	if (class == 0)
		return BLOCK_PAGE;
	base = BLOCK_PAGE << ((class - 1) / CLASSES_PER_DOUBLING);
	return base + (step == 0 ? BLOCK_GRANULE : step * (base / 16));
}

/* Set before there are threads */
extern PGDLLIMPORT static_singleton unsigned int BlockPoolCpus;

/*
 * Which CPU's free blocks should this thread try first?
 */
static inline unsigned int
BlockPoolCpu(void)
{
	unsigned int cpu = sched_getcpu();

	return likely(cpu < BlockPoolCpus) ? cpu : cpu % BlockPoolCpus;
}

/* block_piece.c */
extern void *AllocPiece(size_t size);
extern void FreePiece(void *piece, size_t size);
extern size_t MySparePieceBytes(void);
extern void SweepPieces(void);

/* block_stack.c */
extern void InitBlockStacks(void);
extern void ClearFreeBlock(void *block, size_t size);
extern void *AllocStackedBlock(int class, size_t size, bool growing);
extern void FreeStackedBlock(void *block, int class, size_t size);
extern size_t StackedBytes(size_t reserve);
extern size_t ShrinkBlockStacks(size_t bytes, size_t reserve);
extern void TrimBlockStacks(void);

/* block_segment.c */
extern void InitBlockSegments(void);
extern void *AcquireBlock(int class, bool growing, bool extend);
extern void ReleaseBlock(void *block, size_t size);
extern size_t AcquiredBlockBytes(void);
extern size_t DirtySegmentBytes(void);
extern size_t ShrinkBlockSegments(size_t bytes);
extern bool TrimBlockSegments(void);
#ifdef USE_ASSERT_CHECKING
extern bool BlockHasSize(void *block, size_t size);
#endif

/* block_large.c */
extern void InitLargeBlocks(void);
extern void *AllocLargeBlock(size_t size, bool growing);
extern void *ResizeLargeBlock(void *old, size_t old_size, size_t size);
extern void FreeLargeBlock(void *block, size_t size);
extern size_t MappedLargeBytes(void);
extern size_t SpareLargeBytes(void);
extern size_t MyLargeExcess(void);
extern size_t ShrinkSpareLargeBlocks(size_t bytes);
extern void TrimLargeBlocks(void);

/* block_mapping.c */
extern void InitBlockMappings(void);
extern void *MapBlockMemory(size_t size, size_t alignment, bool apart);
extern void *ExtendBlockMemory(void *start, size_t old_size, size_t size);
extern void TruncateBlockMemory(void *start, size_t old_size, size_t size);
extern void AdviseHugePages(void *start, size_t size, bool wanted);

/* block_trim.c */
extern void InitBlockTrim(void);
extern void MakeRoomInPool(size_t size);
extern void RequestPoolTrim(void);

#endif							/* BLOCK_INTERNAL_H */
