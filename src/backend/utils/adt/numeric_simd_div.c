/*-------------------------------------------------------------------------
 *
 * numeric_simd_div.c
 *	  The main loop of div_var(), using a vectorized kernel.
 *
 * div_var() subtracts a multiple of the divisor from the dividend for each
 * limb of the quotient.  But the estimate of the next limb needs only the
 * first two limbs of what is left.  So we compute just those, and let the
 * kernel subtract a whole block of multiples at once.
 *
 * An approximate quotient depends on each estimate, and those depend on when
 * carries were propagated.  Both must therefore stay exactly as in div_var(),
 * which also has the proof that nothing overflows.  For the same reason this
 * code is not part of the kernels: where their instruction set has a fused
 * multiply-add, the compiler would use it and round the estimates differently.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_simd_div.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/numeric_simd.h"

/* This file is compiled, though not used, where there is no kernel. */
#if defined(USE_NUMERIC_X86) || defined(USE_NUMERIC_NEON)
#define USE_UNROLL_PRAGMA
#endif

#define MAX_BLOCK_LIMBS (2 * NUMERIC_MAX_LANES)

/* The value of maxdiv above which div_var() propagates carries */
#define MAXDIV_LIMIT \
	((PG_INT64_MAX - PG_INT64_MAX / NUMERIC_LIMB_BASE - 1) / (NUMERIC_LIMB_BASE - 1))

/*
 * Estimate a limb of the quotient from the first two of the dividend.
 */
static inline int32
estimate_limb(int64 first, int64 second, double fdivisorinverse)
{
	double		fdividend;
	double		fquotient;

	fdividend = (double) first * NUMERIC_LIMB_BASE;
	fdividend += (double) second;
	fquotient = fdividend * fdivisorinverse;

	return likely(fquotient >= 0.0) ? (int32) fquotient : (int32) fquotient - 1;
}

/*
 * Bring n limbs into range, and return the carry out of the first.
 */
static int64
propagate_carries(int64 *limbs, int n)
{
	int64		carry = 0;

	for (int i = n - 1; i >= 0; i--)
	{
		int64		sum = limbs[i] + carry;

		if (sum < 0)
			carry = -((-sum - 1) / NUMERIC_LIMB_BASE) - 1;
		else
			carry = sum / NUMERIC_LIMB_BASE;
		limbs[i] = sum - carry * NUMERIC_LIMB_BASE;
	}
	return carry;
}

/*
 * Do what the main loop of div_var() does: replace the first res_nlimbs limbs
 * of the dividend with the quotient and any others with the remainder, both
 * still in need of carrying.
 *
 * Return true if the remainder of an exact division is clearly between zero
 * and the divisor, so that the caller need not examine it.
 */
bool
numeric_simd_divide(const NumericKernel *kernel,
					int64 *dividend, int dividend_nlimbs,
					const int32 *divisor, int divisor_nlimbs,
					int res_nlimbs, double fdivisorinverse)
{
	Size		rest_size;
	Size		negated_size;
	int64	   *rest;			/* dividend, less the finished blocks */
	NumericLimb *negated;		/* negated divisor, padded with zeroes */
	int64		first;			/* first limb of the current dividend */
	int64		leading;		/* first two limbs of the divisor */
	int64		maxdiv = 1;
	int			qi = 0;

	Assert(kernel->block_limbs <= MAX_BLOCK_LIMBS);
	Assert(res_nlimbs <= dividend_nlimbs);

	rest_size = TYPEALIGN(NUMERIC_ALIGNMENT, (dividend_nlimbs + NUMERIC_MAX_LANES) * sizeof(int64));
	negated_size = (NUMERIC_MAX_LANES + divisor_nlimbs + MAX_BLOCK_LIMBS) * sizeof(NumericLimb);
	rest = palloc_aligned(rest_size + negated_size, NUMERIC_ALIGNMENT, MCXT_ALLOC_ZERO);
	negated = (NumericLimb *) ((char *) rest + rest_size) + NUMERIC_MAX_LANES;

	memcpy(rest, dividend, dividend_nlimbs * sizeof(int64));
	for (int i = 0; i < divisor_nlimbs; i++)
		negated[i] = -divisor[i];

	first = rest[0];
	leading = -((int64) negated[0] * NUMERIC_LIMB_BASE + negated[1]);

	while (qi < res_nlimbs)
	{
		NumericLimb block[MAX_BLOCK_LIMBS];
		int			block_limbs = Min(kernel->block_limbs, res_nlimbs - qi);
		bool		nonzero = false;	/* is any limb of the block? */
		bool		must_carry = false;
		int			n;

#ifdef USE_UNROLL_PRAGMA
#pragma GCC unroll 16
#endif
		for (n = 0; n < MAX_BLOCK_LIMBS; n++)
		{
			int64		second;
			int64		qdigit;
			uint64		folded;

			if (n == block_limbs)
				break;

			/* Bring the second limb up to date.  Past the end, it is zero. */
			second = rest[qi + n + 1];
			if (nonzero)
			{
#ifdef USE_UNROLL_PRAGMA
#pragma GCC unroll 16
#endif
				for (int i = 0; i < n; i++)
					second += (int64) block[i] * negated[n + 1 - i];
			}
			if (unlikely(qi + n + 1 == dividend_nlimbs))
				second = 0;

			qdigit = estimate_limb(first, second, fdivisorinverse);

			/* Fold the two limbs into one, and subtract.  Overflows cancel. */
			folded = (uint64) first * NUMERIC_LIMB_BASE + second;
			block[n] = 0;
			if (qdigit != 0)
			{
				must_carry = maxdiv + i64abs(qdigit) > MAXDIV_LIMIT;
				if (unlikely(must_carry))
					break;
				maxdiv += i64abs(qdigit);
				folded -= (uint64) qdigit * leading;
				block[n] = qdigit;
				nonzero = true;
			}
			first = (int64) folded;
			dividend[qi + n] = qdigit;
		}

		/* Subtract the block's multiples of the divisor. */
		if (nonzero)
		{
			for (int i = n; i < kernel->block_limbs; i++)
				block[i] = 0;
			kernel->add_block((uint64 *) rest + qi, dividend_nlimbs - qi,
							  block, negated, divisor_nlimbs);
		}
		qi += n;

		/* If we gave up on a limb, the next block will estimate it afresh. */
		if (must_carry)
		{
			int			last = Min(qi + divisor_nlimbs - 2, dividend_nlimbs - 1);

			first += propagate_carries(rest + qi + 1, last - qi);
			maxdiv = 1;
		}
	}

	rest[qi] = first;
	memcpy(dividend + qi, rest + qi, (dividend_nlimbs - qi) * sizeof(int64));
	pfree(rest);

	/*
	 * No later limb of the remainder exceeds maxdiv * (10^8 - 1) in absolute
	 * value, so together they change the first by less than maxdiv.
	 */
	return first >= maxdiv && first <= leading - maxdiv;
}
