/*-------------------------------------------------------------------------
 *
 * crowd_lock.h
 *	  A mutex for which hundreds of threads may come to wait.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/crowd_lock.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CROWD_LOCK_H
#define CROWD_LOCK_H

#ifdef USE_THREADED_SERVER

#include <pthread.h>

#include "port/atomics.h"

typedef struct CrowdLock
{
	pthread_mutex_t mutex;		/* only ever tried */
	pg_atomic_uint32 awaited;	/* may someone be asleep? */
} CrowdLock;

/* None of these changes errno. */
extern void CrowdLockInit(CrowdLock *lock);
extern void CrowdLockAcquire(CrowdLock *lock);
extern void CrowdLockRelease(CrowdLock *lock);
extern void SleepWhileEqual(pg_atomic_uint32 *word, uint32 value);
extern void WakeAllSleepers(pg_atomic_uint32 *word);

#endif							/* USE_THREADED_SERVER */

#endif							/* CROWD_LOCK_H */
