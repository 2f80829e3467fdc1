/*-------------------------------------------------------------------------
 *
 * pm_snapshot.c
 *	  What a new thread inherits from the postmaster.
 *
 * A forked child sees the postmaster's variables as they were at the fork.  A
 * thread's session_local variables start from their initializers instead.  Most
 * of what the postmaster sets is set once, and is simply shared.  The rest is
 * here: what a reload replaces, and a few parts of per-thread structures.
 *
 * A snapshot never changes.  The postmaster publishes a new one after each
 * reload, and keeps the old one until the last thread that started from it has
 * been reaped.  Only the postmaster counts references, so no lock is needed.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/pm_snapshot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq/hba.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "postmaster/pm_snapshot.h"
#include "postmaster/postmaster.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/guc_snapshot.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/timestamp.h"

struct PostmasterSnapshot
{
	MemoryContext context;		/* holds this struct */
	int			refcount;		/* threads, plus one while it is the latest */

	GucSnapshot *gucs;
	TimestampTz reload_time;
	ParsedAuthFiles auth_files; /* not copied; see DeleteInheritedContext() */
#ifdef USE_SSL
	bool		loaded_ssl;
	bool		ssl_verify_locations;
	void	   *ssl_context;	/* we hold a reference */
#endif

	const char *const *tranche_names;
	int			num_tranche_names;
	PgStat_ShmemControl *stats_shmem;
};

/* All snapshots that exist, the latest last.  Private to the postmaster. */
static session_local List *snapshots = NIL;

/* Contexts that the postmaster has let go of, but that snapshots still use */
static session_local List *retired_contexts = NIL;

static bool
context_is_in_use(MemoryContext context)
{
	foreach_ptr(PostmasterSnapshot, snapshot, snapshots)
	{
		if (snapshot->auth_files.hba_context == context ||
			snapshot->auth_files.ident_context == context)
			return true;
	}
	return false;
}

/*
 * MemoryContextDelete() for a context that threads may be reading.
 */
void
DeleteInheritedContext(MemoryContext context)
{
	if (context_is_in_use(context))
	{
		MemoryContext oldcontext = MemoryContextSwitchTo(PostmasterContext);

		retired_contexts = lappend(retired_contexts, context);
		MemoryContextSwitchTo(oldcontext);
	}
	else
		MemoryContextDelete(context);
}

/*
 * Make the postmaster's present state the one that new threads start from.
 */
void
PublishPostmasterSnapshot(void)
{
	PostmasterSnapshot *previous = snapshots ? llast(snapshots) : NULL;
	PostmasterSnapshot *snapshot;
	MemoryContext context;
	MemoryContext oldcontext;

	context = AllocSetContextCreate(PostmasterContext, "postmaster snapshot",
									ALLOCSET_DEFAULT_SIZES);
	oldcontext = MemoryContextSwitchTo(context);

	snapshot = palloc0_object(PostmasterSnapshot);
	snapshot->context = context;
	snapshot->refcount = 1;
	snapshot->gucs = TakeGUCSnapshot();
	snapshot->reload_time = PgReloadTime;
	GetParsedAuthFiles(&snapshot->auth_files);
#ifdef USE_SSL
	snapshot->loaded_ssl = LoadedSSL;
	snapshot->ssl_verify_locations = ssl_loaded_verify_locations;
	snapshot->ssl_context = be_tls_retain_context();
#endif

	/* These two stay as they are for the life of the server process. */
	snapshot->tranche_names = GetLWLockTrancheNames(&snapshot->num_tranche_names);
	snapshot->stats_shmem = pgStatLocal.shmem;

	MemoryContextSwitchTo(PostmasterContext);
	snapshots = lappend(snapshots, snapshot);
	MemoryContextSwitchTo(oldcontext);

	if (previous)
		UnpinPostmasterSnapshot(previous);
}

PostmasterSnapshot *
PinPostmasterSnapshot(void)
{
	PostmasterSnapshot *snapshot = llast(snapshots);

	snapshot->refcount++;
	return snapshot;
}

void
UnpinPostmasterSnapshot(PostmasterSnapshot *snapshot)
{
	Assert(snapshot->refcount > 0);
	if (--snapshot->refcount > 0)
		return;

	snapshots = list_delete_ptr(snapshots, snapshot);
#ifdef USE_SSL
	be_tls_release_context(snapshot->ssl_context);
#endif
	MemoryContextDelete(snapshot->context);

	foreach_ptr(MemoryContextData, context, retired_contexts)
	{
		if (!context_is_in_use(context))
		{
			retired_contexts = foreach_delete_current(retired_contexts, context);
			MemoryContextDelete(context);
		}
	}
}

/*
 * Give a new thread the state that fork() would have, except for libraries.
 */
void
InheritPostmasterState(const PostmasterSnapshot *snapshot)
{
	InitializeGUCOptionsFromSnapshot(snapshot->gucs);
	PgReloadTime = snapshot->reload_time;
	BorrowParsedAuthFiles(&snapshot->auth_files);
#ifdef USE_SSL
	LoadedSSL = snapshot->loaded_ssl;
	ssl_loaded_verify_locations = snapshot->ssl_verify_locations;
	be_tls_borrow_context(snapshot->ssl_context);
#endif

	for (int i = 0; i < snapshot->num_tranche_names; i++)
	{
		if (snapshot->tranche_names[i])
			LWLockRegisterTranche(LWTRANCHE_FIRST_USER_DEFINED + i,
								  snapshot->tranche_names[i]);
	}
	pgStatLocal.shmem = snapshot->stats_shmem;
}

/*
 * Have the preloaded libraries install their hooks in this thread too.
 */
void
InheritPreloadedLibraries(const PostmasterSnapshot *snapshot)
{
	process_shared_preload_libraries_in_progress = true;
	InitPreloadedLibrariesInThread();
	process_shared_preload_libraries_in_progress = false;
	process_shared_preload_libraries_done = true;

	FinishCustomGUCsFromSnapshot(snapshot->gucs);

	/* Exit callbacks from _PG_init() are meant for the postmaster. */
	on_exit_reset();
}
