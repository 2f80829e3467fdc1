/*-------------------------------------------------------------------------
 *
 * heap_usage.h
 *	  What threads hold in malloc()'s heap, and giving back what they have freed.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/heap_usage.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HEAP_USAGE_H
#define HEAP_USAGE_H

#include "utils/block_pool.h"
#include "utils/block_sanitizer.h"

/* Valgrind and the sanitizers need to see calls of malloc() for themselves. */
#if defined(USE_BLOCK_POOL) && !defined(SANITIZE_BLOCKS)
#define USE_HEAP_HOOKS
#endif

#ifdef USE_THREADED_SERVER

/*
 * What this thread has taken from malloc() and its kin, less what it has freed.
 * That is negative if it frees what others took, and 0 without USE_HEAP_HOOKS.
 */
extern PGDLLIMPORT session_local ssize_t HeapBytesHeld;

#endif

#ifdef USE_HEAP_HOOKS

/* The most that glibc would raise this to by itself, which mallopt() stops */
#define HEAP_MMAP_THRESHOLD		(SIZEOF_VOID_P == 8 ? 32 * 1024 * 1024 : 512 * 1024)

/* clear_heap.c */
extern PGDLLIMPORT static_singleton bool HeapIsGlibcs;
extern void *FindHiddenHeapFunction(const char *name);

/* heap_trim.c */
extern void InitHeapTrim(void);
extern void CountFreedHeapBytes(size_t size);
extern void TrimHeap(void);
extern bool TrimHeapIfRequested(void);
extern void TrimHeapAtThreadExit(void);

#else

#define InitHeapTrim()			((void) 0)
#define TrimHeap()				((void) 0)
#define TrimHeapIfRequested()	false
#define TrimHeapAtThreadExit()	((void) 0)

#endif							/* USE_HEAP_HOOKS */

#endif							/* HEAP_USAGE_H */
