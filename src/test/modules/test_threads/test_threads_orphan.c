/*-------------------------------------------------------------------------
 *
 * test_threads_orphan.c
 *	  Kill the supervisor while the postmaster is reaping threads.
 *
 * The postmaster has no PGPROC, and so cannot use the "wait" action of the
 * injection_points module.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_orphan.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

#ifdef USE_THREADED_SERVER

#include <signal.h>

#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/injection_point.h"

extern PGDLLEXPORT void kill_supervisor(const char *name, const void *private_data,
										void *arg);

/*
 * Hold up the postmaster until the auxiliary processes have followed the
 * supervisor.  Their exit code is one that would otherwise mean a crash.
 */
void
kill_supervisor(const char *name, const void *private_data, void *arg)
{
	if (!PostmasterIsAlive())
		return;
	if (kill(PostmasterPid, SIGKILL) != 0)
		elog(PANIC, "could not kill the supervisor: %m");

	for (int i = 0; i < NUM_AUXILIARY_PROCS; i++)
	{
		while (GetPGProcByNumber(MaxBackends + i)->pid != 0)
			pg_usleep(1000);
	}
}

PG_FUNCTION_INFO_V1(kill_supervisor_at_next_reaping);
Datum
kill_supervisor_at_next_reaping(PG_FUNCTION_ARGS)
{
	InjectionPointAttach("reaped-child-thread", "test_threads_orphan",
						 "kill_supervisor", NULL, 0);
	PG_RETURN_VOID();
}

#endif							/* USE_THREADED_SERVER */
