/*-------------------------------------------------------------------------
 *
 * standin_libpq.c
 *	  Stand-ins that make an instance's libpq objects end with its thread.
 *
 * A process that exits drops its connections to other servers, and with them
 * its locks there.  libpq-be-fe-session.h sees to that in libraries that are
 * compiled against it; this is for the rest.  The server does not link to libpq,
 * so we treat its objects as opaque, and find its functions at run time.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_libpq.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include "utils/session_handle.h"

/* PG_LIBPQ_MAKER(name, release function, parameters, arguments) */
#define LIBPQ_MAKERS \
	PG_LIBPQ_MAKER(PQconnectStart, release_connection, (void *a), (a)) \
	PG_LIBPQ_MAKER(PQconnectStartParams, release_connection, (void *a, void *b, int c), (a, b, c)) \
	PG_LIBPQ_MAKER(PQconnectdb, release_connection, (void *a), (a)) \
	PG_LIBPQ_MAKER(PQconnectdbParams, release_connection, (void *a, void *b, int c), (a, b, c)) \
	PG_LIBPQ_MAKER(PQsetdbLogin, release_connection, \
				   (void *a, void *b, void *c, void *d, void *e, void *f, void *g), \
				   (a, b, c, d, e, f, g)) \
	PG_LIBPQ_MAKER(PQcancelCreate, standin_PQcancelFinish, (void *a), (a)) \
	PG_LIBPQ_MAKER(PQconndefaults, standin_PQconninfoFree, (void), ()) \
	PG_LIBPQ_MAKER(PQgetResult, standin_PQclear, (void *a), (a)) \
	PG_LIBPQ_MAKER(PQexec, standin_PQclear, (void *a, void *b), (a, b))

#define LIBPQ_RELEASERS \
	PG_LIBPQ_RELEASER(PQfinish) \
	PG_LIBPQ_RELEASER(PQcancelFinish) \
	PG_LIBPQ_RELEASER(PQconninfoFree) \
	PG_LIBPQ_RELEASER(PQclear)

/* libpq's functions.  Threads that race to set them find the same ones. */
typedef struct LibpqFunctions
{
#define PG_LIBPQ_MAKER(name, release, parameters, arguments) pg_atomic_uint64 name;
#define PG_LIBPQ_RELEASER(name) pg_atomic_uint64 name;
	LIBPQ_MAKERS
	LIBPQ_RELEASERS
#undef PG_LIBPQ_MAKER
#undef PG_LIBPQ_RELEASER
	pg_atomic_uint64 PQsetnonblocking;
} LibpqFunctions;

static pg_global LibpqFunctions libpq;

#define REAL(name)	pg_atomic_read_u64(&libpq.name)

#define PG_LIBPQ_RELEASER(name) \
static void \
standin_##name(void *object) \
{ \
	ForgetSessionHandle(object); \
	((void (*) (void *)) REAL(name)) (object); \
}
LIBPQ_RELEASERS
#undef PG_LIBPQ_RELEASER

static void
release_connection(void *connection)
{
	/* Don't wait for a peer that has stopped reading to take our goodbye. */
	(void) ((int (*) (void *, int)) REAL(PQsetnonblocking)) (connection, true);
	standin_PQfinish(connection);
}

/* A connection must not outlive us unnoticed, so then report lack of memory. */
static void *
remember(void *object, void (*release) (void *))
{
	if (RememberSessionHandle(object, release) || release != release_connection)
		return object;
	release(object);
	return NULL;
}

#define PG_LIBPQ_MAKER(name, release, parameters, arguments) \
static void * \
standin_##name parameters \
{ \
	return remember(((void *(*) parameters) REAL(name)) arguments, release); \
}
LIBPQ_MAKERS
#undef PG_LIBPQ_MAKER

const StandIn LibpqStandIns[] = {
#define PG_LIBPQ_MAKER(name, release, parameters, arguments) {#name, standin_##name},
#define PG_LIBPQ_RELEASER(name) {#name, standin_##name},
	LIBPQ_MAKERS
	LIBPQ_RELEASERS
#undef PG_LIBPQ_MAKER
#undef PG_LIBPQ_RELEASER
	{NULL}
};

static void
find_function(pg_atomic_uint64 *function, void *handle, const char *name)
{
	void	   *address = dlsym(RTLD_DEFAULT, name);

	/* A library with a weak reference may lack what others are using. */
	if (address != NULL || (address = dlsym(handle, name)) != NULL)
		pg_atomic_write_u64(function, (uint64) address);
}

/*
 * Find libpq's functions as the linker does for a prototype that calls them.
 */
void
PrepareLibpqStandIns(void *handle)
{
#define PG_LIBPQ_MAKER(name, release, parameters, arguments) find_function(&libpq.name, handle, #name);
#define PG_LIBPQ_RELEASER(name) find_function(&libpq.name, handle, #name);
	LIBPQ_MAKERS
		LIBPQ_RELEASERS
#undef PG_LIBPQ_MAKER
#undef PG_LIBPQ_RELEASER
		find_function(&libpq.PQsetnonblocking, handle, "PQsetnonblocking");
}

#endif							/* USE_LIBRARY_LOADER */
