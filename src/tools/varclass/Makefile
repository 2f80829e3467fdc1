#-------------------------------------------------------------------------
#
# Makefile for src/tools/varclass
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/Makefile
#
#-------------------------------------------------------------------------

# The checks read what has been built, and need no installation.
NO_TEMP_INSTALL = yes

subdir = src/tools/varclass
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global

all:

check: check-binaries check-calls check-tap

check-binaries:
	$(PERL) $(srcdir)/check_binaries.pl $(top_builddir)

check-calls:
	$(PERL) $(srcdir)/check_calls.pl $(top_builddir)

check-tap:
	$(prove_check)

clean distclean:
	rm -rf tmp_check

.PHONY: check-binaries check-calls check-tap
