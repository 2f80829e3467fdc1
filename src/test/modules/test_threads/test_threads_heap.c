/*-------------------------------------------------------------------------
 *
 * test_threads_heap.c
 *	  Test code for counting and trimming the heap.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_heap.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <malloc.h>

#include "fmgr.h"
#include "utils/heap_usage.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC_REENTRANT;

#define NODE_SIZE	2000

static session_local void *volatile kept_block;

/*
 * Do as a library does that parses a document of so many megabytes: read it into
 * one block, build a tree of small ones, and free it all.
 */
PG_FUNCTION_INFO_V1(test_threads_use_heap);
Datum
test_threads_use_heap(PG_FUNCTION_ARGS)
{
	size_t		size = (size_t) PG_GETARG_INT32(0) * 1024 * 1024;
	size_t		count = size / NODE_SIZE;
	void	   *volatile *nodes = palloc_array(void *, count);
	void	   *volatile document = malloc(size);

	free(document);
	for (size_t i = 0; i < count; i++)
	{
		if ((nodes[i] = malloc(NODE_SIZE)) == NULL)
			elog(ERROR, "out of memory");
		memset(nodes[i], 1, NODE_SIZE);
	}
	for (size_t i = 0; i < count; i++)
		free(nodes[i]);
	PG_RETURN_VOID();
}

/*
 * Allocate and resize blocks in every way, and say whether the thread's total is
 * right with them and without.
 */
PG_FUNCTION_INFO_V1(test_threads_count_heap);
Datum
test_threads_count_heap(PG_FUNCTION_ARGS)
{
#ifdef USE_HEAP_HOOKS
	size_t		size = (size_t) PG_GETARG_INT32(0);
	ssize_t		start = HeapBytesHeld;
	void	   *aligned = NULL;
	void	   *volatile blocks[] = {
		malloc(size), calloc(size, 1), memalign(64, size), aligned_alloc(64, size),
		posix_memalign(&aligned, 64, size) == 0 ? aligned : NULL,
		realloc(malloc(size), 3 * size), realloc(malloc(size), size / 3), strdup("text"),
	};
	ssize_t		unexplained = HeapBytesHeld - start;

	for (int i = 0; i < lengthof(blocks); i++)
	{
		unexplained -= (ssize_t) malloc_usable_size(blocks[i]);
		free(blocks[i]);
	}
	PG_RETURN_BOOL(unexplained == 0 && HeapBytesHeld == start);
#else
	PG_RETURN_NULL();
#endif
}

/*
 * Get so many megabytes from calloc() and keep them.  Says whether they are zero.
 */
PG_FUNCTION_INFO_V1(test_threads_calloc);
Datum
test_threads_calloc(PG_FUNCTION_ARGS)
{
	size_t		size = (size_t) PG_GETARG_INT32(0) * 1024 * 1024;

	kept_block = calloc(1, size);
	PG_RETURN_BOOL(pg_memory_is_all_zeros(kept_block, size));
}
