/*-------------------------------------------------------------------------
 *
 * locale_name.h
 *	  Finding the locale that a name stands for, without asking glibc.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/locale_name.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOCALE_NAME_H
#define LOCALE_NAME_H

#ifdef USE_THREADED_SERVER

#include <locale.h>

extern locale_t FindLocale(int category, const char *category_name, const char *name);

#endif

#endif							/* LOCALE_NAME_H */
