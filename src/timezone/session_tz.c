/*-------------------------------------------------------------------------
 *
 * session_tz.c
 *	  Stand-ins for the functions of libc that depend on the time zone.
 *
 * libc has one zone for the process, which it takes from the variable TZ.  Once a
 * session has given TZ another value in its own environment, these functions use
 * our code instead, with the system's data.  They have nothing to do with the
 * TimeZone parameter.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/timezone/session_tz.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <ctype.h>
#include <locale.h>

#include "datatype/timestamp.h"
#include "pgtz.h"
#include "postmaster/session_process.h"

/* Where glibc looks if TZ or TZDIR is not set */
#define DEFAULT_ZONE_FILE		"/etc/localtime"
#define DEFAULT_ZONE_DIRECTORY	"/usr/share/zoneinfo"

/* How far mktime() looks for a time with or without daylight saving */
#define DST_SEARCH_STEP		(6 * SECS_PER_DAY)
#define DST_SEARCH_LIMIT	(7 * SECS_PER_YEAR)

/* A zone stays loaded, since the results of localtime() point into it. */
typedef struct SessionZone
{
	struct SessionZone *next;
	pg_tz		tz;
	char		setting[FLEXIBLE_ARRAY_MEMBER];
} SessionZone;

/*
 * Read the zone that a value of TZ describes: a file, or else POSIX's rules.  As
 * in glibc, any other value is a name for UTC.
 */
static void
load_zone(const char *setting, const char *directory, struct state *state)
{
	char		path[MAXPGPATH];
	char		name[TZ_STRLEN_MAX + 1];
	int			length = 0;

	if (setting[0] == ':')
		setting++;

	if (setting[0] == '/')
		strlcpy(path, setting, sizeof(path));
	else
		snprintf(path, sizeof(path), "%s/%s", directory, setting);
	if (tzload(path, NULL, state, true) == 0)
		return;

	memset(state, 0, sizeof(struct state));
	if (tzparse(setting, state, false))
		return;

	strlcpy(name, setting[0] ? setting : "UTC", sizeof(name));
	while (isalpha((unsigned char) name[length]))
		length++;
	name[length] = '\0';
	memset(state, 0, sizeof(struct state));
	(void) tzparse(name, state, true);
}

/*
 * Make the zone in force the one that the session's TZ names.  Returns false with
 * errno set if out of memory.
 */
static bool
select_zone(SessionProcess *process)
{
	const char *ours = session_getenv("TZ");
	const char *servers = getenv("TZ");
	const char *directory = session_getenv("TZDIR");
	SessionZone *zone = NULL;
	bool		differs;

	ours = ours ? ours : DEFAULT_ZONE_FILE;
	differs = strcmp(ours, servers ? servers : DEFAULT_ZONE_FILE) != 0;

	pthread_mutex_lock(&process->lock);
	if (differs)
	{
		zone = process->zones;
		while (zone && strcmp(zone->setting, ours) != 0)
			zone = zone->next;

		if (zone == NULL &&
			(zone = calloc(1, offsetof(SessionZone, setting) + strlen(ours) + 1)) != NULL)
		{
			strcpy(zone->setting, ours);
			load_zone(ours, directory && directory[0] == '/' ? directory : DEFAULT_ZONE_DIRECTORY,
					  &zone->tz.state);
			zone->next = process->zones;
			process->zones = zone;
		}
	}
	process->zone = zone;
	pthread_mutex_unlock(&process->lock);

	return zone != NULL || !differs;
}

/*
 * Find the caller's zone, after doing what tzset() does if "reread" is true.  It
 * is NULL if libc's will do.  Returns false with errno set if out of memory.
 */
static bool
find_zone(bool reread, const pg_tz **tz)
{
	SessionProcess *process = MySessionProcess;

	*tz = NULL;
	if (process == NULL || !ThreadHasSession())
		return true;
	if (reread && !select_zone(process))
		return false;

	pthread_mutex_lock(&process->lock);
	if (process->zone)
		*tz = &process->zone->tz;
	pthread_mutex_unlock(&process->lock);
	return true;
}

/*
 * Free the zones of a session that has no threads left.
 */
void
FreeSessionZones(SessionProcess *process)
{
	while (process->zones)
	{
		SessionZone *zone = process->zones;

		process->zones = zone->next;
		free(zone);
	}
}

void
session_tzset(void)
{
	const pg_tz *tz;

	if (find_zone(true, &tz) && tz == NULL)
		tzset();
}

/*
 * The latest name for a zone's standard or daylight-saving time.  The former
 * stands in for the latter if that has never been observed.
 */
static const char *
zone_name(const pg_tz *tz, bool daylight)
{
	const struct state *state = &tz->state;

	for (int i = state->timecnt - 1; i >= 0; i--)
	{
		const struct ttinfo *type = &state->ttis[state->types[i]];

		if (type->tt_isdst == daylight)
			return &state->chars[type->tt_desigidx];
	}
	return daylight ? zone_name(tz, false) :
		&state->chars[state->ttis[state->defaulttype].tt_desigidx];
}

/*
 * The session's counterpart of tzname[daylight]
 */
const char *
SessionZoneName(bool daylight)
{
	const pg_tz *tz;

	return find_zone(false, &tz) && tz ? zone_name(tz, daylight) : tzname[daylight];
}

/*
 * localtime_r() in the given zone
 */
static struct tm *
break_down(pg_time_t time, const pg_tz *tz, struct tm *tm)
{
	const struct pg_tm *local = pg_localtime(&time, tz);

	if (local == NULL)
	{
		errno = EOVERFLOW;
		return NULL;
	}
	tm->tm_sec = local->tm_sec;
	tm->tm_min = local->tm_min;
	tm->tm_hour = local->tm_hour;
	tm->tm_mday = local->tm_mday;
	tm->tm_mon = local->tm_mon;
	tm->tm_year = local->tm_year;
	tm->tm_wday = local->tm_wday;
	tm->tm_yday = local->tm_yday;
	tm->tm_isdst = local->tm_isdst;
	tm->tm_gmtoff = local->tm_gmtoff;
	tm->tm_zone = local->tm_zone;
	return tm;
}

/*
 * As in glibc, this alone does not notice a change of TZ by itself.
 */
struct tm  *
session_localtime_r(const time_t *time, struct tm *tm)
{
	const pg_tz *tz;

	return find_zone(false, &tz) && tz ? break_down(*time, tz, tm) : localtime_r(time, tm);
}

struct tm  *
session_localtime(const time_t *time)
{
	static session_local struct tm result;

	session_tzset();
	return session_localtime_r(time, &result);
}

char *
session_ctime_r(const time_t *time, char *buffer)
{
	struct tm	tm;

	return session_localtime_r(time, &tm) ? asctime_r(&tm, buffer) : NULL;
}

/*
 * Find the offset from UTC by which to take a local time, which is given as if
 * it were UTC.  "isdst" is as for mktime().  Returns false if out of range.
 */
static bool
find_offset(pg_time_t local, int isdst, const pg_tz *tz, long *offset)
{
	struct tm	before;
	struct tm	after;
	struct tm	tm;
	const struct tm *best = &before;

	if (!break_down(local - SECS_PER_DAY, tz, &before) ||
		!break_down(local + SECS_PER_DAY, tz, &after))
		return false;

	/* A time that is repeated or skipped goes by the earlier offset. */
	if (break_down(local - before.tm_gmtoff, tz, &tm) && tm.tm_gmtoff != before.tm_gmtoff &&
		break_down(local - after.tm_gmtoff, tz, &tm) && tm.tm_gmtoff == after.tm_gmtoff)
		best = &after;

	*offset = best->tm_gmtoff;
	if (isdst < 0 || (isdst > 0) == best->tm_isdst)
		return true;

	/* The caller insists on the other kind of time; take the nearest. */
	for (pg_time_t distance = SECS_PER_DAY; distance < DST_SEARCH_LIMIT; distance += DST_SEARCH_STEP)
	{
		if ((break_down(local - distance, tz, &tm) && tm.tm_isdst != best->tm_isdst) ||
			(break_down(local + distance, tz, &tm) && tm.tm_isdst != best->tm_isdst))
		{
			*offset = tm.tm_gmtoff;
			return true;
		}
	}
	*offset += isdst > 0 ? SECS_PER_HOUR : -SECS_PER_HOUR;
	return true;
}

time_t
session_mktime(struct tm *tm)
{
	struct tm	normalized = *tm;
	const pg_tz *tz;
	pg_time_t	local;
	long		offset;

	if (!find_zone(true, &tz))
		return -1;
	if (tz == NULL)
		return mktime(tm);

	/* -1 is also a valid time, but only success sets the day of the week. */
	normalized.tm_wday = -1;
	local = timegm(&normalized);

	if (normalized.tm_wday < 0 ||
		!find_offset(local, tm->tm_isdst, tz, &offset) ||
		!break_down(local - offset, tz, tm))
		return -1;
	return local - offset;
}

/* These two handle a string whose characters are "width" bytes wide. */
static wchar_t
get_char(const void *string, size_t width, size_t i)
{
	return width == 1 ? ((const char *) string)[i] : ((const wchar_t *) string)[i];
}

static void
put_char(void *string, size_t width, size_t i, wchar_t c)
{
	if (width == 1)
		((char *) string)[i] = (char) c;
	else
		((wchar_t *) string)[i] = c;
}

/*
 * Make the arguments of strftime() independent of libc's zone, which it uses for
 * %s, and for %Z if the time has no name for it.  Adjusts *tm, and returns a
 * format for the caller to free(), or NULL if out of memory.
 */
static void *
prepare_format(const void *format, size_t width, struct tm *tm)
{
	char		seconds[sizeof("-9223372036854775808")] = "";
	const pg_tz *tz;
	size_t		length = 0;
	void	   *result;

	if (!find_zone(true, &tz))
		return NULL;
	if (tz)
	{
		struct tm	copy = *tm;

		snprintf(seconds, sizeof(seconds), INT64_FORMAT, (int64) session_mktime(&copy));
		if (tm->tm_isdst >= 0 && (tm->tm_zone == NULL || tm->tm_zone[0] == '\0'))
			tm->tm_zone = zone_name(tz, tm->tm_isdst > 0);
	}

	while (get_char(format, width, length) != 0)
		length++;
	result = calloc(length * sizeof(seconds) + 1, width);

	for (size_t from = 0, to = 0; result && from < length;)
	{
		size_t		last = from;

		/* Find the end of a conversion, past its flags, width and modifier. */
		if (get_char(format, width, from) == '%' && from + 1 < length)
		{
			last++;
			while (last + 1 < length && wcschr(L"_-^#0123456789EO", get_char(format, width, last)))
				last++;
		}

		if (tz && last > from && get_char(format, width, last) == 's')
		{
			for (const char *digit = seconds; *digit; digit++)
				put_char(result, width, to++, *digit);
			from = last + 1;
		}
		while (from <= last)
			put_char(result, width, to++, get_char(format, width, from++));
	}
	return result;
}

size_t
session_strftime(char *buffer, size_t size, const char *format, const struct tm *tm)
{
	struct tm	copy = *tm;
	char	   *prepared = prepare_format(format, sizeof(char), &copy);
	size_t		length = prepared ? strftime(buffer, size, prepared, &copy) : 0;

	free(prepared);
	return length;
}

size_t
session_strftime_l(char *buffer, size_t size, const char *format,
				   const struct tm *tm, locale_t locale)
{
	struct tm	copy = *tm;
	char	   *prepared = prepare_format(format, sizeof(char), &copy);
	size_t		length = prepared ? strftime_l(buffer, size, prepared, &copy, locale) : 0;

	free(prepared);
	return length;
}

size_t
session_wcsftime(wchar_t *buffer, size_t size, const wchar_t *format, const struct tm *tm)
{
	struct tm	copy = *tm;
	wchar_t    *prepared = prepare_format(format, sizeof(wchar_t), &copy);
	size_t		length = prepared ? wcsftime(buffer, size, prepared, &copy) : 0;

	free(prepared);
	return length;
}

#endif							/* USE_THREADED_SERVER */
