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

extern void RememberBuiltinGUCHooks(void);
extern GucSnapshot *TakeGUCSnapshot(void);
extern void InitializeGUCOptionsFromSnapshot(const GucSnapshot *snapshot);
extern void FinishCustomGUCsFromSnapshot(const GucSnapshot *snapshot);

#ifdef USE_THREADED_SERVER
extern struct config_generic *restore_builtin_guc(const char *name);
extern void RestoreAllBuiltinGUCs(void);
extern void RestoreGUCsForLibrary(void *handle);
#else
#define restore_builtin_guc(name)		NULL
#define RestoreAllBuiltinGUCs()			((void) 0)
#define RestoreGUCsForLibrary(handle)	((void) 0)
#endif

#endif							/* GUC_SNAPSHOT_H */
