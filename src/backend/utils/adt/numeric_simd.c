/*-------------------------------------------------------------------------
 *
 * numeric_simd.c
 *	  Choice of a vectorized kernel for numeric arithmetic.
 *
 * The compiler vectorizes the inner loop of mul_var(), but only with the
 * baseline instruction set, and with a load and a store for each product.  A
 * kernel keeps several limbs (digit pairs) of one factor in registers, and
 * applies them all in one pass over the other.
 *
 * A kernel must give the very digits that numeric.c gives.  That is more than
 * being correct: the transcendental functions use truncated products and
 * approximate quotients, whose last digits depend on the method.  A stored
 * result, in an index for example, must not depend on the choice of kernel.
 *
 * - numeric_simd.c: which kernel to use, if any
 *
 * - numeric_simd_template.h: multiplication, in terms of vector operations
 *
 * - numeric_simd_div.c: the main loop of long division
 *
 * - numeric_avx2.c: the vector operations for AVX2
 *
 * - numeric_avx512.c: the vector operations for AVX-512
 *
 * - numeric_neon.c: the vector operations for Neon
 *
 * src/test/modules/test_numeric_simd compares the kernels with numeric.c.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_simd.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc_hooks.h"
#include "utils/numeric_simd.h"

/* AVX-512 pads operands more than AVX2, and gains only from this length. */
#define AVX512_MIN_LIMBS		24

/* Shorter factors are not worth checking for zeroes. */
#define SPARSE_MIN_LIMBS		32

/* GUC parameter */
int			debug_numeric_kernel = NUMERIC_KERNEL_AUTO;

/*
 * Return the given kernel, or NULL if this build or processor lacks it.
 */
const NumericKernel *
numeric_get_kernel(NumericKernelChoice choice)
{
#ifdef USE_NUMERIC_X86
	if (choice == NUMERIC_KERNEL_AVX2 && __builtin_cpu_supports("avx2"))
		return &numeric_kernel_avx2;
	if (choice == NUMERIC_KERNEL_AVX512 && __builtin_cpu_supports("avx512f"))
		return &numeric_kernel_avx512;
#endif
#ifdef USE_NUMERIC_NEON
	if (choice == NUMERIC_KERNEL_NEON)
		return &numeric_kernel_neon;
#endif
	return NULL;
}

/*
 * Return the fastest kernel for an operand of this length, or NULL if the
 * processor has none.
 */
static inline const NumericKernel *
best_kernel(int nlimbs)
{
#ifdef USE_NUMERIC_X86

	/*
	 * The first processors with AVX-512 lower their clock rate when they use
	 * it, at a cost to everything else.  We don't use VBMI2, but those lack
	 * it.
	 */
	if (nlimbs >= AVX512_MIN_LIMBS && __builtin_cpu_supports("avx512vbmi2"))
		return numeric_get_kernel(NUMERIC_KERNEL_AVX512);
	return numeric_get_kernel(NUMERIC_KERNEL_AVX2);
#else
	return numeric_get_kernel(NUMERIC_KERNEL_NEON);
#endif
}

/*
 * Are nearly all the limbs zero, as in 1.000...0001?  mul_var() skips those,
 * which saves more than a kernel would.
 */
static inline bool
is_sparse(const int16 *digits, int nlimbs)
{
	int			wanted = nlimbs / 8;

	/* The last limb may have only one digit, so ignore it. */
	for (int i = 0; i < nlimbs - 1; i++)
	{
		if ((digits[2 * i] | digits[2 * i + 1]) != 0 && --wanted == 0)
			return false;
	}
	return true;
}

/*
 * The out-of-line part of numeric_mul_kernel()
 */
const NumericKernel *
numeric_choose_mul_kernel(const int16 *digits1, int nlimbs1)
{
	if (debug_numeric_kernel != NUMERIC_KERNEL_AUTO)
		return numeric_get_kernel(debug_numeric_kernel);
	if (nlimbs1 >= SPARSE_MIN_LIMBS && is_sparse(digits1, nlimbs1))
		return NULL;
	return best_kernel(nlimbs1);
}

/*
 * The out-of-line part of numeric_div_kernel()
 */
const NumericKernel *
numeric_choose_div_kernel(int divisor_nlimbs, bool exact)
{
	/*
	 * An approximate quotient depends on how its limbs' estimates are
	 * rounded. Where the compiler is free to fuse a multiplication and an
	 * addition, it may do so in div_var() and not in numeric_simd_divide(),
	 * or the reverse.  Only x86 without FMA is known to be safe from that.
	 */
#if !defined(USE_NUMERIC_X86) || defined(__FMA__) || defined(__FMA4__) || defined(__AVX512F__)
	if (!exact)
		return NULL;
#endif

	if (debug_numeric_kernel != NUMERIC_KERNEL_AUTO)
		return numeric_get_kernel(debug_numeric_kernel);
	return best_kernel(divisor_nlimbs);
}

/*
 * GUC check_hook for debug_numeric_kernel
 */
bool
check_debug_numeric_kernel(int *newval, void **extra, GucSource source)
{
	if (*newval != NUMERIC_KERNEL_AUTO && *newval != NUMERIC_KERNEL_GENERIC &&
		numeric_get_kernel(*newval) == NULL)
	{
		GUC_check_errdetail("This kernel is not supported by this build or processor.");
		return false;
	}
	return true;
}
