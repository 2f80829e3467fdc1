/*-------------------------------------------------------------------------
 *
 * query_loop.c
 *	  pgbench's select without a client, for benchmarks/server-side.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "fmgr.h"

#ifdef PG_MODULE_MAGIC_REENTRANT
PG_MODULE_MAGIC_REENTRANT;
#else
PG_MODULE_MAGIC;
#endif

/* The accounts of scale 1, which a prime stride visits in a scattered order */
#define NUM_ACCOUNTS	100000
#define STRIDE			7919

PG_FUNCTION_INFO_V1(exec_query_in_loop);

/* Prepare the query once, and execute it as many times as the argument says. */
Datum
exec_query_in_loop(PG_FUNCTION_ARGS)
{
	int			count = PG_GETARG_INT32(0);
	Oid			type = INT4OID;
	int			aid = 0;
	SPIPlanPtr	plan;

	SPI_connect();
	plan = SPI_prepare("SELECT abalance FROM pgbench_accounts WHERE aid = $1",
					   1, &type);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare the query");

	for (int i = 0; i < count; i++)
	{
		Datum		argument;

		aid = (aid + STRIDE) % NUM_ACCOUNTS;
		argument = Int32GetDatum(aid + 1);
		if (SPI_execute_plan(plan, &argument, NULL, false, 0) != SPI_OK_SELECT ||
			SPI_processed != 1)
			elog(ERROR, "could not find account %d", aid + 1);
		SPI_freetuptable(SPI_tuptable);
	}

	SPI_freeplan(plan);
	SPI_finish();
	PG_RETURN_VOID();
}
