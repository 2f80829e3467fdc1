/*-------------------------------------------------------------------------
 *
 * memory_limit.h
 *	  Limits on the memory of a session, and of a threaded server.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/memory_limit.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef MEMORY_LIMIT_H
#define MEMORY_LIMIT_H

/* GUC parameters */
extern PGDLLIMPORT session_local int session_memory_limit;
extern PGDLLIMPORT session_local int total_memory_limit;

/* in elog.c */
extern bool ErrorIsInProgress(void);

#ifdef USE_THREADED_SERVER

/* What this thread's memory contexts may take before the limits are looked at */
extern PGDLLIMPORT session_local ssize_t MemoryCredit;

/*
 * May a memory context take "size" bytes more, and fill "touched" of them at once?
 * The arguments may be evaluated twice.
 */
#define MayTakeMemory(size, touched) \
	(likely((MemoryCredit -= (ssize_t) (size)) >= 0) || AdmitPrivateMemory(size, touched))

/* For the supervisor */
extern void InitMemoryAccounts(void);
extern void ResetMemoryAccounts(void);
extern void LogLargestMemoryAccount(void);

/* For the postmaster */
extern void InitMemoryPressure(void);
extern int	WatchMemory(int timeout);
extern void MakeRoomForStack(size_t size);

/* For a child thread, in the order of its life */
extern void OpenMemoryAccount(int child_slot);
extern void JoinLeadersMemoryAccount(int leader_slot);
extern void ImposeMemoryLimits(bool am_superuser);
extern bool AdmitPrivateMemory(size_t size, size_t touched);
extern void ChargeSharedMemory(size_t size);
extern void RefundSharedMemory(size_t size);
extern void ReportAllocationFailure(const char *context_name);
extern void HandleMemoryLimitInterrupt(void);
extern void ProcessMemoryLimitInterrupt(bool idle);
extern void SettleMemoryAccount(void);
extern void CloseMemoryAccount(void);

#else

#define WatchMemory(timeout)					(timeout)
#define LogLargestMemoryAccount()				((void) 0)
#define JoinLeadersMemoryAccount(leader_slot)	((void) 0)
#define ImposeMemoryLimits(am_superuser)		((void) 0)
#define ChargeSharedMemory(size)				((void) 0)
#define RefundSharedMemory(size)				((void) 0)
#define ReportAllocationFailure(context_name)	MemoryContextStats(TopMemoryContext)
#define HandleMemoryLimitInterrupt()			((void) 0)
#define ProcessMemoryLimitInterrupt(idle)		((void) 0)
#define SettleMemoryAccount()					((void) 0)

#endif							/* USE_THREADED_SERVER */

#endif							/* MEMORY_LIMIT_H */
