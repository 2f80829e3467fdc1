/*-------------------------------------------------------------------------
 *
 * worker_roster.h
 *	  The background workers that are to be restarted after a crash.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/worker_roster.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef WORKER_ROSTER_H
#define WORKER_ROSTER_H

#include "postmaster/bgworker_internals.h"

/* In the supervisor */
extern void WriteWorkerRoster(void);
extern void ReadWorkerRoster(void);

/* In the postmaster of the server process */
extern void AddToWorkerRoster(const RegisteredBgWorker *rw);
extern void RemoveFromWorkerRoster(const RegisteredBgWorker *rw);

#endif							/* WORKER_ROSTER_H */
