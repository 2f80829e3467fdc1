/*-------------------------------------------------------------------------
 *
 * stalled_recovery.c
 *	  Telling when it is no use to start recovery again.
 *
 * A postmaster restarts after the death of any child but the startup process,
 * which would only fail again.  But SIGKILL takes all threads, and leaves no
 * word of which one it was meant for.  If the supervisor always restarted, a
 * recovery that needs more memory than there is would be repeated forever.
 *
 * So it gives up once several attempts in a row have been cut short while
 * recovery was at work, none having replayed more WAL than those before.  A
 * failure of the postmaster's thread before recovery is consistent counts as
 * such an attempt too.  A kill while a session is in a transaction does not,
 * since a client may well repeat a query that uses up the memory.
 *
 * The evidence comes from the old shared memory, without locks, since a dead
 * thread may hold them.  Damage there can at worst falsify the count.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/stalled_recovery.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "postmaster/supervisor.h"
#include "storage/proc.h"
#include "utils/wait_event.h"

#define MAX_STALLED_ATTEMPTS	5

/* The most that any attempt has replayed, and how many have ended since */
static session_local XLogRecPtr furthest_replayed;
static session_local int stalled_attempts;

/*
 * Was the startup thread waiting for more WAL, or for leave to replay it?  Then
 * it had done all that it could.
 */
static bool
recovery_was_idle(const ServerProgress *progress)
{
	PGPROC	   *proc = AuxiliaryPidGetProc(progress->startup_pid);

	if (proc == NULL)
		return false;

	switch (proc->wait_event_info)
	{
		case WAIT_EVENT_RECOVERY_WAL_STREAM:
		case WAIT_EVENT_RECOVERY_RETRIEVE_RETRY_INTERVAL:
		case WAIT_EVENT_RECOVERY_APPLY_DELAY:
		case WAIT_EVENT_RECOVERY_PAUSE:
		case WAIT_EVENT_RECOVERY_CONFLICT_SNAPSHOT:
		case WAIT_EVENT_RECOVERY_CONFLICT_TABLESPACE:
		case WAIT_EVENT_BUFFER_PIN:
		case PG_WAIT_LOCK | LOCKTAG_RELATION:
			return true;
		case WAIT_EVENT_RESTORE_COMMAND:
			/* Until there can be sessions, what else would use the memory? */
			return !progress->starting_up;
		default:
			return false;
	}
}

/*
 * Was any session or background worker in a transaction?
 */
static bool
transaction_was_running(void)
{
	/* ProcGlobal->allProcs is itself in shared memory, and may be damaged. */
	PGPROC	   *procs = PreparedXactProcs - FIRST_PREPARED_XACT_PROC_NUMBER;

	for (int i = 0; i < MaxBackends; i++)
	{
		if (LocalTransactionIdIsValid(procs[i].vxid.lxid))
			return true;
	}
	return false;
}

/*
 * Take note of a crash, before shared memory is reset.  Returns true, having
 * logged why, if it should count as a failure of the startup process.
 */
bool
RecoveryIsStalled(const SupervisorEvent *crash)
{
	const ServerProgress *progress = &crash->progress;
	XLogRecPtr	replayed = PeekXLogReplayRecPtr();
	bool		early_failure;

	Assert(!IsThreadedServer && crash->type == SUPERVISOR_SERVER_CRASH);

	/* This may recur at each start, even if recovery has nothing to do. */
	early_failure = (crash->culprit == CULPRIT_POSTMASTER && progress->starting_up);

	if (!progress->recovering || (recovery_was_idle(progress) && !early_failure))
	{
		furthest_replayed = InvalidXLogRecPtr;
		stalled_attempts = 0;
		return false;
	}

	if (replayed > furthest_replayed)
	{
		furthest_replayed = replayed;
		stalled_attempts = 0;
	}
	if (early_failure ||
		(crash->culprit == CULPRIT_UNKNOWN && !transaction_was_running()))
		stalled_attempts++;
	if (stalled_attempts < MAX_STALLED_ATTEMPTS)
		return false;

	ereport(LOG,
			errmsg("recovery was cut short %d times in a row without getting any further",
				   stalled_attempts),
			crash->culprit == CULPRIT_UNKNOWN ?
			errhint("Recovery might need more memory than is available.") : 0);
	return true;
}

#endif							/* USE_THREADED_SERVER */
