/*-------------------------------------------------------------------------
 *
 * fdcache_sync.c
 *	  Write-back errors on the descriptors of the shared fd cache.
 *
 * The kernel reports a failed write-back once to each open file, so here to
 * just one thread.  We pass it on: to each handle that exists, and to each new
 * one until the checkpointer has had the failure and lived.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/fdcache_sync.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sys/vfs.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/fdcache_internal.h"
#include "utils/injection_point.h"

/* From statfs(2); <linux/magic.h> would need the kernel's headers. */
#define NFS_MAGIC	0x6969

static void
record_failure(FdCacheEntry *entry, int error)
{
	pg_atomic_write_u32(&entry->sync_errno, error);

	/* This reference is for good, so that no eviction loses the record. */
	if (pg_atomic_fetch_add_u32(&entry->sync_failures, 1) == 0)
		FdTableRetain(entry);
}

/*
 * pg_fsync() for a pinned descriptor.
 */
int
FdCacheSync(FdCacheHandle *handle, int fd)
{
	FdCacheEntry *entry = handle->entry;
	uint32		failures;
	int			error;

	pthread_mutex_lock(&entry->sync_lock);

	/* Writes from here on earn their credit again. */
	pg_atomic_write_u32(&entry->credit, FDCACHE_READ_CREDIT);

	error = pg_fsync(fd) == 0 ? 0 : errno;
	INJECTION_POINT_CACHED("fdcache-synced", &error);
	if (error != 0)
		record_failure(entry, error);

	failures = pg_atomic_read_membarrier_u32(&entry->sync_failures);
	if (handle->failures_seen != failures)
	{
		error = (int) pg_atomic_read_membarrier_u32(&entry->sync_errno);

		/* Otherwise our caller is about to PANIC, and nobody may go on. */
		if (data_sync_retry)
		{
			handle->failures_seen = failures;
			if (AmCheckpointerProcess())
				pg_atomic_write_u32(&entry->sync_failures_handled, failures);
		}
	}
	pthread_mutex_unlock(&entry->sync_lock);

	errno = error;
	return error == 0 ? 0 : -1;
}

/*
 * Call this before changing a file, so that it stays open for longer.
 */
void
FdCacheWillWrite(FdCacheHandle *handle)
{
	FdCacheGrantCredit(handle->entry, FDCACHE_WRITE_CREDIT);
}

/*
 * A write to a pinned descriptor has failed.  Preserves errno.
 *
 * A local file system that is full has refused only this write.  NFS finds out
 * during write-back, and gives the error to the next write in place of the next
 * fsync.
 */
void
FdCacheWriteFailed(FdCacheHandle *handle, int fd)
{
	int			error = errno;
	struct statfs fs;

	if ((error == ENOSPC || error == EDQUOT || error == EFBIG) &&
		fstatfs(fd, &fs) == 0 && fs.f_type == NFS_MAGIC)
		record_failure(handle->entry, error);
	errno = error;
}

#endif							/* USE_THREADED_SERVER */
