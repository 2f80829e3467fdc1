/*-------------------------------------------------------------------------
 *
 * block_sanitizer.h
 *	  Showing GCC's sanitizers the blocks of the pool.
 *
 * To a sanitizer the pool is a few large mappings that all threads write.  The
 * functions here tell it where each block begins and ends, and who has it.  In
 * other builds they do nothing.
 *
 * AddressSanitizer: only what a context has asked for is addressable, and a gap
 * follows each block.  The pool's mappings are searched for pointers, as the
 * blocks of malloc() would be.
 *
 * ThreadSanitizer: a block that leaves a CPU's stack is mapped anew, which makes
 * the sanitizer forget who has touched it.  Showing it the stack's lock instead
 * would seem to order all threads that ever allocate, and so hide their races.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/block_sanitizer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BLOCK_SANITIZER_H
#define BLOCK_SANITIZER_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sys/mman.h>
#include <unistd.h>
#endif

/* For the functions that work on a CPU's stacks, and so on free blocks */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZE_BLOCKS
#define pg_attribute_unsanitized() __attribute__((no_sanitize("address", "thread")))
#else
#define pg_attribute_unsanitized()
#endif

/* How much of the pool does a block of this size need? */
static inline size_t
SanitizerPaddedSize(size_t size)
{
#if defined(__SANITIZE_ADDRESS__)
	return size + 64;
#elif defined(__SANITIZE_THREAD__)
	return TYPEALIGN(getpagesize(), size);
#else
	return size;
#endif
}

/* No one may touch this memory. */
static inline void
SanitizerForbid(void *start, size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	ASAN_POISON_MEMORY_REGION(start, size);
#endif
}

/* Undo SanitizerForbid(). */
static inline void
SanitizerPermit(void *start, size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	ASAN_UNPOISON_MEMORY_REGION(start, size);
#endif
}

/* This thread has taken a block off a stack.  Its contents may be lost. */
static inline void
SanitizerNewOwner(void *block, size_t size)
{
#ifdef __SANITIZE_THREAD__
	if (mmap(block, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		abort();
#endif
}

/* This mapping will hold blocks. */
static inline void
SanitizerAddMapping(void *start, size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	__lsan_register_root_region(start, size);
#endif
}

/* This mapping is about to go, and its addresses may be put to another use. */
static inline void
SanitizerRemoveMapping(void *start, size_t size)
{
#ifdef __SANITIZE_ADDRESS__
	__lsan_unregister_root_region(start, size);
	ASAN_UNPOISON_MEMORY_REGION(start, size);
#endif
}

/* Blocks have leaked, which LeakSanitizer cannot find for itself. */
static inline void
SanitizerReportLeakedBlocks(void)
{
#ifdef __SANITIZE_ADDRESS__
	__sanitizer_report_error_summary("SUMMARY: block pool: a memory context has outlived its thread");
#endif
}

#endif							/* BLOCK_SANITIZER_H */
