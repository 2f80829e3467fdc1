/*-------------------------------------------------------------------------
 *
 * execUpsertQueue.c
 *	  Row queues for INSERT ... ON CONFLICT DO UPDATE.
 *
 * An upsert does not follow update chains.  It waits in its search for a
 * conflict, and then repeats the search.  This file lets it do that in a queue;
 * see "Row Queues" in access/heap/README.tuplock.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/executor/execUpsertQueue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/execUpsertQueue.h"
#include "executor/executor.h"
#include "utils/rel.h"

/*
 * Would a head that searches this index and locks in this mode wait for no
 * more than the members must?
 */
static bool
index_allows_queue(IndexInfo *indexInfo, LockTupleMode mode)
{
	/* Two keys that conflict with a third need not be equal. */
	if (indexInfo->ii_ExclusionOps != NULL)
		return false;

	/* The search would evaluate them, and they could wait for anything. */
	if (indexInfo->ii_Expressions != NIL)
		return false;

	/*
	 * A member's key-share lock on some other row does not keep that row from
	 * acquiring our key in a partial index.  The head must not wait for it.
	 */
	return indexInfo->ii_Predicate == NIL || mode == LockTupleNoKeyExclusive;
}

/*
 * ExecUpsertLockOrJoin
 *		heap_queue_lock_or_join() for a tuple that conflicts with an upsert.
 *
 * "existing" has just been found in "index" with the snapshot "dirty".  If
 * this returns true, the caller must end its scan, call heap_queue_wait() and
 * search again.  Otherwise we are in no queue, and may have locked the tuple as
 * ExecOnConflictUpdate() is about to.
 */
bool
ExecUpsertLockOrJoin(HeapRowWaiter *waiter, ResultRelInfo *resultRelInfo,
					 EState *estate, Relation index, IndexInfo *indexInfo,
					 TupleTableSlot *existing, Snapshot dirty)
{
	Relation	rel = resultRelInfo->ri_RelationDesc;
	BufferHeapTupleTableSlot *bslot = (BufferHeapTupleTableSlot *) existing;
	HeapTuple	tuple;

	if (waiter->kind.rel == NULL)
	{
		LockTupleMode mode;

		if (!xact_lock_chaining || IsolationUsesXactSnapshot() ||
			rel->rd_tableam != GetHeapamTableAmRoutine())
			return false;

		/* Be quick if the row is free.  A stale answer does no harm. */
		tuple = bslot->base.tuple;
		if (!TransactionIdIsValid(dirty->xmin) &&
			(tuple->t_data->t_infomask & HEAP_XMAX_INVALID) &&
			!RowQueueMayExist(rel, &tuple->t_self))
			return false;

		mode = ExecUpdateLockMode(estate, resultRelInfo);
		if (!index_allows_queue(indexInfo, mode))
			return false;

		waiter->kind.rel = rel;
		waiter->kind.mode = mode;
		waiter->kind.indexid = RelationGetRelid(index);
		waiter->cid = estate->es_output_cid;
		waiter->oper = XLTW_InsertIndex;
	}

	/* A speculative insertion is waited for by its token, which is brief. */
	if (dirty->speculativeToken == 0 &&
		heap_queue_lock_or_join(waiter, bslot->base.tuple, bslot->buffer,
								dirty->xmin))
	{
		ExecClearTuple(existing);
		return true;
	}

	heap_queue_leave(waiter);

	return false;
}
