/*-------------------------------------------------------------------------
 *
 * session_process.c
 *	  What a session has in place of the state of a process.
 *
 * A backend process has an environment, children and a process group of its own.
 * A thread gets their counterparts when it first needs one of them, which most
 * never do.  Threads that a language starts for the session share them, and may
 * outlive it.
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

/* What session_pthread_create() hands to the new thread */
typedef struct SessionThreadStart
{
	SessionProcess *process;
	void	   *(*function) (void *);
	void	   *arg;
} SessionThreadStart;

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
		process->own_thread = pthread_self();
		process->own_pid = gettid();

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

	if (MyProcPid != 0)
	{
		pthread_mutex_lock(&process->lock);
		process->has_ended = true;
		if (process->has_alarm)
			(void) timer_delete(process->alarm);
		process->has_alarm = false;
		pthread_mutex_unlock(&process->lock);
	}

	if (pg_atomic_sub_fetch_u32(&process->num_threads, 1) > 0)
		return;

	pthread_mutex_lock(&process->lock);
	DropCommandGroup(process, false);
	OrphanSessionChildren(process);
	FreeSessionEnvironment(process);
	FreeSessionZones(process);
	pthread_mutex_unlock(&process->lock);

	pthread_mutex_destroy(&process->lock);
	free(process);
}

static void
leave_session(void *unused)
{
	ReleaseSessionProcess();
}

static void *
run_in_session(void *arg)
{
	SessionThreadStart start = *(SessionThreadStart *) arg;
	void	   *volatile result;

	free(arg);
	MySessionProcess = start.process;

	pthread_cleanup_push(leave_session, NULL);
	result = start.function(start.arg);
	pthread_cleanup_pop(true);
	return result;
}

/*
 * pthread_create() for a thread that shares the state of the caller's session,
 * if there is one.  It has none of the session's variables.
 */
int
session_pthread_create(pthread_t *thread, const pthread_attr_t * attr,
					   void *(*function) (void *), void *arg)
{
	SessionProcess *process;
	SessionThreadStart *start;
	int			err;

	if (!ThreadHasSession())
		return pthread_create(thread, attr, function, arg);

	if ((process = LockSessionProcess()) == NULL)
		return EAGAIN;
	UnlockSessionProcess();

	if ((start = malloc(sizeof(SessionThreadStart))) == NULL)
		return EAGAIN;
	start->process = process;
	start->function = function;
	start->arg = arg;

	pg_atomic_fetch_add_u32(&process->num_threads, 1);
	err = pthread_create(thread, attr, run_in_session, start);
	if (err != 0)
	{
		pg_atomic_fetch_sub_u32(&process->num_threads, 1);
		free(start);
	}
	return err;
}

/*
 * Signal the session's own thread, unless it has ended, from another that shares
 * its state.  The server's own handlers ignore a signal that carries a value.
 */
void
SignalSessionThread(int signo, const union sigval *value)
{
	SessionProcess *process = MySessionProcess;

	Assert(process != NULL && MyProcPid == 0);

	pthread_mutex_lock(&process->lock);
	if (!process->has_ended && value)
		(void) pthread_sigqueue(process->own_thread, signo, *value);
	else if (!process->has_ended)
		(void) pthread_kill(process->own_thread, signo);
	pthread_mutex_unlock(&process->lock);
}

/*
 * timer_settime() for a timer that the session has apart from its timeouts, and
 * that signals its own thread.  All calls must give the same signal.  Either
 * pointer may be NULL.
 */
int
SetSessionAlarm(int signo, const struct itimerspec *value, struct itimerspec *previous)
{
	SessionProcess *process = LockSessionProcess();
	int			result = 0;

	if (process == NULL)
		return -1;
	if (previous)
		memset(previous, 0, sizeof(struct itimerspec));

	if (value && !process->has_alarm && !process->has_ended)
	{
		struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,.sigev_signo = signo};

		event._sigev_un._tid = process->own_pid;
		result = timer_create(CLOCK_MONOTONIC, &event, &process->alarm);
		process->has_alarm = (result == 0);
	}

	if (process->has_alarm && value)
		result = timer_settime(process->alarm, 0, value, previous);
	else if (process->has_alarm && previous)
		result = timer_gettime(process->alarm, previous);

	UnlockSessionProcess();
	return result;
}

#endif							/* USE_THREADED_SERVER */
