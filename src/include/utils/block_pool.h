/*-------------------------------------------------------------------------
 *
 * block_pool.h
 *	  Where memory contexts get their blocks.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/block_pool.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BLOCK_POOL_H
#define BLOCK_POOL_H

#include "utils/context_malloc.h"

/*
 * Sizes for a context that grows bit by bit all through a session.  If its
 * blocks kept doubling, the unused part of the last would be a third of it.
 */
#define ALLOCSET_SESSION_SIZES \
	ALLOCSET_DEFAULT_MINSIZE, ALLOCSET_DEFAULT_INITSIZE, \
	(IsChildThread ? 2 * ALLOCSET_DEFAULT_INITSIZE : ALLOCSET_DEFAULT_MAXSIZE)

/* Valgrind needs to see each block come from malloc(). */
#if defined(USE_THREADED_SERVER) && !defined(USE_VALGRIND)
#define USE_BLOCK_POOL
#endif

#ifdef USE_BLOCK_POOL

/* True in a child thread, from before its first memory context */
extern PGDLLIMPORT session_local bool UsingBlockPool;

extern void InitBlockPool(void);
extern void AttachToBlockPool(void);
extern void DetachFromBlockPool(void);
extern bool TrimBlockPool(void);
extern void ShedLargeExcess(void);
extern void ReleasePooledMemory(void);
extern size_t BlockPoolBytesInUse(void);

extern void *BlockPoolAlloc(size_t size);
extern void *BlockPoolRealloc(void *block, size_t old_size, size_t size);
extern void BlockPoolFree(void *block, size_t size);

/*
 * These work like malloc(), realloc() and free(), but must be told the size
 * that the block was last asked to have.
 */
#define block_alloc(size) \
	(UsingBlockPool ? BlockPoolAlloc(size) : context_malloc(size))
#define block_realloc(block, old_size, size) \
	(UsingBlockPool ? BlockPoolRealloc(block, old_size, size) : context_realloc(block, size))
#define block_free(block, size) \
	(UsingBlockPool ? BlockPoolFree(block, size) : context_free(block))

#else

#define InitBlockPool()			((void) 0)
#define AttachToBlockPool()		((void) 0)
#define DetachFromBlockPool()	((void) 0)
#define TrimBlockPool()			false
#define ShedLargeExcess()		((void) 0)
#define ReleasePooledMemory()	((void) 0)
#define BlockPoolBytesInUse()	((size_t) 0)

#define block_alloc(size)						context_malloc(size)
#define block_realloc(block, old_size, size)	context_realloc(block, size)
#define block_free(block, size)					((void) (size), context_free(block))

#endif							/* USE_BLOCK_POOL */

#endif							/* BLOCK_POOL_H */
