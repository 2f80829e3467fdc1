/*-------------------------------------------------------------------------
 *
 * worker_roster.c
 *	  The background workers that are to be restarted after a crash.
 *
 * The postmaster's list of workers dies with the server process, and the array
 * in shared memory may be what the culprit has overwritten.  So the postmaster
 * keeps a copy of the list for the supervisor, in a mapping of its own.  That is
 * read-only except during a change, which keeps stray writes out of it.
 *
 * Workers that are never restarted are left out, so parallel queries cause no
 * changes.
 *
 * No lock is needed.  While there is a server process only its postmaster uses
 * the roster, and at other times only the supervisor.  The postmaster may die
 * at any instruction, so an entry takes effect by the store of one flag.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/worker_roster.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sys/mman.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/worker_roster.h"
#include "utils/memutils.h"

typedef struct WorkerRosterEntry
{
	volatile bool valid;
	BackgroundWorker worker;
} WorkerRosterEntry;

/* Indexed by rw_shmem_slot */
static static_singleton WorkerRosterEntry *roster;

static Size
roster_size(void)
{
	return Max(max_worker_processes, 1) * sizeof(WorkerRosterEntry);
}

/*
 * This changes a whole mapping, so it needs no memory, and should not fail.
 */
static void
protect_roster(int protection)
{
	Assert(!IsUnderPostmaster);

	if (mprotect(roster, roster_size(), protection) != 0)
		elog(FATAL, "could not protect the list of background workers: %m");
}

/*
 * Enter a worker that has just been registered, if a crash should restart it.
 */
void
AddToWorkerRoster(const RegisteredBgWorker *rw)
{
	WorkerRosterEntry *entry = &roster[rw->rw_shmem_slot];

	Assert(!entry->valid);

	if (rw->rw_worker.bgw_restart_time == BGW_NEVER_RESTART)
		return;

	protect_roster(PROT_READ | PROT_WRITE);
	entry->worker = rw->rw_worker;
	pg_write_barrier();
	entry->valid = true;
	protect_roster(PROT_READ);
}

/*
 * See to it that a crash does not restart a worker.  It need not be listed.
 */
void
RemoveFromWorkerRoster(const RegisteredBgWorker *rw)
{
	WorkerRosterEntry *entry = &roster[rw->rw_shmem_slot];

	if (!entry->valid)
		return;

	protect_roster(PROT_READ | PROT_WRITE);
	entry->valid = false;
	protect_roster(PROT_READ);
}

/*
 * Make a roster for the next server process, from BackgroundWorkerList.  The
 * workers must have their slots in its shared memory.
 */
void
WriteWorkerRoster(void)
{
	dlist_iter	iter;

	Assert(!IsThreadedServer && roster == NULL);

	roster = mmap(NULL, roster_size(), PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (roster == MAP_FAILED)
		elog(FATAL, "could not map the list of background workers: %m");

	dlist_foreach(iter, &BackgroundWorkerList)
		AddToWorkerRoster(dlist_container(RegisteredBgWorker, rw_lnode, iter.cur));
}

/*
 * Replace BackgroundWorkerList by the roster of a server process that is gone,
 * and discard the roster.
 */
void
ReadWorkerRoster(void)
{
	Assert(!IsThreadedServer);

	while (!dlist_is_empty(&BackgroundWorkerList))
		pfree(dlist_container(RegisteredBgWorker, rw_lnode,
							  dlist_pop_head_node(&BackgroundWorkerList)));

	for (int slotno = 0; slotno < max_worker_processes; slotno++)
	{
		RegisteredBgWorker *rw;

		if (!roster[slotno].valid)
			continue;

		rw = MemoryContextAllocZero(PostmasterContext, sizeof(RegisteredBgWorker));
		rw->rw_worker = roster[slotno].worker;
		rw->rw_shmem_slot = slotno;
		dlist_push_tail(&BackgroundWorkerList, &rw->rw_lnode);
	}

	(void) munmap(roster, roster_size());
	roster = NULL;
}

#endif							/* USE_THREADED_SERVER */
