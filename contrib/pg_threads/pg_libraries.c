/*-------------------------------------------------------------------------
 *
 * pg_libraries.c
 *	  Show how each library was loaded.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/pg_threads/pg_libraries.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/library_loader.h"

PG_FUNCTION_INFO_V1(pg_libraries);

Datum
pg_libraries(PG_FUNCTION_ARGS)
{
	static const char *const mode_names[] = {
		[LIBRARY_NATIVE] = "native",
		[LIBRARY_PRIVATE] = "private",
		[LIBRARY_PROCESS] = "process",
	};
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum		values[5];
	bool		nulls[lengthof(values)] = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (rsinfo->setDesc->natts != lengthof(values))
		elog(ERROR, "incorrect number of output arguments");

	foreach_ptr(LibraryStatus, library, GetLibraryStatus())
	{
		values[0] = CStringGetTextDatum(library->path);
		values[1] = CStringGetTextDatum(mode_names[library->mode]);
		values[2] = BoolGetDatum(library->is_module);
		values[3] = BoolGetDatum(library->for_vanilla);
		nulls[3] = !library->is_module;
		values[4] = Int32GetDatum(library->instances);
		nulls[4] = (library->mode != LIBRARY_PRIVATE);

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}
