/*-------------------------------------------------------------------------
 *
 * pm_snapshot.h
 *	  What a new thread inherits from the postmaster.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/pm_snapshot.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PM_SNAPSHOT_H
#define PM_SNAPSHOT_H

typedef struct PostmasterSnapshot PostmasterSnapshot;

/* In the postmaster */
extern void PublishPostmasterSnapshot(void);
extern PostmasterSnapshot *PinPostmasterSnapshot(void);
extern void UnpinPostmasterSnapshot(PostmasterSnapshot *snapshot);
extern void DeleteInheritedContext(MemoryContext context);

/* In a new thread */
extern void InheritPostmasterState(const PostmasterSnapshot *snapshot);
extern void InheritPreloadedLibraries(const PostmasterSnapshot *snapshot);

#endif							/* PM_SNAPSHOT_H */
