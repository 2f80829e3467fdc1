# contrib/pg_lock_stats/Makefile

MODULE_big = pg_lock_stats
OBJS = \
	$(WIN32RES) \
	pg_lock_stats.o
PGFILEDESC = "pg_lock_stats - counters of the lock manager"

EXTENSION = pg_lock_stats
DATA = pg_lock_stats--1.0.sql

TAP_TESTS = 1

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = contrib/pg_lock_stats
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
