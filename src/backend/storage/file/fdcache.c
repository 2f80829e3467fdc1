/*-------------------------------------------------------------------------
 *
 * fdcache.c
 *	  One descriptor for each relation file, shared by all threads.
 *
 * README.fdcache has the design.  The parts are:
 *
 * - fdcache.c: opening, evicting and forgetting
 * - fdcache_table.c: finding a path's entry
 * - fdcache_pin.c: keeping a descriptor open while it is in use
 * - fdcache_size.c: measuring files
 * - fdcache_sync.c: passing on write-back errors
 *
 * Nothing here raises an ERROR, and nothing processes interrupts while it holds
 * a lock.  The locks are mutexes because the postmaster's thread evicts too.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/fdcache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/fdcache.h"

/* GUC variable */
postmaster_guc int shared_fd_cache_size = -1;

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "storage/fdcache_internal.h"
#include "storage/high_fd.h"
#include "storage/procnumber.h"
#include "storage/session_fd.h"
#include "utils/injection_point.h"
#include "utils/sanitizer.h"

/* How many files may be open; zero if there is no cache */
static_singleton int FdCacheBudget = 0;

/* The entries that have a descriptor, in the order that eviction visits them */
static pg_global pthread_mutex_t clock_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global dclist_head clock_entries;
static pg_global uint64 num_misses;
static pg_global uint64 num_evictions;

/*
 * The supervisor calls this before it forks a server process.  It never uses
 * the cache, so each server starts with an empty one.
 */
void
FdCacheInit(int budget)
{
	if (!UseFdCache)
	{
		dclist_init(&clock_entries);
		FdTableInit();
		FdPinInit();
		FdSizeInit();
	}
	FdCacheBudget = budget;
}

/*
 * Take the descriptor out of an entry, which must have one.  The caller holds
 * the clock's lock, and must call finish_closing() after releasing it.
 */
static int
begin_closing(FdCacheEntry *entry)
{
	dclist_delete_from(&clock_entries, &entry->clock_node);
	return (int) pg_atomic_exchange_u32(&entry->fd, FDCACHE_CLOSED);
}

static void
finish_closing(FdCacheEntry *entry, int fd)
{
	FdPinCloseWhenUnused(fd);
	FdTableRelease(entry);
}

/*
 * Turn the clock, which must not be empty, to an entry that has no credit left,
 * and do begin_closing() for it.
 */
static FdCacheEntry *
begin_eviction(int *fd)
{
	/* Hits could renew the credits as fast as we use them up. */
	uint64		patience = (uint64) dclist_count(&clock_entries) * FDCACHE_WRITE_CREDIT;

	for (;;)
	{
		FdCacheEntry *entry = dclist_head_element(FdCacheEntry, clock_node, &clock_entries);
		uint32		credit = pg_atomic_read_u32(&entry->credit);

		if (credit == 0 || patience-- == 0)
		{
			*fd = begin_closing(entry);
			num_evictions++;
			return entry;
		}
		(void) pg_atomic_compare_exchange_u32(&entry->credit, &credit, credit - 1);
		dclist_move_tail(&clock_entries, &entry->clock_node);
	}
}

/*
 * Evict a descriptor, if there is one.  If it is in use, its number will not
 * be free at once.  Preserves errno.
 */
bool
FdCacheEvict(void)
{
	int			save_errno = errno;
	FdCacheEntry *victim = NULL;
	int			fd = -1;

	pthread_mutex_lock(&clock_lock);
	if (!dclist_is_empty(&clock_entries))
		victim = begin_eviction(&fd);
	pthread_mutex_unlock(&clock_lock);

	if (victim)
		finish_closing(victim, fd);
	errno = save_errno;
	return victim != NULL;
}

/*
 * Evict as needed to move a new descriptor "margin" below the reserved numbers,
 * if that is possible.  Returns the descriptor's number from now on.
 */
int
FdCacheYieldDescriptor(int fd, int margin)
{
	while (DescriptorIsReserved(fd + margin) && FdCacheEvict())
		fd = LowerDescriptor(fd);
	return fd;
}

/*
 * Close an entry's descriptor, if any.  The caller holds open_lock.
 */
static void
close_entry(FdCacheEntry *entry)
{
	int			fd = -1;

	pthread_mutex_lock(&clock_lock);
	if (pg_atomic_read_u32(&entry->fd) != FDCACHE_CLOSED)
		fd = begin_closing(entry);
	pthread_mutex_unlock(&clock_lock);

	if (fd >= 0)
		finish_closing(entry, fd);
}

/*
 * Ask for a file's identity.  To answer stat(), which wants the times too, NFS
 * would write out the file's dirty pages.
 */
static bool
identify_file(int fd, const char *path, struct statx *st)
{
	return statx(fd, path, AT_EMPTY_PATH, STATX_INO, st) == 0;
}

static inline bool
is_same_file(const FdCacheEntry *entry, const struct statx *st)
{
	return entry->inode == st->stx_ino &&
		entry->device == makedev(st->stx_dev_major, st->stx_dev_minor);
}

/*
 * Open the path of an entry that has no descriptor.  The caller holds open_lock.
 * Returns a descriptor for install(), or -1 with errno set.
 */
static int
open_path(FdCacheEntry *entry, int flags)
{
	struct statx st;
	int			fd;

	do
		fd = open(entry->path, flags | O_CLOEXEC, pg_file_create_mode);
	while (fd < 0 && (errno == EMFILE || errno == ENFILE) && FdCacheEvict());
	if (fd < 0)
		return -1;

	if (!identify_file(fd, "", &st))
	{
		int			save_errno = errno;

		close(fd);
		errno = save_errno;
		return -1;
	}
	if (!is_same_file(entry, &st))
	{
		entry->device = makedev(st.stx_dev_major, st.stx_dev_minor);
		entry->inode = st.stx_ino;
		FdCacheNoteResize(entry);
	}

	return FdCacheYieldDescriptor(MoveDescriptorHigh(fd, 0), 0);
}

/*
 * Give an entry its descriptor.  The caller holds open_lock.  Unless the caller
 * has pinned the descriptor, it may be closed at any moment from here on.
 */
static void
install(FdCacheEntry *entry, int fd)
{
	FdCacheEntry *victim = NULL;
	int			victim_fd = -1;

	FdTableRetain(entry);
	FdCacheGrantCredit(entry, FDCACHE_READ_CREDIT);

	pthread_mutex_lock(&clock_lock);
	if (dclist_count(&clock_entries) >= (uint32) FdCacheBudget)
		victim = begin_eviction(&victim_fd);
	Assert(pg_atomic_read_u32(&entry->fd) == FDCACHE_CLOSED);
	pg_atomic_write_membarrier_u32(&entry->fd, fd);
	dclist_push_tail(&clock_entries, &entry->clock_node);
	num_misses++;
	pthread_mutex_unlock(&clock_lock);

	if (victim)
		finish_closing(victim, victim_fd);
}

/*
 * Is the file at an entry's path the one that the entry has open?  The caller
 * holds open_lock.
 */
static bool
is_open_and_current(FdCacheEntry *entry)
{
	struct statx st;

	return pg_atomic_read_u32(&entry->fd) != FDCACHE_CLOSED &&
		identify_file(AT_FDCWD, entry->path, &st) && is_same_file(entry, &st);
}

/*
 * Start to use a file.  This succeeds or fails as open() would, and returns 0,
 * or -1 with errno set.  All users of a path must pass the same flags, but for
 * O_CREAT and O_EXCL.
 */
int
FdCacheOpen(FdCacheHandle *handle, const char *path, int flags)
{
	FdCacheEntry *entry = FdTableLookup(path, true);
	int			error = 0;

	Assert(!(flags & O_TRUNC));

	if (entry == NULL)
	{
		errno = ENOMEM;
		return -1;
	}

	CrowdLockAcquire(&entry->open_lock);
	if (!(flags & O_EXCL) && is_open_and_current(entry))
		FdPinCountHit();
	else
	{
		int			fd;

		close_entry(entry);
		fd = open_path(entry, flags);
		if (fd < 0)
			error = errno;
		else if (DescriptorIsLastResort(fd))
			close(fd);			/* the file exists, which is all we need now */
		else
			install(entry, fd);
	}
	CrowdLockRelease(&entry->open_lock);

	if (error != 0)
	{
		FdTableRelease(entry);
		errno = error;
		return -1;
	}

	memset(handle, 0, sizeof(*handle));
	handle->entry = entry;
	handle->failures_seen = pg_atomic_read_u32(&entry->sync_failures_handled);
	return 0;
}

/*
 * Stop using a file.  Its descriptor stays in the cache.
 */
void
FdCacheClose(FdCacheHandle *handle)
{
	/* An error may have left a pin, and FileGetRawDesc() keeps one. */
	if (MyProcNumber != INVALID_PROC_NUMBER)
		FdCacheUnpin();

	FdTableRelease(handle->entry);
	handle->entry = NULL;
}

/*
 * Pin an entry's descriptor and return it, or return -1 if there is none.
 */
static inline int
pin_if_open(FdCacheEntry *entry)
{
	uint32		fd;

	while ((fd = pg_atomic_read_u32(&entry->fd)) != FDCACHE_CLOSED)
	{
		INJECTION_POINT_CACHED("fdcache-looked-up", NULL);

		FdPinSet((int) fd);
		if (pg_atomic_read_u32(&entry->fd) == fd)
		{
			SanitizerAcquire(&entry->fd);
			FdCacheGrantCredit(entry, FDCACHE_READ_CREDIT);
			FdPinCountHit();
			return (int) fd;
		}
		FdCacheUnpin();
	}
	return -1;
}

static pg_noinline int
pin_after_miss(FdCacheEntry *entry, int flags, bool last_resort_ok)
{
	int			error = 0;
	int			fd;

	CrowdLockAcquire(&entry->open_lock);
	fd = pin_if_open(entry);
	if (fd < 0)
	{
		fd = open_path(entry, flags);
		if (fd < 0)
			error = errno;
		else if (DescriptorIsLastResort(fd) && !last_resort_ok)
		{
			close(fd);
			fd = -1;
			error = EMFILE;
		}
		else
		{
			FdPinSet(fd);
			install(entry, fd);
		}
	}
	CrowdLockRelease(&entry->open_lock);

	errno = error;
	return fd;
}

/*
 * Return a file's descriptor, or -1 with errno set.  The descriptor stays open
 * until this thread calls FdCacheUnpin(), pins another, or stages an I/O.
 */
int
FdCachePin(FdCacheHandle *handle, int flags, bool last_resort_ok)
{
	int			fd = pin_if_open(handle->entry);

	if (unlikely(fd < 0))
		fd = pin_after_miss(handle->entry, flags, last_resort_ok);
	if (fd >= 0)
		INJECTION_POINT_CACHED("fdcache-pinned", NULL);
	return fd;
}

static void
forget_entry(FdCacheEntry *entry)
{
	/* The lock waits out a thread that has just opened the old file. */
	CrowdLockAcquire(&entry->open_lock);
	close_entry(entry);
	FdCacheNoteResize(entry);
	CrowdLockRelease(&entry->open_lock);
}

/*
 * A file has been removed, replaced or truncated by name.  Preserves errno.
 */
void
FdCacheForgetFile(const char *path)
{
	int			save_errno = errno;
	FdCacheEntry *entry = FdTableLookup(path, false);

	if (entry)
	{
		forget_entry(entry);
		FdTableRelease(entry);
	}
	errno = save_errno;
}

/*
 * Likewise for all files below a directory, whose path has no trailing slash.
 */
void
FdCacheForgetDirectory(const char *path)
{
	int			save_errno = errno;

	FdTableVisitDirectory(path, forget_entry);
	errno = save_errno;
}

void
FdCacheGetStats(FdCacheStats *stats)
{
	stats->hits = FdPinTotalHits();
	stats->budget = FdCacheBudget;

	pthread_mutex_lock(&clock_lock);
	stats->misses = num_misses;
	stats->evictions = num_evictions;
	stats->open_files = (int) dclist_count(&clock_entries);
	pthread_mutex_unlock(&clock_lock);
}

#endif							/* USE_THREADED_SERVER */
