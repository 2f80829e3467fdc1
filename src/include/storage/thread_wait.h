/*-------------------------------------------------------------------------
 *
 * thread_wait.h
 *	  Latches and wait event sets for threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/thread_wait.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_WAIT_H
#define THREAD_WAIT_H

#include "storage/latch.h"

/*
 * Called just before this thread sleeps on its latch or a socket, as it does
 * for a heavyweight lock, and again when it wakes.  Must not raise an error.
 */
typedef void (*thread_sleep_hook_type) (bool waking);
extern PGDLLIMPORT session_local core_variable thread_sleep_hook_type thread_sleep_hook;

/* For the postmaster */
extern void InitThreadSlots(void);
extern int	AllocateThreadSlot(void);
extern void FreeThreadSlot(int slotno);

/* For the thread that was given the slot */
extern void OccupyThreadSlot(int slotno);
extern void VacateThreadSlot(void);
extern void BindLatchToThread(Latch *latch);
extern void DieAtNextWait(SIGNAL_ARGS);
extern int	ThreadWaitBlock(const WaitEvent *events, int count, Latch *latch,
							bool exit_on_postmaster_death, int timeout,
							WaitEvent *occurred, int max_occurred);
extern bool SleepOnClient(pgsocket sock, int64 timeout);

/* For anyone, in signal handlers too */
extern void WakeLatchOwner(const Latch *latch);
extern void WakeThread(pid_t pid);
extern void WakeAllThreads(void);
extern void WakePostmaster(void);
extern int	SignalOtherThreads(int signo);

#endif							/* THREAD_WAIT_H */
