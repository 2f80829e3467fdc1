/*-------------------------------------------------------------------------
 *
 * test_threads_unmarked.c
 *	  A library that does not claim to be safe in threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_unmarked.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	elog(LOG, "test_threads_unmarked was initialized");
}
