/*-------------------------------------------------------------------------
 *
 * test_threads.c
 *	  What the tests of the threaded server cannot do in SQL.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

/* The tests are skipped in a build without threads. */
#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <float.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/procsignal.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/session_malloc.h"

/* Too small for malloc() to give it a mapping of its own */
#define BLOCK_SIZE	65536

static const struct config_enum_entry colors[] = {
	{"red", 0, false},
	{"green", 1, false},
	{NULL, 0, false}
};

static session_local bool bool_variable;
static session_local int int_variable;
static session_local double real_variable;
static session_local char *string_variable;
static session_local int enum_variable;
static session_local int backend_variable;
static session_local int sighup_variable;
static session_local int postmaster_variable;

void
_PG_init(void)
{
	DefineCustomBoolVariable("test_threads.bool", "A Boolean.", NULL,
							 &bool_variable, false,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.int", "An integer.", NULL,
							&int_variable, 0, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomRealVariable("test_threads.real", "A real number.", NULL,
							 &real_variable, 0, 0, DBL_MAX,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("test_threads.string", "A string.", NULL,
							   &string_variable, "boot",
							   PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("test_threads.enum", "A color.", NULL,
							 &enum_variable, 0, colors,
							 PGC_SUSET, 0, NULL, NULL, NULL);

	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomIntVariable("test_threads.backend", "Fixed for a session.", NULL,
							&backend_variable, 0, 0, INT_MAX,
							PGC_BACKEND, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.sighup", "Set by reload.", NULL,
							&sighup_variable, 0, 0, INT_MAX,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.postmaster", "Set at start.", NULL,
							&postmaster_variable, 0, 0, INT_MAX,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("test_threads");
}

/*
 * Show our variables as the library sees them, not by way of the GUC records.
 */
PG_FUNCTION_INFO_V1(test_threads_variables);
Datum
test_threads_variables(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%d %d %.15g %s %d %d %d %d",
											  bool_variable, int_variable,
											  real_variable, string_variable,
											  enum_variable, backend_variable,
											  sighup_variable, postmaster_variable)));
}

/*
 * Acquire things that nothing but the end of the backend releases.
 */
PG_FUNCTION_INFO_V1(test_threads_hold_resources);
Datum
test_threads_hold_resources(PG_FUNCTION_ARGS)
{
	(void) MemoryContextAlloc(TopMemoryContext, BLOCK_SIZE);
	if (session_malloc(BLOCK_SIZE) == NULL ||
		BasicOpenFile("PG_VERSION", O_RDONLY) < 0 ||
		PathNameOpenFile("PG_VERSION", O_RDONLY) < 0)
		elog(ERROR, "could not acquire resources: %m");
	PG_RETURN_VOID();
}

/*
 * Have every backend close the files of relations.
 */
PG_FUNCTION_INFO_V1(test_threads_release_files);
Datum
test_threads_release_files(PG_FUNCTION_ARGS)
{
	WaitForProcSignalBarrier(EmitProcSignalBarrier(PROCSIGNAL_BARRIER_SMGRRELEASE));
	PG_RETURN_VOID();
}

/*
 * How many bytes has the whole process got from malloc() and not freed?
 */
PG_FUNCTION_INFO_V1(test_threads_heap_in_use);
Datum
test_threads_heap_in_use(PG_FUNCTION_ARGS)
{
	struct mallinfo2 info = mallinfo2();

	PG_RETURN_INT64((int64) (info.uordblks + info.hblkhd));
}

/*
 * Leak one of everything, to show that the tests would notice.
 */
PG_FUNCTION_INFO_V1(test_threads_leak);
Datum
test_threads_leak(PG_FUNCTION_ARGS)
{
	static session_local void *volatile block;
	struct sigevent event = {.sigev_notify = SIGEV_NONE};
	timer_t		timer;

	block = malloc(BLOCK_SIZE);
	if (block == NULL ||
		dup(STDERR_FILENO) < 0 ||
		timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
		mmap(NULL, BLOCK_SIZE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		elog(ERROR, "could not leak: %m");
	PG_RETURN_VOID();
}

#endif							/* USE_THREADED_SERVER */
