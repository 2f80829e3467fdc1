/*-------------------------------------------------------------------------
 *
 * test_numeric_simd.c
 *	  Run the differential tests of the numeric kernels in the server.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_numeric_simd/test_numeric_simd.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "compare_kernels.h"
#include "fmgr.h"
#include "utils/numeric_simd.h"

PG_MODULE_MAGIC;

static int
run_comparison(int (*compare) (uint64), uint64 seed)
{
	int			save_kernel = debug_numeric_kernel;
	int			ncases;

	PG_TRY();
	{
		ncases = compare(seed);
	}
	PG_FINALLY();
	{
		debug_numeric_kernel = save_kernel;
	}
	PG_END_TRY();

	return ncases;
}

PG_FUNCTION_INFO_V1(test_numeric_products);
Datum
test_numeric_products(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(run_comparison(compare_products, PG_GETARG_INT64(0)));
}

PG_FUNCTION_INFO_V1(test_numeric_quotients);
Datum
test_numeric_quotients(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(run_comparison(compare_quotients, PG_GETARG_INT64(0)));
}
