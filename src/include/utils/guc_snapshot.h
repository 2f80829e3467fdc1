/*-------------------------------------------------------------------------
 *
 * guc_snapshot.h
 *	  The settings that a new thread inherits from the postmaster.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/guc_snapshot.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef GUC_SNAPSHOT_H
#define GUC_SNAPSHOT_H

typedef struct GucSnapshot GucSnapshot;

extern GucSnapshot *TakeGUCSnapshot(void);
extern void InitializeGUCOptionsFromSnapshot(const GucSnapshot *snapshot);
extern void FinishCustomGUCsFromSnapshot(const GucSnapshot *snapshot);

#endif							/* GUC_SNAPSHOT_H */
