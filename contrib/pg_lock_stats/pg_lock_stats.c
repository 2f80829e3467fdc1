/*-------------------------------------------------------------------------
 *
 * pg_lock_stats.c
 *	  Show the lock manager's counters.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/pg_lock_stats/pg_lock_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "storage/lockstats.h"
#include "storage/proc.h"

PG_MODULE_MAGIC_EXT(
					.name = "pg_lock_stats",
					.version = PG_VERSION
);

PG_FUNCTION_INFO_V1(pg_lock_stats);

Datum
pg_lock_stats(PG_FUNCTION_ARGS)
{
	TupleDesc	tupdesc;
	Datum		values[4];
	bool		nulls[4] = {0};

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	values[0] = Int32GetDatum(FastPathLockSlotsPerBackend());
	values[1] = UInt64GetDatum(GetLockEventCount(LOCK_EVENT_FAST_PATH_OVERFLOW));
	values[2] = UInt64GetDatum(GetLockEventCount(LOCK_EVENT_FAST_PATH_FALLBACK));
	values[3] = UInt64GetDatum(GetLockEventCount(LOCK_EVENT_ROW_QUEUE_WAIT));

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
