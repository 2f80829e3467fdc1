/*-------------------------------------------------------------------------
 *
 * rowqueue.c
 *	  Queues of the backends that are waiting for a row.
 *
 * A row queue is a heavyweight lock.  Its holder, the head, waits for the
 * transaction that owns the row, and the other members wait for the lock.
 * This file hands out the locks' numbers, and keeps the map by which a backend
 * that has a version of the row finds the queue.  Who may join is decided by
 * the caller, access/heap/heapam_queue.c.  See "Row Queues" in our README and
 * in access/heap/README.tuplock.
 *
 * A queue exists while it has members, and a backend is in at most one, so
 * MaxBackends queues are enough.  A backend is counted as a member from before
 * it requests the lock until after it has released it.  A number is therefore
 * never reused while its lock is held or awaited.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/lmgr/rowqueue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/rowqueue.h"
#include "storage/shmem.h"
#include "utils/injection_point.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

/*
 * A backend that finds the row free may take it ahead of the queue, unless the
 * head has been waiting for this many milliseconds.  Strict order would leave
 * the row idle during every wakeup, which costs short queues much throughput.
 */
#define OVERTAKING_LIMIT_MS		1

/* An entry of the map from row versions to queues */
typedef struct RowQueueEntry
{
	dlist_node	node;			/* in a bucket, or detached if unused */
	RowVersion	version;
	struct RowQueue *queue;
} RowQueueEntry;

/* Everything but the atomics is protected by RowQueueMapLock. */
typedef struct RowQueue
{
	slist_node	free_node;
	int			nmembers;		/* including the head */

	/* These do not change while there are members. */
	LockRelId	relid;
	LockTupleMode mode;
	Oid			indexid;

	/* The row's current version, and the one that its owner has written */
	RowQueueEntry entries[2];

	TransactionId owner;		/* the last that a head has waited for */

	/* Timestamps, written by the head */
	pg_atomic_uint64 head_arrival;	/* when it joined */
	pg_atomic_uint64 last_progress; /* when the row last changed hands */
} RowQueue;

typedef struct RowQueueControl
{
	/* These are constant. */
	RowQueue   *queues;			/* MaxBackends of them */
	dlist_head *buckets;
	uint32		bucket_mask;
	pg_atomic_uint32 *check_requested;	/* a flag for each backend */

	/* These, and the buckets' lists, are protected by RowQueueMapLock. */
	slist_head	free_queues;
	int			nqueues;		/* in use */
} RowQueueControl;

/* GUC variable */
bool		xact_lock_chaining = true;

static RowQueueControl *RowQueueCtl;

/* This backend's membership, which belongs to a resource owner */
static RowQueue *MyQueue = NULL;
static TimestampTz MyArrival;
static bool AmHead = false;

static void DropMembership(Datum res);

static const ResourceOwnerDesc membership_desc =
{
	.name = "row queue membership",
	.release_phase = RESOURCE_RELEASE_AFTER_LOCKS,
	.release_priority = RELEASE_PRIO_FIRST,
	.ReleaseResource = DropMembership,
	.DebugPrint = NULL
};


static uint32
NumBuckets(void)
{
	return pg_nextpower2_32(4 * MaxBackends);
}

Size
RowQueueShmemSize(void)
{
	Size		size = MAXALIGN(sizeof(RowQueueControl));

	size = add_size(size, mul_size(MaxBackends, sizeof(RowQueue)));
	size = add_size(size, mul_size(NumBuckets(), sizeof(dlist_head)));
	size = add_size(size, mul_size(MaxBackends, sizeof(pg_atomic_uint32)));

	return size;
}

void
RowQueueShmemInit(void)
{
	RowQueueControl *ctl;
	bool		found;

	ctl = ShmemInitStruct("Row Queues", RowQueueShmemSize(), &found);
	RowQueueCtl = ctl;
	if (found)
		return;

	ctl->queues = (RowQueue *) ((char *) ctl + MAXALIGN(sizeof(*ctl)));
	ctl->buckets = (dlist_head *) (ctl->queues + MaxBackends);
	ctl->bucket_mask = NumBuckets() - 1;
	ctl->check_requested = (pg_atomic_uint32 *) (ctl->buckets + NumBuckets());
	slist_init(&ctl->free_queues);
	ctl->nqueues = 0;

	for (uint32 i = 0; i < NumBuckets(); i++)
		dlist_init(&ctl->buckets[i]);

	for (int i = MaxBackends - 1; i >= 0; i--)
	{
		RowQueue   *queue = &ctl->queues[i];

		for (int j = 0; j < lengthof(queue->entries); j++)
		{
			dlist_node_init(&queue->entries[j].node);
			queue->entries[j].queue = queue;
		}
		pg_atomic_init_u64(&queue->head_arrival, 0);
		pg_atomic_init_u64(&queue->last_progress, 0);
		slist_push_head(&ctl->free_queues, &queue->free_node);

		pg_atomic_init_u32(&ctl->check_requested[i], 0);
	}
}

static dlist_head *
GetBucket(Oid relid, const ItemPointerData *tid)
{
	uint32		hash = murmurhash32(relid + ItemPointerGetOffsetNumber(tid));

	hash = murmurhash32(hash ^ ItemPointerGetBlockNumber(tid));

	return &RowQueueCtl->buckets[hash & RowQueueCtl->bucket_mask];
}

static bool
EntryMatches(RowQueueEntry *entry, const LockRelId *relid,
			 const RowVersion *version)
{
	return !dlist_node_is_detached(&entry->node) &&
		TransactionIdEquals(entry->version.xmin, version->xmin) &&
		ItemPointerEquals(&entry->version.tid,
						  unconstify(ItemPointerData *, &version->tid)) &&
		entry->queue->relid.relId == relid->relId &&
		entry->queue->relid.dbId == relid->dbId;
}

/* Make an entry stand for the given version, or for none if that is NULL. */
static void
SetEntry(RowQueueEntry *entry, const RowVersion *version)
{
	Assert(LWLockHeldByMeInMode(RowQueueMapLock, LW_EXCLUSIVE));

	if (!dlist_node_is_detached(&entry->node))
		dlist_delete_thoroughly(&entry->node);

	if (version != NULL)
	{
		entry->version = *version;
		dlist_push_head(GetBucket(entry->queue->relid.relId, &version->tid),
						&entry->node);
	}
}

/*
 * Look up the queue for a row version.
 *
 * A row can come to have several queues of one kind, if the map has lost track
 * of it for a moment.  We always pick the first, so that the others drain.
 */
static RowQueue *
FindQueue(const RowQueueKind *kind, const RowVersion *version)
{
	LockRelId  *relid = &kind->rel->rd_lockInfo.lockRelId;
	RowQueue   *result = NULL;
	dlist_iter	iter;

	Assert(LWLockHeldByMe(RowQueueMapLock));

	dlist_foreach(iter, GetBucket(relid->relId, &version->tid))
	{
		RowQueueEntry *entry = dlist_container(RowQueueEntry, node, iter.cur);
		RowQueue   *queue = entry->queue;

		if (EntryMatches(entry, relid, version) &&
			queue->mode == kind->mode &&
			queue->indexid == kind->indexid &&
			(result == NULL || queue < result))
			result = queue;
	}

	return result;
}

static RowQueue *
CreateQueue(const RowQueueKind *kind, const RowVersion *version,
			TransactionId owner, TimestampTz now)
{
	RowQueue   *queue;

	Assert(LWLockHeldByMeInMode(RowQueueMapLock, LW_EXCLUSIVE));
	Assert(RowQueueCtl->nqueues < MaxBackends);

	queue = slist_container(RowQueue, free_node,
							slist_pop_head_node(&RowQueueCtl->free_queues));
	RowQueueCtl->nqueues++;

	queue->nmembers = 0;
	queue->relid = kind->rel->rd_lockInfo.lockRelId;
	queue->mode = kind->mode;
	queue->indexid = kind->indexid;
	queue->owner = owner;
	pg_atomic_write_u64(&queue->head_arrival, now);
	pg_atomic_write_u64(&queue->last_progress, now);
	SetEntry(&queue->entries[0], version);

	return queue;
}

static void
SetMyLockTag(LOCKTAG *tag)
{
	SET_LOCKTAG_ROW_QUEUE(*tag, MyQueue->relid.dbId, MyQueue->relid.relId,
						  MyQueue - RowQueueCtl->queues);
}

/*
 * Could a wait for this XID outlast its hold on a row?
 *
 * Once a subtransaction has been released, XactLockTableWait() waits for the
 * whole of its transaction, even if a rollback to an outer savepoint frees the
 * row.  That rollback may have happened already, or be yet to come.
 */
static bool
WaitMayOverrun(TransactionId xid)
{
	return !TransactionIdPrecedes(xid, TransactionXmin) &&
		!TransactionIdDidCommit(xid) &&
		TransactionIdIsValid(SubTransGetParent(xid));
}

/*
 * RowQueueMayExist
 *		Might there be a queue for the row version at this TID?
 *
 * This takes no lock, so that rows without waiters cost next to nothing.  To
 * miss a queue that is just being made can only cause needless wakeups.
 */
bool
RowQueueMayExist(Relation rel, const ItemPointerData *tid)
{
	dlist_head *bucket;

	if (RowQueueCtl->nqueues == 0)
		return false;

	bucket = GetBucket(RelationGetRelid(rel), tid);

	return bucket->head.next != &bucket->head;
}

/*
 * RowQueueJoin
 *		Become a member of the queue for a row version, if that is called for.
 *
 * "owner" is a running transaction that keeps us from locking the row, or
 * invalid if the row is free.  If there is no queue, one is made if "create".
 *
 * This does not wait.  If it returns true, the caller must go on to
 * RowQueueWaitForTurn() and, but for an error, to RowQueueLeave().  It must
 * hold a lock on the relation throughout.
 */
bool
RowQueueJoin(const RowQueueKind *kind, const RowVersion *version,
			 TransactionId owner, bool create)
{
	TransactionId awaited;
	TimestampTz now;
	RowQueue   *queue;

	Assert(TransactionIdIsValid(owner) || !create);
	Assert(MyProcNumber < MaxBackends);

	if (MyQueue != NULL ||
		(!create && !RowQueueMayExist(kind->rel, &version->tid)))
		return false;

	ResourceOwnerEnlarge(CurrentResourceOwner);
	now = GetCurrentTimestamp();

	LWLockAcquire(RowQueueMapLock, LW_EXCLUSIVE);

	queue = FindQueue(kind, version);
	if (queue == NULL && create)
		queue = CreateQueue(kind, version, owner, now);

	if (queue == NULL ||
		(!TransactionIdIsValid(owner) &&
		 !TimestampDifferenceExceeds((TimestampTz) pg_atomic_read_u64(&queue->head_arrival),
									 now, OVERTAKING_LIMIT_MS)))
	{
		LWLockRelease(RowQueueMapLock);
		return false;
	}

	queue->nmembers++;
	awaited = queue->owner;

	LWLockRelease(RowQueueMapLock);

	MyQueue = queue;
	MyArrival = now;
	ResourceOwnerRemember(CurrentResourceOwner, PointerGetDatum(queue),
						  &membership_desc);

	/* Don't be caught behind a head that could sleep longer than we would. */
	if (!TransactionIdEquals(awaited, owner) && WaitMayOverrun(awaited))
	{
		RowQueueLeave();
		return false;
	}

	return true;
}

/*
 * RowQueueWaitForTurn
 *		Wait until we are the head of the queue that we have joined.
 */
void
RowQueueWaitForTurn(void)
{
	LOCKTAG		tag;

	Assert(MyQueue != NULL && !AmHead);

	SetMyLockTag(&tag);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);

	AmHead = true;
	pg_atomic_write_u64(&MyQueue->head_arrival, MyArrival);
}

/*
 * RowQueueWaitForOwner
 *		As the head, wait for the transaction that holds a version of the row.
 *
 * "successor", if not NULL, is the version that the owner has written.
 */
void
RowQueueWaitForOwner(Relation rel, const RowVersion *version,
					 const RowVersion *successor, TransactionId owner,
					 XLTW_Oper oper)
{
	RowQueue   *queue = MyQueue;
	TimestampTz now = GetCurrentTimestamp();
	ItemPointerData tid = version->tid;

	Assert(AmHead);

	LWLockAcquire(RowQueueMapLock, LW_EXCLUSIVE);

	/* Usually RowQueueFollowUpdate() has seen to this. */
	if (!EntryMatches(&queue->entries[0], &queue->relid, version) &&
		!EntryMatches(&queue->entries[1], &queue->relid, version))
	{
		SetEntry(&queue->entries[0], version);
		SetEntry(&queue->entries[1], NULL);
	}
	if (dlist_node_is_detached(&queue->entries[1].node))
		SetEntry(&queue->entries[1], successor);

	if (!TransactionIdEquals(queue->owner, owner))
		pg_atomic_write_u64(&queue->last_progress, now);
	queue->owner = owner;

	LWLockRelease(RowQueueMapLock);

	XactLockTableWait(owner, rel, &tid, oper);

	INJECTION_POINT("row-queue-owner-gone", NULL);
}

/*
 * RowQueueLeave
 *		Leave our queue.  If we were its head, the next member takes over.
 */
void
RowQueueLeave(void)
{
	Assert(MyQueue != NULL);

	if (AmHead)
	{
		LOCKTAG		tag;

		pg_atomic_write_u64(&MyQueue->last_progress, GetCurrentTimestamp());
		SetMyLockTag(&tag);
		LockRelease(&tag, ExclusiveLock, false);
	}

	ResourceOwnerForget(CurrentResourceOwner, PointerGetDatum(MyQueue),
						&membership_desc);
	DropMembership(PointerGetDatum(MyQueue));
}

/* Stop being a member.  We neither hold nor await the queue's lock. */
static void
DropMembership(Datum res)
{
	RowQueue   *queue = (RowQueue *) DatumGetPointer(res);

	Assert(queue == MyQueue);

	LWLockAcquire(RowQueueMapLock, LW_EXCLUSIVE);

	if (--queue->nmembers == 0)
	{
		SetEntry(&queue->entries[0], NULL);
		SetEntry(&queue->entries[1], NULL);
		slist_push_head(&RowQueueCtl->free_queues, &queue->free_node);
		RowQueueCtl->nqueues--;
	}

	LWLockRelease(RowQueueMapLock);

	MyQueue = NULL;
	AmHead = false;
}

/*
 * RowQueueFollowUpdate
 *		Let a row's queues be found by the version that we have just written.
 *
 * "same_keys" says that the new version has the old one's key in every index.
 * If not, the queues of those who wait for a key stay behind.
 */
void
RowQueueFollowUpdate(Relation rel, const RowVersion *oldversion,
					 const RowVersion *newversion, bool same_keys)
{
	LockRelId  *relid = &rel->rd_lockInfo.lockRelId;
	bool		rewritten = TransactionIdIsCurrentTransactionId(oldversion->xmin);
	dlist_head *bucket = GetBucket(relid->relId, &oldversion->tid);
	dlist_head	matches;
	dlist_mutable_iter iter;

	LWLockAcquire(RowQueueMapLock, LW_EXCLUSIVE);

	/* Set the matches aside, as we may be about to change their bucket. */
	dlist_init(&matches);
	dlist_foreach_modify(iter, bucket)
	{
		RowQueueEntry *entry = dlist_container(RowQueueEntry, node, iter.cur);

		if (EntryMatches(entry, relid, oldversion) &&
			(same_keys || !OidIsValid(entry->queue->indexid)))
		{
			dlist_delete(&entry->node);
			dlist_push_tail(&matches, &entry->node);
		}
	}

	while (!dlist_is_empty(&matches))
	{
		RowQueueEntry *entry = dlist_head_element(RowQueueEntry, node, &matches);
		RowQueueEntry *entries = entry->queue->entries;

		/* Others go on finding the old version, unless that is ours too. */
		if (rewritten)
			SetEntry(entry, newversion);
		else
		{
			SetEntry(entry, oldversion);
			SetEntry(entry == &entries[0] ? &entries[1] : &entries[0],
					 newversion);
		}
	}

	LWLockRelease(RowQueueMapLock);
}

/*
 * InRowQueue
 *		Is this backend a member of a queue, perhaps its head?
 */
bool
InRowQueue(void)
{
	return MyQueue != NULL;
}

/*
 * IsHeadOfRowQueue
 *		Is this backend the head of the queue that has this lock?
 */
bool
IsHeadOfRowQueue(const LOCKTAG *tag)
{
	Assert(tag->locktag_type == LOCKTAG_ROW_QUEUE);

	return AmHead && tag->locktag_field3 == MyQueue - RowQueueCtl->queues;
}

/*
 * RowQueueWaitLatch
 *		Sleep once in ProcSleep(), as a member, and apply lock_timeout.
 *
 * A backend outside a queue waits for each owner of the row separately, and
 * lock_timeout starts afresh each time.  Members sleep through changes of
 * owner, so they must move their deadline instead.
 */
void
RowQueueWaitLatch(uint32 wait_event_info)
{
	int			events = WL_LATCH_SET | WL_EXIT_ON_PM_DEATH;
	long		timeout = 0;

	if (LockTimeout > 0)
	{
		TimestampTz progress = (TimestampTz) pg_atomic_read_u64(&MyQueue->last_progress);
		TimestampTz deadline = TimestampTzPlusMilliseconds(Max(progress, MyArrival),
														   LockTimeout);

		timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												  deadline);
		if (timeout > 0)
			events |= WL_TIMEOUT;
		else if (!get_timeout_active(LOCK_TIMEOUT))
			enable_timeout_at(LOCK_TIMEOUT, deadline);	/* fires at once */
	}

	(void) WaitLatch(MyLatch, events, timeout, wait_event_info);
}

/*
 * RowQueueRequestDeadlockCheck
 *		Ask a member of the queue that we head to look for a deadlock.
 */
void
RowQueueRequestDeadlockCheck(PGPROC *member)
{
	Assert(GetNumberFromPGProc(member) < MaxBackends);

	pg_atomic_write_u32(&RowQueueCtl->check_requested[GetNumberFromPGProc(member)], 1);
	SetLatch(&member->procLatch);
}

/*
 * RowQueueDeadlockCheckRequested
 *		Has there been such a request for us, since we last asked?
 *
 * A request can be left over from an earlier wait, which is harmless.
 */
bool
RowQueueDeadlockCheckRequested(void)
{
	return pg_atomic_exchange_u32(&RowQueueCtl->check_requested[MyProcNumber], 0) != 0;
}
