/*-------------------------------------------------------------------------
 *
 * numeric_simd.h
 *	  Vectorized kernels for numeric.c.  See numeric_simd.c for an overview.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/numeric_simd.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef NUMERIC_SIMD_H
#define NUMERIC_SIMD_H

/*
 * The kernels need "#pragma GCC unroll", and on x86 __builtin_cpu_supports().
 * Windows is left out because gcc does not align the stack for AVX there.
 */
#if !defined(WIN32) && !defined(__CYGWIN__) && \
	(__GNUC__ >= 8 || __clang_major__ >= 13)
#if defined(__x86_64__)
#define USE_NUMERIC_X86
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define USE_NUMERIC_NEON
#endif
#endif

/*
 * A limb is what numeric.c calls a digit pair.  Its value fits in an int32,
 * but x86's widening multiplication wants each factor in a 64-bit lane.
 */
#ifdef USE_NUMERIC_X86
typedef int64 NumericLimb;
#else
typedef int32 NumericLimb;
#endif

#define NUMERIC_DIGIT_BASE	10000	/* NBASE */
#define NUMERIC_LIMB_BASE	100000000	/* NBASE_SQR */

/* The most limbs in any kernel's vector, and the alignment that suits it */
#define NUMERIC_MAX_LANES	8
#define NUMERIC_ALIGNMENT	64

/* Digits that a kernel may overwrite after the end of a product */
#define NUMERIC_PRODUCT_SLACK	(2 * NUMERIC_MAX_LANES)

/* Karatsuba's method is used when both factors have this many limbs. */
#define NUMERIC_KARATSUBA_LIMBS 128

/* So many products of limbs can be summed in a uint64, with room to spare. */
#define NUMERIC_TILE_LIMBS	1792

/* Below these sizes, the loops in numeric.c are as fast as a kernel. */
#define NUMERIC_MUL_MIN_LIMBS	12	/* in the two factors together */
#define NUMERIC_DIV_MIN_LIMBS	16	/* in the divisor */

typedef struct NumericKernel
{
	/*
	 * Multiply as mul_var() does, storing res_nlimbs * 2 digits.  The product
	 * of limbs i and j counts towards limb i + j + offset of the result, and
	 * is ignored if there is no such limb.  offset is 1 or 2, and less than
	 * res_nlimbs.  ndigits1 must not exceed ndigits2.
	 */
	void		(*multiply) (const int16 *digits1, int ndigits1,
							 const int16 *digits2, int ndigits2,
							 int16 *res_digits, int res_nlimbs, int offset);

	/*
	 * Add a[i] * b[j] to columns[i + j], for i < block_limbs and j < nb, at
	 * least where i + j < ncolumns.  b needs NUMERIC_MAX_LANES zeroes before
	 * it and twice as many after.  Up to NUMERIC_MAX_LANES further columns
	 * may be overwritten.
	 */
	void		(*add_block) (uint64 *columns, int ncolumns,
							  const NumericLimb *a,
							  const NumericLimb *b, int nb);
	int			block_limbs;
} NumericKernel;

/* Values of debug_numeric_kernel */
typedef enum NumericKernelChoice
{
	NUMERIC_KERNEL_AUTO,
	NUMERIC_KERNEL_GENERIC,
	NUMERIC_KERNEL_AVX2,
	NUMERIC_KERNEL_AVX512,
	NUMERIC_KERNEL_NEON,
	NUM_NUMERIC_KERNEL_CHOICES
} NumericKernelChoice;

/* GUC parameter */
extern PGDLLIMPORT int debug_numeric_kernel;

#ifdef USE_NUMERIC_X86
extern PGDLLIMPORT const NumericKernel numeric_kernel_avx2;
extern PGDLLIMPORT const NumericKernel numeric_kernel_avx512;
#endif
#ifdef USE_NUMERIC_NEON
extern PGDLLIMPORT const NumericKernel numeric_kernel_neon;
#endif

extern const NumericKernel *numeric_get_kernel(NumericKernelChoice choice);
extern const NumericKernel *numeric_choose_mul_kernel(const int16 *digits1,
													  int nlimbs1);
extern const NumericKernel *numeric_choose_div_kernel(int divisor_nlimbs,
													  bool exact);
extern bool numeric_simd_divide(const NumericKernel *kernel,
								int64 *dividend, int dividend_nlimbs,
								const int32 *divisor, int divisor_nlimbs,
								int res_nlimbs, double fdivisorinverse);

/*
 * Return the kernel for a product, or NULL to leave it to numeric.c.  digits1
 * is the shorter factor.
 */
static inline const NumericKernel *
numeric_mul_kernel(const int16 *digits1, int nlimbs1, int nlimbs2)
{
	if (nlimbs1 + nlimbs2 < NUMERIC_MUL_MIN_LIMBS &&
		debug_numeric_kernel == NUMERIC_KERNEL_AUTO)
		return NULL;
	return numeric_choose_mul_kernel(digits1, nlimbs1);
}

/*
 * Return the kernel for a quotient, or NULL to leave it to numeric.c.
 */
static inline const NumericKernel *
numeric_div_kernel(int divisor_nlimbs, bool exact)
{
	if (divisor_nlimbs < NUMERIC_DIV_MIN_LIMBS &&
		debug_numeric_kernel == NUMERIC_KERNEL_AUTO)
		return NULL;
	return numeric_choose_div_kernel(divisor_nlimbs, exact);
}

#endif							/* NUMERIC_SIMD_H */
