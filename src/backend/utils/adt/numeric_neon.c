/*-------------------------------------------------------------------------
 *
 * numeric_neon.c
 *	  Numeric kernel for AArch64, where Neon needs no run-time check.
 *
 * numeric_simd_template.h says what each function must do.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_neon.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/numeric_simd.h"

#ifdef USE_NUMERIC_NEON

#include <arm_neon.h>

#define LANES 4
#define KERNEL_TARGET

/* Four limbs fill one register, and their columns two. */
typedef int32x4_t LimbVector;
typedef uint64x2x2_t ColumnVector;

static inline LimbVector
limbs_load(const NumericLimb *p)
{
	return vld1q_s32(p);
}

static inline void
limbs_store(NumericLimb *p, LimbVector v)
{
	vst1q_s32(p, v);
}

static inline LimbVector
limbs_broadcast(NumericLimb x)
{
	return vdupq_n_s32(x);
}

static inline LimbVector
limbs_sub(LimbVector v, LimbVector w)
{
	return vsubq_s32(v, w);
}

static inline LimbVector
limbs_max(LimbVector v, LimbVector w)
{
	return vmaxq_s32(v, w);
}

static inline bool
limbs_contain(LimbVector v, NumericLimb x)
{
	return vmaxvq_u32(vceqq_s32(v, limbs_broadcast(x))) != 0;
}

static inline LimbVector
limbs_from_digits(const int16 *p)
{
	int16x4x2_t digits = vld2_s16(p);

	return vmlal_n_s16(vmovl_s16(digits.val[1]), digits.val[0], NUMERIC_DIGIT_BASE);
}

static inline void
digits_store(int16 *p, LimbVector v, LimbVector w)
{
	int16x4x2_t digits = {{vmovn_s32(v), vmovn_s32(w)}};

	vst2_s16(p, digits);
}

static inline ColumnVector
columns_load(const uint64 *p)
{
	ColumnVector c = {{vld1q_u64(p), vld1q_u64(p + 2)}};

	return c;
}

static inline void
columns_store(uint64 *p, ColumnVector c)
{
	vst1q_u64(p, c.val[0]);
	vst1q_u64(p + 2, c.val[1]);
}

static inline ColumnVector
columns_zero(void)
{
	ColumnVector c = {{vdupq_n_u64(0), vdupq_n_u64(0)}};

	return c;
}

static inline ColumnVector
columns_add(ColumnVector c, ColumnVector d)
{
	c.val[0] = vaddq_u64(c.val[0], d.val[0]);
	c.val[1] = vaddq_u64(c.val[1], d.val[1]);
	return c;
}

static inline ColumnVector
columns_shift_left(ColumnVector c, int n)
{
	c.val[0] = vshlq_u64(c.val[0], vdupq_n_s64(n));
	c.val[1] = vshlq_u64(c.val[1], vdupq_n_s64(n));
	return c;
}

static inline ColumnVector
columns_shift_right(ColumnVector c, int n)
{
	return columns_shift_left(c, -n);
}

static inline ColumnVector
columns_muladd(ColumnVector c, LimbVector v, LimbVector w)
{
	int64x2_t	low = vreinterpretq_s64_u64(c.val[0]);
	int64x2_t	high = vreinterpretq_s64_u64(c.val[1]);

	c.val[0] = vreinterpretq_u64_s64(vmlal_s32(low, vget_low_s32(v), vget_low_s32(w)));
	c.val[1] = vreinterpretq_u64_s64(vmlal_high_s32(high, v, w));
	return c;
}

static inline LimbVector
columns_to_limbs(ColumnVector c)
{
	return vreinterpretq_s32_u32(vmovn_high_u64(vmovn_u64(c.val[0]), c.val[1]));
}

static inline ColumnVector
columns_advance(ColumnVector c, ColumnVector d)
{
	c.val[0] = vextq_u64(c.val[0], c.val[1], 1);
	c.val[1] = vextq_u64(c.val[1], d.val[0], 1);
	return c;
}

#include "numeric_simd_template.h"

const NumericKernel numeric_kernel_neon = {
	.multiply = kernel_multiply,
	.add_block = kernel_add_block,
	.block_limbs = 2 * LANES,
};

#endif							/* USE_NUMERIC_NEON */
