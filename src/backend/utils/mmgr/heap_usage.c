/*-------------------------------------------------------------------------
 *
 * heap_usage.c
 *	  Counting what each thread takes from malloc().
 *
 * Libraries and the languages take their memory from the heap.  To know whose it
 * is, this file defines malloc() and its kin for the whole program.  They pass each
 * call on, and in a threaded server add the block to a thread-local total.  free()
 * and realloc() are in clear_heap.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/heap_usage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/heap_usage.h"

#ifdef USE_THREADED_SERVER
session_local ssize_t HeapBytesHeld;
#endif

#ifdef USE_HEAP_HOOKS

#include <malloc.h>

#include "miscadmin.h"
#include "utils/clear_memory.h"

/* From this size, a process's calloc() would map pages and touch none. */
#define MIN_LAZY_CALLOC		((size_t) 128 * 1024)

extern void *__libc_malloc(size_t size);
extern void *__libc_calloc(size_t count, size_t size);

/* The definitions that ours hide.  The dynamic linker may need the first two. */
static static_singleton void *(*next_malloc) (size_t) = __libc_malloc;
static static_singleton void *(*next_calloc) (size_t, size_t) = __libc_calloc;
static static_singleton void *(*next_memalign) (size_t, size_t);
static static_singleton void *(*next_aligned_alloc) (size_t, size_t);
static static_singleton int (*next_posix_memalign) (void **, size_t, size_t);

/*
 * Set those, before any library's constructor runs.
 */
static void
find_next_functions(void)
{
	next_malloc = FindHiddenHeapFunction("malloc");
	next_calloc = FindHiddenHeapFunction("calloc");
	next_memalign = FindHiddenHeapFunction("memalign");
	next_aligned_alloc = FindHiddenHeapFunction("aligned_alloc");
	next_posix_memalign = FindHiddenHeapFunction("posix_memalign");
}

static static_singleton void (*before_constructors) (void)
			__attribute__((section(".preinit_array"), used)) = find_next_functions;

/*
 * Count a new block, which may be null, and return it.
 */
static inline void *
counted(void *block)
{
	if (IsThreadedServer)
		HeapBytesHeld += (ssize_t) malloc_usable_size(block);
	return block;
}

void *
malloc(size_t size)
{
	return counted(next_malloc(size));
}

/*
 * heap_trim.c has large blocks come from the arenas, where glibc would write to
 * every page of them.
 */
void *
calloc(size_t count, size_t size)
{
	size_t		total;
	void	   *block;

	if (!IsThreadedServer || !HeapIsGlibcs || __builtin_mul_overflow(count, size, &total) ||
		total < MIN_LAZY_CALLOC || total >= HEAP_MMAP_THRESHOLD)
		return counted(next_calloc(count, size));

	if ((block = next_malloc(total)) != NULL)
		ClearMemory(block, total);
	return counted(block);
}

void *
memalign(size_t alignment, size_t size)
{
	return counted(next_memalign(alignment, size));
}

void *
aligned_alloc(size_t alignment, size_t size)
{
	return counted(next_aligned_alloc(alignment, size));
}

int
posix_memalign(void **block, size_t alignment, size_t size)
{
	int			err = next_posix_memalign(block, alignment, size);

	if (err == 0)
		(void) counted(*block);
	return err;
}

#endif							/* USE_HEAP_HOOKS */
