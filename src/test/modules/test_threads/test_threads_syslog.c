/*-------------------------------------------------------------------------
 *
 * test_threads_syslog.c
 *	  A stand-in for the C library's syslog(), for use with LD_PRELOAD.
 *
 * It writes to stderr, so that tests stay out of the machine's log.  Like the
 * original, it has one tag for the whole process, and does not copy it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_syslog.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

/* NOLINTBEGIN(clang-diagnostic-ignored-attributes): gcc's format names */

/* <syslog.h> may define these inline, in terms of the last two. */
extern PGDLLEXPORT void openlog(const char *ident, int option, int facility);
extern PGDLLEXPORT void syslog(int level, const char *fmt,...) pg_attribute_printf(2, 3);
extern PGDLLEXPORT void vsyslog(int level, const char *fmt, va_list args) pg_attribute_printf(2, 0);
extern PGDLLEXPORT void __syslog_chk(int level, int flag, const char *fmt,...) pg_attribute_printf(3, 4);
extern PGDLLEXPORT void __vsyslog_chk(int level, int flag, const char *fmt, va_list args) pg_attribute_printf(3, 0);

/* NOLINTEND(clang-diagnostic-ignored-attributes) */

/* Programs other than the server load this too. */
#undef vsnprintf

static pg_global const char *tag;

void
openlog(const char *ident, int option, int facility)
{
	tag = ident;
}

void
vsyslog(int level, const char *fmt, va_list args)
{
	char		line[1024];

	vsnprintf(line, sizeof(line), fmt, args);
	dprintf(STDERR_FILENO, "syslog %s: %s\n", tag, line);
}

void
syslog(int level, const char *fmt,...)
{
	va_list		args;

	va_start(args, fmt);
	vsyslog(level, fmt, args);
	va_end(args);
}

void
__syslog_chk(int level, int flag, const char *fmt,...)
{
	va_list		args;

	va_start(args, fmt);
	vsyslog(level, fmt, args);
	va_end(args);
}

void
__vsyslog_chk(int level, int flag, const char *fmt, va_list args)
{
	vsyslog(level, fmt, args);
}
