/*-------------------------------------------------------------------------
 *
 * test_threads_mappings.c
 *	  Test code for using up the mappings of the server process.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_mappings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC_REENTRANT;

static session_local char *region;
static session_local size_t region_size;

/*
 * Make up to so many mappings, in place of those of the last call.  Returns
 * whether the kernel refused one.
 */
PG_FUNCTION_INFO_V1(test_threads_hold_mappings);
Datum
test_threads_hold_mappings(PG_FUNCTION_ARGS)
{
	size_t		page_size = getpagesize();

	if (region_size > 0 && munmap(region, region_size) != 0)
		elog(ERROR, "munmap failed: %m");

	region_size = PG_GETARG_INT32(0) * page_size;
	if (region_size == 0)
		PG_RETURN_BOOL(false);

	region = mmap(NULL, region_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (region == MAP_FAILED)
	{
		region_size = 0;
		elog(ERROR, "mmap failed: %m");
	}

	for (size_t offset = 0; offset < region_size; offset += 2 * page_size)
	{
		if (mprotect(region + offset, page_size, PROT_READ) != 0)
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

/*
 * Take so many megabytes and then run out of memory, in the mode that a
 * background worker stays in if it connects to no database.
 */
PG_FUNCTION_INFO_V1(test_threads_exhaust_in_init);
Datum
test_threads_exhaust_in_init(PG_FUNCTION_ARGS)
{
	(void) palloc((size_t) PG_GETARG_INT32(0) * 1024 * 1024);

	SetProcessingMode(InitProcessing);
	PG_TRY();
	{
		(void) MemoryContextAllocHuge(CurrentMemoryContext, MaxAllocHugeSize - 1024 * 1024);
	}
	PG_FINALLY();
	{
		SetProcessingMode(NormalProcessing);
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}
