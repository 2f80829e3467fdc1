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
#include "utils/memory_limit.h"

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
 * that the block was last asked to have.  They also fail at a limit on memory.
 *
 * The limits need a guess at how much of a block will be touched at once.  That is
 * all of it, but a quarter if it is "sparse", and of a block that is enlarged, what
 * makes it half full.
 */
#define block_alloc_touching(size, touched) \
	(!UsingBlockPool ? context_malloc(size) : \
	 MayTakeMemory(size, touched) ? BlockPoolAlloc(size) : NULL)
#define block_alloc(size) \
	block_alloc_touching(size, size)
#define block_alloc_sparse(size, sparse) \
	block_alloc_touching(size, (sparse) ? (size) / 4 : (size))
#define block_realloc(block, old_size, size) \
	(!UsingBlockPool ? context_realloc(block, size) : \
	 (size) <= (old_size) || MayTakeMemory((size) - (old_size), Max((size) / 2, old_size) - (old_size)) ? \
	 BlockPoolRealloc(block, old_size, size) : NULL)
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
#define block_alloc_sparse(size, sparse)		context_malloc(size)
#define block_realloc(block, old_size, size)	context_realloc(block, size)
#define block_free(block, size)					((void) (size), context_free(block))

#endif							/* USE_BLOCK_POOL */

#endif							/* BLOCK_POOL_H */
