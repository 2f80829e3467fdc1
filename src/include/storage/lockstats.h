/*-------------------------------------------------------------------------
 *
 * lockstats.h
 *	  Counters of events in the lock manager.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/lockstats.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOCKSTATS_H
#define LOCKSTATS_H

typedef enum LockEvent
{
	LOCK_EVENT_FAST_PATH_OVERFLOW,	/* no slot free in the relation's group */
	LOCK_EVENT_FAST_PATH_FALLBACK,	/* the strong lock count was not zero */
	LOCK_EVENT_ROW_QUEUE_WAIT,	/* slept behind the head of a row queue */
} LockEvent;

#define NUM_LOCK_EVENTS (LOCK_EVENT_ROW_QUEUE_WAIT + 1)

extern Size LockStatsShmemSize(void);
extern void LockStatsShmemInit(void);

extern void CountLockEvent(LockEvent event);
extern uint64 GetLockEventCount(LockEvent event);

#endif							/* LOCKSTATS_H */
