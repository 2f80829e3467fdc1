/*-------------------------------------------------------------------------
 *
 * thread_libc.h
 *	  Thread-safe stand-ins for libc facilities with process-wide state.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/thread_libc.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_LIBC_H
#define THREAD_LIBC_H

/* The argument for getrusage() that means the calling backend */
#ifdef USE_THREADED_SERVER
#define PG_RUSAGE_BACKEND	(IsThreadedServer ? RUSAGE_THREAD : RUSAGE_SELF)
#else
#define PG_RUSAGE_BACKEND	RUSAGE_SELF
#endif

#ifdef USE_THREADED_SERVER
#include <locale.h>

/* glibc refuses the name of a locale that does not fit in this */
#define LIBC_LOCALE_NAME_SIZE	256

/* glibc's own newlocale(), which ours hides */
extern locale_t __newlocale(int category_mask, const char *locale, locale_t base);
#endif

/* One result of getopt(), and the state that it left */
typedef struct ParsedOption
{
	int			flag;
	char	   *arg;
	int			next_index;
} ParsedOption;

extern ParsedOption *pg_parse_options(int argc, char *argv[], const char *optstring);

/* in thread_locale.c */
extern char *pg_setlocale(int category, const char *locale);
extern const char *GetThreadLocaleVariable(int category, char *buffer);
extern bool SetThreadLocaleVariable(int category, const char *name);
extern void ReleaseThreadLocale(void);

extern bool UnshareWorkingDirectory(void);

extern void pg_fflush_all(void);
extern void PrepareExportFile(const char *path, mode_t mode);

extern void thread_syslog(const char *ident, int facility, int level,
						  const char *fmt,...) pg_attribute_printf(4, 5);

#endif							/* THREAD_LIBC_H */
