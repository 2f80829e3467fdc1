/*-------------------------------------------------------------------------
 *
 * session_fd.c
 *	  File descriptors of a backend that is a thread.
 *
 * Threads share one descriptor table, and with it one limit.  That has two
 * consequences: what a thread leaves open is not closed when it ends, and
 * max_files_per_process alone does not keep the server within the limit.
 *
 * A descriptor from BasicOpenFile() is closed by a plain close(), in
 * extensions too, so a list of open descriptors would go stale, and closing a
 * stale number would take a file from under another thread.  We therefore
 * mark the open file itself, by making the thread its owner in the sense of
 * F_SETOWN.  The owner of a regular file serves no other purpose, as it gets
 * signals only for leases, which we don't take.  A thread remembers every
 * number it has been given, and in the end closes those that bear its mark.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/session_fd.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/session_fd.h"
#include "utils/session_malloc.h"

/* A thread may keep this many files in its VFD cache, whatever the budget. */
#define MIN_CACHED_PER_THREAD	8

/* Besides, it needs a socket, an eventfd, a WAL segment and a transient file. */
#define RESERVED_PER_THREAD		(MIN_CACHED_PER_THREAD + 4)

/* The soft limit that the server was started with, and the one in force */
static static_singleton uint64 original_limit;
static static_singleton uint64 current_limit;

/* Descriptors open in the VFD caches of all threads, and of this one */
static pg_global pg_atomic_uint32 total_cached;
static session_local int my_cached;

/* Bitmap of the numbers ever passed to AdoptThreadDescriptor() */
static session_local bits8 *adopted;
static session_local size_t adopted_size;

/*
 * Raise the soft limit on open files to the hard limit.
 */
void
RaiseDescriptorLimit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		elog(FATAL, "getrlimit failed: %m");
	original_limit = limit.rlim_cur;

	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
		current_limit = limit.rlim_cur;
	else
	{
		ereport(WARNING,
				errmsg("could not raise the limit on open files: %m"));
		current_limit = original_limit;
	}
	pg_atomic_init_u32(&total_cached, 0);
}

uint64
OriginalDescriptorLimit(void)
{
	return original_limit;
}

/*
 * Have a descriptor closed when this thread ends, unless it has been closed
 * by then.  On failure, closes it now and returns false, with errno set.
 */
bool
AdoptThreadDescriptor(int fd)
{
	struct f_owner_ex owner = {.type = F_OWNER_TID,.pid = MyProcPid};
	size_t		byte = fd / BITS_PER_BYTE;

	if (byte >= adopted_size)
	{
		size_t		size = 2 * byte + 16;
		bits8	   *grown = session_realloc(adopted, size);

		if (grown != NULL)
		{
			memset(grown + adopted_size, 0, size - adopted_size);
			adopted = grown;
			adopted_size = size;
		}
	}

	if (byte >= adopted_size || fcntl(fd, F_SETOWN_EX, &owner) != 0)
	{
		int			save_errno = errno;

		close(fd);
		errno = save_errno;
		return false;
	}

	adopted[byte] |= 1 << (fd % BITS_PER_BYTE);
	return true;
}

/*
 * Close whatever this thread has left open.
 */
void
CloseThreadDescriptors(void)
{
	for (int fd = 0; fd < adopted_size * BITS_PER_BYTE; fd++)
	{
		struct f_owner_ex owner;

		if ((adopted[fd / BITS_PER_BYTE] & (1 << (fd % BITS_PER_BYTE))) &&
			fcntl(fd, F_GETOWN_EX, &owner) == 0 &&
			owner.type == F_OWNER_TID && owner.pid == MyProcPid)
			close(fd);
	}
	adopted_size = 0;
	CountCachedDescriptors(-my_cached);
}

/*
 * Account for files opened or closed by this thread's VFD cache.
 */
void
CountCachedDescriptors(int change)
{
	my_cached += change;
	pg_atomic_fetch_add_u32(&total_cached, change);
}

/*
 * Should this thread close a cached file before it opens another?
 *
 * A thread can close only its own files, and an idle one closes none, so the
 * reserve must hold for as many threads as there can be.
 */
bool
CachedDescriptorsOverBudget(void)
{
	int64		budget;

	if (my_cached < MIN_CACHED_PER_THREAD)
		return false;

	budget = (int64) current_limit - (int64) RESERVED_PER_THREAD * MaxBackends;
	return pg_atomic_read_u32(&total_cached) >= Max(budget, (int64) current_limit / 4);
}

#endif							/* USE_THREADED_SERVER */
