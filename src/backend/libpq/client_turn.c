/*-------------------------------------------------------------------------
 *
 * client_turn.c
 *	  Sending a reply, and waiting for the client's next message.
 *
 * A client that has just been answered has seldom sent more yet.  So a thread waits
 * before it reads, which saves the recv() that would find nothing.  This is only a
 * pause: whatever ends it, the usual code then reads, waits again if need be, and
 * handles interrupts.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/client_turn.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include "access/xact.h"
#include "commands/async.h"
#include "libpq/client_turn.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "storage/thread_wait.h"
#include "tcop/tcopprot.h"

/*
 * Is the socket the only place that input can come from?
 */
static inline bool
input_is_drained(const Port *port)
{
	if (pq_buffer_remaining_data() > 0 || port->raw_buf_remaining > 0)
		return false;
#ifdef USE_OPENSSL
	/* SSL_pending() misses what is read ahead, which a module may turn on. */
	if (port->ssl_in_use && (SSL_pending(port->ssl) > 0 || SSL_get_read_ahead(port->ssl)))
		return false;
#endif
#ifdef ENABLE_GSS
	if (port->gss && port->gss->enc)
		return false;
#endif
	return true;
}

/*
 * Clear the latch, and say whether ProcessClientReadInterrupt() would have nothing
 * to do.
 */
static inline bool
may_sleep(void)
{
	if (MyLatch->is_set)
		ResetLatch(MyLatch);
	return !InterruptPending && !catchupInterruptPending && !notifyInterruptPending;
}

/*
 * Do as ReadyForQuery(), then sleep until there seems to be something to do.
 */
void
ReadyForQueryAndWait(void)
{
	Port	   *port = MyProcPort;
	int64		delay;
	int64		now;

	if (whereToSendOutput != DestRemote || MyBackendType != B_BACKEND || !input_is_drained(port))
	{
		ReadyForQuery(whereToSendOutput);
		return;
	}

	/* Within a transaction, a delay would be felt by all who want its locks. */
	if (!port->ssl_in_use && TransactionBlockStatusCode() == 'I' && may_sleep() &&
		(delay = ChooseReplyDelay(&now)) > 0)
	{
		pq_putmessage(PqMsg_ReadyForQuery, "I", 1);
		if (HoldReply(now, delay))
			return;
	}
	else
		ReadyForQuery(whereToSendOutput);

	if (may_sleep())
		(void) SleepOnClient(port->sock, -1);
}

#endif							/* USE_THREADED_SERVER */
