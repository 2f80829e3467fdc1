#-------------------------------------------------------------------------
#
# Makefile for src/test/service
#
# Copyright (c) 2026, PostgreSQL Global Development Group
#
# src/test/service/Makefile
#
#-------------------------------------------------------------------------

subdir = src/test/service
top_builddir = ../../..
include $(top_builddir)/src/Makefile.global

export with_ssl

check:
	$(prove_check)

installcheck:
	$(prove_installcheck)

clean distclean:
	rm -rf tmp_check
