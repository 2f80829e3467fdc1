/*-------------------------------------------------------------------------
 *
 * numeric_simd_template.h
 *	  Multiplication of numerics, in terms of vector operations.
 *
 * The product of limbs a[i] and b[j] belongs to column i + j.  As in
 * mul_var(), the most significant limb comes first, columns are summed in 64
 * bits, and carries are left for later.
 *
 * mul_var() truncates a product by ignoring the columns after some point, and
 * what they would have carried.  To match that, no algorithm here carries
 * before those columns have been cleared.  Until then they may hold anything.
 *
 * The file for an instruction set defines the following, includes this file,
 * and makes a NumericKernel of the resulting kernel_*() functions.
 *
 * 	LANES				number of limbs or columns in a vector
 * 	KERNEL_TARGET		attribute that enables the instruction set
 * 	LimbVector			type for LANES values in the range of an int32
 * 	ColumnVector		type for LANES integers modulo 2^64
 *
 * 	limbs_load(p), limbs_store(p, v), limbs_broadcast(x)
 * 	limbs_sub(v, w)
 * 	limbs_max(v, w)			for values that are not negative
 * 	limbs_contain(v, x)		is any lane equal to x?
 * 	limbs_from_digits(p)	combine the 2 * LANES digits at p into limbs
 * 	digits_store(p, v, w)	store the digits v[0], w[0], v[1], w[1] ...
 *
 * 	columns_load(p), columns_store(p, c), columns_zero()
 * 	columns_add(c, d), columns_shift_left(c, n), columns_shift_right(c, n)
 * 	columns_muladd(c, v, w)	c + v * w
 * 	columns_to_limbs(c)		for values from 0 to PG_INT32_MAX
 * 	columns_advance(c, d)	the vector c[1], ..., c[LANES - 1], d[0]
 *
 * Loads and stores must accept unaligned addresses.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/numeric_simd_template.h
 *
 *-------------------------------------------------------------------------
 */

/* there is deliberately no include guard */

StaticAssertDecl(LANES <= NUMERIC_MAX_LANES, "too many lanes");

/*
 * The indexes of the hottest loops are int64.  With -fwrapv, an int would be
 * widened again on each iteration.
 */

#define WHOLE_VECTORS(n)	((int) TYPEALIGN(LANES, n))

/* Factors of up to this many limbs are worked on in the stack. */
#define STACK_LIMBS			192

/*
 * Each level of Karatsuba's method multiplies differences of the limbs of the
 * level above.  At level n those are within 2^(n - 1) * 10^8 of zero, which
 * must fit in an int32.
 */
#define KARATSUBA_MAX_DEPTH 5

static void add_product(uint64 *columns, int ncolumns,
						const NumericLimb *a, int na,
						const NumericLimb *b, int nb, int depth);

/*
 * Convert the leading digits to nlimbs limbs, padded with zeroes to whole
 * vectors.  The digits may lie at the end of a tuple, so we must not read
 * past them.
 */
KERNEL_TARGET
static inline void
pack_limbs(NumericLimb *limbs, int nlimbs, const int16 *digits, int ndigits)
{
	int			npairs = Min(nlimbs, ndigits / 2);

	limbs_store(limbs + WHOLE_VECTORS(nlimbs) - LANES, limbs_broadcast(0));

	if (npairs >= LANES)
	{
		int			last = npairs - LANES;

		for (int i = 0; i < last; i += LANES)
			limbs_store(limbs + i, limbs_from_digits(digits + 2 * i));
		limbs_store(limbs + last, limbs_from_digits(digits + 2 * last));
	}
	else
	{
		for (int i = 0; i < npairs; i++)
			limbs[i] = digits[2 * i] * NUMERIC_DIGIT_BASE + digits[2 * i + 1];
	}

	if (npairs < nlimbs)
		limbs[npairs] = digits[2 * npairs] * NUMERIC_DIGIT_BASE;
}

/*
 * Add the product of b and the first LANES limbs of a to the first ncolumns
 * columns; or with "two_vectors", of the first 2 * LANES limbs.
 *
 * This is the inner loop.  Limbs of a that are LANES apart need the same
 * vector of b, one iteration apart, so that each load serves two products.
 *
 * b must be padded with zeroes to whole vectors, and by one more vector at
 * each end.
 */
KERNEL_TARGET
static pg_always_inline void
add_rows(uint64 *columns, int ncolumns, const NumericLimb *a,
		 const NumericLimb *b, int nb, bool two_vectors)
{
	LimbVector	first[LANES];
	LimbVector	second[LANES];
	ColumnVector ahead = columns_zero();
	int			end = Min(ncolumns, nb + LANES - 1);
	int64		k;

#pragma GCC unroll 8
	for (int i = 0; i < LANES; i++)
	{
		first[i] = limbs_broadcast(a[i]);
		second[i] = limbs_broadcast(two_vectors ? a[LANES + i] : 0);
	}

	for (k = 0; k < end; k += LANES)
	{
		ColumnVector sum = columns_add(columns_load(columns + k), ahead);

		ahead = columns_zero();
#pragma GCC unroll 8
		for (int i = 0; i < LANES; i++)
		{
			LimbVector	limbs = limbs_load(b + k - i);

			sum = columns_muladd(sum, first[i], limbs);
			if (two_vectors)
				ahead = columns_muladd(ahead, second[i], limbs);
		}
		columns_store(columns + k, sum);
	}

	if (two_vectors && k < ncolumns)
		columns_store(columns + k, columns_add(columns_load(columns + k), ahead));
}

/*
 * Add a * b to the first ncolumns columns, by schoolbook multiplication.  na
 * is a multiple of LANES, and b is padded as for add_rows().
 */
KERNEL_TARGET
static pg_always_inline void
add_schoolbook(uint64 *columns, int ncolumns,
			   const NumericLimb *a, int na, const NumericLimb *b, int nb)
{
	int			i;

	for (i = 0; i + LANES < na; i += 2 * LANES)
		add_rows(columns + i, ncolumns - i, a + i, b, nb, true);
	if (i < na)
		add_rows(columns + i, ncolumns - i, a + i, b, nb, false);
}

/*
 * The same for a b that has no padding, being part of a longer array.  nb is
 * a multiple of LANES too.
 */
KERNEL_TARGET
static pg_noinline void
add_schoolbook_unpadded(uint64 *columns, int ncolumns,
						const NumericLimb *a, int na,
						const NumericLimb *b, int nb)
{
	NumericLimb padded[LANES + STACK_LIMBS + LANES] pg_attribute_aligned(NUMERIC_ALIGNMENT);
	NumericLimb *piece = padded + LANES;

	limbs_store(padded, limbs_broadcast(0));
	for (int i = 0; i < nb; i += STACK_LIMBS)
	{
		int			n = Min(nb - i, STACK_LIMBS);

		for (int j = 0; j < n; j += LANES)
			limbs_store(piece + j, limbs_load(b + i + j));
		limbs_store(piece + n, limbs_broadcast(0));
		add_schoolbook(columns + i, ncolumns - i, a, na, piece, n);
	}
}

KERNEL_TARGET
static inline void
add_to_columns(uint64 *columns, ColumnVector addend)
{
	columns_store(columns, columns_add(columns_load(columns), addend));
}

/*
 * Add all of a * b to the columns, by one level of Karatsuba's method.
 *
 * Split each factor after "half" limbs, into a0 and a1, and b0 and b1.  Then
 * a0 * b1 + a1 * b0 = a0 * b0 + a1 * b1 + (a0 - a1) * (b1 - b0), so three
 * products do for four.  We apply this to the factors as polynomials, without
 * carrying.  The sums may wrap around on the way, but each column ends up
 * just as schoolbook multiplication would leave it.
 */
KERNEL_TARGET
static void
add_karatsuba(uint64 *columns, const NumericLimb *a, int na,
			  const NumericLimb *b, int nb, int half, int depth)
{
	uint64	   *p0;				/* a0 * b0 */
	uint64	   *p1;				/* a1 * b1 */
	NumericLimb *da;			/* a0 - a1 */
	NumericLimb *db;			/* b1 - b0 */
	LimbVector	zero = limbs_broadcast(0);

	Assert(half < na && na <= nb && nb <= 2 * half && 3 * half <= na + nb);

	p0 = palloc_aligned(half * (4 * sizeof(uint64) + 2 * sizeof(NumericLimb)),
						NUMERIC_ALIGNMENT, 0);
	p1 = p0 + 2 * half;
	da = (NumericLimb *) (p1 + 2 * half);
	db = da + half;

	for (int i = 0; i < half; i += LANES)
	{
		LimbVector	a1 = half + i < na ? limbs_load(a + half + i) : zero;
		LimbVector	b1 = half + i < nb ? limbs_load(b + half + i) : zero;

		limbs_store(da + i, limbs_sub(limbs_load(a + i), a1));
		limbs_store(db + i, limbs_sub(b1, limbs_load(b + i)));
	}

	memset(p0, 0, 4 * half * sizeof(uint64));
	add_product(p0, 2 * half, a, half, b, half, depth);
	add_product(p1, 2 * half, a + half, na - half, b + half, nb - half, depth);
	add_product(columns + half, 2 * half, da, half, db, half, depth + 1);

	/* Add p0 at columns 0 and half, and p1 at half and 2 * half. */
	for (int i = 0; i < half; i += LANES)
	{
		ColumnVector head = columns_load(p0 + i);
		ColumnVector middle = columns_add(columns_load(p0 + half + i),
										  columns_load(p1 + i));
		ColumnVector tail = columns_load(p1 + half + i);

		add_to_columns(columns + i, head);
		add_to_columns(columns + half + i, columns_add(head, middle));
		add_to_columns(columns + 2 * half + i, columns_add(middle, tail));
		if (3 * half + i < na + nb)
			add_to_columns(columns + 3 * half + i, tail);
	}

	pfree(p0);
}

/*
 * Add a * b to the first ncolumns columns, by whichever method suits.
 *
 * na and nb are multiples of LANES.  There must be room for na + nb columns,
 * even if fewer are wanted.  depth says how many times add_karatsuba() has
 * taken differences to arrive at these limbs.
 */
KERNEL_TARGET
static void
add_product(uint64 *columns, int ncolumns,
			const NumericLimb *a, int na, const NumericLimb *b, int nb,
			int depth)
{
	int			half;

	if (ncolumns <= 0)
		return;
	na = Min(na, WHOLE_VECTORS(ncolumns));
	nb = Min(nb, WHOLE_VECTORS(ncolumns));
	half = WHOLE_VECTORS(nb / 2);

	if (na > nb)
		add_product(columns, ncolumns, b, nb, a, na, depth);
	else if (na < NUMERIC_KARATSUBA_LIMBS || depth == KARATSUBA_MAX_DEPTH)
		add_schoolbook_unpadded(columns, ncolumns, a, na, b, nb);
	else if (2 * nb >= 3 * na)
	{
		/* Karatsuba's method needs similar lengths, so cut b into pieces. */
		int			i;

		for (i = 0; 2 * (nb - i) >= 3 * na; i += na)
			add_product(columns + i, ncolumns - i, a, na, b + i, na, depth);
		add_product(columns + i, ncolumns - i, a, na, b + i, nb - i, depth);
	}
	else if (ncolumns < nb + na / 2)
	{
		/* Nor can it skip unwanted columns.  With many, try each quarter. */
		add_product(columns, ncolumns, a, half, b, half, depth);
		add_product(columns + half, ncolumns - half,
					a, half, b + half, nb - half, depth);
		add_product(columns + half, ncolumns - half,
					a + half, na - half, b, half, depth);
		add_product(columns + 2 * half, ncolumns - 2 * half,
					a + half, na - half, b + half, nb - half, depth);
	}
	else
		add_karatsuba(columns, a, na, b, nb, half, depth);
}

/*
 * Return (values * multiplier) >> shift, which is how we divide.  The values
 * and the results must fit in limbs.
 */
KERNEL_TARGET
static inline ColumnVector
scale_down(ColumnVector values, int32 multiplier, int shift)
{
	return columns_shift_right(columns_muladd(columns_zero(),
											  columns_to_limbs(values),
											  limbs_broadcast(multiplier)),
							   shift);
}

/*
 * Carry most of each column into the one before it, leaving all below 2^38.
 * *carries holds the carries out of the following vector, and is replaced
 * with those out of this one.
 *
 * A full carry can have 38 bits, too many to multiply.  So we carry a
 * multiple of 2^8, estimated from the top 31 bits of the column.  The
 * multiplier is 2^65 / (2^8 * 10^8), rounded down, so the estimate is never
 * too high, and it is less than 2 too low.  What stays is thus below
 * 2^9 * 10^8, and what arrives is at most 2^64 / 10^8.
 */
KERNEL_TARGET
static inline ColumnVector
carry_roughly(ColumnVector sums, ColumnVector *carries)
{
	ColumnVector estimate = scale_down(columns_shift_right(sums, 33), 1441151880, 32);
	ColumnVector change = columns_muladd(columns_zero(), columns_to_limbs(estimate),
										 limbs_broadcast(-NUMERIC_LIMB_BASE));
	ColumnVector following = *carries;

	*carries = columns_shift_left(estimate, 8);
	sums = columns_add(sums, columns_shift_left(change, 8));
	return columns_add(sums, columns_advance(*carries, following));
}

/*
 * The same for columns below 2^38, leaving them below 10^8 + 2750.
 *
 * These carries are exact.  10^8 is 2^8 * 390625, and the multiplier is
 * 2^49 / 390625, rounded up, which divides any 30-bit number correctly.
 */
KERNEL_TARGET
static inline ColumnVector
carry_exactly(ColumnVector sums, ColumnVector *carries)
{
	ColumnVector following = *carries;

	*carries = scale_down(columns_shift_right(sums, 8), 1441151881, 49);
	sums = columns_muladd(sums, columns_to_limbs(*carries),
						  limbs_broadcast(-NUMERIC_LIMB_BASE));
	return columns_add(sums, columns_advance(*carries, following));
}

/*
 * Make room in n columns for another NUMERIC_TILE_LIMBS products each.  They
 * must be padded with zeroes to whole vectors.
 */
KERNEL_TARGET
static void
reduce_columns(uint64 *columns, int n)
{
	ColumnVector carries = columns_zero();

	for (int64 i = WHOLE_VECTORS(n) - LANES; i >= 0; i -= LANES)
		columns_store(columns + i, carry_roughly(columns_load(columns + i), &carries));
}

/*
 * Propagate all carries through n columns, padded likewise, and store them as
 * two digits each.  The padding is stored too.
 */
KERNEL_TARGET
static inline void
unpack_columns(int16 *digits, const uint64 *columns, int n)
{
	ColumnVector rough_carries = columns_zero();
	ColumnVector exact_carries = columns_zero();
	LimbVector	highest = limbs_broadcast(0);

	for (int64 i = WHOLE_VECTORS(n) - LANES; i >= 0; i -= LANES)
	{
		ColumnVector sums = columns_load(columns + i);
		LimbVector	high;

		sums = carry_roughly(sums, &rough_carries);
		sums = carry_exactly(sums, &exact_carries);

		/* 2^41 / 10^4, rounded up, divides any 27-bit number correctly. */
		high = columns_to_limbs(scale_down(sums, 219902326, 41));
		sums = columns_muladd(sums, high, limbs_broadcast(-NUMERIC_DIGIT_BASE));
		digits_store(digits + 2 * i, high, columns_to_limbs(sums));
		highest = limbs_max(highest, high);
	}

	/*
	 * The last carry may have taken a column to 10^8 or just above, and so
	 * its first digit to 10^4.  That is rare except in runs of nines, where
	 * the carry can travel any distance.
	 */
	if (unlikely(limbs_contain(highest, NUMERIC_DIGIT_BASE)))
	{
		int			carry = 0;

		for (int i = 2 * n - 1; i >= 0; i--)
		{
			int			digit = digits[i] + carry;

			carry = digit >= NUMERIC_DIGIT_BASE;
			digits[i] = (int16) (digit - carry * NUMERIC_DIGIT_BASE);
		}
		Assert(carry == 0);
	}
}

/*
 * See NumericKernel.multiply.
 */
KERNEL_TARGET
static void
kernel_multiply(const int16 *digits1, int ndigits1,
				const int16 *digits2, int ndigits2,
				int16 *res_digits, int res_nlimbs, int offset)
{
	NumericLimb stack_a[STACK_LIMBS] pg_attribute_aligned(NUMERIC_ALIGNMENT);
	NumericLimb stack_b[STACK_LIMBS + 2 * LANES] pg_attribute_aligned(NUMERIC_ALIGNMENT);
	uint64		stack_columns[2 * STACK_LIMBS + 2 * LANES] pg_attribute_aligned(NUMERIC_ALIGNMENT);
	int			ncolumns = res_nlimbs - offset;
	int			nlimbs1 = Min((ndigits1 + 1) / 2, ncolumns);
	int			nlimbs2 = Min((ndigits2 + 1) / 2, ncolumns);
	int			na = WHOLE_VECTORS(nlimbs1);
	int			nb = WHOLE_VECTORS(nlimbs2);
	Size		columns_size = (na + nb + 2 * LANES) * sizeof(uint64);
	NumericLimb *a = stack_a;
	NumericLimb *b = stack_b;
	uint64	   *columns = stack_columns;

	Assert(ndigits1 > 0 && ndigits1 <= ndigits2);
	Assert(offset > 0 && offset <= LANES);
	Assert(ncolumns > 0 && ncolumns < nlimbs1 + nlimbs2);

	if (nb > STACK_LIMBS)
	{
		a = palloc_aligned(na * sizeof(NumericLimb), NUMERIC_ALIGNMENT, 0);
		b = palloc_aligned((nb + 2 * LANES) * sizeof(NumericLimb), NUMERIC_ALIGNMENT, 0);
		columns = palloc_aligned(columns_size, NUMERIC_ALIGNMENT, 0);
	}

	/* b and the columns have a vector of zeroes at each end. */
	b += LANES;
	limbs_store(b - LANES, limbs_broadcast(0));
	limbs_store(b + nb, limbs_broadcast(0));
	pack_limbs(b, nlimbs2, digits2, ndigits2);
	pack_limbs(a, nlimbs1, digits1, ndigits1);
	memset(columns, 0, columns_size);
	columns += LANES;

	if (na < NUMERIC_KARATSUBA_LIMBS)
		add_schoolbook(columns, ncolumns, a, na, b, nlimbs2);
	else
	{
		/* Take a in equal tiles, short enough that no column overflows. */
		int			ntiles = (na - 1) / NUMERIC_TILE_LIMBS + 1;
		int			tile = WHOLE_VECTORS((na - 1) / ntiles + 1);

		for (int i = 0; i < na; i += tile)
		{
			if (i > 0)
			{
				columns_store(columns + ncolumns, columns_zero());
				reduce_columns(columns - offset, res_nlimbs);
			}
			add_product(columns + i, ncolumns - i,
						a + i, Min(tile, na - i), b, nb, 0);
		}
	}

	columns_store(columns + ncolumns, columns_zero());
	unpack_columns(res_digits, columns - offset, res_nlimbs);

	if (nb > STACK_LIMBS)
	{
		pfree(a);
		pfree(b - LANES);
		pfree(columns - LANES);
	}
}

/*
 * See NumericKernel.add_block.  A block is two vectors.
 */
KERNEL_TARGET
static void
kernel_add_block(uint64 *columns, int ncolumns,
				 const NumericLimb *a, const NumericLimb *b, int nb)
{
	add_rows(columns, ncolumns, a, b, nb, true);
}
