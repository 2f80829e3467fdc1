/*-------------------------------------------------------------------------
 *
 * pg_fd_cache.c
 *	  Show the counters of the shared fd cache.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/pg_threads/pg_fd_cache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "storage/fdcache.h"

PG_FUNCTION_INFO_V1(pg_fd_cache);

Datum
pg_fd_cache(PG_FUNCTION_ARGS)
{
	FdCacheStats stats = {0};
	TupleDesc	tupdesc;
	Datum		values[5];
	bool		nulls[lengthof(values)] = {0};

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE ||
		tupdesc->natts != lengthof(values))
		elog(ERROR, "incorrect number of output arguments");

	if (UseFdCache)
		FdCacheGetStats(&stats);

	values[0] = Int64GetDatum((int64) stats.hits);
	values[1] = Int64GetDatum((int64) stats.misses);
	values[2] = Int64GetDatum((int64) stats.evictions);
	values[3] = Int32GetDatum(stats.open_files);
	values[4] = Int32GetDatum(stats.budget);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
