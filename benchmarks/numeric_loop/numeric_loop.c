/*-------------------------------------------------------------------------
 *
 * numeric_loop.c
 *	  Timing loops for benchmarks/numeric.
 *
 * mul_var() and div_var() are static, so we call the thinnest functions that
 * the server exports around them.  Their times include unpacking the operands
 * and building the result.
 *
 * Both functions take (divide bool, lefts numeric[], rights numeric[], passes
 * int).  A pass combines each left operand with each right one, so that the
 * branch predictor cannot learn a single case.  They return nanoseconds per
 * operation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <gmp.h>

#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#ifdef PG_MODULE_MAGIC_REENTRANT
PG_MODULE_MAGIC_REENTRANT;
#else
PG_MODULE_MAGIC;
#endif

PG_FUNCTION_INFO_V1(numeric_loop);
PG_FUNCTION_INFO_V1(gmp_loop);

static Datum *
get_operands(ArrayType *array, int *count)
{
	Datum	   *values;

	deconstruct_array(array, NUMERICOID, -1, false, TYPALIGN_INT,
					  &values, NULL, count);
	return values;
}

static mpz_t *
get_gmp_operands(ArrayType *array, int *count)
{
	Datum	   *values = get_operands(array, count);
	mpz_t	   *integers = palloc_array(mpz_t, *count);

	for (int i = 0; i < *count; i++)
	{
		char	   *text = DatumGetCString(DirectFunctionCall1(numeric_out, values[i]));

		if (mpz_init_set_str(integers[i], text, 10) != 0)
			elog(ERROR, "operand \"%s\" is not an integer", text);
	}
	return integers;
}

static double
nanoseconds_since(instr_time start)
{
	instr_time	elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	return (double) INSTR_TIME_GET_NANOSEC(elapsed);
}

/* The operands are array elements, and so are never toasted. */
static inline void *
operate(bool divide, Datum left, Datum right)
{
	if (divide)
		return DatumGetPointer(DirectFunctionCall2(numeric_div_trunc, left, right));
	return numeric_mul_opt_error((Numeric) DatumGetPointer(left),
								 (Numeric) DatumGetPointer(right), NULL);
}

Datum
numeric_loop(PG_FUNCTION_ARGS)
{
	bool		divide = PG_GETARG_BOOL(0);
	int			nleft;
	int			nright;
	Datum	   *left = get_operands(PG_GETARG_ARRAYTYPE_P(1), &nleft);
	Datum	   *right = get_operands(PG_GETARG_ARRAYTYPE_P(2), &nright);
	int			passes = PG_GETARG_INT32(3);
	instr_time	start;

	INSTR_TIME_SET_CURRENT(start);
	for (int pass = 0; pass < passes; pass++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nleft; i++)
			for (int j = 0; j < nright; j++)
				pfree(operate(divide, left[i], right[j]));
	}
	PG_RETURN_FLOAT8(nanoseconds_since(start) / passes / nleft / nright);
}

/* The same on binary integers, with no conversion or allocation in the loop */
Datum
gmp_loop(PG_FUNCTION_ARGS)
{
	void		(*operation) (mpz_ptr, mpz_srcptr, mpz_srcptr) =
		PG_GETARG_BOOL(0) ? mpz_tdiv_q : mpz_mul;
	int			nleft;
	int			nright;
	mpz_t	   *left = get_gmp_operands(PG_GETARG_ARRAYTYPE_P(1), &nleft);
	mpz_t	   *right = get_gmp_operands(PG_GETARG_ARRAYTYPE_P(2), &nright);
	int			passes = PG_GETARG_INT32(3);
	mpz_t		result;
	instr_time	start;
	double		elapsed;

	mpz_init(result);

	INSTR_TIME_SET_CURRENT(start);
	for (int pass = 0; pass < passes; pass++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nleft; i++)
			for (int j = 0; j < nright; j++)
				operation(result, left[i], right[j]);
	}
	elapsed = nanoseconds_since(start);

	mpz_clear(result);
	for (int i = 0; i < nleft; i++)
		mpz_clear(left[i]);
	for (int j = 0; j < nright; j++)
		mpz_clear(right[j]);

	PG_RETURN_FLOAT8(elapsed / passes / nleft / nright);
}
