/*-------------------------------------------------------------------------
 *
 * thread_limits.c
 *	  Refusing a connection before the threads run out of something.
 *
 * A process that is out of descriptors fails alone.  Threads share their
 * limits, so a flood of connections could leave nothing for the WAL writer.
 *
 * Whether we refuse a thread or the kernel does, the log names the limit.  It
 * has a line for each failure, as with processes, but in a storm of them the
 * explanation is not repeated each time.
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

#include <sys/resource.h>
#include <time.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/kernel_limits.h"
#include "postmaster/launch_thread.h"
#include "postmaster/postmaster.h"
#include "postmaster/thread_limits.h"
#include "storage/fdcache.h"
#include "storage/high_fd.h"
#include "storage/session_fd.h"
#include "utils/memutils.h"

/* Seconds until the log explains the same failure again */
#define EXPLANATION_INTERVAL	10

/* The most that a small allocation maps: a segment, and the room to align it */
#define SMALL_REQUEST	((size_t) 4 * 1024 * 1024)

/* A cause of failure is a KernelLimit, or one of these. */
#define CAUSE_DESCRIPTORS	NUM_KERNEL_LIMITS
#define CAUSE_SIGNALS		(NUM_KERNEL_LIMITS + 1)
#define CAUSE_UNKNOWN		(NUM_KERNEL_LIMITS + 2)
#define NUM_CAUSES			(NUM_KERNEL_LIMITS + 3)

/* Used by the postmaster alone */
static session_local uint64 signal_limit;

/* Of this thread's last failure */
static session_local int cause;
static session_local char explanation[256];

/* When the log last explained each; a thread claims its turn by exchange. */
static pg_global pg_atomic_uint32 explained_at[NUM_CAUSES][BACKEND_NUM_TYPES];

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
	cause = CAUSE_DESCRIPTORS;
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
		cause = CAUSE_SIGNALS;
		errno = EAGAIN;
		return false;
	}
	return true;
}

static void
blame_limit(const LimitUsage *usage)
{
	cause = usage->kind;
	DescribeKernelLimit(usage, explanation, sizeof(explanation));
}

static void
blame_unknown(const char *guess)
{
	cause = CAUSE_UNKNOWN;
	strlcpy(explanation, guess, sizeof(explanation));
}

/*
 * Work out which limit kept us from getting so many bytes, or a few if the
 * request is 0.  Preserves errno.
 */
void
DiagnoseMemoryFailure(size_t request)
{
	int			save_errno = errno;
	LimitUsage	usage;

	if (FindMemoryLimit(request > 0 ? request : SMALL_REQUEST, &usage))
		blame_limit(&usage);
	else
		blame_unknown(_("The system is out of memory."));
	errno = save_errno;
}

/*
 * Work out which limit kept a thread or its eventfd from being created, given
 * errno.  Preserves errno.
 */
void
DiagnoseThreadFailure(void)
{
	int			save_errno = errno;
	LimitUsage	usage;

	/* pthread_create() gives EAGAIN for want of memory, too. */
	if (errno == EMFILE)
		(void) refuse_for_descriptors();
	else if (errno == ENFILE)
		blame_unknown(_("The system is out of open files (fs.file-max)."));
	else if (errno == ENOMEM)
		DiagnoseMemoryFailure(0);
	else if (FindTaskLimit(&usage) || FindMemoryLimit(SMALL_REQUEST, &usage))
		blame_limit(&usage);
	else
		blame_unknown(_("Threads count against the limits on processes, including those that are set outside a container."));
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

/*
 * Should the log explain the last failure, of a thread of this type?
 */
static bool
explanation_is_due(BackendType type)
{
	pg_atomic_uint32 *shared = &explained_at[cause][type];
	uint32		last = pg_atomic_read_u32(shared);
	uint32		now = (uint32) time(NULL);

	return now - last >= EXPLANATION_INTERVAL &&
		pg_atomic_compare_exchange_u32(shared, &last, now);
}

/*
 * Within ereport(), say why the last thread could not be launched and what to
 * do, unless that has just been said.
 */
int
errdetail_thread_failure(BackendType type)
{
	if (explanation_is_due(type))
	{
		errdetail_internal("%s", explanation);
		if (cause < NUM_KERNEL_LIMITS)
			errhint("%s", KernelLimitRemedy(cause));
	}
	return 0;
}

/*
 * Likewise for a thread that is ending for want of memory, whose report may
 * already have a detail.  If it cannot make reports yet, this writes to stderr.
 */
void
ExplainStartupFailure(void)
{
	DiagnoseMemoryFailure(0);
	if (cause == CAUSE_UNKNOWN || !explanation_is_due(MyBackendType))
		return;

	if (ErrorContext != NULL)
		errhint("%s  %s", explanation, KernelLimitRemedy(cause));
	else
		write_stderr("%s  %s\n", explanation, KernelLimitRemedy(cause));
}

#endif							/* USE_THREADED_SERVER */
