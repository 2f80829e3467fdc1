/*-------------------------------------------------------------------------
 *
 * deadlock.h
 *	  The deadlock checker's workspace in a thread.  See also lock.h.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/deadlock.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef DEADLOCK_H
#define DEADLOCK_H

extern void ReleaseDeadLockWorkspace(void);

#endif							/* DEADLOCK_H */
