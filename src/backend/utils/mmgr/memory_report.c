/*-------------------------------------------------------------------------
 *
 * memory_report.c
 *	  Telling a session which limit on memory it has met, and what it holds.
 *
 * Nothing here allocates until the error has been started, from when on no request
 * is refused.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_report.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/heap_usage.h"
#include "utils/memory_account.h"
#include "utils/memory_limit.h"
#include "utils/memutils.h"

/* So many names are added up at a time, and so many are shown. */
#define MAX_USES		64
#define SHOWN_USES		3

/* The least time between two dumps of all contexts */
#define DUMP_INTERVAL_MS	60000

/* A thread that has only begun holds less than this. */
#define NEW_THREAD_BYTES	((Size) 16 * 1024 * 1024)

/* All memory contexts of one name, or some other use of memory */
typedef struct MemoryUse
{
	const char *name;
	int64		bytes;
} MemoryUse;

static pg_global pg_atomic_uint64 next_dump;

/*
 * Add to a name's entry.  A new name takes the place of the smallest, if it is
 * larger.
 */
static void
add_use(MemoryUse *uses, const char *name, int64 bytes)
{
	MemoryUse  *smallest = uses;

	for (MemoryUse *use = uses; use < uses + MAX_USES; use++)
	{
		if (use->name != NULL && (use->name == name || strcmp(use->name, name) == 0))
		{
			use->bytes += bytes;
			return;
		}
		if (use->bytes < smallest->bytes)
			smallest = use;
	}
	if (bytes > smallest->bytes)
		*smallest = (MemoryUse)
	{
		.name = name,.bytes = bytes
	};
}

/*
 * Add up all of this thread's contexts.  The tree may be too deep for recursion.
 */
static void
add_contexts(MemoryUse *uses)
{
	MemoryContext context = TopMemoryContext;

	while (context != NULL)
	{
		/* As in MemoryContextStats(), a hash table goes by its own name. */
		bool		is_hash = context->ident != NULL && strcmp(context->name, "dynahash") == 0;

		add_use(uses, is_hash ? context->ident : context->name, (int64) context->mem_allocated);

		if (context->firstchild != NULL)
			context = context->firstchild;
		else
		{
			while (context != NULL && context->nextchild == NULL)
				context = context->parent;
			if (context != NULL)
				context = context->nextchild;
		}
	}
}

/*
 * errdetail() that says what the session holds, and what it has been refused
 */
static int
errdetail_memory(const char *context_name, int64 request)
{
	MemoryUse	uses[MAX_USES] = {0};
	int64		held = MyBytesHeld();
	int64		session_held = PublishBytesHeld(held);
	StringInfoData list;
	MemoryContext old_context;

	add_contexts(uses);
	add_use(uses, _("libraries"), HeapBytesHeld);
	add_use(uses, _("dynamic shared memory"), SharedBytesHeld);
	add_use(uses, _("other participants of the parallel operation"), session_held - held);

	old_context = MemoryContextSwitchTo(ErrorContext);
	initStringInfo(&list);
	for (int i = 0; i < SHOWN_USES; i++)
	{
		MemoryUse  *largest = uses;

		for (MemoryUse *use = uses; use < uses + MAX_USES; use++)
		{
			if (use->bytes > largest->bytes)
				largest = use;
		}
		if (largest->bytes > 0)
			appendStringInfo(&list, "%s%s (%" PRId64 " kB)", i > 0 ? ", " : "", largest->name, largest->bytes / 1024);
		largest->bytes = 0;
	}
	MemoryContextSwitchTo(old_context);

	if (request == 0)
		return errdetail("The session holds %" PRId64 " kB, with the most in %s.", session_held / 1024, list.data);
	if (context_name == NULL)
		return errdetail("Failed on request of %" PRId64 " kB of dynamic shared memory. The session holds %" PRId64 " kB, with the most in %s.",
						 (request + 1023) / 1024, session_held / 1024, list.data);
	return errdetail("Failed on request of %" PRId64 " kB in memory context \"%s\". The session holds %" PRId64 " kB, with the most in %s.",
					 (request + 1023) / 1024, context_name, session_held / 1024, list.data);
}

/*
 * errhint() that says where the total limit comes from
 */
static int
errhint_bound(const MemoryReading *reason)
{
	switch (reason->bound)
	{
		case MEMORY_BOUND_SETTING:
			break;
		case MEMORY_BOUND_MACHINE:
			return errhint("The limit follows from the machine's memory and swap space.");
		case MEMORY_BOUND_CGROUP:
			return errhint("The limit follows from that of the server's control group.");
		case MEMORY_BOUND_DATA:
			return errhint("The limit follows from the server's limit on data (RLIMIT_DATA).");
		case MEMORY_BOUND_ADDRESSES:
			return errhint("The limit follows from the server's limit on address space (RLIMIT_AS).");
	}
	return 0;
}

static int64
limit_in_megabytes(const MemoryReading *reason)
{
	return reason->limit / 1024 / 1024;
}

/*
 * Here and below, "request" is what has been refused, or 0.  It was for the named
 * context, or else for dynamic shared memory.
 */
void
ReportSessionMemoryLimit(const char *context_name, int64 request)
{
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("session memory exceeds \"%s\" (%d kB)", "session_memory_limit", session_memory_limit),
			errdetail_memory(context_name, request));
}

void
ReportTotalMemoryLimit(int elevel, const MemoryReading *reason, const char *context_name, int64 request)
{
	Assert(elevel == ERROR || elevel == FATAL);
	ereport(elevel,
			errcode(ERRCODE_OUT_OF_MEMORY),
			elevel == ERROR ?
			errmsg("canceling statement because server memory exceeds \"%s\" (%" PRId64 " MB)",
				   "total_memory_limit", limit_in_megabytes(reason)) :
			errmsg("terminating connection because server memory exceeds \"%s\" (%" PRId64 " MB)",
				   "total_memory_limit", limit_in_megabytes(reason)),
			errdetail_memory(context_name, request),
			errhint_bound(reason));
	pg_unreachable();
}

void
ReportRefusedLogin(const MemoryReading *reason)
{
	ereport(FATAL,
			errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("only superusers can connect while server memory exceeds \"%s\" (%" PRId64 " MB)",
				   "total_memory_limit", limit_in_megabytes(reason)),
			errhint_bound(reason));
}

/*
 * When the system has no memory for a process, that process writes all of its
 * contexts to the log.  When it has none for a threaded server, every session would.
 */
void
DumpContextsSparingly(void)
{
	uint64		now = (uint64) MemoryClock();
	uint64		allowed = pg_atomic_read_u64(&next_dump);

	/*
	 * A new thread is not what used up the memory, so it leaves the turn to
	 * another.  The mode is not enough to tell, as a worker without a
	 * database stays in it.
	 */
	if (IsChildThread && IsInitProcessingMode() &&
		MemoryContextMemAllocated(TopMemoryContext, true) < NEW_THREAD_BYTES)
		return;

	if (now >= allowed && pg_atomic_compare_exchange_u64(&next_dump, &allowed, now + DUMP_INTERVAL_MS))
		MemoryContextStats(TopMemoryContext);
}

#endif							/* USE_THREADED_SERVER */
