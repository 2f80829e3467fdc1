/*-------------------------------------------------------------------------
 *
 * standalone.c
 *	  Run the differential tests of the numeric kernels without a server.
 *
 * This makes it quick to run them under an emulator or a sanitizer.  We supply
 * what little the arithmetic needs of the backend, and rely on link-time
 * optimization to discard the rest of numeric.c.  Each palloc() is a malloc()
 * of the same size, so that AddressSanitizer knows its bounds.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_numeric_simd/standalone.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "compare_kernels.h"
#include "utils/numeric_simd.h"

/* We don't link with libpgport. */
#undef printf
#undef fprintf
#undef vfprintf

void
ExceptionalCondition(const char *conditionName, const char *fileName,
					 int lineNumber)
{
	fprintf(stderr, "%s:%d: failed Assert(\"%s\")\n",
			fileName, lineNumber, conditionName);
	abort();
}

void *
palloc_aligned(Size size, Size alignto, int flags)
{
	void	   *pointer;

	if (posix_memalign(&pointer, alignto, size) != 0)
		abort();

	/* Expose any reliance on new memory being zero. */
	return memset(pointer, (flags & MCXT_ALLOC_ZERO) ? 0 : 0x7F, size);
}

void *
palloc(Size size)
{
	return palloc_aligned(size, MAXIMUM_ALIGNOF, 0);
}

void
pfree(void *pointer)
{
	free(pointer);
}

/* Any report is an error, and ends the program. */
bool
errstart(int elevel, const char *domain)
{
	return true;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return true;
}

int
errcode(int sqlerrcode)
{
	return 0;
}

int
errmsg(const char *fmt,...)
{
	return fprintf(stderr, "%s", fmt);
}

int
errmsg_internal(const char *fmt,...)
{
	va_list		args;

	va_start(args, fmt);
	vfprintf(stderr, fmt, args);
	va_end(args);
	return 0;
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	fprintf(stderr, " (%s:%d)\n", filename, lineno);
	exit(1);
}

int
main(int argc, char **argv)
{
	uint64		seed = argc > 1 ? strtou64(argv[1], NULL, 10) : 1;

	printf("kernels:");
	if (numeric_get_kernel(NUMERIC_KERNEL_AVX2) != NULL)
		printf(" avx2");
	if (numeric_get_kernel(NUMERIC_KERNEL_AVX512) != NULL)
		printf(" avx512");
	if (numeric_get_kernel(NUMERIC_KERNEL_NEON) != NULL)
		printf(" neon");
	printf("\n");

	printf("%d products agree\n", compare_products(seed));
	printf("%d quotients agree\n", compare_quotients(seed));
	return 0;
}
