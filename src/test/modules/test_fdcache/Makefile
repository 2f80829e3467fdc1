# src/test/modules/test_fdcache/Makefile

PGFILEDESC = "test_fdcache - test code for the shared fd cache"

MODULES = test_fdcache

EXTENSION = test_fdcache
DATA = test_fdcache--1.0.sql

TAP_TESTS = 1

EXTRA_INSTALL = contrib/amcheck contrib/pg_buffercache contrib/pg_threads

export enable_injection_points

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_fdcache
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
