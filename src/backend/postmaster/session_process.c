/*-------------------------------------------------------------------------
 *
 * session_process.c
 *	  What a session has in place of the state of a process.
 *
 * A backend process has an environment, children and a process group of its own.
 * A thread gets their counterparts when it first needs one of them, which most
 * never do.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/session_process.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"

session_local SessionProcess *MySessionProcess;

/*
 * Does the calling thread work for a session?  Otherwise it is in a process of
 * its own, such as a forked child, or it is a library's private thread.
 */
bool
ThreadHasSession(void)
{
	return (MySessionProcess != NULL || MyProcPid != 0) && getpid() == ThreadedServerPid;
}

/*
 * Return the state of the caller's session, locked.  Returns NULL with errno
 * set if out of memory.
 */
SessionProcess *
LockSessionProcess(void)
{
	SessionProcess *process = MySessionProcess;

	Assert(ThreadHasSession());

	if (process == NULL)
	{
		process = calloc(1, sizeof(SessionProcess));
		if (process == NULL)
			return NULL;
		pg_atomic_init_u32(&process->num_threads, 1);
		pg_atomic_init_u32(&process->group_id, 0);
		pthread_mutex_init(&process->lock, NULL);

		/* Signal handlers look at this. */
		pg_compiler_barrier();
		MySessionProcess = process;
	}

	pthread_mutex_lock(&process->lock);
	if (UpdateSessionEnvironment(process))
		return process;
	UnlockSessionProcess();
	return NULL;
}

/*
 * Undo a successful LockSessionProcess().  Keeps errno.
 */
void
UnlockSessionProcess(void)
{
	int			save_errno = errno;

	pthread_mutex_unlock(&MySessionProcess->lock);
	errno = save_errno;
}

/*
 * Let go of the state, at the end of a thread.  As at the exit of a process,
 * children that are still running are neither signaled nor waited for.
 */
void
ReleaseSessionProcess(void)
{
	SessionProcess *process = MySessionProcess;

	if (process == NULL)
		return;
	MySessionProcess = NULL;

	if (pg_atomic_sub_fetch_u32(&process->num_threads, 1) > 0)
		return;

	pthread_mutex_lock(&process->lock);
	DropCommandGroup(process, false);
	OrphanSessionChildren(process);
	FreeSessionEnvironment(process);
	pthread_mutex_unlock(&process->lock);

	pthread_mutex_destroy(&process->lock);
	free(process);
}

#endif							/* USE_THREADED_SERVER */
