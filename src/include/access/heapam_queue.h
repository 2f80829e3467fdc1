/*-------------------------------------------------------------------------
 *
 * heapam_queue.h
 *	  Waiting for a contended heap row in a row queue.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/access/heapam_queue.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HEAPAM_QUEUE_H
#define HEAPAM_QUEUE_H

#include "access/htup.h"
#include "storage/buf.h"
#include "storage/rowqueue.h"

typedef enum HeapQueuePlace
{
	HEAP_QUEUE_OUTSIDE,
	HEAP_QUEUE_MEMBER,
	HEAP_QUEUE_HEAD,
} HeapQueuePlace;

/* The state of one attempt to lock a row.  It starts out as all zeroes. */
typedef struct HeapRowWaiter
{
	/* The caller sets these. */
	RowQueueKind kind;
	CommandId	cid;
	XLTW_Oper	oper;			/* what we are doing when we await a writer */

	HeapQueuePlace place;
	ItemPointerData tuplock;	/* if valid, we hold this TID's tuple lock */
	bool		was_refused;	/* did the last try fail on a free row? */

	/* What we found in the latest version */
	RowVersion	version;
	ItemPointerData ctid;
	TransactionId owner;		/* whom we must wait for, if anyone */
	bool		owner_wrote;	/* has it done more than lock the row? */
	bool		have_key_share; /* do we hold a lock that does not conflict? */
} HeapRowWaiter;

extern bool heap_queue_lock_or_join(HeapRowWaiter *waiter, HeapTuple tuple,
									Buffer buffer, TransactionId inserter);
extern void heap_queue_wait(HeapRowWaiter *waiter);
extern void heap_queue_leave(HeapRowWaiter *waiter);

extern void heap_queue_for_latest_version(Relation relation, ItemPointer tid,
										  TransactionId *xmin, CommandId cid,
										  LockTupleMode mode);
extern void heap_queue_follow_update(Relation relation, HeapTuple oldtup,
									 HeapTuple newtup, bool same_keys);

#endif							/* HEAPAM_QUEUE_H */
