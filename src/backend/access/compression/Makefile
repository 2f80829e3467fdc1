#-------------------------------------------------------------------------
#
# Makefile--
#    Makefile for access/compression
#
# IDENTIFICATION
#    src/backend/access/compression/Makefile
#
#-------------------------------------------------------------------------

subdir = src/backend/access/compression
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	column_compress.o \
	column_options.o \
	compress_datum.o \
	compress_zlib.o \
	compress_zstd.o \
	compressamapi.o

include $(top_srcdir)/src/backend/common.mk
