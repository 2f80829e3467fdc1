/*-------------------------------------------------------------------------
 *
 * block_segment.h
 *	  The layer of the block pool that gets memory from the kernel.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/block_segment.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BLOCK_SEGMENT_H
#define BLOCK_SEGMENT_H

/* All sizes here are multiples of this. */
#define BLOCK_GRANULE		((size_t) 1024)

/* A larger block has a mapping to itself. */
#define MAX_SEGMENT_BLOCK	((size_t) 512 * 1024)

extern void InitBlockSegments(void);
extern void *AcquireBlock(size_t size);
extern void ReleaseBlock(void *block, size_t size);
extern void TrimBlockSegments(void);
extern size_t AcquiredBlockBytes(void);

#ifdef USE_ASSERT_CHECKING
extern bool BlockHasSize(void *block, size_t size);
#endif

#endif							/* BLOCK_SEGMENT_H */
