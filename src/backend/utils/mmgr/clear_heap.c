/*-------------------------------------------------------------------------
 *
 * clear_heap.c
 *	  Clearing what goes back to malloc().
 *
 * The heap holds users' data too: what session_malloc() gave out, and the
 * buffers of OpenSSL, libxml2, libpq, stdio and the languages.  So this file
 * defines free() and realloc() for the whole program.  A threaded server clears
 * what they give up, and any other process only passes the calls on.
 *
 * glibc's M_PERTURB would take less code.  But it also fills each block that is
 * allocated, which makes all of it resident, however little is used.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/clear_heap.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"
#include "utils/block_sanitizer.h"

/* Valgrind and the sanitizers need to see these calls for themselves. */
#if defined(USE_BLOCK_POOL) && !defined(SANITIZE_BLOCKS)

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/clear_memory.h"

/* By default, glibc gives no smaller block a mapping of its own. */
#define MIN_MAPPED_BLOCK	((size_t) 128 * 1024)

extern void __libc_free(void *block);
extern void *__libc_realloc(void *block, size_t size);

/* The definitions that ours hide: glibc's, or those of a preloaded allocator */
static static_singleton void (*next_free) (void *) = __libc_free;
static static_singleton void *(*next_realloc) (void *, size_t) = __libc_realloc;

static void
find_next_functions(void)
{
	next_free = dlsym(RTLD_NEXT, "free");
	next_realloc = dlsym(RTLD_NEXT, "realloc");
}

/* Libraries' constructors call free(), and run before any of ours would. */
static static_singleton void (*before_constructors) (void)
			__attribute__((section(".preinit_array"), used)) = find_next_functions;

/*
 * Is this block one that glibc has mapped by itself, and so will resize and free
 * through the kernel?  Such a block fills its pages but for a header of two
 * words, while a block of a heap ends one word short of malloc()'s alignment.
 */
static inline bool
has_own_mapping(void *block, size_t capacity)
{
	return capacity >= MIN_MAPPED_BLOCK &&
		(uintptr_t) block % getpagesize() == 2 * sizeof(size_t) &&
		((uintptr_t) block + capacity) % getpagesize() == 0;
}

static pg_noinline void
clear_and_free(void *block)
{
	size_t		capacity = malloc_usable_size(block);

	if (!has_own_mapping(block, capacity))
		ClearMemory(block, capacity);
	next_free(block);
}

/*
 * The C library's free().
 */
void
free(void *block)
{
	if (IsThreadedServer && block != NULL)
		clear_and_free(block);
	else
		next_free(block);
}

/*
 * The C library's realloc().  The real one may move a block and free the old
 * uncleared, so it gets only those that it moves by remapping.
 */
void *
realloc(void *old, size_t size)
{
	size_t		capacity;
	void	   *block = NULL;

	if (!IsThreadedServer || old == NULL)
		return next_realloc(old, size);

	if (size == 0)
	{
		clear_and_free(old);
		return NULL;
	}

	capacity = malloc_usable_size(old);
	if (has_own_mapping(old, capacity))
		return next_realloc(old, size);
	if (size <= capacity && size >= capacity / 2)
		return old;

	/*
	 * Leave room, or a block that grows in small steps would be copied at
	 * each.
	 */
	if (size > capacity && size - capacity < capacity / 4)
		block = malloc(capacity + capacity / 4);
	if (block == NULL)
		block = malloc(size);
	if (block == NULL)
		return size <= capacity ? old : NULL;

	memcpy(block, old, Min(capacity, size));
	clear_and_free(old);
	return block;
}

#endif							/* USE_BLOCK_POOL && !SANITIZE_BLOCKS */
