/*-------------------------------------------------------------------------
 *
 * execUpsertQueue.h
 *	  Row queues for INSERT ... ON CONFLICT DO UPDATE.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/executor/execUpsertQueue.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECUPSERTQUEUE_H
#define EXECUPSERTQUEUE_H

#include "access/heapam_queue.h"
#include "nodes/execnodes.h"

extern bool ExecUpsertLockOrJoin(HeapRowWaiter *waiter,
								 ResultRelInfo *resultRelInfo, EState *estate,
								 Relation index, IndexInfo *indexInfo,
								 TupleTableSlot *existing, Snapshot dirty);

#endif							/* EXECUPSERTQUEUE_H */
