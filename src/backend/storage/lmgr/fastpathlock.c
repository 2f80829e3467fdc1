/*-------------------------------------------------------------------------
 *
 * fastpathlock.c
 *	  Settings of the fast path for relation locks.
 *
 * The fast path itself is in lock.c.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/lmgr/fastpathlock.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fastpathlock.h"
#include "storage/lock.h"

/* The default: enough for 1,000 partitions with two indexes each ... */
#define AUTO_SLOTS_PER_BACKEND	4096

/* ... unless all backends' slots, at 4.5 bytes each, would exceed 72 MB. */
#define AUTO_SLOTS_TOTAL		(16 * 1024 * 1024)

/* GUC variables */
int			fast_path_lock_slots = -1;
bool		debug_disable_fast_path_locks = false;

/*
 * Return how many fast-path slots each backend should have, which is at least
 * one.  The caller rounds that up.  MaxBackends must have been set.
 */
int
ChooseFastPathLockSlots(void)
{
	int			slots = AUTO_SLOTS_PER_BACKEND;

	Assert(MaxBackends > 0);

	if (fast_path_lock_slots >= 0)
		return Max(fast_path_lock_slots, 1);

	while (slots > AUTO_SLOTS_TOTAL / MaxBackends)
		slots /= 2;

	/* Whoever has raised this expects to take that many locks. */
	return Max(slots, max_locks_per_xact);
}
