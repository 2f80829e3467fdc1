/*-------------------------------------------------------------------------
 *
 * libpq-be-fe-session.h
 *	  Making libpq's objects end with their thread.
 *
 * A process that exits drops its connections to other servers, and so the
 * transactions and locks that it has there.  A thread has to close them.
 *
 * libpq's event system tells us of each connection's and result's end, so the
 * code that uses them needs no changes.  libpq-be-fe-helpers.h applies this to
 * the connections that it makes, and says why it is all in a header.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/libpq-be-fe-session.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LIBPQ_BE_FE_SESSION_H
#define LIBPQ_BE_FE_SESSION_H

#include "libpq-events.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "utils/session_handle.h"

static inline void
libpqsrv_release_conn(void *conn)
{
	/* Don't wait for a peer that has stopped reading to take our goodbye. */
	(void) PQsetnonblocking((PGconn *) conn, true);
	PQfinish((PGconn *) conn);
}

static inline void
libpqsrv_release_cancel_conn(void *conn)
{
	PQcancelFinish((PGcancelConn *) conn);
}

static inline void
libpqsrv_release_result(void *result)
{
	PQclear((PGresult *) result);
}

static inline void
libpqsrv_release_options(void *options)
{
	PQconninfoFree((PQconninfoOption *) options);
}

static inline int
libpqsrv_session_event(PGEventId event, void *info, void *arg)
{
	switch (event)
	{
		case PGEVT_REGISTER:
			return RememberSessionHandle(((PGEventRegister *) info)->conn,
										 libpqsrv_release_conn);
		case PGEVT_CONNRESET:
			break;
		case PGEVT_CONNDESTROY:
			ForgetSessionHandle(((PGEventConnDestroy *) info)->conn);
			break;
		case PGEVT_RESULTCREATE:
			return RememberSessionHandle(((PGEventResultCreate *) info)->result,
										 libpqsrv_release_result);
		case PGEVT_RESULTCOPY:
			return RememberSessionHandle(((PGEventResultCopy *) info)->dest,
										 libpqsrv_release_result);
		case PGEVT_RESULTDESTROY:
			ForgetSessionHandle(((PGEventResultDestroy *) info)->result);
			break;
	}
	return true;
}

/*
 * Have a new connection and its results freed when this thread ends, unless
 * they have been by then.  Returns false if out of memory.
 */
static inline bool
libpqsrv_tie_to_session(PGconn *conn)
{
	return !IsChildThread ||
		PQregisterEventProc(conn, libpqsrv_session_event, "session", NULL);
}

/*
 * PQconndefaults(), for a result that is kept for the rest of the session.
 * The caller must not free it.
 */
static inline PQconninfoOption *
libpqsrv_conndefaults(void)
{
	PQconninfoOption *options = PQconndefaults();

	(void) RememberSessionHandle(options, libpqsrv_release_options);
	return options;
}

#endif							/* LIBPQ_BE_FE_SESSION_H */
