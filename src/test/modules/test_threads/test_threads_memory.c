/*-------------------------------------------------------------------------
 *
 * test_threads_memory.c
 *	  Taking memory in particular ways, for the tests of its limits.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "utils/builtins.h"
#include "utils/memory_account.h"
#include "utils/memutils.h"
#include "utils/session_malloc.h"

PG_MODULE_MAGIC_REENTRANT;

#define MEGABYTE	((size_t) 1024 * 1024)

static session_local size_t bytes_at_end;

static void
take_briefly(size_t size)
{
	pfree(MemoryContextAllocZero(TopMemoryContext, size));
}

static void
take_at_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
	{
		take_briefly(bytes_at_end);
		UnregisterXactCallback(take_at_end, NULL);
	}
}

static void
take_for_message(void *size)
{
	take_briefly(*(size_t *) size);
}

/*
 * Map the same shared memory many times over, for good.
 */
static void
take_with_aliases(size_t size)
{
	int			fd = memfd_create("aliases", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, size) != 0)
		elog(ERROR, "could not make a file in memory: %m");
	for (int i = 0; i < 100; i++)
	{
		if (mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0) == MAP_FAILED)
			elog(ERROR, "could not map a file in memory: %m");
	}
	close(fd);
}

/*
 * Take so many megabytes in the named way.  Returns false if given NULL for them.
 */
PG_FUNCTION_INFO_V1(test_threads_take);
Datum
test_threads_take(PG_FUNCTION_ARGS)
{
	const char *how = text_to_cstring(PG_GETARG_TEXT_PP(0));
	size_t		size = PG_GETARG_INT32(1) * MEGABYTE;

	if (strcmp(how, "briefly") == 0)
		take_briefly(size);
	else if (strcmp(how, "for good") == 0)
		(void) MemoryContextAllocZero(TopMemoryContext, size);
	else if (strcmp(how, "until the end") == 0)
		(void) MemoryContextAllocZero(TopTransactionContext, size);
	else if (strcmp(how, "untouched") == 0)
		(void) MemoryContextAlloc(TopMemoryContext, size);
	else if (strcmp(how, "if possible") == 0)
		PG_RETURN_BOOL(palloc_extended(size, MCXT_ALLOC_NO_OOM) != NULL);
	else if (strcmp(how, "shared") == 0)
		dsm_detach(dsm_create(size, 0));
	else if (strcmp(how, "with aliases") == 0)
		take_with_aliases(size);
	else if (strcmp(how, "from the heap") == 0)
	{
		void	   *block = session_malloc(size);

		if (block == NULL)
			PG_RETURN_BOOL(false);
		memset(block, 1, size);
	}
	else if (strcmp(how, "in a critical section") == 0)
	{
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "critical", ALLOCSET_SMALL_SIZES);

		MemoryContextAllowInCriticalSection(context, true);
		START_CRIT_SECTION();
		pfree(MemoryContextAllocZero(context, size));
		END_CRIT_SECTION();
	}
	else if (strcmp(how, "at the end") == 0)
	{
		bytes_at_end = size;
		RegisterXactCallback(take_at_end, NULL);
	}
	else if (strcmp(how, "for an error") == 0)
	{
		ErrorContextCallback callback = {.previous = error_context_stack,.callback = take_for_message,.arg = &size};

		error_context_stack = &callback;
		elog(ERROR, "the original error");
	}
	else
		elog(ERROR, "unrecognized way to take memory: %s", how);
	PG_RETURN_BOOL(true);
}

/*
 * Return a control group's limits on memory, swap and both, with 0 for none, given
 * files that stand for /proc/self/cgroup and /proc/self/mountinfo.
 */
PG_FUNCTION_INFO_V1(test_threads_cgroup_limits);
Datum
test_threads_cgroup_limits(PG_FUNCTION_ARGS)
{
#ifdef USE_THREADED_SERVER
	int			mount_length = 0;
	char	   *directory = FindMemoryCgroup(text_to_cstring(PG_GETARG_TEXT_PP(0)),
											 text_to_cstring(PG_GETARG_TEXT_PP(1)), &mount_length);
	CgroupMemoryLimits limits = ReadCgroupMemoryLimits(directory, mount_length);

	if (limits.incomplete)
		PG_RETURN_TEXT_P(cstring_to_text("incomplete"));
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%" PRId64 " %" PRId64 " %" PRId64, limits.memory % NO_MEMORY_LIMIT,
											  limits.swap % NO_MEMORY_LIMIT, limits.both % NO_MEMORY_LIMIT)));
#else
	PG_RETURN_NULL();
#endif
}

/*
 * Set the time that the largest session has to give way, in milliseconds.  Memory
 * must not be short meanwhile.
 */
PG_FUNCTION_INFO_V1(test_threads_set_grace);
Datum
test_threads_set_grace(PG_FUNCTION_ARGS)
{
#ifdef USE_THREADED_SERVER
	MemoryGraceMs = PG_GETARG_INT32(0);
#endif
	PG_RETURN_VOID();
}

/*
 * End that time for a session that has been told to raise an error, and has done
 * so or not, as the second argument says.  Returns false if it is in another state.
 */
PG_FUNCTION_INFO_V1(test_threads_end_grace);
Datum
test_threads_end_grace(PG_FUNCTION_ARGS)
{
	bool		found = false;

#ifdef USE_THREADED_SERVER
	MemoryVerdict verdict = PG_GETARG_BOOL(1) ? VERDICT_CANCELED : VERDICT_CANCEL;
	dlist_head *accounts = LockMemoryAccounts();
	dlist_iter	iter;

	dlist_foreach(iter, accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);

		if (account->pid == PG_GETARG_INT32(0) && pg_atomic_read_u32(&account->verdict) == verdict)
		{
			account->deadline = 0;
			found = true;
		}
	}
	UnlockMemoryAccounts();
#endif
	PG_RETURN_BOOL(found);
}
