#-------------------------------------------------------------------------
#
# Makefile--
#    Makefile for utils/template
#
# IDENTIFICATION
#    src/backend/utils/template/Makefile
#
#-------------------------------------------------------------------------

subdir = src/backend/utils/template
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	plan_template.o \
	template_build.o \
	template_cache.o \
	template_query.o \
	template_table.o \
	template_values.o \
	template_verify.o

include $(top_srcdir)/src/backend/common.mk
