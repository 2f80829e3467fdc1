/*-------------------------------------------------------------------------
 *
 * plpy_internal_system.h
 *	  Pull in the few internal declarations of Python's that we need.
 *
 * As with plpython_system.h, this is a file of its own so that it can be marked
 * as a system header, which silences warnings about Python's code.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_internal_system.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLPY_INTERNAL_SYSTEM_H
#define PLPY_INTERNAL_SYSTEM_H

#ifdef HAVE_PRAGMA_GCC_SYSTEM_HEADER
#pragma GCC system_header
#endif

#include "plpython.h"

#if defined(USE_THREADED_SERVER) && !defined(Py_LIMITED_API)
#define Py_BUILD_CORE

/* For _Py_HashSecret, which earlier versions declare in a public header */
#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_pyhash.h>
#endif

/* The releases that need plpy_intern.c, and the struct of an interpreter */
#if (PY_MINOR_VERSION == 12 && PY_MICRO_VERSION < 8) || \
	(PY_MINOR_VERSION == 13 && PY_MICRO_VERSION < 1)
#define PLPY_SHARE_STRINGS 1
#undef _PyGC_FINALIZED			/* a public macro, but an internal function */
#include <internal/pycore_interp.h>
#endif

#undef Py_BUILD_CORE
#endif

#endif							/* PLPY_INTERNAL_SYSTEM_H */
