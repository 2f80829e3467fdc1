/*-------------------------------------------------------------------------
 *
 * compare_kernels.c
 *	  Differential tests of the numeric kernels.
 *
 * SQL cannot ask for a truncated product of given operands, or have a result
 * overwrite an operand.  So we include numeric.c and call its static
 * functions.  The kernels are those of the program that we are linked into.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_numeric_simd/compare_kernels.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/numeric_simd.h"

/* Results cannot show that a kernel ran, so intercept numeric.c's calls. */
static const NumericKernel *spy_on(const NumericKernel *kernel);

#define numeric_mul_kernel(...) spy_on(numeric_mul_kernel(__VA_ARGS__))
#define numeric_div_kernel(...) spy_on(numeric_div_kernel(__VA_ARGS__))

#include "../../../backend/utils/adt/numeric.c" /* NOLINT(bugprone-suspicious-include) */

#include "compare_kernels.h"

/* Lengths are in NBASE digits, of which a limb has two. */
#define VECTOR_DIGITS		(2 * NUMERIC_MAX_LANES)
#define KARATSUBA_DIGITS	(2 * NUMERIC_KARATSUBA_LIMBS)
#define TILE_DIGITS			(2 * NUMERIC_TILE_LIMBS)
#define MAX_INTEGER_DIGITS	(NUMERIC_WEIGHT_MAX + 1)
#define MAX_FRACTION_DIGITS ((NUMERIC_DSCALE_MAX + 1) / DEC_DIGITS)
#define MAX_DIGITS			(MAX_INTEGER_DIGITS + MAX_FRACTION_DIGITS)

/*
 * Random digits hardly ever let a carry travel far, so they would not notice
 * a difference in the guard digits.  Most patterns are made of runs.
 */
typedef enum DigitPattern
{
	DIGITS_RANDOM,
	DIGITS_NINES,				/* for the largest sums */
	DIGITS_ONE_RUN,				/* one value, except at the ends */
	DIGITS_SHORT_RUNS,
	DIGITS_LONG_RUNS,
	DIGITS_ALTERNATING,			/* for Karatsuba's largest differences */
	DIGITS_ANY,					/* one of the above */
} DigitPattern;

typedef struct KernelCase
{
	NumericVar	var1;
	NumericVar	var2;
	int			rscale;
	bool		divide;
	bool		round;			/* for div_var() */
	bool		exact;			/* for div_var() */
} KernelCase;

typedef struct KernelTest
{
	pg_prng_state prng;
	int			ncases;
} KernelTest;

static const NumericKernel *kernel_chosen;	/* latest given to spy_on() */
static const NumericKernel *kernel_called;	/* latest to do any work */
static NumericKernel spy_kernel;

static void
spy_multiply(const int16 *digits1, int ndigits1,
			 const int16 *digits2, int ndigits2,
			 int16 *res_digits, int res_nlimbs, int offset)
{
	kernel_called = kernel_chosen;
	kernel_chosen->multiply(digits1, ndigits1, digits2, ndigits2,
							res_digits, res_nlimbs, offset);
}

static void
spy_add_block(uint64 *columns, int ncolumns, const NumericLimb *a,
			  const NumericLimb *b, int nb)
{
	kernel_called = kernel_chosen;
	kernel_chosen->add_block(columns, ncolumns, a, b, nb);
}

/*
 * Return a stand-in for the kernel, which notes each call and passes it on.
 */
static const NumericKernel *
spy_on(const NumericKernel *kernel)
{
	if (kernel == NULL)
		return NULL;

	kernel_chosen = kernel;
	spy_kernel = *kernel;
	spy_kernel.multiply = spy_multiply;
	spy_kernel.add_block = spy_add_block;
	return &spy_kernel;
}

static int
random_int(KernelTest *test, int min, int max)
{
	return min + (int) (pg_prng_uint32(&test->prng) % (max - min + 1));
}

static NumericDigit
edge_digit(KernelTest *test)
{
	static const NumericDigit edges[] = {0, 0, 9999, 9999, 4999, 4999, 5000, 1};

	return edges[random_int(test, 0, lengthof(edges) - 1)];
}

/*
 * Make an operand with no spare digits, so that AddressSanitizer sees any
 * access outside it.
 */
static void
make_operand(KernelTest *test, NumericVar *var, int ndigits, int nfraction,
			 DigitPattern pattern)
{
	NumericDigit *digits = digitbuf_alloc(ndigits);
	NumericDigit digit = edge_digit(test);

	if (pattern == DIGITS_ANY)
		pattern = random_int(test, 0, DIGITS_ANY - 1);

	for (int i = 0; i < ndigits; i++)
	{
		if (pattern == DIGITS_RANDOM)
			digit = random_int(test, 0, NBASE - 1);
		else if (pattern == DIGITS_NINES)
			digit = NBASE - 1;
		else if (pattern == DIGITS_ALTERNATING)
		{
			/* Each half is the other's opposite, and so on for six levels. */
			digit = 0;
			for (int part = i * 64 / ndigits; part != 0; part &= part - 1)
				digit = NBASE - 1 - digit;
		}
		else if ((pattern == DIGITS_SHORT_RUNS && random_int(test, 0, 3) == 0) ||
				 (pattern == DIGITS_LONG_RUNS && random_int(test, 0, ndigits / 3) == 0))
			digit = edge_digit(test);
		digits[i] = digit;
	}
	if (pattern == DIGITS_ONE_RUN)
	{
		digits[0] = edge_digit(test);
		digits[ndigits - 1] = edge_digit(test);
	}
	digits[0] = Max(digits[0], 1);
	digits[ndigits - 1] = Max(digits[ndigits - 1], 1);

	var->ndigits = ndigits;
	var->weight = ndigits - nfraction - 1;
	var->sign = pg_prng_bool(&test->prng) ? NUMERIC_POS : NUMERIC_NEG;
	var->dscale = nfraction * DEC_DIGITS;
	var->buf = var->digits = digits;
}

/*
 * Compute a case with the given kernel.  If "alias" is 1 or 2, the result
 * overwrites a copy of that operand.
 */
static void
compute(const KernelCase *c, NumericKernelChoice choice, int alias,
		NumericVar *result)
{
	const NumericVar *var1 = alias == 1 ? result : &c->var1;
	const NumericVar *var2 = alias == 2 ? result : &c->var2;

	init_var(result);
	if (alias != 0)
		set_var_from_var(alias == 1 ? &c->var1 : &c->var2, result);

	debug_numeric_kernel = choice;
	if (c->divide)
		div_var(var1, var2, result, c->rscale, c->round, c->exact);
	else
		mul_var(var1, var2, result, c->rscale);
}

static bool
identical(const NumericVar *a, const NumericVar *b)
{
	return a->ndigits == b->ndigits && a->weight == b->weight &&
		a->sign == b->sign && a->dscale == b->dscale &&
		(a->ndigits == 0 ||
		 memcmp(a->digits, b->digits, a->ndigits * sizeof(NumericDigit)) == 0);
}

/*
 * Check a case with every kernel, and free its operands.
 */
static void
check_case(KernelTest *test, KernelCase *c)
{
	int			alias = random_int(test, 0, 2);
	NumericVar	expected;

	test->ncases++;
	compute(c, NUMERIC_KERNEL_GENERIC, 0, &expected);

	for (int choice = 0; choice < NUM_NUMERIC_KERNEL_CHOICES; choice++)
	{
		NumericVar	result;

		/* "auto" only picks one of the others, so a sample will do. */
		if (choice == NUMERIC_KERNEL_AUTO ? test->ncases % 7 != 0 :
			numeric_get_kernel(choice) == NULL)
			continue;

		compute(c, choice, alias, &result);
		if (!identical(&result, &expected))
			elog(ERROR, "kernel %d differs in %s %d, of %d by %d digits with rscale %d",
				 choice, c->divide ? "quotient" : "product", test->ncases,
				 c->var1.ndigits, c->var2.ndigits, c->rscale);
		free_var(&result);
	}

	free_var(&expected);
	free_var(&c->var1);
	free_var(&c->var2);
}

/*
 * Check that the named function runs the kernel that each setting asks for,
 * on operands that are well past the thresholds.
 */
static void
check_kernel_runs(KernelTest *test, KernelCase *c, const char *function)
{
	bool		have_kernel = false;
	NumericVar	result;

	make_operand(test, &c->var1, 200, 0, DIGITS_RANDOM);
	make_operand(test, &c->var2, 100, 0, DIGITS_RANDOM);

	for (int choice = 0; choice < NUM_NUMERIC_KERNEL_CHOICES; choice++)
	{
		if (choice == NUMERIC_KERNEL_AUTO)
			continue;

		kernel_called = NULL;
		compute(c, choice, 0, &result);
		free_var(&result);
		if (kernel_called != numeric_get_kernel(choice))
			elog(ERROR, "%s did not run kernel %d", function, choice);
		if (kernel_called != NULL)
			have_kernel = true;
	}

	kernel_called = NULL;
	compute(c, NUMERIC_KERNEL_AUTO, 0, &result);
	free_var(&result);
	if (have_kernel && kernel_called == NULL)
		elog(ERROR, "%s ran no kernel by default", function);

	free_var(&c->var1);
	free_var(&c->var2);
}

/*
 * Check a product of fractions, less its last "cut" decimal digits.
 */
static void
check_product(KernelTest *test, int ndigits1, int ndigits2, int cut,
			  DigitPattern pattern)
{
	KernelCase	c = {0};

	make_operand(test, &c.var1, ndigits1, ndigits1, pattern);
	make_operand(test, &c.var2, ndigits2, ndigits2, pattern);
	c.rscale = c.var1.dscale + c.var2.dscale - cut;

	/* Stay off mul_var_short(), which has no kernel. */
	if (cut == 0 && Min(ndigits1, ndigits2) <= 6)
		c.rscale++;

	check_case(test, &c);
}

/*
 * Check "count" products: in turn exact, cut anywhere, and cut in the middle
 * as the transcendental functions do.
 */
static void
check_products(KernelTest *test, int ndigits1, int ndigits2, int count)
{
	int			total = (ndigits1 + ndigits2) * DEC_DIGITS;

	for (int i = 0; i < count; i++)
	{
		int			cut = 0;

		if (i % 3 == 1)
			cut = random_int(test, 1, total);
		else if (i % 3 == 2)
			cut = total / 2 + random_int(test, -DEC_DIGITS, DEC_DIGITS);
		check_product(test, ndigits1, ndigits2, cut, DIGITS_ANY);
	}
}

int
compare_products(uint64 seed)
{
	KernelTest	test = {0};
	KernelCase	product = {0};

	pg_prng_seed(&test.prng, seed);

	check_kernel_runs(&test, &product, "mul_var()");

	/* Every pair of lengths up to two blocks of the widest kernel and a bit */
	for (int n1 = 1; n1 <= 4 * VECTOR_DIGITS + 4; n1++)
		for (int n2 = 1; n2 <= 4 * VECTOR_DIGITS + 4; n2++)
			check_products(&test, n1, n2, 45);

	/* Every length up to the second level of Karatsuba's method */
	for (int n = 1; n <= 2 * KARATSUBA_DIGITS + 2 * VECTOR_DIGITS; n++)
	{
		check_products(&test, n, n, 3);
		check_products(&test, n, random_int(&test, 1, n), 3);
		check_products(&test, KARATSUBA_DIGITS, n, 3);
	}

	/* Every length around its threshold, against ever longer factors */
	for (int n = KARATSUBA_DIGITS - VECTOR_DIGITS - 2; n <= KARATSUBA_DIGITS + VECTOR_DIGITS; n++)
		for (int halves = 2; halves <= 7; halves++)
			check_products(&test, n,
						   n * halves / 2 + random_int(&test, -VECTOR_DIGITS, VECTOR_DIGITS), 3);

	/* Deeper recursion, and very unequal lengths */
	for (int i = 0; i < 12; i++)
	{
		int			n = random_int(&test, KARATSUBA_DIGITS, TILE_DIGITS);

		check_products(&test, n, random_int(&test, n / 2, n), 3);
		check_products(&test, random_int(&test, 1, 2 * KARATSUBA_DIGITS), 4 * n, 3);
	}
	check_product(&test, TILE_DIGITS, TILE_DIGITS, 0, DIGITS_ALTERNATING);
	check_product(&test, TILE_DIGITS, 10 * TILE_DIGITS / 7, 0, DIGITS_ALTERNATING);

	/* Columns about to overflow, and more than one tile */
	for (int n = TILE_DIGITS - 1; n <= TILE_DIGITS + 2; n++)
		check_product(&test, n, n, 0, DIGITS_NINES);
	check_product(&test, 2 * TILE_DIGITS, 2 * TILE_DIGITS, 0, DIGITS_NINES);
	check_products(&test, TILE_DIGITS + 1, TILE_DIGITS + 200, 9);
	check_products(&test, 2 * TILE_DIGITS + 1, 2 * TILE_DIGITS + 2, 3);

	/* The longest values that can be stored */
	check_products(&test, MAX_DIGITS, 7, 3);
	check_product(&test, MAX_DIGITS, MAX_DIGITS, 0, DIGITS_NINES);
	check_product(&test, MAX_DIGITS, MAX_DIGITS, 3 * MAX_DIGITS * DEC_DIGITS / 2, DIGITS_LONG_RUNS);

	return test.ncases;
}

/*
 * Check a quotient of about quotient_ndigits digits.
 *
 * Half the time the dividend is a multiple of the divisor, give or take one
 * in the last place.  The guard digits are then all 0000 or all 9999, so that
 * the least difference in them shows in a truncated result.
 */
static void
check_quotient(KernelTest *test, int divisor_ndigits, int quotient_ndigits,
			   bool exact, DigitPattern pattern)
{
	KernelCase	c = {.divide = true,.exact = exact};
	int			nfraction = random_int(test, 0, quotient_ndigits);

	c.round = random_int(test, 0, 2) == 0;
	c.rscale = nfraction * DEC_DIGITS + random_int(test, 0, DEC_DIGITS);
	make_operand(test, &c.var2, divisor_ndigits, 0, DIGITS_ANY);

	if (pg_prng_bool(&test->prng))
	{
		int			ndigits = random_int(test, 1, 2 * (divisor_ndigits + quotient_ndigits));

		make_operand(test, &c.var1, ndigits, 0, pattern);
	}
	else
	{
		make_operand(test, &c.var1, quotient_ndigits, 0, pattern);
		debug_numeric_kernel = NUMERIC_KERNEL_AUTO;
		mul_var(&c.var1, &c.var2, &c.var1, 0);
		if (pg_prng_bool(&test->prng))
			add_var(&c.var1, &const_one, &c.var1);
	}
	c.var1.weight = c.var2.weight + quotient_ndigits - nfraction - random_int(test, 0, 1);

	check_case(test, &c);
}

int
compare_quotients(uint64 seed)
{
	KernelTest	test = {0};
	KernelCase	quotient = {.divide = true,.exact = true};

	pg_prng_seed(&test.prng, seed);

	check_kernel_runs(&test, &quotient, "div_var()");

	/* Every pair of short lengths.  Shorter divisors have no kernel. */
	for (int n = 5; n <= 4 * VECTOR_DIGITS + 4; n++)
		for (int nq = 1; nq <= 4 * VECTOR_DIGITS + 4; nq++)
			for (int i = 0; i < 12; i++)
				check_quotient(&test, n, nq, i % 2 == 0, DIGITS_ANY);

	for (int n = 5; n <= 300; n++)
		for (int i = 0; i < 4; i++)
			check_quotient(&test, n, random_int(&test, 1, 2 * n), i % 2 == 0, DIGITS_ANY);

	/*
	 * Carries are first propagated after some 1850 digits of nines, or twice
	 * as many random ones.  Have that happen at each place near the end of
	 * the quotient, and at random places in a block.
	 */
	for (int nq = 1830; nq <= 1870; nq++)
		for (int i = 0; i < 6; i++)
			check_quotient(&test, random_int(&test, 5, 60), nq, i % 2 == 0, DIGITS_NINES);
	for (int i = 0; i < 200; i++)
		check_quotient(&test, random_int(&test, 5, 100), random_int(&test, 2000, 8000),
					   i % 2 == 0, DIGITS_ANY);

	/* Divisors long enough to overflow, were carries not propagated */
	for (int i = 0; i < 8; i++)
		check_quotient(&test, random_int(&test, 2000, 5000), random_int(&test, 4000, 5000),
					   i % 2 == 0, i < 4 ? DIGITS_NINES : DIGITS_RANDOM);

	/* The longest values that can be stored */
	for (int i = 0; i < 4; i++)
	{
		check_quotient(&test, MAX_DIGITS, 100, i % 2 == 0, DIGITS_ANY);
		check_quotient(&test, 100, MAX_DIGITS, i % 2 == 0, DIGITS_ANY);
	}

	return test.ncases;
}
