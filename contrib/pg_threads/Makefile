# contrib/pg_threads/Makefile

MODULE_big = pg_threads
OBJS = \
	$(WIN32RES) \
	pg_fd_cache.o \
	pg_libraries.o \
	pg_threads.o
PGFILEDESC = "pg_threads - title, CPU time, I/O and memory of each backend"

EXTENSION = pg_threads
DATA = pg_threads--1.0.sql pg_threads--1.0--1.1.sql pg_threads--1.1--1.2.sql

TAP_TESTS = 1

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = contrib/pg_threads
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
