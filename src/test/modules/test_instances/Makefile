# src/test/modules/test_instances/Makefile

PGFILEDESC = "test_instances - test code for libraries not written for threads"

MODULES = test_instances

TAP_TESTS = 1

EXTRA_INSTALL = contrib/pg_threads src/test/modules/test_threads

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_instances
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
