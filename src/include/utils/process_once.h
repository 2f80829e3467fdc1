/*-------------------------------------------------------------------------
 *
 * process_once.h
 *	  Initialization that must happen once per process, not per thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/process_once.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PROCESS_ONCE_H
#define PROCESS_ONCE_H

/* A variable of this type must be pg_global, and start as PROCESS_ONCE_INIT. */
#ifdef USE_THREADED_SERVER
#include <pthread.h>

typedef pthread_once_t ProcessOnce;

#define PROCESS_ONCE_INIT PTHREAD_ONCE_INIT
#else
typedef bool ProcessOnce;

#define PROCESS_ONCE_INIT false
#endif

/*
 * Call a function, unless this process has done so.  No thread returns before
 * the call is complete.  The function must not raise an error.
 */
static inline void
CallOncePerProcess(ProcessOnce *once, void (*function) (void))
{
#ifdef USE_THREADED_SERVER
	pthread_once(once, function);
#else
	if (!*once)
		function();
	*once = true;
#endif
}

#endif							/* PROCESS_ONCE_H */
