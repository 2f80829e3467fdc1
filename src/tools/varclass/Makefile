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

# A server that can only fork has nothing to share by accident.  If we cannot tell,
# the checks run.
if_threads = @if printf '%s\n' '\#include "c.h"' \
	'\#if defined(USE_THREADED_SERVER)' 'threads VARIABLES_ANNOTATED' \
	'\#else' 'threads false' '\#endif' | \
	$(CPP) $(CPPFLAGS) -P - | grep -v '^\#' | tr -d ' \n' | grep -qE 'threads(false|0)$$'; \
	then echo '$@: this build has no threads'; else echo '$(1)' && $(1); fi

check: check-binaries check-calls check-tap

check-binaries:
	$(call if_threads,$(PERL) $(srcdir)/check_binaries.pl $(top_builddir))

check-calls:
	$(call if_threads,$(PERL) $(srcdir)/check_calls.pl $(top_builddir))

check-tap:
	$(prove_check)

clean distclean:
	rm -rf tmp_check

.PHONY: check-binaries check-calls check-tap
