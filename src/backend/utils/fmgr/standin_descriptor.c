/*-------------------------------------------------------------------------
 *
 * standin_descriptor.c
 *	  Stand-ins that make an instance's descriptors its session's own.
 *
 * A process that closes a descriptor twice gets EBADF, and what it leaves open
 * is closed when it exits.  A thread's second close() could take a file from
 * another session.  So we note each descriptor that an instance acquires, let it
 * close only those and its session's from BasicOpenFile(), and close the rest
 * when the thread ends.
 *
 * The server and shared libraries close an instance's descriptors too, as in
 * gzclose(), so we watch every close() in the thread.  In case one escapes us, a
 * number alone proves nothing.  Most open files bear the thread's mark; see
 * session_fd.c.  Some cannot, because others have the same open file, as after
 * dup(STDERR_FILENO), or the library uses F_SETOWN itself.  We know those by
 * number and inode.
 *
 * The postmaster's instances last as long as the process, and are trusted.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_descriptor.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <mqueue.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "standin_files.h"
#include "storage/session_fd.h"
#include "utils/session_malloc.h"

/* The same on all processors, and missing from older headers */
#ifndef SYS_openat2
#define SYS_openat2		437
#define SYS_pidfd_getfd	438
#endif

typedef struct UnmarkedDescriptor
{
	dlist_node	link;
	int			fd;
	FileIdentity identity;
} UnmarkedDescriptor;

static session_local dlist_head unmarked;

static UnmarkedDescriptor *
find_unmarked(int fd)
{
	dlist_iter	iter;

	dlist_foreach(iter, &unmarked)
	{
		UnmarkedDescriptor *entry = dlist_container(UnmarkedDescriptor, link, iter.cur);

		if (entry->fd == fd)
			return entry;
	}
	return NULL;
}

static void
forget_unmarked(int fd)
{
	UnmarkedDescriptor *entry = find_unmarked(fd);

	if (entry)
	{
		dlist_delete(&entry->link);
		session_free(entry);
	}
}

/*
 * Do what a process's exit would for the files of this thread's instances, and
 * in the same order.  The marked descriptors are left to session_fd.c.
 */
void
ReleaseInstanceFiles(void)
{
	CloseInstanceStreams();
	ReleaseAllInstanceLocks();

	while (!dlist_is_empty(&unmarked))
	{
		UnmarkedDescriptor *entry = dlist_head_element(UnmarkedDescriptor, link, &unmarked);
		int			fd = entry->fd;

		if (DescriptorHasIdentity(fd, &entry->identity))
			close(fd);
		forget_unmarked(fd);
	}
	session_close_hook = NULL;
}

/* Returns false, with errno set, if out of memory. */
static bool
remember_unmarked(int fd)
{
	UnmarkedDescriptor *entry = session_malloc(sizeof(UnmarkedDescriptor));

	forget_unmarked(fd);
	if (entry == NULL || !IdentifyDescriptor(fd, &entry->identity))
	{
		session_free(entry);
		errno = ENOMEM;
		return false;
	}
	entry->fd = fd;
	dlist_push_head(&unmarked, &entry->link);
	WatchSessionCloses();
	return true;
}

/*
 * Is this number that of a file which this session has opened, and not closed?
 */
bool
InstanceOwnsDescriptor(int fd)
{
	UnmarkedDescriptor *entry = find_unmarked(fd);

	return !IsChildThread || ThreadOwnsDescriptor(fd) ||
		(entry && DescriptorHasIdentity(fd, &entry->identity));
}

/*
 * Take over the result of a call that opens a file anew.  Returns it, or -1 with
 * errno set, and then nothing is open.
 */
int
AdoptInstanceDescriptor(int fd)
{
	if (fd < 0 || !IsChildThread)
		return fd;
	DetachInstanceStreams(fd, false);
	forget_unmarked(fd);
	return AdoptThreadDescriptor(fd) ? fd : -1;
}

/* The same for an open file that must not be marked */
static int
adopt_unmarked(int fd)
{
	if (fd < 0 || !IsChildThread)
		return fd;
	DetachInstanceStreams(fd, false);
	if (remember_unmarked(fd))
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

/* The same for a duplicate of another descriptor */
static int
adopt_copy(int original, int fd)
{
	return fd >= 0 && ThreadOwnsDescriptor(original) ?
		AdoptInstanceDescriptor(fd) : adopt_unmarked(fd);
}

/* The same for a call that returns 0 and two descriptors */
static int
adopt_pair(int result, int first, int second)
{
	if (result != 0)
		return result;
	if (AdoptInstanceDescriptor(first) < 0)
		close(second);
	else if (AdoptInstanceDescriptor(second) < 0)
		close(first);
	else
		return 0;
	errno = ENOMEM;
	return -1;
}

/* Preserves errno. */
static void
before_close(int fd)
{
	int			save_errno = errno;

	/* A child of vfork() has our variables, and descriptors of its own. */
	if (fd >= 0 && gettid() == MyProcPid)
	{
		ReleaseInstanceLocks(fd);
		DetachInstanceStreams(fd, true);
		forget_unmarked(fd);
	}
	errno = save_errno;
}

/*
 * Call this in a child thread that has something to lose by an unseen close().
 */
void
WatchSessionCloses(void)
{
	Assert(IsChildThread);
	session_close_hook = before_close;
}

static int
trusting_close(int fd)
{
	if (IsStandardDescriptor(fd))
		return 0;
	if (IsChildThread)
		WatchSessionCloses();
	return close(fd);
}

static int
standin_close(int fd)
{
	if (IsStandardDescriptor(fd) || InstanceOwnsDescriptor(fd))
		return trusting_close(fd);
	errno = EBADF;
	return -1;
}

/*
 * Returns false, with errno set, for a standard descriptor.
 */
bool
InstanceMayRedirect(int fd)
{
	if (!IsStandardDescriptor(fd))
		return true;
	ereport(WARNING,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a session's library may not redirect a standard stream"),
			errhint("Start the server with \"multithreaded = off\"."));
	errno = EPERM;
	return false;
}

/* The target must be the session's, or free. */
static int
standin_dup3(int from, int to, int flags)
{
	int			fd;

	if (!InstanceMayRedirect(to))
		return -1;
	if (!IsChildThread || from == to || to < 0)
		return dup3(from, to, flags);

	if (InstanceOwnsDescriptor(to))
	{
		/* Streams on the number stay, and go on with the other file. */
		if (fcntl(from, F_GETFD) < 0)
			return -1;
		ReleaseInstanceLocks(to);
		if (dup3(from, to, flags) < 0)
			return -1;
		return remember_unmarked(to) ? to : -1;
	}

	fd = fcntl(from, (flags & O_CLOEXEC) ? F_DUPFD_CLOEXEC : F_DUPFD, to);
	if (fd < 0 || fd == to)
		return adopt_copy(from, fd);
	close(fd);
	errno = EBUSY;
	return -1;
}

static int
standin_dup2(int from, int to)
{
	return from == to ? dup2(from, to) : standin_dup3(from, to, 0);
}

static int
standin_dup(int fd)
{
	return adopt_copy(fd, dup(fd));
}

/* On our processors, a variadic argument is passed like any other. */
static int
standin_fcntl(int fd, int command, void *arg)
{
	if (!IsChildThread)
		return fcntl(fd, command, arg);

	switch (command)
	{
		case F_DUPFD:
		case F_DUPFD_CLOEXEC:
			return adopt_copy(fd, fcntl(fd, command, arg));
		case F_GETLK:
		case F_SETLK:
		case F_SETLKW:
			return InstanceFileLock(fd, command, arg);
		case F_SETOWN:
		case F_SETOWN_EX:
			if (ThreadOwnsDescriptor(fd) && !remember_unmarked(fd))
				return -1;
			break;
		default:
			break;
	}
	return fcntl(fd, command, arg);
}

static int
standin_openat(int directory, const char *path, int flags, mode_t mode)
{
	int			fd = openat(directory, path, flags, mode);

	return (flags & O_PATH) ? adopt_unmarked(fd) : AdoptInstanceDescriptor(fd);
}

static int
standin_open(const char *path, int flags, mode_t mode)
{
	return standin_openat(AT_FDCWD, path, flags, mode);
}

/* With _FORTIFY_SOURCE, these take the calls that give no mode. */
static int
fortified_openat(int directory, const char *path, int flags)
{
	return standin_openat(directory, path, flags, 0);
}

static int
fortified_open(const char *path, int flags)
{
	return standin_open(path, flags, 0);
}

static int
standin_pipe2(int fds[2], int flags)
{
	int			result = pipe2(fds, flags);

	return adopt_pair(result, fds[0], fds[1]);
}

static int
standin_pipe(int fds[2])
{
	return standin_pipe2(fds, 0);
}

static int
standin_socketpair(int domain, int type, int protocol, int fds[2])
{
	int			result = socketpair(domain, type, protocol, fds);

	return adopt_pair(result, fds[0], fds[1]);
}

static int
standin_openpty(int *master, int *slave, char *name, const struct termios *modes,
				const struct winsize *size)
{
	int			result = openpty(master, slave, name, modes, size);

	return adopt_pair(result, *master, *slave);
}

static int
standin_signalfd(int fd, const sigset_t *mask, int flags)
{
	int			result = signalfd(fd, mask, flags);

	return fd == -1 ? AdoptInstanceDescriptor(result) : result;
}

/* The sender has the same open files, and may be another session. */
static ssize_t
standin_recvmsg(int sock, struct msghdr *message, int flags)
{
	ssize_t		result = recvmsg(sock, message, flags);

	for (struct cmsghdr *part = result < 0 ? NULL : CMSG_FIRSTHDR(message);
		 part != NULL; part = CMSG_NXTHDR(message, part))
	{
		int		   *fds = (int *) CMSG_DATA(part);

		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++)
			fds[i] = adopt_unmarked(fds[i]);
	}
	return result;
}

/* Libraries use this for the calls that libc lacks, or once lacked. */
static long
standin_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	switch (number)
	{
		case SYS_close:
			return standin_close((int) a);
#ifdef SYS_open
		case SYS_creat:
		case SYS_epoll_create:
		case SYS_eventfd:
		case SYS_inotify_init:
		case SYS_open:
#endif
		case SYS_accept:
		case SYS_accept4:
		case SYS_dup:
		case SYS_epoll_create1:
		case SYS_eventfd2:
		case SYS_fanotify_init:
		case SYS_inotify_init1:
		case SYS_io_uring_setup:
		case SYS_memfd_create:
		case SYS_mq_open:
		case SYS_open_by_handle_at:
		case SYS_openat:
		case SYS_openat2:
		case SYS_perf_event_open:
		case SYS_pidfd_getfd:
		case SYS_pidfd_open:
		case SYS_socket:
		case SYS_timerfd_create:
		case SYS_userfaultfd:
			return adopt_unmarked((int) syscall(number, a, b, c, d, e, f));
		default:
			return syscall(number, a, b, c, d, e, f);
	}
}

/* libc only passes these on to the kernel, and may be too old to have them. */
#define SYSTEM_CALLS \
	PG_SYSTEM_CALL(memfd_create) \
	PG_SYSTEM_CALL(open_by_handle_at) \
	PG_SYSTEM_CALL(openat2) \
	PG_SYSTEM_CALL(pidfd_getfd) \
	PG_SYSTEM_CALL(pidfd_open)

#define PG_SYSTEM_CALL(name) \
static int \
standin_##name(long a, long b, long c, long d) \
{ \
	return (int) standin_syscall(SYS_##name, a, b, c, d, 0, 0); \
}
SYSTEM_CALLS
#undef PG_SYSTEM_CALL

/* PG_OPENER(name, parameters, arguments) */
#define OPENERS \
	PG_OPENER(accept, (int a, struct sockaddr *b, socklen_t *c), (a, b, c)) \
	PG_OPENER(accept4, (int a, struct sockaddr *b, socklen_t *c, int d), (a, b, c, d)) \
	PG_OPENER(creat, (const char *a, mode_t b), (a, b)) \
	PG_OPENER(creat64, (const char *a, mode_t b), (a, b)) \
	PG_OPENER(epoll_create, (int a), (a)) \
	PG_OPENER(epoll_create1, (int a), (a)) \
	PG_OPENER(eventfd, (unsigned int a, int b), (a, b)) \
	PG_OPENER(fanotify_init, (unsigned int a, unsigned int b), (a, b)) \
	PG_OPENER(getpt, (void), ()) \
	PG_OPENER(inotify_init, (void), ()) \
	PG_OPENER(inotify_init1, (int a), (a)) \
	PG_OPENER(mkostemp, (char *a, int b), (a, b)) \
	PG_OPENER(mkostemp64, (char *a, int b), (a, b)) \
	PG_OPENER(mkostemps, (char *a, int b, int c), (a, b, c)) \
	PG_OPENER(mkostemps64, (char *a, int b, int c), (a, b, c)) \
	PG_OPENER(mkstemp, (char *a), (a)) \
	PG_OPENER(mkstemp64, (char *a), (a)) \
	PG_OPENER(mkstemps, (char *a, int b), (a, b)) \
	PG_OPENER(mkstemps64, (char *a, int b), (a, b)) \
	PG_OPENER(mq_open, (const char *a, int b, mode_t c, struct mq_attr *d), (a, b, c, d)) \
	PG_OPENER(posix_openpt, (int a), (a)) \
	PG_OPENER(shm_open, (const char *a, int b, mode_t c), (a, b, c)) \
	PG_OPENER(socket, (int a, int b, int c), (a, b, c)) \
	PG_OPENER(timerfd_create, (int a, int b), (a, b))

#define PG_OPENER(name, parameters, arguments) \
static int \
standin_##name parameters \
{ \
	return AdoptInstanceDescriptor(name arguments); \
}
OPENERS
#undef PG_OPENER

/*
 * With _FORTIFY_SOURCE, FD_SET() calls this for the index of a descriptor's
 * word.  The original aborts if there is none.  That can be no fault of the
 * library's here, as all sessions' libraries compete for the low numbers.
 */
static long
standin_fdelt_chk(long fd)
{
	if (fd < 0 || fd >= FD_SETSIZE)
		ereport(FATAL,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("a library cannot use descriptor %ld with select()", fd),
				errdetail("Only numbers below %d fit, and all sessions share those.",
						  FD_SETSIZE),
				errhint("Start the server with \"multithreaded = off\"."));
	return fd / NFDBITS;
}

const StandIn DescriptorStandIns[] = {
	{"close", standin_close},
	{"__close", standin_close},
	{"mq_close", standin_close},
	{"dup", standin_dup},
	{"dup2", standin_dup2},
	{"dup3", standin_dup3},
	{"fcntl", standin_fcntl},
	{"fcntl64", standin_fcntl},
	{"lockf", InstanceLockf},
	{"lockf64", InstanceLockf},
	{"open", standin_open},
	{"open64", standin_open},
	{"openat", standin_openat},
	{"openat64", standin_openat},
	{"__open_2", fortified_open},
	{"__open64_2", fortified_open},
	{"__openat_2", fortified_openat},
	{"__openat64_2", fortified_openat},
	{"__mq_open_2", standin_mq_open},
	{"pipe", standin_pipe},
	{"pipe2", standin_pipe2},
	{"socketpair", standin_socketpair},
	{"openpty", standin_openpty},
	{"signalfd", standin_signalfd},
	{"recvmsg", standin_recvmsg},
	{"syscall", standin_syscall},
	{"__fdelt_chk", standin_fdelt_chk},
	{"__fdelt_warn", standin_fdelt_chk},
#define PG_SYSTEM_CALL(name) {#name, standin_##name},
#define PG_OPENER(name, parameters, arguments) {#name, standin_##name},
	SYSTEM_CALLS
	OPENERS
#undef PG_SYSTEM_CALL
#undef PG_OPENER
	{NULL}
};

/* These come first for a library that gets descriptors without our seeing it. */
const StandIn TrustingStandIns[] = {
	{"close", trusting_close},
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
