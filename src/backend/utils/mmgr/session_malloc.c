/*-------------------------------------------------------------------------
 *
 * session_malloc.c
 *	  Memory that ends with its thread.
 *
 * Some code avoids palloc() because it runs in critical sections, or wants a
 * null pointer in place of an error, and leaves the memory for process exit
 * to free.  The functions here have the contracts of their libc namesakes,
 * but keep each thread's blocks on a list.  A block must be freed by
 * session_free(), in the thread that allocated it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/session_malloc.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/ilist.h"
#include "utils/memutils.h"
#include "utils/memutils_internal.h"
#include "utils/session_malloc.h"

/* Two pointers ahead of the caller's part keep malloc()'s alignment. */
typedef struct SessionBlock
{
	dlist_node	link;
} SessionBlock;

static session_local dlist_head session_blocks;

void *
session_malloc(size_t size)
{
	return session_realloc(NULL, size);
}

void *
session_calloc(size_t count, size_t size)
{
	SessionBlock *block;
	size_t		total;

	if (pg_mul_size_overflow(count, size, &total) ||
		pg_add_size_overflow(total, sizeof(SessionBlock), &total))
	{
		errno = ENOMEM;
		return NULL;
	}

	/* calloc() leaves the pages of a large block untouched */
	block = calloc(1, total);
	if (block == NULL)
		return NULL;
	dlist_push_head(&session_blocks, &block->link);
	return block + 1;
}

void *
session_realloc(void *ptr, size_t size)
{
	SessionBlock *old = ptr ? (SessionBlock *) ptr - 1 : NULL;
	SessionBlock *block;
	size_t		total;

	if (pg_add_size_overflow(size, sizeof(SessionBlock), &total))
	{
		errno = ENOMEM;
		return NULL;
	}

	if (old)
		dlist_delete(&old->link);
	block = realloc(old, total);
	if (block == NULL)
	{
		if (old)
			dlist_push_head(&session_blocks, &old->link);
		return NULL;
	}
	dlist_push_head(&session_blocks, &block->link);
	return block + 1;
}

char *
session_strdup(const char *string)
{
	size_t		size = strlen(string) + 1;
	char	   *copy = session_malloc(size);

	if (copy)
		memcpy(copy, string, size);
	return copy;
}

void
session_free(void *ptr)
{
	if (ptr)
	{
		SessionBlock *block = (SessionBlock *) ptr - 1;

		dlist_delete(&block->link);
		free(block);
	}
}

/*
 * Find a context that has reset callbacks, looking at children first.
 */
static MemoryContext
find_context_with_callbacks(void)
{
	MemoryContext context = TopMemoryContext;

	for (;;)
	{
		while (context->firstchild)
			context = context->firstchild;

		while (context->reset_cbs == NULL && context->nextchild == NULL)
		{
			context = context->parent;
			if (context == NULL)
				return NULL;
		}
		if (context->reset_cbs)
			return context;
		context = context->nextchild;
	}
}

/*
 * Run the reset callbacks of all memory contexts, which include those of
 * on_thread_exit().  If one fails, call this again for the rest.
 *
 * Callbacks drop references to things in other contexts, such as cached tuple
 * descriptors, so they must all run before any context is freed.
 */
void
RunThreadExitCallbacks(void)
{
	MemoryContext context;

	if (TopMemoryContext == NULL)
		return;
	MemoryContextSwitchTo(TopMemoryContext);

	/* A callback may delete contexts, so search anew after each. */
	while ((context = find_context_with_callbacks()) != NULL)
	{
		MemoryContextCallback *cb = context->reset_cbs;

		context->reset_cbs = cb->next;
		cb->func(cb->arg);
	}
}

/*
 * Free all of this thread's memory.  Nothing can be allocated or reported
 * afterwards.
 */
void
ReleaseThreadMemory(void)
{
	MemoryContext top = TopMemoryContext;
	dlist_mutable_iter iter;

	TopMemoryContext = CurrentMemoryContext = ErrorContext = NULL;
	if (top)
		MemoryContextDelete(top);
	AllocSetEmptyFreelists();

	dlist_foreach_modify(iter, &session_blocks)
		free(dlist_container(SessionBlock, link, iter.cur));
	dlist_init(&session_blocks);
}
