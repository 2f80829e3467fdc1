/*-------------------------------------------------------------------------
 *
 * context_malloc.h
 *	  malloc() for the blocks of memory contexts, with a running total.
 *
 * The kernel cannot say how much of a process's memory is one thread's, and
 * one thread cannot safely walk another's tree of contexts.  So each thread
 * keeps a total, which thread_status.c lets others read.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/context_malloc.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CONTEXT_MALLOC_H
#define CONTEXT_MALLOC_H

#ifdef USE_THREADED_SERVER

#include <malloc.h>

/* Bytes that this backend's memory contexts hold */
extern PGDLLIMPORT session_local size_t ContextBytesHeld;

static inline void *
context_malloc(size_t size)
{
	void	   *block = malloc(size);

	/* the size of a null pointer is zero */
	ContextBytesHeld += malloc_usable_size(block);
	return block;
}

static inline void *
context_realloc(void *old, size_t size)
{
	size_t		old_size = malloc_usable_size(old);
	void	   *block = realloc(old, size);

	if (block != NULL)
		ContextBytesHeld += malloc_usable_size(block) - old_size;
	return block;
}

static inline void
context_free(void *block)
{
	ContextBytesHeld -= malloc_usable_size(block);
	free(block);
}

#else

#define context_malloc(size)		malloc(size)
#define context_realloc(old, size)	realloc(old, size)
#define context_free(block)			free(block)

#endif							/* USE_THREADED_SERVER */

#endif							/* CONTEXT_MALLOC_H */
