# contrib/brotli/Makefile

MODULE_big = brotli
OBJS = \
	$(WIN32RES) \
	brotli.o

EXTENSION = brotli
DATA = brotli--1.0.sql
PGFILEDESC = "brotli - Brotli compression method"

PG_CPPFLAGS = $(shell $(or $(pkg_config_program),false) --cflags libbrotlienc libbrotlidec 2>/dev/null)
SHLIB_LINK = $(shell $(or $(pkg_config_program),false) --libs libbrotlienc libbrotlidec 2>/dev/null)

REGRESS = brotli

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = contrib/brotli
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
