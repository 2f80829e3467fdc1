/*-------------------------------------------------------------------------
 *
 * fdcache_internal.h
 *	  What the files of the shared fd cache know about each other.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/fdcache_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef FDCACHE_INTERNAL_H
#define FDCACHE_INTERNAL_H

#ifdef USE_THREADED_SERVER

#include <pthread.h>

#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/crowd_lock.h"
#include "storage/fdcache.h"

#define FDCACHE_CLOSED		PG_UINT32_MAX

/* How many turns of the clock a descriptor survives after its last use */
#define FDCACHE_READ_CREDIT		1
#define FDCACHE_WRITE_CREDIT	4

/*
 * What is known about one path.  Locks are taken in the order: open_lock, then
 * the clock's lock or a partition's.  sync_lock precedes only a partition's.
 */
struct FdCacheEntry
{
	/* All that a hit reads */
	pg_atomic_uint32 fd;		/* changed under the clock's lock */
	pg_atomic_uint32 credit;
	pg_atomic_uint32 resizes;	/* for these two, see fdcache_size.c */
	pg_atomic_uint64 size;

	/* Under the clock's lock; linked if and only if fd is open */
	dlist_node	clock_node;

	/* Held while the path is opened or forgotten */
	CrowdLock	open_lock;
	uint64		device;			/* of the file that was last opened */
	uint64		inode;

	/* See fdcache_sync.c */
	pthread_mutex_t sync_lock;	/* held during fsync */
	pg_atomic_uint32 sync_errno;	/* of the last failure */
	pg_atomic_uint32 sync_failures;
	pg_atomic_uint32 sync_failures_handled;

	/* Under the partition's lock */
	dlist_node	table_node;
	int			refcount;		/* handles, the clock, passing users */

	int			partition;
	const char *path;
};

/* fdcache_table.c */
extern void FdTableInit(void);
extern FdCacheEntry *FdTableLookup(const char *path, bool create);
extern void FdTableRetain(FdCacheEntry *entry);
extern void FdTableRelease(FdCacheEntry *entry);
extern void FdTableVisitDirectory(const char *path, void (*visit) (FdCacheEntry *entry));

/* fdcache_pin.c */
extern void FdPinInit(void);
extern void FdPinSet(int fd);
extern void FdPinCloseWhenUnused(int fd);
extern void FdPinCountHit(void);
extern uint64 FdPinTotalHits(void);

/* fdcache_size.c */
extern void FdSizeInit(void);

/* Writes only if it must, so that hits leave the cache line shared. */
static inline void
FdCacheGrantCredit(FdCacheEntry *entry, uint32 credit)
{
	if (pg_atomic_read_u32(&entry->credit) < credit)
		pg_atomic_write_u32(&entry->credit, credit);
}

#endif							/* USE_THREADED_SERVER */

#endif							/* FDCACHE_INTERNAL_H */
