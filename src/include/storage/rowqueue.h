/*-------------------------------------------------------------------------
 *
 * rowqueue.h
 *	  Queues of the backends that are waiting for a row.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/rowqueue.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ROWQUEUE_H
#define ROWQUEUE_H

#include "nodes/lockoptions.h"
#include "storage/itemptr.h"
#include "storage/lmgr.h"

/* Backends share a queue only if they agree on all of this. */
typedef struct RowQueueKind
{
	Relation	rel;
	LockTupleMode mode;
	Oid			indexid;		/* if valid, they want whichever row has a
								 * certain key in this index */
} RowQueueKind;

/* One version of a row.  The xmin tells it from other users of the TID. */
typedef struct RowVersion
{
	ItemPointerData tid;
	TransactionId xmin;
} RowVersion;

/* GUC variable */
extern PGDLLIMPORT bool xact_lock_chaining;

extern Size RowQueueShmemSize(void);
extern void RowQueueShmemInit(void);

/* for table access methods */
extern bool RowQueueMayExist(Relation rel, const ItemPointerData *tid);
extern bool RowQueueJoin(const RowQueueKind *kind, const RowVersion *version,
						 TransactionId owner, bool create);
extern void RowQueueWaitForTurn(void);
extern void RowQueueWaitForOwner(Relation rel, const RowVersion *version,
								 const RowVersion *successor,
								 TransactionId owner, XLTW_Oper oper);
extern void RowQueueLeave(void);
extern void RowQueueFollowUpdate(Relation rel, const RowVersion *oldversion,
								 const RowVersion *newversion, bool same_keys);

/* for the lock manager */
extern bool InRowQueue(void);
extern bool IsHeadOfRowQueue(const LOCKTAG *tag);
extern void RowQueueWaitLatch(uint32 wait_event_info);
extern void RowQueueRequestDeadlockCheck(PGPROC *member);
extern bool RowQueueDeadlockCheckRequested(void);

#endif							/* ROWQUEUE_H */
