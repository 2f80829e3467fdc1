/*-------------------------------------------------------------------------
 *
 * fdcache.h
 *	  Descriptors and sizes of relation files, shared by all threads.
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
	off_t		change_end;		/* see FdCacheBeginChange(); 0 if none */
	bool		resizing;		/* are we counted in the entry's size? */
	uint32		failures_seen;	/* see fdcache_sync.c */
} FdCacheHandle;

/* For FdCacheBeginChange(): a change that may shrink the file */
#define FDCACHE_TRUNCATE	PG_INT64_MAX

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
extern void FdCacheWriteFailed(FdCacheHandle *handle, int fd);
extern bool FdCacheKnownSize(FdCacheHandle *handle, off_t *size, uint64 *ticket);
extern void FdCacheNoteSize(FdCacheHandle *handle, off_t size, uint64 ticket);
extern void FdCacheBeginChange(FdCacheHandle *handle, off_t end);
extern void FdCacheEndChange(FdCacheHandle *handle);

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
