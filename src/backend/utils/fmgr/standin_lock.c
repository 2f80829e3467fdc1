/*-------------------------------------------------------------------------
 *
 * standin_lock.c
 *	  Stand-ins for fcntl()'s record locks, by which sessions exclude each other.
 *
 * The kernel gives such a lock to the process, so threads would never conflict,
 * and one's close() would release the locks of all.  Its other kind of lock
 * belongs to an open file.  A session therefore opens each file that it locks
 * once more, and takes that kind of lock through that descriptor alone.  Its own
 * locks then never conflict, and closing the descriptor releases them together.
 *
 * For that kind the kernel names no holder and detects no deadlock.  We do both
 * among sessions, from the list of locks that /proc has for each descriptor.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_lock.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <pthread.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "standin_files.h"
#include "storage/high_fd.h"
#include "utils/session_malloc.h"

/* One session's means of locking one file */
typedef struct Locker
{
	/* These never change while it is in the lists. */
	pid_t		pid;
	int			fd;
	FileIdentity identity;

	dlist_node	my_link;

	/* These are protected by lockers_lock. */
	dlist_node	link;
	const struct flock *awaited;	/* what it is waiting for, or NULL */
} Locker;

static session_local dlist_head my_lockers;
static pg_global dclist_head lockers;
static pg_global pthread_mutex_t lockers_lock = PTHREAD_MUTEX_INITIALIZER;

/* The mutex is not recursive. */
#define AssertLockersHeld()	Assert(pthread_mutex_trylock(&lockers_lock) == EBUSY)

static Locker *
find_my_locker(const FileIdentity *identity)
{
	dlist_iter	iter;

	dlist_foreach(iter, &my_lockers)
	{
		Locker	   *locker = dlist_container(Locker, my_link, iter.cur);

		if (SameFileIdentity(&locker->identity, identity))
			return locker;
	}
	return NULL;
}

static void
release_locker(Locker *locker)
{
	struct flock all = {.l_type = F_UNLCK,.l_whence = SEEK_SET};

	Assert(locker->pid == MyProcPid);

	pthread_mutex_lock(&lockers_lock);
	dclist_delete_from(&lockers, &locker->link);
	pthread_mutex_unlock(&lockers_lock);
	dlist_delete(&locker->my_link);

	/* Closing is not enough while a child of fork() has the descriptor. */
	(void) fcntl(locker->fd, F_OFD_SETLK, &all);
	close(locker->fd);
	session_free(locker);
}

/*
 * Open a descriptor's file once more, for locks of both types if we may.
 * Opening anything but a regular file could have effects.
 */
static int
open_again(int fd)
{
	char		path[32];
	struct stat st;
	int			result = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
		result = open(path, O_RDWR | O_CLOEXEC);
	return result >= 0 ? result : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* Returns NULL with errno set on failure. */
static Locker *
get_my_locker(int fd)
{
	FileIdentity identity;
	Locker	   *locker;

	if (!IdentifyDescriptor(fd, &identity))
		return NULL;
	if ((locker = find_my_locker(&identity)) != NULL)
		return locker;

	locker = session_calloc(1, sizeof(Locker));
	if (locker == NULL || (locker->fd = open_again(fd)) < 0)
	{
		session_free(locker);
		errno = ENOLCK;
		return NULL;
	}
	locker->fd = MoveDescriptorHigh(locker->fd, 0);
	locker->pid = MyProcPid;
	locker->identity = identity;
	dlist_push_head(&my_lockers, &locker->my_link);
	WatchSessionCloses();

	pthread_mutex_lock(&lockers_lock);
	dclist_push_head(&lockers, &locker->link);
	pthread_mutex_unlock(&lockers_lock);
	return locker;
}

/*
 * Release the session's locks on a file, as closing any of its descriptors for
 * that file must.  Preserves errno.
 */
void
ReleaseInstanceLocks(int fd)
{
	int			save_errno = errno;
	FileIdentity identity;
	Locker	   *locker;

	if (!dlist_is_empty(&my_lockers) && IdentifyDescriptor(fd, &identity) &&
		(locker = find_my_locker(&identity)) != NULL)
		release_locker(locker);
	errno = save_errno;
}

void
ReleaseAllInstanceLocks(void)
{
	while (!dlist_is_empty(&my_lockers))
		release_locker(dlist_head_element(Locker, my_link, &my_lockers));
}

/*
 * Is a lock that the kernel has reported as being in one locker's way held by
 * another locker?  A read lock can have several holders.
 */
static bool
holds_obstacle(const Locker *locker, const Locker *blocked, const struct flock *obstacle)
{
	char		path[48];
	char		line[256];
	char		type[8];
	long long	start;
	FILE	   *info;
	bool		found = false;

	AssertLockersHeld();

	if (locker == blocked || obstacle->l_pid != -1 ||
		!SameFileIdentity(&locker->identity, &blocked->identity))
		return false;

	/* For example, "lock: 1: OFDLCK ADVISORY WRITE -1 fe:00:1234 10 EOF" */
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", locker->fd);
	if ((info = fopen(path, "re")) == NULL)
		return false;
	while (!found && fgets(line, sizeof(line), info) != NULL)
	{
		char		end[24];

		found = sscanf(line, "lock: %*s OFDLCK %*s %7s %*s %*s %lld %23s", type, &start, end) == 3 &&
			strcmp(type, obstacle->l_type == F_WRLCK ? "WRITE" : "READ") == 0 &&
			start == obstacle->l_start &&
			(end[0] == 'E' ? 0 : strtoll(end, NULL, 10) - start + 1) == obstacle->l_len;
	}
	fclose(info);
	return found;
}

/* Return the locker by which a session is waiting, or NULL. */
static Locker *
find_waiter(pid_t pid)
{
	dlist_iter	iter;

	AssertLockersHeld();

	dclist_foreach(iter, &lockers)
	{
		Locker	   *locker = dclist_container(Locker, link, iter.cur);

		if (locker->pid == pid && locker->awaited != NULL)
			return locker;
	}
	return NULL;
}

/* The same for a session that keeps this locker waiting */
static Locker *
find_waiting_holder(const Locker *blocked)
{
	struct flock obstacle = *blocked->awaited;
	dlist_iter	iter;

	AssertLockersHeld();

	if (fcntl(blocked->fd, F_OFD_GETLK, &obstacle) != 0 || obstacle.l_type == F_UNLCK)
		return NULL;

	dclist_foreach(iter, &lockers)
	{
		Locker	   *locker = dclist_container(Locker, link, iter.cur);
		Locker	   *waiter;

		if (holds_obstacle(locker, blocked, &obstacle) &&
			(waiter = find_waiter(locker->pid)) != NULL)
			return waiter;
	}
	return NULL;
}

/* F_SETLKW */
static int
wait_for_lock(Locker *me, struct flock *request)
{
	const Locker *next = me;
	int			result = -1;
	int			error = EDEADLK;

	/* The chain of waits may lead into a circle that we are not part of. */
	pthread_mutex_lock(&lockers_lock);
	me->awaited = request;
	for (uint32 steps = dclist_count(&lockers); steps > 0; steps--)
	{
		next = find_waiting_holder(next);
		if (next == NULL || next == me)
			break;
	}

	if (next != me)
	{
		pthread_mutex_unlock(&lockers_lock);
		result = fcntl(me->fd, F_OFD_SETLKW, request);
		error = errno;
		pthread_mutex_lock(&lockers_lock);
	}
	me->awaited = NULL;
	pthread_mutex_unlock(&lockers_lock);

	errno = error;
	return result;
}

/* F_GETLK */
static int
test_lock(const Locker *me, struct flock *request, struct flock *result)
{
	dlist_iter	iter;

	if (fcntl(me->fd, F_OFD_GETLK, request) != 0)
		return -1;

	if (request->l_type == F_UNLCK)
	{
		result->l_type = F_UNLCK;
		return 0;
	}

	*result = *request;
	pthread_mutex_lock(&lockers_lock);
	dclist_foreach(iter, &lockers)
	{
		Locker	   *locker = dclist_container(Locker, link, iter.cur);

		if (holds_obstacle(locker, me, result))
			result->l_pid = locker->pid;
	}
	pthread_mutex_unlock(&lockers_lock);
	return 0;
}

/*
 * fcntl() with F_GETLK, F_SETLK or F_SETLKW, for a child thread.
 */
int
InstanceFileLock(int fd, int command, struct flock *lock)
{
	struct flock request = *lock;
	int			mode = fcntl(fd, F_GETFL) & O_ACCMODE;
	Locker	   *me;

	Assert(IsChildThread);

	if (command != F_GETLK &&
		((request.l_type == F_RDLCK && mode == O_WRONLY) ||
		 (request.l_type == F_WRLCK && mode == O_RDONLY)))
	{
		errno = EBADF;
		return -1;
	}
	if ((me = get_my_locker(fd)) == NULL)
		return -1;

	/* The position is that of the caller's descriptor. */
	if (request.l_whence == SEEK_CUR)
	{
		off_t		position = lseek(fd, 0, SEEK_CUR);

		request.l_whence = SEEK_SET;
		request.l_start += Max(position, 0);
	}
	request.l_pid = 0;

	if (command == F_GETLK)
		return test_lock(me, &request, lock);
	if (fcntl(me->fd, F_OFD_SETLK, &request) == 0)
		return 0;
	return command == F_SETLKW && errno == EAGAIN ? wait_for_lock(me, &request) : -1;
}

/*
 * lockf(), which is another way to take the same locks.
 */
int
InstanceLockf(int fd, int command, off_t length)
{
	struct flock lock = {.l_type = F_WRLCK,.l_whence = SEEK_CUR,.l_len = length};

	if (!IsChildThread)
		return lockf(fd, command, length);

	switch (command)
	{
		case F_LOCK:
			return InstanceFileLock(fd, F_SETLKW, &lock);
		case F_TLOCK:
			return InstanceFileLock(fd, F_SETLK, &lock);
		case F_ULOCK:
			lock.l_type = F_UNLCK;
			return InstanceFileLock(fd, F_SETLK, &lock);
		case F_TEST:
			lock.l_type = F_RDLCK;
			if (InstanceFileLock(fd, F_GETLK, &lock) != 0)
				return -1;
			errno = EACCES;
			return lock.l_type == F_UNLCK ? 0 : -1;
		default:
			errno = EINVAL;
			return -1;
	}
}

#endif							/* USE_LIBRARY_LOADER */
