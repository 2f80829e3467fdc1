/*-------------------------------------------------------------------------
 *
 * plpy_gil.c
 *	  Sharing the global interpreter lock among sessions.
 *
 * A session holds the GIL while it is in one of the language's handlers, except
 * to run a query, and whenever it sleeps.  The latter matters even for a lookup
 * in the catalogs: the holder of the lock that it waits for may need the GIL to
 * go on, and the deadlock detector would not see that.
 *
 * Python makes busy code give up the GIL when a thread of the same interpreter
 * has waited for it, but before 3.13 does not notice those of other interpreters.
 * One loop would stop all other sessions.  So each session has a companion
 * thread in its interpreter, which asks for the GIL when the session has been
 * running Python for some time, and gives it back at once.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_gil.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <time.h>

#define PLPY_NEED_FULL_API

#include "miscadmin.h"
#include "plpy_thread.h"
#include "storage/lwlock.h"
#include "storage/thread_wait.h"

static session_local bool gil_is_held = false;

#ifdef PLPY_USE_THREADS

/* Python's own default for switching between threads */
#define NUDGE_INTERVAL_NS	(5 * 1000 * 1000)

/* Enough to initialize Python, and for the thread-local variables */
#define HELPER_STACK_SIZE	((size_t) 1024 * 1024)

/* What a session shares with its companion */
typedef struct Companion
{
	pthread_t	thread;
	PyInterpreterState *interp;
	PLyReserve *reserve;		/* the companion's to use until "started" */

	pthread_mutex_t mutex;		/* protects the rest */
	pthread_cond_t changed;
	bool		started;		/* has the companion set tstate? */
	PyThreadState *tstate;		/* the companion's; NULL if that failed */
	bool		parked;			/* does it wait until it is signaled? */
	bool		stop;
	bool		running;		/* may the interpreter be running code? */
	uint64		acquisitions;	/* how often the session has taken the GIL */
} Companion;

static session_local Companion companion;
static session_local PyThreadState *session_tstate;
static session_local bool watch_other_threads;
static session_local bool released_for_sleep;

/*
 * Start a thread that takes no signals.  Returns 0 or an error number.
 */
int
PLy_start_helper(void *(*function) (void *), void *arg, pthread_t *thread)
{
	pthread_attr_t attr;
	sigset_t	all;
	sigset_t	saved;
	int			err;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, HELPER_STACK_SIZE);

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(thread, &attr, function, arg);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);

	pthread_attr_destroy(&attr);
	return err;
}

static void *
companion_main(void *arg)
{
	Companion  *self = arg;
	PyThreadState *tstate;

	PLy_use_reserve(self->reserve);
	tstate = PyThreadState_New(self->interp);
	PLy_use_reserve(NULL);

	pthread_mutex_lock(&self->mutex);
	self->tstate = tstate;
	self->started = true;
	pthread_cond_signal(&self->changed);

	while (tstate && !self->stop)
	{
		uint64		seen = self->acquisitions;
		struct timespec deadline;

		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_nsec += NUDGE_INTERVAL_NS;
		deadline.tv_sec += deadline.tv_nsec / 1000000000;
		deadline.tv_nsec %= 1000000000;
		pthread_cond_clockwait(&self->changed, &self->mutex, CLOCK_MONOTONIC, &deadline);

		if (self->stop || self->acquisitions != seen)
			continue;

		if (self->running)
		{
			pthread_mutex_unlock(&self->mutex);
			PyEval_RestoreThread(tstate);
			PyEval_SaveThread();
			pthread_mutex_lock(&self->mutex);
		}
		else
		{
			self->parked = true;
			pthread_cond_wait(&self->changed, &self->mutex);
			self->parked = false;
		}
	}
	pthread_mutex_unlock(&self->mutex);

	if (tstate)
	{
		PyEval_RestoreThread(tstate);
		PyThreadState_Clear(tstate);
		PyThreadState_DeleteCurrent();
	}
	return NULL;
}

static void
note_lwlock(LWLock *lock, LWLockMode mode, void *found)
{
	*(bool *) found = true;
}

/*
 * Let go of the GIL in a sleep that no PLy_WITHOUT_GIL covers.  Not so while
 * holding an LWLock, since the GIL's next holder might wait for that.
 */
static void
sleep_without_gil(bool waking)
{
	if (waking)
	{
		if (released_for_sleep)
			PLy_acquire_gil();
		released_for_sleep = false;
	}
	else if (gil_is_held)
	{
		bool		have_lwlock = false;

		ForEachLWLockHeldByMe(note_lwlock, &have_lwlock);
		released_for_sleep = !have_lwlock;
		if (released_for_sleep)
			PLy_release_gil();
	}
}

/*
 * Adopt the current thread state, which holds the GIL, as the session's.
 * Returns 0 or an error number, with the GIL still held.
 */
int
PLy_attach_gil(bool interp_is_private, PLyReserve *reserve)
{
	int			err;

	companion = (Companion)
	{
		.interp = PyInterpreterState_Get(),
			.reserve = reserve,
			.mutex = PTHREAD_MUTEX_INITIALIZER,
			.changed = PTHREAD_COND_INITIALIZER,
			.running = true
	};
	err = PLy_start_helper(companion_main, &companion, &companion.thread);
	if (err != 0)
		return err;

	pthread_mutex_lock(&companion.mutex);
	while (!companion.started)
		pthread_cond_wait(&companion.changed, &companion.mutex);
	pthread_mutex_unlock(&companion.mutex);
	if (companion.tstate == NULL)
	{
		pthread_join(companion.thread, NULL);
		return ENOMEM;
	}

	session_tstate = PyThreadState_Get();
	watch_other_threads = interp_is_private;
	gil_is_held = true;
	thread_sleep_hook = sleep_without_gil;
	return 0;
}

/*
 * Undo PLy_attach_gil().  Returns with the GIL held, for the caller to release.
 */
void
PLy_detach_gil(void)
{
	thread_sleep_hook = NULL;
	if (gil_is_held)
		PLy_release_gil();

	pthread_mutex_lock(&companion.mutex);
	companion.stop = true;
	pthread_cond_signal(&companion.changed);
	pthread_mutex_unlock(&companion.mutex);
	pthread_join(companion.thread, NULL);

	PyEval_RestoreThread(session_tstate);
	session_tstate = NULL;
}

#endif							/* PLPY_USE_THREADS */

/*
 * Must this session take the GIL before it uses Python?  A process never
 * gives it up.
 */
bool
PLy_lacks_gil(void)
{
	return IsThreadedServer && !gil_is_held;
}

void
PLy_acquire_gil(void)
{
#ifdef PLPY_USE_THREADS
	if (!IsThreadedServer)
		return;
	Assert(session_tstate && !gil_is_held);

	pthread_mutex_lock(&companion.mutex);
	companion.running = true;
	companion.acquisitions++;
	if (companion.parked)
		pthread_cond_signal(&companion.changed);
	pthread_mutex_unlock(&companion.mutex);

	PyEval_RestoreThread(session_tstate);
	gil_is_held = true;
#endif
}

/*
 * An error may have left us with LWLocks, and the GIL's holder may be waiting
 * for one.  The abort that must follow would release them first of all, so do
 * that now.
 */
void
PLy_acquire_gil_after_error(void)
{
	if (IsThreadedServer)
		LWLockReleaseAll();
	PLy_acquire_gil();
}

void
PLy_release_gil(void)
{
#ifdef PLPY_USE_THREADS
	if (!IsThreadedServer)
		return;
	Assert(gil_is_held);

	/* Threads that a function has started come first in the list. */
	pthread_mutex_lock(&companion.mutex);
	companion.running = watch_other_threads &&
		PyInterpreterState_ThreadHead(companion.interp) != companion.tstate;
	pthread_mutex_unlock(&companion.mutex);

	gil_is_held = false;
	PyEval_SaveThread();
#endif
}

/*
 * Call one of the language's handlers, which has found that it lacks the GIL.
 */
Datum
PLy_call_with_gil(PGFunction handler, FunctionCallInfo fcinfo)
{
	Datum		result;

	PLy_start_session();
	PLy_acquire_gil();
	PG_TRY();
	{
		result = handler(fcinfo);
	}
	PG_FINALLY();
	{
		PLy_release_gil();
	}
	PG_END_TRY();

	return result;
}
