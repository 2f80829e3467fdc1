# src/test/modules/test_threads/Makefile

PGFILEDESC = "test_threads - test code for the threaded server"

MODULES = test_threads test_threads_faults test_threads_heap test_threads_hooks \
	test_threads_mappings test_threads_memory test_threads_replies \
	test_threads_orphan test_threads_restart test_threads_scale \
	test_threads_seccomp test_threads_stale test_threads_syslog \
	test_threads_unmarked

EXTENSION = test_threads
DATA = test_threads--1.0.sql

TAP_TESTS = 1

EXTRA_INSTALL = contrib/amcheck contrib/file_fdw \
	contrib/postgres_fdw src/test/modules/injection_points

export enable_injection_points

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_threads
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
