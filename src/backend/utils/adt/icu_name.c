/*-------------------------------------------------------------------------
 *
 * icu_name.c
 *	  Limiting the names of locales that ICU sees.
 *
 * ICU accepts nearly any name, and falls back on a locale that it has.  It
 * remembers each name that it has tried, less its keywords, until the process
 * ends, and any role that can create a collation can have it try new ones.
 *
 * A threaded server gives ICU the names that ICU lists, and a limited number of
 * others, which is enough for ordinary use.  For the rest, a helper process finds
 * out where ICU ends up, and the server asks for that locale.  We do not imitate
 * the rules, since they change between releases, and an index that was built in
 * one order must never be searched in another.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/icu_name.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/icu_name.h"

#ifdef USE_ICU_HELPER

#include <pthread.h>
#include <unicode/ubrk.h>
#include <unicode/ucol.h>
#include <unicode/uloc.h>
#include <unistd.h>

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "postmaster/helper_process.h"
#include "utils/memutils.h"

/* Each costs a few kilobytes at most. */
#define MAX_ADMITTED	64

/* The base names that ICU has been given, protected by admitted_lock */
static pg_global char admitted[MAX_ADMITTED][ULOC_FULLNAME_CAPACITY];
static pg_global int nadmitted;
static pg_global pthread_mutex_t admitted_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct IcuName
{
	IcuService	service;
	char	   *name;
	char	   *resolved;		/* NULL if ICU can have the name itself */
} IcuName;

/* What this session has resolved, in TopMemoryContext */
static session_local List *session_names;

/*
 * Return a name in ICU's own form, palloc'd, and find where its keywords start.
 */
static char *
parse_name(const char *name, char **keywords, UErrorCode *status)
{
	UErrorCode	ignored = U_ZERO_ERROR;
	int32_t		size = uloc_getName(name, NULL, 0, &ignored) + 1;
	char	   *parsed = palloc0(size + 1);

	uloc_getName(name, parsed, size, status);
	*keywords = strchr(parsed, '@');
	if (*keywords == NULL || strchr(*keywords, '=') == NULL)
		*keywords = parsed + strlen(parsed);
	return parsed;
}

/*
 * Is a base name among those that ICU lists?
 */
static bool
is_listed(const char *base)
{
	for (int32_t i = uloc_countAvailable() - 1; i >= 0; i--)
	{
		if (strcmp(base, uloc_getAvailable(i)) == 0)
			return true;
	}
	return base[0] == '\0' || strcmp(base, "und") == 0 || strcmp(base, "root") == 0;
}

/*
 * May ICU be given a base name?  Counts it against the limit if need be.
 */
static bool
admit(const char *base)
{
	bool		result = false;

	if (strlen(base) >= sizeof(admitted[0]))
		return false;

	pthread_mutex_lock(&admitted_lock);
	for (int i = 0; i < nadmitted && !result; i++)
		result = (strcmp(admitted[i], base) == 0);
	if (!result)
	{
		/* ICU's list is long, so a few of its names are kept here for speed. */
		result = is_listed(base);
		if (nadmitted < (result ? MAX_ADMITTED / 4 : MAX_ADMITTED))
		{
			strcpy(admitted[nadmitted++], base);
			result = true;
		}
	}
	pthread_mutex_unlock(&admitted_lock);
	return result;
}

/*
 * Do two collators have the same data and settings?
 */
static bool
same_collator(const UCollator *a, const UCollator *b)
{
	UErrorCode	status = U_ZERO_ERROR;
	int32_t		size = ucol_cloneBinary(a, NULL, 0, &status);
	uint8	   *image_a = palloc0(size);
	uint8	   *image_b = palloc0(size);

	status = U_ZERO_ERROR;
	return ucol_cloneBinary(a, image_a, size, &status) == size &&
		ucol_cloneBinary(b, image_b, size, &status) == size &&
		U_SUCCESS(status) && memcmp(image_a, image_b, size) == 0;
}

/*
 * Return the name of the collator that ICU opens for a name, with its keywords.
 */
static char *
find_collator(const char *name, UErrorCode *status)
{
	UCollator  *wanted = ucol_open(name, status);
	const char *valid = ucol_getLocaleByType(wanted, ULOC_VALID_LOCALE, status);
	char	   *keywords;
	char	   *resolved;
	UCollator  *found;

	(void) parse_name(name, &keywords, status);
	if (U_FAILURE(*status))
		return NULL;
	resolved = psprintf("%.*s%s", (int) strcspn(valid, "@"), valid, keywords);

	/* Better an error than the wrong order. */
	found = ucol_open(resolved, status);
	if (U_SUCCESS(*status) && !same_collator(wanted, found))
		*status = U_UNSUPPORTED_ERROR;
	return resolved;
}

/*
 * Answer one request of the backend at the other end of standard input.
 *
 * A request has the service, the backend's release of ICU, and the name.  The
 * reply has the service, ICU's status, and the name to use.
 */
void
IcuHelperMain(void)
{
	UErrorCode	status = U_ZERO_ERROR;
	HelperMessage *request;
	const char *resolved;

	/* The installation may have been upgraded under the server. */
	if (!AttachToBackend() || (request = ReceiveHelperMessage()) == NULL ||
		request->value != U_ICU_VERSION_MAJOR_NUM)
		_exit(1);

	if (request->type == ICU_COLLATION)
		resolved = find_collator(request->string, &status);
	else
	{
		UBreakIterator *iterator = ubrk_open(UBRK_WORD, request->string, NULL, 0, &status);

		resolved = iterator ? ubrk_getLocaleByType(iterator, ULOC_VALID_LOCALE, &status) : NULL;
	}
	SendHelperMessage(request->type, status, resolved);
	_exit(0);
}

/*
 * Have a helper resolve a name, and return its palloc'd reply.
 */
static HelperMessage *
ask_helper(IcuService service, const char *name)
{
	HelperMessage *volatile reply = NULL;

	if (!StartHelperProcess(ICU_HELPER_OPTION))
		ereport(ERROR,
				errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not start ICU helper process: %m"));
	PG_TRY();
	{
		SendHelperMessage(service, U_ICU_VERSION_MAJOR_NUM, name);
		reply = ReceiveHelperMessage();
	}
	PG_FINALLY();
	{
		StopHelperProcess();
	}
	PG_END_TRY();

	if (reply == NULL)
	{
		/* The signal that ended the helper may have been ours. */
		CHECK_FOR_INTERRUPTS();
		ereport(ERROR,
				errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("ICU helper process exited unexpectedly"));
	}
	return reply;
}

/*
 * Return the name to open a service of ICU with, in place of the given one.  In
 * ordinary use that is the same pointer; otherwise it lasts for the session.
 *
 * If ICU refuses the name, sets *status, which makes the next call of ICU do
 * nothing.  A failure of the helper is an error.
 */
const char *
ResolveIcuName(IcuService service, const char *name, UErrorCode *status)
{
	UErrorCode	parse_status = U_ZERO_ERROR;
	HelperMessage *reply = NULL;
	MemoryContext oldcontext;
	IcuName    *entry;
	char	   *base;
	char	   *keywords;

	if (!IsThreadedServer)
		return name;

	foreach_ptr(IcuName, known, session_names)
	{
		if (known->service == service && strcmp(known->name, name) == 0)
			return known->resolved ? known->resolved : name;
	}

	base = parse_name(name, &keywords, &parse_status);
	*keywords = '\0';
	if (U_FAILURE(parse_status) || !admit(base))
		reply = ask_helper(service, name);
	pfree(base);

	if (reply != NULL && U_FAILURE(reply->value))
	{
		*status = (UErrorCode) reply->value;
		return name;
	}

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	entry = palloc_object(IcuName);
	entry->service = service;
	entry->name = pstrdup(name);
	entry->resolved = reply ? pstrdup(reply->string) : NULL;
	session_names = lappend(session_names, entry);
	MemoryContextSwitchTo(oldcontext);

	return entry->resolved ? entry->resolved : name;
}

#endif							/* USE_ICU_HELPER */
