/*-------------------------------------------------------------------------
 *
 * test_threads_stale.c
 *	  Test code that leaves marks in free memory, and looks for them.
 *
 * A mark is a run of words that all hold the number given.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_stale.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sched.h>

#include "fmgr.h"
#include "utils/block_pool.h"
#include "utils/memutils.h"
#include "utils/session_malloc.h"

PG_MODULE_MAGIC_REENTRANT;

/* Longer than what the passing of arguments could leave */
#define MARK_WORDS		8

#define NUM_BLOCKS		8

static const size_t sizes[] = {3000, 8192, 100000, 1000000};

static void
write_marks(void *start, size_t size, uint64 mark)
{
	for (size_t i = 0; i < size / sizeof(uint64); i++)
		((volatile uint64 *) start)[i] = mark;
}

/* The compiler is not to know that this reads uninitialized memory. */
static bool
has_mark(void *volatile start, size_t size, uint64 mark)
{
	volatile uint64 *words = start;
	int			run = 0;

	for (size_t i = 0; i < size / sizeof(uint64) && run < MARK_WORDS; i++)
		run = (words[i] == mark) ? run + 1 : 0; /* NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult) */
	return run == MARK_WORDS;
}

/*
 * Take blocks of several sizes from the pool, and say whether any had the first
 * mark.  They go back with the second.  The thread stays on the first CPU.
 */
PG_FUNCTION_INFO_V1(test_threads_stale_blocks);
Datum
test_threads_stale_blocks(PG_FUNCTION_ARGS)
{
	int			count = PG_GETARG_INT32(2);
	void	  **blocks = palloc_array(void *, count);
	bool		found = false;
	cpu_set_t	cpus;
	int			first = 0;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		elog(ERROR, "could not get CPU affinity: %m");
	while (!CPU_ISSET(first, &cpus))
		first++;
	CPU_ZERO(&cpus);
	CPU_SET(first, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
		elog(ERROR, "could not set CPU affinity: %m");

	for (int s = 0; s < lengthof(sizes); s++)
	{
		/* One of the largest is enough. */
		int			n = (s == lengthof(sizes) - 1) ? 1 : count;

		for (int i = 0; i < n; i++)
		{
			if ((blocks[i] = block_alloc(sizes[s])) == NULL)
				elog(ERROR, "out of memory");
			found |= has_mark(blocks[i], sizes[s], PG_GETARG_INT64(0));
			write_marks(blocks[i], sizes[s], PG_GETARG_INT64(1));

			/* A segment that became empty would be unmapped, so pin each. */
			if (i % 10 == 9)
				(void) MemoryContextAlloc(TopMemoryContext, sizes[s]);
		}
		for (int i = 0; i < n; i++)
			block_free(blocks[i], sizes[s]);
	}
	PG_RETURN_BOOL(found);
}

/*
 * Say whether the unused stack has the first mark, and leave the second in it.
 */
PG_FUNCTION_INFO_V1(test_threads_stale_stack);
Datum
test_threads_stale_stack(PG_FUNCTION_ARGS)
{
	uint64		area[(size_t) 128 * 1024];
	bool		found = has_mark(area, sizeof(area), PG_GETARG_INT64(0));

	write_marks(area, sizeof(area), PG_GETARG_INT64(1));
	PG_RETURN_BOOL(found);
}

/*
 * Leave a mark in blocks of the heap, give them up by free() or by resizing them
 * to a percentage of their size, and say whether new blocks have the mark.
 */
PG_FUNCTION_INFO_V1(test_threads_stale_heap);
Datum
test_threads_stale_heap(PG_FUNCTION_ARGS)
{
	uint64		mark = PG_GETARG_INT64(0);
	int			percent = PG_GETARG_INT32(1);
	bool		found = false;

	for (int s = 0; s < lengthof(sizes); s++)
	{
		size_t		new_size = sizes[s] * percent / 100;
		void	   *blocks[NUM_BLOCKS];

		/* Nothing else is freed before the session ends, so nothing merges. */
		for (int i = 0; i < NUM_BLOCKS; i++)
		{
			if ((blocks[i] = session_malloc(sizes[s])) == NULL || session_malloc(sizes[s]) == NULL)
				elog(ERROR, "out of memory");
			write_marks(blocks[i], sizes[s], mark);
		}
		for (int i = 0; i < NUM_BLOCKS; i++)
		{
			if (percent == 0)
				session_free(blocks[i]);
			else if ((blocks[i] = session_realloc(blocks[i], new_size)) == NULL ||
					 !has_mark(blocks[i], Min(sizes[s], new_size), mark))
				elog(ERROR, "realloc() lost the contents");
		}
		for (int i = 0; i < NUM_BLOCKS; i++)
		{
			void	   *block = session_malloc(sizes[s] / 2);

			found |= (block != NULL && has_mark(block, sizes[s] / 2, mark));
		}
	}
	PG_RETURN_BOOL(found);
}

/*
 * Give free() a block for the second time, or else a chunk from palloc().
 */
PG_FUNCTION_INFO_V1(test_threads_bad_free);
Datum
test_threads_bad_free(PG_FUNCTION_ARGS)
{
	void	   *volatile block;

	if (PG_GETARG_BOOL(0))
	{
		/* Make room in glibc's cache for this thread. */
		for (int i = 0; i < 100; i++)
			block = malloc(200);
		free(block);
	}
	else
		block = palloc(200);
	free(block);
	PG_RETURN_VOID();
}
