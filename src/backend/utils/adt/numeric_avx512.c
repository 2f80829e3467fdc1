/*-------------------------------------------------------------------------
 *
 * numeric_avx512.c
 *	  Numeric kernel for x86-64 processors with AVX-512.
 *
 * numeric_simd_template.h says what each function must do.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_avx512.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/numeric_simd.h"

#ifdef USE_NUMERIC_X86

#include <immintrin.h>

#define LANES 8
#define KERNEL_TARGET pg_attribute_target("avx512f")

#define KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))

typedef __m512i LimbVector;
typedef __m512i ColumnVector;

KERNEL_TARGET
static inline LimbVector
limbs_load(const NumericLimb *p)
{
	LimbVector	v = _mm512_loadu_si512(p);

	/* gcc would otherwise repeat the load for each use of its result. */
	KEEP_IN_REGISTER(v);
	return v;
}

KERNEL_TARGET
static inline void
limbs_store(NumericLimb *p, LimbVector v)
{
	_mm512_storeu_si512(p, v);
}

KERNEL_TARGET
static inline LimbVector
limbs_broadcast(NumericLimb x)
{
	return _mm512_set1_epi64(x);
}

KERNEL_TARGET
static inline LimbVector
limbs_sub(LimbVector v, LimbVector w)
{
	return _mm512_sub_epi64(v, w);
}

KERNEL_TARGET
static inline LimbVector
limbs_max(LimbVector v, LimbVector w)
{
	return _mm512_max_epi64(v, w);
}

KERNEL_TARGET
static inline bool
limbs_contain(LimbVector v, NumericLimb x)
{
	return _mm512_cmpeq_epi64_mask(v, limbs_broadcast(x)) != 0;
}

KERNEL_TARGET
static inline LimbVector
limbs_from_digits(const int16 *p)
{
	__m256i		digits = _mm256_loadu_si256((const __m256i *) p);
	__m256i		weights = _mm256_set1_epi32(1 << 16 | NUMERIC_DIGIT_BASE);

	return _mm512_cvtepu32_epi64(_mm256_madd_epi16(digits, weights));
}

KERNEL_TARGET
static inline void
digits_store(int16 *p, LimbVector v, LimbVector w)
{
	__m512i		pairs = _mm512_or_si512(v, _mm512_slli_epi64(w, 16));

	_mm256_storeu_si256((__m256i *) p, _mm512_cvtepi64_epi32(pairs));
}

KERNEL_TARGET
static inline ColumnVector
columns_load(const uint64 *p)
{
	return _mm512_loadu_si512(p);
}

KERNEL_TARGET
static inline void
columns_store(uint64 *p, ColumnVector c)
{
	_mm512_storeu_si512(p, c);
}

KERNEL_TARGET
static inline ColumnVector
columns_zero(void)
{
	return _mm512_setzero_si512();
}

KERNEL_TARGET
static inline ColumnVector
columns_add(ColumnVector c, ColumnVector d)
{
	return _mm512_add_epi64(c, d);
}

KERNEL_TARGET
static inline ColumnVector
columns_shift_left(ColumnVector c, int n)
{
	return _mm512_slli_epi64(c, n);
}

KERNEL_TARGET
static inline ColumnVector
columns_shift_right(ColumnVector c, int n)
{
	return _mm512_srli_epi64(c, n);
}

KERNEL_TARGET
static inline ColumnVector
columns_muladd(ColumnVector c, LimbVector v, LimbVector w)
{
	return _mm512_add_epi64(c, _mm512_mul_epi32(v, w));
}

KERNEL_TARGET
static inline LimbVector
columns_to_limbs(ColumnVector c)
{
	return c;
}

KERNEL_TARGET
static inline ColumnVector
columns_advance(ColumnVector c, ColumnVector d)
{
	return _mm512_alignr_epi64(d, c, 1);
}

#include "numeric_simd_template.h"

const NumericKernel numeric_kernel_avx512 = {
	.multiply = kernel_multiply,
	.add_block = kernel_add_block,
	.block_limbs = 2 * LANES,
};

#endif							/* USE_NUMERIC_X86 */
