/*-------------------------------------------------------------------------
 *
 * heapam_queue.c
 *	  Waiting for a contended heap row in a row queue.
 *
 * This file decides who may join a row's queue (storage/lmgr/rowqueue.c), and
 * does what the head has to do.  "Row Queues" in README.tuplock explains the
 * rules.  A caller loops like this:
 *
 *		while (the row has a latest version)
 *		{
 *			if (!heap_queue_lock_or_join(that version))
 *				break;
 *			drop buffer pins;
 *			heap_queue_wait();
 *		}
 *		heap_queue_leave();
 *
 * It then locks the row in the ordinary way.  That finds the lock already held
 * if all went well, and otherwise deals with whatever is special about the row.
 * So a queue only ever decides when heap_lock_tuple() is called, and has no
 * part in deciding who owns a row.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/access/heap/heapam_queue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heapam_queue.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"


/* Return the heavyweight tuple lock mode that heap_lock_tuple() would use. */
static LOCKMODE
tuplock_mode(const HeapRowWaiter *waiter)
{
	return waiter->kind.mode == LockTupleExclusive ?
		AccessExclusiveLock : ExclusiveLock;
}

/* Take the tuple lock of the latest version, if nobody is in the way. */
static bool
try_tuplock(HeapRowWaiter *waiter)
{
	if (!ItemPointerIsValid(&waiter->tuplock) &&
		ConditionalLockTuple(waiter->kind.rel, &waiter->version.tid,
							 tuplock_mode(waiter), false))
		waiter->tuplock = waiter->version.tid;

	return ItemPointerIsValid(&waiter->tuplock);
}

static void
release_tuplock(HeapRowWaiter *waiter)
{
	if (ItemPointerIsValid(&waiter->tuplock))
	{
		UnlockTuple(waiter->kind.rel, &waiter->tuplock, tuplock_mode(waiter));
		ItemPointerSetInvalid(&waiter->tuplock);
	}
}

/*
 * Take note of one transaction named in a tuple's xmax.  Returns false if that
 * is our own, and others who want what we want must wait for it.
 */
static bool
note_locker(HeapRowWaiter *waiter, TransactionId xid, bool key_share,
			bool wrote)
{
	bool		conflicts = !key_share || waiter->kind.mode == LockTupleExclusive;

	if (TransactionIdIsCurrentTransactionId(xid))
	{
		if (conflicts)
			return false;
		waiter->have_key_share = true;
	}
	else if (conflicts &&
			 (wrote || !TransactionIdIsValid(waiter->owner)) &&
			 TransactionIdIsInProgress(xid))
	{
		waiter->owner = xid;
		waiter->owner_wrote = wrote;
	}

	return true;
}

/*
 * Find out who holds a row version, preferring a writer to a mere locker.
 * Returns false if the queue could be waiting for our own transaction.
 */
static bool
inspect_version(HeapRowWaiter *waiter, HeapTuple tuple, Buffer buffer)
{
	HeapTupleHeaderData header;
	TransactionId xmax;
	uint16		infomask;
	bool		locked_only;
	MultiXactMember *members;
	int			nmembers;
	bool		result = true;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(&header, tuple->t_data, SizeofHeapTupleHeader);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	waiter->version.tid = tuple->t_self;
	waiter->version.xmin = HeapTupleHeaderGetRawXmin(&header);
	waiter->ctid = header.t_ctid;
	waiter->owner = InvalidTransactionId;
	waiter->owner_wrote = false;
	waiter->have_key_share = false;

	if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(&header)))
		return false;

	xmax = HeapTupleHeaderGetRawXmax(&header);
	infomask = header.t_infomask;
	locked_only = HEAP_XMAX_IS_LOCKED_ONLY(infomask);

	if ((infomask & HEAP_XMAX_INVALID) || HEAP_LOCKED_UPGRADED(infomask))
		return true;

	if (!(infomask & HEAP_XMAX_IS_MULTI))
		return note_locker(waiter, xmax,
						   locked_only && HEAP_XMAX_IS_KEYSHR_LOCKED(infomask),
						   !locked_only);

	nmembers = GetMultiXactIdMembers(xmax, &members, false, locked_only);
	for (int i = 0; i < nmembers && result; i++)
		result = note_locker(waiter, members[i].xid,
							 members[i].status == MultiXactStatusForKeyShare,
							 ISUPDATE_from_mxstatus(members[i].status));
	if (nmembers > 0)
		pfree(members);

	return result;
}

/* Join the queue of the version just inspected, or start one, if we should. */
static bool
join_queue(HeapRowWaiter *waiter)
{
	if (RowQueueJoin(&waiter->kind, &waiter->version, waiter->owner,
					 waiter->owner_wrote))
		return true;

	if (!TransactionIdIsValid(waiter->owner) || waiter->owner_wrote)
		return false;

	/*
	 * The row is only locked, and so may well stay where it is.  If others
	 * are lined up for its tuple lock, our place is behind them.
	 */
	if (!try_tuplock(waiter))
		return false;
	release_tuplock(waiter);

	return RowQueueJoin(&waiter->kind, &waiter->version, waiter->owner, true);
}

/*
 * Lock the version just inspected, which had no owner, without waiting.
 * Returns true if the caller should look at the row again.
 */
static bool
lock_free_version(HeapRowWaiter *waiter)
{
	HeapTupleData tuple;
	Buffer		buffer;
	TM_FailureData tmfd;
	TM_Result	result;
	bool		was_refused = waiter->was_refused;

	/* Following updates could wait, and there are none if we succeed. */
	tuple.t_self = waiter->version.tid;
	result = heap_lock_tuple(waiter->kind.rel, &tuple, waiter->cid,
							 waiter->kind.mode, LockWaitSkip, false,
							 &buffer, &tmfd);
	ReleaseBuffer(buffer);

	/*
	 * A refusal normally means that somebody was quicker, and we will see who
	 * next time.  But it can also come from the tuple lock, so don't spin.
	 */
	waiter->was_refused = (result == TM_WouldBlock);
	if (result == TM_WouldBlock)
		return !was_refused;

	return result == TM_Updated || result == TM_Deleted;
}

/*
 * heap_queue_lock_or_join - take the next step towards locking a row
 *
 * "tuple" is the version that a dirty snapshot has found, in the pinned
 * "buffer".  "inserter" is its xmin if that was still running, else invalid.
 *
 * This never waits.  Returns true if the caller must call heap_queue_wait()
 * and then look for the row again.  Returns false if we have locked the row,
 * or if it has to be waited for without a queue.
 */
bool
heap_queue_lock_or_join(HeapRowWaiter *waiter, HeapTuple tuple, Buffer buffer,
						TransactionId inserter)
{
	Assert(waiter->kind.mode >= LockTupleNoKeyExclusive);
	Assert(waiter->place != HEAP_QUEUE_MEMBER);

	if (ItemPointerIsValid(&waiter->tuplock) &&
		!ItemPointerEquals(&waiter->tuplock, &tuple->t_self))
		release_tuplock(waiter);

	if (!inspect_version(waiter, tuple, buffer))
		return false;

	if (TransactionIdIsValid(inserter))
	{
		waiter->owner = inserter;
		waiter->owner_wrote = true;
	}

	if (waiter->place == HEAP_QUEUE_OUTSIDE && join_queue(waiter))
	{
		waiter->place = HEAP_QUEUE_MEMBER;
		return true;
	}

	if (!TransactionIdIsValid(waiter->owner))
		return lock_free_version(waiter);

	waiter->was_refused = false;

	return waiter->place == HEAP_QUEUE_HEAD;
}

static void
wait_for_turn_error_callback(void *arg)
{
	HeapRowWaiter *waiter = arg;

	errcontext("while queued for tuple (%u,%u) in relation \"%s\"",
			   ItemPointerGetBlockNumber(&waiter->version.tid),
			   ItemPointerGetOffsetNumber(&waiter->version.tid),
			   RelationGetRelationName(waiter->kind.rel));
}

/*
 * heap_queue_wait - do the waiting that heap_queue_lock_or_join() called for
 */
void
heap_queue_wait(HeapRowWaiter *waiter)
{
	CHECK_FOR_INTERRUPTS();

	if (waiter->place == HEAP_QUEUE_MEMBER)
	{
		ErrorContextCallback callback;

		callback.callback = wait_for_turn_error_callback;
		callback.arg = waiter;
		callback.previous = error_context_stack;
		error_context_stack = &callback;

		RowQueueWaitForTurn();

		error_context_stack = callback.previous;
		waiter->place = HEAP_QUEUE_HEAD;
	}
	else if (TransactionIdIsValid(waiter->owner))
	{
		RowVersion	successor = {waiter->ctid, waiter->owner};
		bool		follow;

		/*
		 * Where heap_lock_tuple() would take the tuple lock, so do we, to
		 * stay ahead of later arrivals.  But we cannot wait for it: its
		 * holder may be waiting for the key-share lock of one of our members.
		 */
		if (!waiter->owner_wrote && !waiter->have_key_share)
			(void) try_tuplock(waiter);

		/* We cannot tell whether a new version has the same key. */
		follow = waiter->owner_wrote && !OidIsValid(waiter->kind.indexid) &&
			!ItemPointerIndicatesMovedPartitions(&waiter->ctid);

		RowQueueWaitForOwner(waiter->kind.rel, &waiter->version,
							 follow ? &successor : NULL, waiter->owner,
							 waiter->owner_wrote ? waiter->oper : XLTW_Lock);
	}
}

/*
 * heap_queue_leave - leave the queue, if we are in one
 *
 * This must come before anything else that can wait for a lock.
 */
void
heap_queue_leave(HeapRowWaiter *waiter)
{
	release_tuplock(waiter);

	if (waiter->place != HEAP_QUEUE_OUTSIDE)
	{
		RowQueueLeave();
		waiter->place = HEAP_QUEUE_OUTSIDE;
	}
}

/*
 * Advance *tid and *xmin past the versions that others have replaced and
 * committed.  Returns true, with the tuple in a pinned buffer, if that leads
 * to a live version.
 */
static bool
fetch_latest_version(Relation relation, ItemPointer tid, TransactionId *xmin,
					 HeapTuple tuple, Buffer *buffer)
{
	SnapshotData dirty;

	InitDirtySnapshot(dirty);

	while (!ItemPointerIndicatesMovedPartitions(tid))
	{
		bool		live;

		tuple->t_self = *tid;
		live = heap_fetch(relation, &dirty, tuple, buffer, true);
		if (tuple->t_data == NULL)
			return false;

		/* See heapam_tuple_lock() on reading these with only a pin. */
		if (!TransactionIdEquals(HeapTupleHeaderGetXmin(tuple->t_data), *xmin) ||
			TransactionIdIsValid(dirty.xmin) ||
			(!live && ItemPointerEquals(tid, &tuple->t_data->t_ctid)))
		{
			ReleaseBuffer(*buffer);
			return false;
		}

		if (live)
			return true;

		*tid = tuple->t_data->t_ctid;
		*xmin = HeapTupleHeaderGetUpdateXid(tuple->t_data);
		ReleaseBuffer(*buffer);
	}

	return false;
}

/*
 * heap_queue_for_latest_version - wait our turn for a row that was updated
 *
 * *tid and *xmin identify a version in the row's update chain.  They are moved
 * along the chain, usually to a version that we have locked by then.  The
 * caller must carry on from there as if nothing had been done.
 */
void
heap_queue_for_latest_version(Relation relation, ItemPointer tid,
							  TransactionId *xmin, CommandId cid,
							  LockTupleMode mode)
{
	HeapRowWaiter waiter = {
		.kind = {.rel = relation,.mode = mode},
		.cid = cid,
		.oper = XLTW_FetchUpdated
	};
	HeapTupleData tuple;
	Buffer		buffer;

	while (fetch_latest_version(relation, tid, xmin, &tuple, &buffer))
	{
		bool		again;

		again = heap_queue_lock_or_join(&waiter, &tuple, buffer,
										InvalidTransactionId);
		ReleaseBuffer(buffer);
		if (!again)
			break;

		heap_queue_wait(&waiter);
	}

	heap_queue_leave(&waiter);
}

/*
 * heap_queue_follow_update - pass a row's queues on to its new version
 *
 * The old version's buffer must be pinned.  "same_keys" says that no indexed
 * column has changed.
 */
void
heap_queue_follow_update(Relation relation, HeapTuple oldtup, HeapTuple newtup,
						 bool same_keys)
{
	RowVersion	oldversion = {oldtup->t_self, HeapTupleHeaderGetRawXmin(oldtup->t_data)};
	RowVersion	newversion = {newtup->t_self, HeapTupleHeaderGetRawXmin(newtup->t_data)};

	RowQueueFollowUpdate(relation, &oldversion, &newversion, same_keys);
}
