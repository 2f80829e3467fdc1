# src/test/modules/test_plans/Makefile

PGFILEDESC = "test_plans - test code for plan templates"

MODULES = test_plans

EXTENSION = test_plans
DATA = test_plans--1.0.sql

TAP_TESTS = 1

EXTRA_INSTALL = contrib/auto_explain contrib/pg_stat_statements

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_plans
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
