/*-------------------------------------------------------------------------
 *
 * standin_lookup.c
 *	  Stand-ins for the functions that look up hosts, services and users.
 *
 * Each of these returns a pointer to a static result.  We call the reentrant
 * form, with a result that belongs to the thread.  As in glibc, each function has
 * its own, which lasts until that function is called again.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_lookup.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <shadow.h>

#include "utils/session_malloc.h"

/* Enough for most entries; it is doubled for the others. */
#define INITIAL_BUFFER_SIZE		1024

typedef struct LookupResult
{
	union
	{
		struct hostent hostent;
		struct netent netent;
		struct servent servent;
		struct protoent protoent;
		struct passwd passwd;
		struct spwd spwd;
		struct group group;
	}			entry;
	size_t		size;
	char		buffer[FLEXIBLE_ARRAY_MEMBER];	/* what the entry points to */
} LookupResult;

/*
 * PG_LOOKUP(name, kind of entry, parameters, arguments of the reentrant form)
 *
 * RESULT stands for the arguments that all of those have.
 */
#define LOOKUPS \
	PG_LOOKUP(gethostbyname, hostent, (const char *a), (a, RESULT(hostent), &h_errno)) \
	PG_LOOKUP(gethostbyname2, hostent, (const char *a, int b), (a, b, RESULT(hostent), &h_errno)) \
	PG_LOOKUP(gethostbyaddr, hostent, (const void *a, socklen_t b, int c), \
			  (a, b, c, RESULT(hostent), &h_errno)) \
	PG_LOOKUP(getnetbyname, netent, (const char *a), (a, RESULT(netent), &h_errno)) \
	PG_LOOKUP(getnetbyaddr, netent, (uint32 a, int b), (a, b, RESULT(netent), &h_errno)) \
	PG_LOOKUP(getservbyname, servent, (const char *a, const char *b), (a, b, RESULT(servent))) \
	PG_LOOKUP(getservbyport, servent, (int a, const char *b), (a, b, RESULT(servent))) \
	PG_LOOKUP(getprotobyname, protoent, (const char *a), (a, RESULT(protoent))) \
	PG_LOOKUP(getprotobynumber, protoent, (int a), (a, RESULT(protoent))) \
	PG_LOOKUP(getpwnam, passwd, (const char *a), (a, RESULT(passwd))) \
	PG_LOOKUP(getpwuid, passwd, (uid_t a), (a, RESULT(passwd))) \
	PG_LOOKUP(getspnam, spwd, (const char *a), (a, RESULT(spwd))) \
	PG_LOOKUP(getgrnam, group, (const char *a), (a, RESULT(group))) \
	PG_LOOKUP(getgrgid, group, (gid_t a), (a, RESULT(group)))

#define RESULT(kind)	&(*result)->entry.kind, (*result)->buffer, (*result)->size, &found

typedef enum LookupFunction
{
#define PG_LOOKUP(name, kind, parameters, arguments) LOOKUP_##name,
	LOOKUPS
#undef PG_LOOKUP
	NUM_LOOKUPS
} LookupFunction;

static session_local LookupResult *lookup_results[NUM_LOOKUPS];

/* Allocate or enlarge a result.  Returns false, with errno set, on failure. */
static bool
enlarge_result(LookupResult **result)
{
	size_t		size = *result ? 2 * (*result)->size : INITIAL_BUFFER_SIZE;
	LookupResult *larger = session_realloc(*result, offsetof(LookupResult, buffer) + size);

	if (larger == NULL)
	{
		h_errno = NETDB_INTERNAL;
		errno = ENOMEM;
		return false;
	}
	larger->size = size;
	*result = larger;
	return true;
}

/* The reentrant forms set errno as well as returning it. */
#define PG_LOOKUP(name, kind, parameters, arguments) \
static struct kind * \
standin_##name parameters \
{ \
	LookupResult **result = &lookup_results[LOOKUP_##name]; \
	struct kind *found = NULL; \
	bool		has_room = *result != NULL || enlarge_result(result); \
\
	while (has_room && name##_r arguments == ERANGE) \
		has_room = enlarge_result(result); \
	return found; \
}
LOOKUPS
#undef PG_LOOKUP

const StandIn LookupStandIns[] = {
#define PG_LOOKUP(name, kind, parameters, arguments) {#name, standin_##name},
	LOOKUPS
#undef PG_LOOKUP
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
