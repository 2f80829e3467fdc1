/*-------------------------------------------------------------------------
 *
 * session_local.c
 *	  Run-time initialization of session_local variables.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 *
 * IDENTIFICATION
 *	  src/backend/utils/init/session_local.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

/*
 * Set the variables whose initial value is the address of a session_local
 * variable, which a static initializer cannot express.
 *
 * This must be the first thing that the program does, and the first thing
 * that each new thread does.  Neither memory contexts nor error reporting are
 * available yet.
 */
void
InitSessionLocalVariables(void)
{
	InitTransactionStateVariables();
	XLogResetInsertion();
	pgstat_reset_wait_event_storage();
}
