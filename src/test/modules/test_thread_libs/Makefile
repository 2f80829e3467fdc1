# src/test/modules/test_thread_libs/Makefile

MODULES = test_thread_libs $(pam_module)
PGFILEDESC = "test_thread_libs - test the use of libraries by threads"

EXTENSION = test_thread_libs
DATA = test_thread_libs--1.0.sql

TAP_TESTS = 1

subdir = src/test/modules/test_thread_libs
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

EXTRA_INSTALL = contrib/dblink contrib/postgres_fdw src/test/modules/test_slru
ifeq ($(with_ssl),openssl)
EXTRA_INSTALL += contrib/pgcrypto
endif
ifeq ($(with_libxml),yes)
EXTRA_INSTALL += contrib/xml2
endif
ifneq ($(with_uuid),no)
EXTRA_INSTALL += contrib/uuid-ossp
endif

ifeq ($(PORTNAME)$(filter -lpam,$(LIBS)),linux-lpam)
pam_module = test_thread_pam
endif

export with_krb_srvnam

include $(top_srcdir)/contrib/contrib-global.mk

test_thread_libs$(DLSUFFIX): override LDFLAGS_SL += $(filter -lxml2,$(LIBS))
test_thread_pam$(DLSUFFIX): override LDFLAGS_SL += -lpam
