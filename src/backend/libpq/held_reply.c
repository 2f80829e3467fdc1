/*-------------------------------------------------------------------------
 *
 * held_reply.c
 *	  Sending the replies of many sessions in a burst.
 *
 * A client that polls many connections pays for a pass over all of them each time
 * that it is woken.  If it shares our CPUs, we gain by waking it less often.
 * held_reply_policy.c decides when that is so.
 *
 * A session that holds its reply leaves it in the send buffer, adds it to its CPU's
 * batch, and sleeps.  The session that starts a batch sets its deadline.  The batch
 * is sent by the sessions that come to it after that, or else by the one that
 * started it, which sleeps no longer and never leaves it behind.  They take one
 * reply at a time, since the client that they wake often preempts them.
 *
 * A session does not leave HoldReply() while another could use its buffer or socket.
 * If it wakes early, it takes the reply back and sends it in the usual way.  It also
 * does that with whatever another's one attempt could not send, so full sockets and
 * errors are met only by the usual code, in the session that they concern.
 *
 * There are no locks.  The state of a reply says who may use its fields:
 *
 *	REPLY_NONE		its session, which moves it to HELD
 *	REPLY_HELD		no one; its session moves it to NONE, another to SENDING
 *	REPLY_SENDING	that other, which moves it to NONE
 *	REPLY_AWAITED	the same, but the session is to be woken afterwards
 *
 * Replies are never freed, so a batch may list one that has been taken back, or
 * whose session has ended.  It is not held again while it is listed.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/held_reply.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sched.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "libpq/client_turn.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/procnumber.h"
#include "storage/thread_wait.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/sanitizer.h"

/* How long a session that must quit at once waits for another to send its reply */
#define RECALL_TIMEOUT_MS	1000

#define REPLY_NONE		0
#define REPLY_HELD		1
#define REPLY_SENDING	2
#define REPLY_AWAITED	3

typedef struct HeldReply
{
	pg_atomic_uint32 state;
	pgsocket	sock;
	Latch	   *latch;
	const char *unsent;			/* these two are in the send buffer */
	const char *end;

	/* The session sets these, and whoever unlinks the reply clears the first. */
	pg_atomic_uint32 listed;
	pg_atomic_uint32 next;
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
HeldReply;

/*
 * A batch is a stack, whose links are indexes in "replies" plus one.  The upper half
 * of "top" counts changes, so that one who has read it can tell that it is out of
 * date even if the same reply is back on top.  A stale deadline does no harm.
 */
typedef struct ReplyBatch
{
	pg_atomic_uint64 top;
	pg_atomic_uint64 deadline;
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
ReplyBatch;

#define LINK_OF(top)			((uint32) (top))
#define NEW_TOP(top, link)		((((top) | PG_UINT32_MAX) + 1) | (link))

static static_singleton HeldReply *replies; /* by ProcNumber */
static static_singleton ReplyBatch *batches;	/* by CPU */
static static_singleton unsigned int nbatches;

/* Set while the send buffer may not know how much of it has been sent */
static session_local HeldReply *volatile my_reply;

/*
 * Called by the postmaster before it launches a thread.
 */
void
InitHeldReplies(void)
{
	if (replies != NULL)
		return;

	nbatches = get_nprocs_conf();
	batches = MemoryContextAllocAligned(TopMemoryContext, nbatches * sizeof(ReplyBatch),
										PG_CACHE_LINE_SIZE, 0);
	for (unsigned int i = 0; i < nbatches; i++)
	{
		pg_atomic_init_u64(&batches[i].top, 0);
		pg_atomic_init_u64(&batches[i].deadline, 0);
	}

	replies = MemoryContextAllocAligned(TopMemoryContext, MaxBackends * sizeof(HeldReply),
										PG_CACHE_LINE_SIZE, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u32(&replies[i].state, REPLY_NONE);
		pg_atomic_init_u32(&replies[i].listed, 0);
		pg_atomic_init_u32(&replies[i].next, 0);
	}
	SanitizerIgnoreRaces(batches, nbatches * sizeof(ReplyBatch));
	SanitizerIgnoreRaces(replies, MaxBackends * sizeof(HeldReply));
	InitReplyPolicy();
}

/*
 * Move a reply from one state to another, if it is in the first.  This is a full
 * barrier.
 */
static inline bool
change_state(HeldReply *reply, uint32 from, uint32 to)
{
	return pg_atomic_compare_exchange_u32(&reply->state, &from, to);
}

/*
 * Make one attempt to send another session's reply, if it is still held.
 */
static void
send_for_other(HeldReply *reply)
{
	Latch	   *latch;
	ssize_t		sent;
	bool		incomplete;

	if (!change_state(reply, REPLY_HELD, REPLY_SENDING))
		return;
	SanitizerAcquire(&reply->state);
	Assert(reply != my_reply && reply->unsent < reply->end);
	INJECTION_POINT_CACHED("held-reply-sending", NULL);

	sent = send(reply->sock, reply->unsent, reply->end - reply->unsent, MSG_DONTWAIT | MSG_NOSIGNAL);
	reply->unsent += Max(sent, 0);
	incomplete = reply->unsent < reply->end;
	latch = reply->latch;

	/* The latch is in shared memory, so it outlasts the session. */
	if (pg_atomic_exchange_u32(&reply->state, REPLY_NONE) == REPLY_AWAITED || incomplete)
		SetLatch(latch);
}

/*
 * Send replies until a batch is empty.  This thread's own must not be held.
 */
static void
send_batch(ReplyBatch *batch)
{
	uint64		top;

	while (LINK_OF(top = pg_atomic_read_u64(&batch->top)) != 0)
	{
		HeldReply  *reply = &replies[LINK_OF(top) - 1];

		pg_read_barrier();
		if (!pg_atomic_compare_exchange_u64(&batch->top, &top, NEW_TOP(top, pg_atomic_read_u32(&reply->next))))
			continue;
		Assert(pg_atomic_read_u32(&reply->listed));
		send_for_other(reply);
		pg_atomic_write_membarrier_u32(&reply->listed, 0);
	}
}

/*
 * Add this session's reply to a batch, and say whether that starts it.
 */
static bool
join_batch(ReplyBatch *batch, HeldReply *reply)
{
	uint64		top = pg_atomic_read_u64(&batch->top);

	pg_atomic_write_u32(&reply->listed, 1);
	my_reply = reply;
	pg_atomic_write_membarrier_u32(&reply->state, REPLY_HELD);
	do
		pg_atomic_write_u32(&reply->next, LINK_OF(top));
	while (!pg_atomic_compare_exchange_u64(&batch->top, &top, NEW_TOP(top, MyProcNumber + 1)));
	return LINK_OF(top) == 0;
}

/*
 * Take back this session's reply, and have the send buffer skip what has been sent
 * of it.  Returns false if another is sending it, which will set our latch when it
 * is done.  A signal handler may interrupt this and call it again.
 */
static bool
try_recall(HeldReply *reply)
{
	if (!change_state(reply, REPLY_NONE, REPLY_NONE) && !change_state(reply, REPLY_HELD, REPLY_NONE))
	{
		(void) change_state(reply, REPLY_SENDING, REPLY_AWAITED);
		if (!change_state(reply, REPLY_NONE, REPLY_NONE))
			return false;
	}
	SanitizerAcquire(&reply->state);
	pq_skip_output(reply->unsent);
	my_reply = NULL;
	return true;
}

/*
 * Flush the send buffer within the given delay, and sleep until then or later.
 * Returns true if the client or the latch has ended the sleep.  The caller has
 * reset the latch and seen no interrupt, and must look for interrupts again.
 */
bool
HoldReply(int64 now, int64 delay)
{
	HeldReply  *reply = &replies[MyProcNumber];
	ReplyBatch *batch = &batches[(unsigned int) sched_getcpu() % nbatches];
	bool		overdue;
	bool		leading;
	bool		woken;

	Assert(MyProcNumber < MaxBackends && my_reply == NULL);
	Assert(pg_atomic_read_u32(&reply->state) == REPLY_NONE);
	INJECTION_POINT_LOAD("held-reply-sending");

	overdue = LINK_OF(pg_atomic_read_u64(&batch->top)) != 0 && now >= (int64) pg_atomic_read_u64(&batch->deadline);
	if (overdue)
		send_batch(batch);
	if (overdue || pg_atomic_read_membarrier_u32(&reply->listed) || !pq_peek_output(&reply->unsent, &reply->end))
	{
		pq_flush();
		return false;
	}

	reply->sock = MyProcPort->sock;
	reply->latch = MyLatch;
	if ((leading = join_batch(batch, reply)))
		pg_atomic_write_u64(&batch->deadline, now + delay);

	woken = SleepOnClient(reply->sock, leading ? delay : -1);

	/* The batch may be another by now, but to send that early is harmless. */
	(void) try_recall(reply);
	if (leading && pg_atomic_read_u32(&reply->listed))
		send_batch(batch);

	while (my_reply != NULL)
	{
		ResetLatch(MyLatch);
		if (!try_recall(reply))
			(void) SleepOnClient(PGINVALID_SOCKET, -1);
	}
	pq_flush();
	return woken;
}

/*
 * For quickdie(): try to send what is left of a held reply, and make the send buffer
 * fit for another message.  Returns false if it is not.
 */
bool
RecallHeldReply(void)
{
	HeldReply  *reply = my_reply;

	if (reply == NULL)
		return true;

	for (int ms = 0; !try_recall(reply); ms++)
	{
		if (ms == RECALL_TIMEOUT_MS)
			return false;
		pg_usleep(1000);
	}

	/* With a high client_min_messages, no message will follow to flush it. */
	(void) pq_flush_if_writable();
	return true;
}

#endif							/* USE_THREADED_SERVER */
