/*-------------------------------------------------------------------------
 *
 * hot_memory.h
 *	  Prefetching the memory that a session is about to use.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/hot_memory.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HOT_MEMORY_H
#define HOT_MEMORY_H

#include "utils/relcache.h"

#ifdef USE_THREADED_SERVER

extern PGDLLIMPORT session_local int HotNotesLeft;

/* Is this one of the few turns in which to note memory? */
#define NotingHotMemory()			unlikely(HotNotesLeft > 0)

extern void NoteHotMemory(const void *start, size_t size);
extern void NoteHotRelation(Relation rel);
extern void PrefetchHotMemory(void);

#else

#define NotingHotMemory()			false
#define NoteHotMemory(start, size)	((void) (start), (void) (size))
#define NoteHotRelation(rel)		((void) 0)
#define PrefetchHotMemory()			((void) 0)

#endif							/* USE_THREADED_SERVER */

/* in aset.c */
extern void NoteHotContext(MemoryContext context);

#endif							/* HOT_MEMORY_H */
