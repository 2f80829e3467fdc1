# src/test/modules/test_numeric_simd/Makefile

MODULE_big = test_numeric_simd
OBJS = \
	$(WIN32RES) \
	compare_kernels.o \
	test_numeric_simd.o
PGFILEDESC = "test_numeric_simd - test code for vectorized numeric arithmetic"

EXTENSION = test_numeric_simd
DATA = test_numeric_simd--1.0.sql

REGRESS = test_numeric_simd

EXTRA_CLEAN = compare_standalone

# This includes numeric.c, and so cannot be built with PGXS.
subdir = src/test/modules/test_numeric_simd
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk

compare_kernels.o: CFLAGS += $(CFLAGS_VECTORIZE)

# The same tests as a program; see README.
STANDALONE_SRCS = \
	$(srcdir)/compare_kernels.c \
	$(srcdir)/standalone.c \
	$(wildcard $(top_srcdir)/src/backend/utils/adt/numeric_*.c) \
	$(top_srcdir)/src/common/pg_prng.c

.PHONY: standalone
standalone: | submake-generated-headers
	$(CC) $(CFLAGS) $(CPPFLAGS) -O2 $(CFLAGS_VECTORIZE) -flto $(STANDALONE_FLAGS) $(STANDALONE_SRCS) -lm -o compare_standalone
