/*-------------------------------------------------------------------------
 *
 * compare_kernels.h
 *	  Differential tests of the numeric kernels.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_numeric_simd/compare_kernels.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COMPARE_KERNELS_H
#define COMPARE_KERNELS_H

/*
 * These compare "auto", and each kernel that the processor has, with
 * "generic".  They return the number of cases, or raise an error at the first
 * difference or if a kernel that should run does not.  They leave
 * debug_numeric_kernel changed.
 */
extern int	compare_products(uint64 seed);
extern int	compare_quotients(uint64 seed);

#endif							/* COMPARE_KERNELS_H */
