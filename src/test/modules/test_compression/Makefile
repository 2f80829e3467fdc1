# src/test/modules/test_compression/Makefile

MODULE_big = test_compression
OBJS = \
	$(WIN32RES) \
	test_compression.o

EXTENSION = test_compression
DATA = test_compression--1.0.sql
PGFILEDESC = "test_compression - test code for compression access methods"

REGRESS = methods columns containment drop corruption
ISOLATION = concurrent_drop rewrite_recently_dead
TAP_TESTS = 1

EXTRA_INSTALL = contrib/amcheck contrib/btree_gin contrib/btree_gist \
	contrib/test_decoding

EXTRA_INSTALL += $(shell $(or $(pkg_config_program),false) --exists libbrotlienc libbrotlidec 2>/dev/null && echo contrib/brotli)

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_compression
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif

export with_readline
