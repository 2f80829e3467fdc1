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

extern bool ResolveLocaleName(int category, const char *category_name,
							  const char *name, char *resolved);

#endif							/* LOCALE_NAME_H */
