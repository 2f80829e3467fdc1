/*-------------------------------------------------------------------------
 *
 * test_threads_replies.c
 *	  Test code for the choice to hold replies.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_replies.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "fmgr.h"
#include "libpq/client_turn.h"

PG_MODULE_MAGIC_REENTRANT;

#define SLICES	2000
#define NOISE	0.05

/*
 * Run the trials against a load whose rate holding multiplies by the first argument,
 * and from halfway by the second.  The third is the chance that a slice is crowded.
 * Returns the share of slices that had holding.
 */
PG_FUNCTION_INFO_V1(test_threads_reply_trials);
Datum
test_threads_reply_trials(PG_FUNCTION_ARGS)
{
	int			held = 0;

#ifdef USE_THREADED_SERVER
	ReplyTrials trials = {0};
	pg_prng_state prng;
	bool		holding = false;

	pg_prng_seed(&prng, 1);
	for (int i = 0; i < SLICES; i++)
	{
		double		gain = PG_GETARG_FLOAT8(i < SLICES / 2 ? 0 : 1);
		double		noise = 1 + NOISE * pg_prng_double_normal(&prng);

		if (pg_prng_double(&prng) < PG_GETARG_FLOAT8(2))
			holding = AdvanceReplyTrials(&trials, noise * (holding ? gain : 1));
		else
		{
			SuspendReplyTrials(&trials);
			holding = false;
		}
		held += holding;
	}
#endif
	PG_RETURN_FLOAT8((double) held / SLICES);
}
