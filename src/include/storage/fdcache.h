/*-------------------------------------------------------------------------
 *
 * fdcache.h
 *	  Descriptors of relation files, shared by all threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/fdcache.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef FDCACHE_H
#define FDCACHE_H

#include "storage/aio_types.h"
#include "storage/block.h"
#include "storage/fd.h"

/* GUC variable */
extern PGDLLIMPORT postmaster_guc int shared_fd_cache_size;

/*
 * Where threads are not supported UseFdCache is a constant, and the functions
 * that are called only under it do not exist.
 */
#ifdef USE_THREADED_SERVER
extern PGDLLIMPORT static_singleton int FdCacheBudget;

#define UseFdCache	(FdCacheBudget > 0)
#else
#define UseFdCache	false
#endif

typedef struct FdCacheEntry FdCacheEntry;

/* One thread's use of a file; part of a VFD */
typedef struct FdCacheHandle
{
	FdCacheEntry *entry;		/* NULL if the VFD is not shared */
	uint32		failures_seen;	/* see fdcache_sync.c */
} FdCacheHandle;

typedef struct FdCacheStats
{
	uint64		hits;
	uint64		misses;
	uint64		evictions;
	int			open_files;
	int			budget;
} FdCacheStats;

/* For fd.c */
extern int	FdCacheOpen(FdCacheHandle *handle, const char *path, int flags);
extern void FdCacheClose(FdCacheHandle *handle);
extern int	FdCachePin(FdCacheHandle *handle, int flags, bool last_resort_ok);
extern void FdCacheUnpin(void);
extern int	FdCacheSync(FdCacheHandle *handle, int fd);
extern void FdCacheWillWrite(FdCacheHandle *handle);
extern void FdCacheWriteFailed(FdCacheHandle *handle, int fd);
extern off_t FdCacheMeasure(FdCacheHandle *handle, int fd);
extern BlockNumber FdCacheRecentBlocks(const FdCacheHandle *handle);
extern void FdCacheNoteResize(FdCacheEntry *entry);

/* In fd.c, for md.c */
extern BlockNumber FileRecentBlocks(File file);
extern void FileWasResized(File file);

/* For lock.c */
extern void FdCacheNoteStrongLock(void);

/* For aio.c */
extern void FdCachePassPinToIo(PgAioHandle *ioh);
extern void FdCacheUnpinIo(PgAioHandle *ioh);

/* For those who change relation files by name; call after the change */
extern void FdCacheForgetFile(const char *path);
extern void FdCacheForgetDirectory(const char *path);

extern void FdCacheInit(int budget);
extern bool FdCacheEvict(void);
extern int	FdCacheYieldDescriptor(int fd, int margin);
extern void FdCacheGetStats(FdCacheStats *stats);

#endif							/* FDCACHE_H */
