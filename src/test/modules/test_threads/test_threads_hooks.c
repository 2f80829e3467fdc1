/*-------------------------------------------------------------------------
 *
 * test_threads_hooks.c
 *	  A library that puts its own hook before that of a built-in parameter.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_hooks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc_tables.h"

PG_MODULE_MAGIC_REENTRANT;

static session_local GucStringAssignHook previous_hook;
static session_local int calls;

static void
count_assignment(const char *newval, void *extra)
{
	calls++;
	previous_hook(newval, extra);
}

void
_PG_init(void)
{
	struct config_string *record =
		(struct config_string *) find_option("application_name", false, false, ERROR);

	previous_hook = record->assign_hook;
	record->assign_hook = count_assignment;
}

PG_FUNCTION_INFO_V1(test_threads_hook_calls);
Datum
test_threads_hook_calls(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(calls);
}
