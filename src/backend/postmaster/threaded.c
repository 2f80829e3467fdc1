/*-------------------------------------------------------------------------
 *
 * threaded.c
 *	  Identity of a backend that may be a thread.
 *
 * In a threaded server a child's "pid" is its kernel thread ID.  The
 * postmaster's is that of the supervisor, the process that outsiders know as
 * the postmaster, although its loop runs in the server's main thread.
 *
 * The threading code is spread over these files:
 *
 * 	postmaster/threaded.c		identity, and sending signals
 * 	postmaster/thread_signal.c	receiving signals; the timer
 * 	postmaster/thread_fault.c	handlers for SIGSEGV and its kin
 * 	postmaster/thread_crash.c	stopping every thread at once
 * 	postmaster/launch_thread.c	starting and ending a thread
 * 	postmaster/pm_snapshot.c	what a new thread inherits
 * 	postmaster/supervisor.c		the process that outlives a crash
 * 	postmaster/stalled_recovery.c	when it gives up on recovery
 * 	postmaster/worker_roster.c	which workers it restarts
 * 	postmaster/sentinel.c		the process that ends with the last session
 * 	postmaster/shell_command.c	system() and popen()
 * 	postmaster/session_process.c	a session's environment and children
 * 	storage/ipc/thread_wait.c	latches and wait event sets
 * 	storage/file/session_fd.c	descriptors that end with their thread
 * 	utils/mmgr/session_malloc.c	memory that ends with its thread
 * 	utils/misc/guc_snapshot.c	settings that a new thread inherits
 * 	utils/misc/thread_libc.c	libc facilities with process-wide state
 * 	utils/misc/thread_status.c	titles and memory sizes, for others to read
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/threaded.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/guc_hooks.h"
#include "utils/memutils.h"

postmaster_guc bool multithreaded = DEFAULT_MULTITHREADED;

#ifdef USE_THREADED_SERVER
static_singleton pid_t ThreadedServerPid = 0;
#endif

/*
 * Return what getpid() would, had the caller been forked.
 *
 * As with getpid(), the result differs from MyProcPid in a process that a
 * backend has forked.  Async-signal-safe.
 */
pid_t
pg_getpid(void)
{
	pid_t		pid = getpid();

#ifdef USE_THREADED_SERVER
	if (pid == ThreadedServerPid)
		return MyProcPid;
#endif
	return pid;
}

/*
 * kill() for the postmaster and its children.  Async-signal-safe.
 *
 * kill() accepts a thread ID, but then lets any thread of the process take
 * the signal.  This reaches the given thread and no other.
 *
 * A negative pid names a child together with the shell commands it is
 * running.  A thread passes signals on to its commands by itself, so for
 * threads the sign makes no difference.
 */
int
pg_kill(pid_t pid, int signo)
{
#ifdef USE_THREADED_SERVER
	if (IsThreadedServer)
	{
		if (pid != PostmasterPid)
			return tgkill(ThreadedServerPid, abs(pid), signo);

		/*
		 * The supervisor would forward these two.  Going direct is faster,
		 * and makes sure that the postmaster has a reload request before the
		 * next connection.  SIGUSR2 tells the supervisor to reload too.
		 */
		if (signo == SIGHUP && kill(PostmasterPid, SIGUSR2) != 0)
			return -1;
		if (signo == SIGHUP || signo == SIGUSR1)
			return tgkill(ThreadedServerPid, ThreadedServerPid, signo);
	}
#endif
	return kill(pid, signo);
}

/*
 * Release a resource when this thread ends, if it is a thread.
 *
 * This is for things that a process simply abandons at exit, such as a
 * library's handles.  Unlike with on_proc_exit(), there is no limit on the
 * number of callbacks.  They run after the thread has left shared memory,
 * while all of its memory contexts still exist.
 */
void
on_thread_exit(void (*callback) (void *arg), void *arg)
{
	MemoryContextCallback *cb;

	if (!IsChildThread)
		return;

	cb = MemoryContextAlloc(TopMemoryContext, sizeof(MemoryContextCallback));
	cb->func = callback;
	cb->arg = arg;
	MemoryContextRegisterResetCallback(TopMemoryContext, cb);
}

bool
check_multithreaded(bool *newval, void **extra, GucSource source)
{
#ifndef USE_THREADED_SERVER
	if (*newval)
	{
		GUC_check_errmsg("threads are not supported by this build");
		return false;
	}
#else
	if (*newval && !VARIABLES_ANNOTATED)
	{
		GUC_check_errmsg("threads are not supported by this build");
		GUC_check_errhint("Build from a copy of the source that was made by %s.",
						  "src/tools/varclass/annotate.pl");
		return false;
	}
#endif
	return true;
}
