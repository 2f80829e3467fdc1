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
 * Failing to open WAL or pg_control is a PANIC, so clients must not be able to
 * use up the limit.  The kernel hands out the lowest free number, which lets
 * us hold some in reserve without counting what libraries open: the highest
 * numbers are not for sockets or cached files, only for passing needs.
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
#include <sys/select.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "storage/fdcache.h"
#include "storage/high_fd.h"
#include "storage/session_fd.h"
#include "utils/session_malloc.h"

/* A thread needs a socket, an eventfd, a WAL segment and a transient file. */
#define UNCACHED_PER_THREAD		4

/* If the limit allows, it may cache this many files, whatever others do. */
#define CACHED_PER_THREAD		8

/* With the shared cache, only temporary files and tables need those. */
#define CACHED_PER_THREAD_IF_SHARED	2

/* The soft limit that the server was started with, and the one in force */
static static_singleton uint64 original_limit;
static static_singleton uint64 current_limit;

/* Descriptors that the supervisor has opened for good */
static static_singleton uint64 num_permanent;

/* See PlanDescriptorUse() */
static static_singleton int64 first_reserved;
static static_singleton int64 cached_per_thread;
static static_singleton int64 cache_budget;

/* Descriptors open in the VFD caches of all threads, and of this one */
static pg_global pg_atomic_uint32 total_cached;
static session_local int my_cached;

/* Bitmap of the numbers ever passed to AdoptThreadDescriptor() */
static session_local bits8 *adopted;
static session_local size_t adopted_size;

session_local void (*session_close_hook) (int fd) = NULL;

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
 * Take descriptors that are opened along with shared memory, and never closed,
 * out of the budget.
 */
void
CountPermanentDescriptors(int count)
{
	num_permanent += count;
}

uint64
CurrentDescriptorLimit(void)
{
	return current_limit;
}

/*
 * Divide the limit among the reserve, the threads, their VFD caches and the
 * shared cache.
 *
 * A thread can close only its own files, and an idle one closes none, so each
 * that there can be has its share set aside.
 */
void
PlanDescriptorUse(void)
{
	int64		limit = (int64) Min(current_limit, INT_MAX);
	int64		available;
	int64		share;
	int64		wanted = shared_fd_cache_size == 0 ?
		CACHED_PER_THREAD : CACHED_PER_THREAD_IF_SHARED;

	first_reserved = limit - Min(limit / 8, 256);
	available = first_reserved - (int64) num_permanent;
	share = available / MaxBackends - UNCACHED_PER_THREAD;

	cached_per_thread = Min(Max(share, 1), wanted);
	available -= LowDescriptorsSetAside();
	cache_budget = Max(available - (cached_per_thread + UNCACHED_PER_THREAD) * MaxBackends,
					   available / 4);

	if (shared_fd_cache_size != 0)
	{
		/* By default, no more than the backends could have as processes */
		int64		shared = shared_fd_cache_size > 0 ? shared_fd_cache_size :
			(int64) max_files_per_process * MaxBackends;

		shared = Max(Min(shared, cache_budget - cache_budget / 4), 1);
		cache_budget -= shared;
		FdCacheInit((int) shared);
	}

	if (share < 1)
		ereport(WARNING,
				errmsg("the limit of %" PRId64 " open files may not suffice for \"%s\" = %d",
					   limit, "max_connections", MaxConnections),
				errdetail("All backends share this limit when they are threads."),
				errhint("Raise the hard limit (\"ulimit -Hn\" or local equivalent) to at least %" PRId64 ".",
						(int64) num_permanent + 256 + FD_SETSIZE +
						(wanted + UNCACHED_PER_THREAD) * MaxBackends));
}

/*
 * Is this number one that should be given back soon?
 */
bool
DescriptorIsReserved(int fd)
{
	return fd >= first_reserved;
}

/*
 * Is it in the upper half of the reserve?  A thread that has no other file to
 * close may keep one from the lower half.
 */
bool
DescriptorIsLastResort(int fd)
{
	return fd >= (first_reserved + (int64) Min(current_limit, INT_MAX)) / 2;
}

/*
 * Would the next file to be opened get such a number, or none?
 */
bool
NextDescriptorIsLastResort(void)
{
	int			fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return errno == EMFILE;
	close(fd);
	return DescriptorIsLastResort(fd);
}

/*
 * Exchange a descriptor for the lowest free one, if that is lower.
 * Returns whichever is then open.
 */
int
LowerDescriptor(int fd)
{
	int			lower = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (lower < 0)
		return fd;
	if (lower > fd)
	{
		close(lower);
		return fd;
	}
	close(fd);
	return lower;
}

/*
 * Likewise for one that this thread has adopted.  On failure, closes it and
 * returns -1 with errno set.
 */
int
MoveDescriptorOutOfReserve(int fd)
{
	int			lower = LowerDescriptor(fd);

	return lower == fd || AdoptThreadDescriptor(lower) ? lower : -1;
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
 * Is this number still that of a file which this thread has adopted?
 */
bool
ThreadOwnsDescriptor(int fd)
{
	struct f_owner_ex owner;

	return fd >= 0 && fd / BITS_PER_BYTE < adopted_size &&
		(adopted[fd / BITS_PER_BYTE] & (1 << (fd % BITS_PER_BYTE))) &&
		fcntl(fd, F_GETOWN_EX, &owner) == 0 &&
		owner.type == F_OWNER_TID && owner.pid == MyProcPid;
}

/*
 * Close whatever this thread has left open.
 */
void
CloseThreadDescriptors(void)
{
	for (int fd = 0; fd < adopted_size * BITS_PER_BYTE; fd++)
	{
		if (ThreadOwnsDescriptor(fd))
			close(fd);
	}
	adopted_size = 0;
	CountCachedDescriptors(-my_cached);
}

/* glibc's other name for the function that we replace */
extern int	__close(int fd);

/*
 * The C library's close(), for loaded libraries too.
 *
 * Closing a number that is not open does a process no harm, but here it could
 * have been another thread's.
 */
int
close(int fd)
{
	int			rc;

	if (unlikely(session_close_hook != NULL))
		session_close_hook(fd);
	rc = __close(fd);

	Assert(rc == 0 || errno != EBADF || fd < 0 || getpid() != ThreadedServerPid);
	return rc;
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
 */
bool
CachedDescriptorsOverBudget(void)
{
	return my_cached >= cached_per_thread &&
		pg_atomic_read_u32(&total_cached) >= cache_budget;
}

#endif							/* USE_THREADED_SERVER */
