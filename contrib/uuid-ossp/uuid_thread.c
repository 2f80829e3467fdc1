/*-------------------------------------------------------------------------
 *
 * uuid_thread.c
 *	  Time-based UUIDs from libuuid in a threaded server.
 *
 * libuuid keeps its clock state per thread.  On a thread's first call it opens
 * a state file, which it never closes, and clears the umask while doing so.
 * If two threads do that at once, the umask can stay cleared.
 *
 * So one permanent thread makes all the calls.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/uuid-ossp/uuid_thread.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef HAVE_UUID_E2FS

#ifdef USE_THREADED_SERVER
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#endif

#ifdef HAVE_UUID_UUID_H
#include <uuid/uuid.h>
#else
#include <uuid.h>
#endif

#include "miscadmin.h"
#include "uuid_thread.h"

#ifdef USE_THREADED_SERVER

/* Held by the backend that is using the generator, and protects the rest */
static pg_global pthread_mutex_t generator_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global bool generator_started;
static pg_global unsigned char *destination;
static pg_global sem_t requested;
static pg_global sem_t generated;

static void
wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		Assert(errno == EINTR);
}

static void *
generator_main(void *arg)
{
	/*
	 * Get a umask of our own.  If a container forbids that, the others lack
	 * theirs for the length of one open() in the life of the server.
	 */
	(void) unshare(CLONE_FS);

	for (;;)
	{
		wait_for(&requested);
		uuid_generate_time(destination);
		sem_post(&generated);
	}
	return NULL;
}

/*
 * Returns zero, or an error number.
 */
static int
start_generator(void)
{
	pthread_t	thread;
	sigset_t	signals;
	sigset_t	save_mask;
	int			err;

	sem_init(&requested, 0, 0);
	sem_init(&generated, 0, 0);

	/* It is not a backend, and must take no signals. */
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, &save_mask);
	err = pthread_create(&thread, NULL, generator_main, NULL);
	sigprocmask(SIG_SETMASK, &save_mask, NULL);

	generator_started = (err == 0);
	return err;
}

static void
ask_generator(unsigned char *uuid)
{
	int			err;

	pthread_mutex_lock(&generator_lock);
	err = generator_started ? 0 : start_generator();
	if (err == 0)
	{
		destination = uuid;
		sem_post(&requested);
		wait_for(&generated);
	}
	pthread_mutex_unlock(&generator_lock);

	if (err != 0)
	{
		errno = err;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not create thread for generating UUIDs: %m"));
	}
}

#endif							/* USE_THREADED_SERVER */

/*
 * uuid_generate_time() for a backend that may be a thread.
 */
void
pg_uuid_generate_time(unsigned char *uuid)
{
#ifdef USE_THREADED_SERVER
	if (IsThreadedServer)
	{
		ask_generator(uuid);
		return;
	}
#endif
	uuid_generate_time(uuid);
}

#endif							/* HAVE_UUID_E2FS */
