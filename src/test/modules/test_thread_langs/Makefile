# src/test/modules/test_thread_langs/Makefile

TAP_TESTS = 1

EXTRA_INSTALL = src/test/modules/injection_points \
	src/test/modules/test_instances src/test/modules/test_threads

subdir = src/test/modules/test_thread_langs
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

export enable_injection_points with_llvm with_perl with_python with_tcl

include $(top_srcdir)/contrib/contrib-global.mk
