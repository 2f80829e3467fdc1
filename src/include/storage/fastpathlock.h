/*-------------------------------------------------------------------------
 *
 * fastpathlock.h
 *	  Settings of the fast path for relation locks.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/fastpathlock.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef FASTPATHLOCK_H
#define FASTPATHLOCK_H

/* GUC variables */
extern PGDLLIMPORT int fast_path_lock_slots;
extern PGDLLIMPORT bool debug_disable_fast_path_locks;

extern int	ChooseFastPathLockSlots(void);

#endif							/* FASTPATHLOCK_H */
