/*-------------------------------------------------------------------------
 *
 * numeric_avx2.c
 *	  Numeric kernel for x86-64 processors with AVX2.
 *
 * numeric_simd_template.h says what each function must do.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_avx2.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/numeric_simd.h"

#ifdef USE_NUMERIC_X86

#include <immintrin.h>

#define LANES 4
#define KERNEL_TARGET pg_attribute_target("avx2")

typedef __m256i LimbVector;
typedef __m256i ColumnVector;

KERNEL_TARGET
static inline LimbVector
limbs_load(const NumericLimb *p)
{
	/* gcc would repeat an ordinary load for each use of its result. */
	return _mm256_lddqu_si256((const __m256i *) p);
}

KERNEL_TARGET
static inline void
limbs_store(NumericLimb *p, LimbVector v)
{
	_mm256_storeu_si256((__m256i *) p, v);
}

KERNEL_TARGET
static inline LimbVector
limbs_broadcast(NumericLimb x)
{
	return _mm256_set1_epi64x(x);
}

KERNEL_TARGET
static inline LimbVector
limbs_sub(LimbVector v, LimbVector w)
{
	return _mm256_sub_epi64(v, w);
}

KERNEL_TARGET
static inline LimbVector
limbs_max(LimbVector v, LimbVector w)
{
	return _mm256_max_epi32(v, w);
}

KERNEL_TARGET
static inline bool
limbs_contain(LimbVector v, NumericLimb x)
{
	return _mm256_movemask_epi8(_mm256_cmpeq_epi64(v, limbs_broadcast(x))) != 0;
}

KERNEL_TARGET
static inline LimbVector
limbs_from_digits(const int16 *p)
{
	__m128i		digits = _mm_loadu_si128((const __m128i *) p);
	__m128i		weights = _mm_set1_epi32(1 << 16 | NUMERIC_DIGIT_BASE);

	return _mm256_cvtepu32_epi64(_mm_madd_epi16(digits, weights));
}

KERNEL_TARGET
static inline void
digits_store(int16 *p, LimbVector v, LimbVector w)
{
	__m256i		pairs = _mm256_or_si256(v, _mm256_slli_epi64(w, 16));

	pairs = _mm256_permutevar8x32_epi32(pairs, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
	_mm_storeu_si128((__m128i *) p, _mm256_castsi256_si128(pairs));
}

KERNEL_TARGET
static inline ColumnVector
columns_load(const uint64 *p)
{
	return _mm256_loadu_si256((const __m256i *) p);
}

KERNEL_TARGET
static inline void
columns_store(uint64 *p, ColumnVector c)
{
	_mm256_storeu_si256((__m256i *) p, c);
}

KERNEL_TARGET
static inline ColumnVector
columns_zero(void)
{
	return _mm256_setzero_si256();
}

KERNEL_TARGET
static inline ColumnVector
columns_add(ColumnVector c, ColumnVector d)
{
	return _mm256_add_epi64(c, d);
}

KERNEL_TARGET
static inline ColumnVector
columns_shift_left(ColumnVector c, int n)
{
	return _mm256_slli_epi64(c, n);
}

KERNEL_TARGET
static inline ColumnVector
columns_shift_right(ColumnVector c, int n)
{
	return _mm256_srli_epi64(c, n);
}

KERNEL_TARGET
static inline ColumnVector
columns_muladd(ColumnVector c, LimbVector v, LimbVector w)
{
	return _mm256_add_epi64(c, _mm256_mul_epi32(v, w));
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
	/* Replace c[0] with d[0], then rotate. */
	return _mm256_permute4x64_epi64(_mm256_blend_epi32(c, d, 0x03), _MM_SHUFFLE(0, 3, 2, 1));
}

#include "numeric_simd_template.h"

const NumericKernel numeric_kernel_avx2 = {
	.multiply = kernel_multiply,
	.add_block = kernel_add_block,
	.block_limbs = 2 * LANES,
};

#endif							/* USE_NUMERIC_X86 */
