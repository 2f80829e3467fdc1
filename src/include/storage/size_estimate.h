/*-------------------------------------------------------------------------
 *
 * size_estimate.h
 *	  A relation's size, for the planner.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/size_estimate.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SIZE_ESTIMATE_H
#define SIZE_ESTIMATE_H

#include "access/tableam.h"
#include "storage/bufmgr.h"
#include "storage/fdcache.h"
#include "storage/md.h"
#include "utils/rel.h"

/*
 * RelationGetNumberOfBlocks(), but usually with no system call.  The result can
 * lag by a second, so it must not decide which blocks are read or written.
 */
static inline BlockNumber
RelationEstimateNumberOfBlocks(Relation rel)
{
	if (UseFdCache && rel->rd_smgr != NULL &&
		(rel->rd_tableam == NULL ||
		 rel->rd_tableam->relation_size == table_block_relation_size))
	{
		BlockNumber nblocks = mdrecentnblocks(rel->rd_smgr, MAIN_FORKNUM);

		if (nblocks != InvalidBlockNumber)
			return nblocks;
	}
	return RelationGetNumberOfBlocks(rel);
}

#endif							/* SIZE_ESTIMATE_H */
