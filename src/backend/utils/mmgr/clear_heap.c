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
 * A call that glibc would refuse must still reach it, with the block as it was.
 * Otherwise a bug that ends a process at once would damage all sessions' memory.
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

#include "utils/heap_usage.h"

#ifdef USE_HEAP_HOOKS

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>

#include "miscadmin.h"
#include "utils/clear_memory.h"

/* Set in the word before a block that glibc has given a mapping of its own */
#define GLIBC_MAPPED_FLAG	0x2

/* The version that glibc's free() and its kin have, and that of a later one */
#if defined(__x86_64__)
#define GLIBC_MALLOC_VERSION	"GLIBC_2.2.5"
#define GLIBC_ALIGNED_ALLOC_VERSION	"GLIBC_2.16"
#elif defined(__aarch64__)
#define GLIBC_MALLOC_VERSION	"GLIBC_2.17"
#define GLIBC_ALIGNED_ALLOC_VERSION	"GLIBC_2.17"
#endif

extern void __libc_free(void *block);
extern void *__libc_realloc(void *block, size_t size);

/* The definitions that ours hide: glibc's, or those of a preloaded allocator */
static static_singleton void (*next_free) (void *) = __libc_free;
static static_singleton void *(*next_realloc) (void *, size_t) = __libc_realloc;

/* Are they glibc's? */
static_singleton bool HeapIsGlibcs;

/* What glibc keeps in the second word of a block in a thread's cache, or 0 */
static static_singleton uintptr_t freed_mark;

/*
 * Is this function in the C library itself?
 */
static bool
is_in_glibc(void *function)
{
	Dl_info		place;
	Dl_info		glibc;

	return dladdr(function, &place) && dladdr(gnu_get_libc_version(), &glibc) &&
		place.dli_fbase == glibc.dli_fbase;
}

/*
 * Return the definition that a call would reach if it were not for ours.
 */
void *
FindHiddenHeapFunction(const char *name)
{
	void	   *function = dlsym(RTLD_NEXT, name);

#ifdef GLIBC_MALLOC_VERSION
	/* Those of libc_malloc_debug.so can be found only by their version. */
	if (is_in_glibc(function))
		function = dlvsym(RTLD_NEXT, name, strcmp(name, "aligned_alloc") == 0 ?
						  GLIBC_ALIGNED_ALLOC_VERSION : GLIBC_MALLOC_VERSION);
#endif
	return function;
}

/*
 * Set this file's variables, before there are threads.
 */
static void
find_next_functions(void)
{
	uintptr_t  *probe;

	next_free = FindHiddenHeapFunction("free");
	next_realloc = FindHiddenHeapFunction("realloc");
	HeapIsGlibcs = is_in_glibc(next_free);

	/* The mark is drawn at random for each process. */
	if (HeapIsGlibcs && (probe = calloc(2, sizeof(uintptr_t))) != NULL)
	{
		next_free(probe);
		freed_mark = probe[1];
	}
}

/* Libraries' constructors call free(), and run before any of ours would. */
static static_singleton void (*before_constructors) (void)
			__attribute__((section(".preinit_array"), used)) = find_next_functions;

/*
 * Is this a block for glibc to have as it is?  One that has its own mapping is
 * resized and freed through the kernel.  One that is misaligned or free already
 * is the caller's mistake.  So is a chunk from palloc(), whose header passes for
 * that of an enormous mapping.
 */
static inline bool
leave_to_glibc(const void *block)
{
	const uintptr_t *words = block;

	return HeapIsGlibcs &&
		((uintptr_t) block % (2 * sizeof(uintptr_t)) != 0 ||
		 (words[-1] & GLIBC_MAPPED_FLAG) != 0 ||
		 (freed_mark != 0 && words[1] == freed_mark));
}

/*
 * How large is a block that is not null?  A misaligned one is not looked at.
 */
static inline size_t
size_to_count(void *block)
{
	return HeapIsGlibcs && (uintptr_t) block % (2 * sizeof(uintptr_t)) != 0 ? 0 : malloc_usable_size(block);
}

/*
 * Free a block that is not null, and leave none of its contents in the heap.
 */
static pg_noinline void
clear_and_free(void *block)
{
	bool		clear = !leave_to_glibc(block);
	size_t		size = size_to_count(block);

	if (clear)
		ClearMemory(block, size);
	next_free(block);
	CountFreedHeapBytes(size);
}

/*
 * Have glibc resize a block that is not null, and keep HeapBytesHeld right.
 */
static void *
resize_in_glibc(void *old, size_t size)
{
	size_t		old_size = size_to_count(old);
	void	   *block = next_realloc(old, size);

	if (block != NULL || size == 0)
	{
		size_t		new_size = malloc_usable_size(block);

		if (new_size >= old_size)
			HeapBytesHeld += (ssize_t) (new_size - old_size);
		else
			CountFreedHeapBytes(old_size - new_size);
	}
	return block;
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

	if (!IsThreadedServer)
		return next_realloc(old, size);
	if (old == NULL)
		return malloc(size);
	if (leave_to_glibc(old))
		return resize_in_glibc(old, size);

	if (size == 0)
	{
		clear_and_free(old);
		return NULL;
	}

	capacity = malloc_usable_size(old);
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

#endif							/* USE_HEAP_HOOKS */
