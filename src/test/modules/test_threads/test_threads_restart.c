/*-------------------------------------------------------------------------
 *
 * test_threads_restart.c
 *	  WAL records whose replay kills the server, and background workers.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_restart.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

#ifdef USE_THREADED_SERVER

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

extern PGDLLEXPORT void restart_worker_main(Datum arg);

/*
 * The record names a file, each byte of which is good for one failure.  That is
 * a crash of the postmaster's thread or endless work if the name says so, or
 * else SIGKILL.
 */
static void
poison_redo(XLogReaderState *record)
{
	const char *path = XLogRecGetData(record);
	struct stat st;

	if (stat(path, &st) != 0 || st.st_size == 0)
		return;
	if (truncate(path, st.st_size - 1) != 0)
		elog(PANIC, "could not truncate file \"%s\": %m", path);

	if (strstr(path, "slow"))
		elog(LOG, "replay is slow");
	else if (strstr(path, "postmaster"))
		(void) tgkill(ThreadedServerPid, ThreadedServerPid, SIGSEGV);
	else
		(void) pg_kill(MyProcPid, SIGKILL);
	for (;;)
		pause();
}

static void
poison_desc(StringInfo buf, XLogReaderState *record)
{
	appendStringInfoString(buf, XLogRecGetData(record));
}

static const char *
poison_identify(uint8 info)
{
	return "POISON";
}

void
_PG_init(void)
{
	static const RmgrData rmgr = {
		.rm_name = "poison",
		.rm_redo = poison_redo,
		.rm_desc = poison_desc,
		.rm_identify = poison_identify,
	};

	if (process_shared_preload_libraries_in_progress)
		RegisterCustomRmgr(RM_EXPERIMENTAL_ID, &rmgr);
}

PG_FUNCTION_INFO_V1(log_poison);
Datum
log_poison(PG_FUNCTION_ARGS)
{
	char	   *path = text_to_cstring(PG_GETARG_TEXT_PP(0));

	XLogBeginInsert();
	XLogRegisterData(path, strlen(path) + 1);
	XLogFlush(XLogInsert(RM_EXPERIMENTAL_ID, 0));
	PG_RETURN_VOID();
}

/*
 * A worker's name says how it behaves; see start_worker().
 */
void
restart_worker_main(Datum arg)
{
	const char *name = MyBgworkerEntry->bgw_name;

	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	while (strcmp(name, "finished") != 0)
	{
		if (ShutdownRequestPending)
		{
			if (strcmp(name, "terminated") != 0)
				break;
			ShutdownRequestPending = false;
			elog(LOG, "worker is slow to terminate");
		}
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

/*
 * Start a worker that runs until a shutdown, and asks to be restarted.  But
 * "once" does not ask that, "finished" exits at once, and "terminated" is told
 * to exit and does not.
 */
PG_FUNCTION_INFO_V1(start_worker);
Datum
start_worker(PG_FUNCTION_ARGS)
{
	char	   *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = strcmp(name, "once") == 0 ? BGW_NEVER_RESTART : 1,
		.bgw_library_name = "test_threads_restart",
		.bgw_function_name = "restart_worker_main",
		.bgw_notify_pid = MyProcPid,
	};
	BackgroundWorkerHandle *handle;
	pid_t		pid;

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		elog(ERROR, "could not register worker");
	(void) WaitForBackgroundWorkerStartup(handle, &pid);

	if (strcmp(name, "terminated") == 0)
		TerminateBackgroundWorker(handle);
	PG_RETURN_VOID();
}

/*
 * Zero the shared array of workers from the given offset on, and crash.
 */
PG_FUNCTION_INFO_V1(wipe_workers);
Datum
wipe_workers(PG_FUNCTION_ARGS)
{
	int			offset = PG_GETARG_INT32(0);
	Size		size = BackgroundWorkerShmemSize();
	bool		found;
	char	   *array = ShmemInitStruct("Background Worker Data", size, &found);

	if (offset < size)
		memset(array + offset, 0, size - offset);
	abort();
}

#endif							/* USE_THREADED_SERVER */
