/*-------------------------------------------------------------------------
 *
 * be-gssapi-session.c
 *	  GSSAPI credentials of a backend that may be a thread.
 *
 * A process names its keytab and its credential cache in the environment, and
 * the cache "MEMORY:" is its own.  Threads share both, so one user's session
 * would connect to other servers with the ticket that another had delegated.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/be-gssapi-session.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER
#include <gssapi/gssapi_krb5.h>
#endif

#include "libpq/auth.h"
#include "libpq/be-gssapi-common.h"
#include "libpq/be-gssapi-session.h"
#include "miscadmin.h"
#include "utils/session_handle.h"

static void
release_name(void *handle)
{
	gss_name_t	name = handle;
	OM_uint32	minor;

	(void) gss_release_name(&minor, &name);
}

/*
 * gss_accept_sec_context() for the port's context, which yields the port's
 * name.  A thread uses the configured keytab by way of the port's credential,
 * which socket_close() releases.
 */
OM_uint32
pg_GSS_accept(OM_uint32 *minor, Port *port, gss_buffer_t input,
			  gss_buffer_t output, OM_uint32 *flags, gss_cred_id_t *delegated)
{
	pg_gssinfo *gss = port->gss;
	OM_uint32	major;

	if (IsThreadedServer && gss->cred == GSS_C_NO_CREDENTIAL &&
		pg_krb_server_keyfile != NULL && pg_krb_server_keyfile[0] != '\0')
	{
		gss_key_value_element_desc keytab = {"keytab", pg_krb_server_keyfile};
		gss_key_value_set_desc store = {1, &keytab};

		/* Without a name, it stands for every principal in the keytab. */
		major = gss_acquire_cred_from(minor, GSS_C_NO_NAME, GSS_C_INDEFINITE,
									  GSS_C_NO_OID_SET, GSS_C_ACCEPT, &store,
									  &gss->cred, NULL, NULL);
		if (GSS_ERROR(major))
			return major;
	}

	major = gss_accept_sec_context(minor, &gss->ctx, gss->cred, input,
								   GSS_C_NO_CHANNEL_BINDINGS, &gss->name, NULL,
								   output, flags, NULL, delegated);
	(void) RememberSessionHandle(gss->name, release_name);
	return major;
}

#ifdef USE_THREADED_SERVER

/* This thread's cache, if the context is set */
static session_local krb5_context cache_context;
static session_local krb5_ccache cache;
static session_local char cache_name[64];

static void
destroy_private_cache(void *arg)
{
	if (cache)
		(void) krb5_cc_destroy(cache_context, cache);
	if (cache_context)
		krb5_free_context(cache_context);
}

/*
 * Give this thread a credential cache in memory, as the default for its own
 * GSSAPI calls and those of libpq.  Returns the name.
 *
 * Failure is FATAL, or the session would go on with the server's credentials
 * in place of the client's.
 */
const char *
pg_GSS_use_private_cache(void)
{
	krb5_error_code code;
	OM_uint32	major;
	OM_uint32	minor;

	if (cache)
		return cache_name;

	on_thread_exit(destroy_private_cache, NULL);
	code = krb5_init_context(&cache_context);
	if (code == 0)
		code = krb5_cc_new_unique(cache_context, "MEMORY", NULL, &cache);
	if (code != 0)
		ereport(FATAL,
				errmsg("could not create cache for delegated credentials: error code %d",
					   (int) code));
	snprintf(cache_name, sizeof(cache_name), "MEMORY:%s",
			 krb5_cc_get_name(cache_context, cache));

	major = gss_krb5_ccache_name(&minor, cache_name, NULL);
	if (major != GSS_S_COMPLETE)
	{
		pg_GSS_error("gss_krb5_ccache_name", major, minor);
		ereport(FATAL,
				errmsg("could not select cache for delegated credentials"));
	}
	return cache_name;
}

#endif							/* USE_THREADED_SERVER */
