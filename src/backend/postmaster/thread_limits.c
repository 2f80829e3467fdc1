/*-------------------------------------------------------------------------
 *
 * thread_limits.c
 *	  Refusing a connection before the threads run out of something.
 *
 * A process that is out of descriptors fails alone.  Threads share their
 * limits, so a flood of connections could leave nothing for the WAL writer.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_limits.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sys/mman.h>
#include <sys/resource.h>

#include "miscadmin.h"
#include "postmaster/launch_thread.h"
#include "postmaster/postmaster.h"
#include "postmaster/thread_limits.h"
#include "storage/fdcache.h"
#include "storage/high_fd.h"
#include "storage/session_fd.h"

/* Used by the postmaster alone */
static session_local uint64 signal_limit;
static session_local char explanation[256];

/*
 * Raise the soft limit on queued signals to the hard limit.
 */
void
InitThreadLimits(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_SIGPENDING, &limit) != 0)
		elog(FATAL, "getrlimit failed: %m");
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_SIGPENDING, &limit) != 0)
		elog(FATAL, "setrlimit failed: %m");

	/* gVisor reports a limit of 0, and enforces none. */
	signal_limit = limit.rlim_cur > 0 ? limit.rlim_cur : RLIM_INFINITY;

	PlanDescriptorUse();
}

static bool
refuse_for_descriptors(void)
{
	snprintf(explanation, sizeof(explanation),
			 _("The server's threads share a limit of %" PRIu64 " open files (RLIMIT_NOFILE)."),
			 CurrentDescriptorLimit());
	errno = EMFILE;
	return false;
}

/*
 * Sockets stop short of the reserve, so that the sessions can still open files.
 */
static int
socket_margin(void)
{
	return (int) Min(MaxBackends, CurrentDescriptorLimit() / 8);
}

/*
 * A connection is worth more than a cached file.  Given a new socket or eventfd,
 * returns its number from now on.
 */
int
MakeRoomForThreadDescriptor(int fd)
{
	fd = MoveDescriptorHigh(fd, socket_margin());
	return UseFdCache ? FdCacheYieldDescriptor(fd, socket_margin()) : fd;
}

/*
 * Is there room for a thread that serves this client?  If not, sets errno and
 * the explanation.
 */
bool
AdmitClientThread(const ClientSocket *client_sock)
{
	int64		threads = CountChildThreads();

	if (DescriptorIsReserved(client_sock->sock + socket_margin()))
		return refuse_for_descriptors();

	/*
	 * Nothing else bounds dead-end children, and the eventfds of a flood of
	 * them would never be closed.  They carry cancel requests, so be
	 * generous.
	 */
	if (threads - MaxLivePostmasterChildren() >= (int64) (CurrentDescriptorLimit() / 16))
		return refuse_for_descriptors();

	/*
	 * Each thread's timer counts as a queued signal.  At the limit, the
	 * kernel delivers signals without their origin, and we would take them
	 * for ones sent to the whole process.
	 */
	if (threads >= signal_limit / 2)
	{
		snprintf(explanation, sizeof(explanation),
				 _("The limit of %" PRIu64 " queued signals (RLIMIT_SIGPENDING) allows for half as many threads."),
				 signal_limit);
		errno = EAGAIN;
		return false;
	}
	return true;
}

/*
 * Work out which limit kept a thread from being created, given errno, and the
 * size of the stack if it came to that.  Preserves errno.
 */
void
DiagnoseThreadFailure(size_t stack_size)
{
	int			save_errno = errno;
	void	   *stack;

	if (errno == EMFILE)
	{
		(void) refuse_for_descriptors();
		return;
	}
	if (stack_size == 0)
	{
		strlcpy(explanation, _("The system is out of memory or of open files (fs.file-max)."),
				sizeof(explanation));
		return;
	}

	/* pthread_create() gives EAGAIN for either. */
	stack = mmap(NULL, stack_size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		snprintf(explanation, sizeof(explanation),
				 _("A stack of %zu kB exceeds a limit on memory (RLIMIT_AS, vm.max_map_count or vm.overcommit_memory)."),
				 stack_size / 1024);
	else
	{
		(void) munmap(stack, stack_size);
		strlcpy(explanation,
				_("Threads count against the limits on processes (RLIMIT_NPROC, the control group's pids.max, kernel.threads-max)."),
				sizeof(explanation));
	}
	errno = save_errno;
}

/*
 * Why the last thread could not be launched, as a translated sentence
 */
const char *
ThreadFailureDetail(void)
{
	return explanation;
}

#endif							/* USE_THREADED_SERVER */
