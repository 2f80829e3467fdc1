/*-------------------------------------------------------------------------
 *
 * be-gssapi-session.h
 *	  GSSAPI credentials of a backend that may be a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/be-gssapi-session.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BE_GSSAPI_SESSION_H
#define BE_GSSAPI_SESSION_H

#ifdef ENABLE_GSS

#include "libpq/libpq-be.h"
#include "libpq/pg-gssapi.h"

extern OM_uint32 pg_GSS_accept(OM_uint32 *minor, Port *port,
							   gss_buffer_t input, gss_buffer_t output,
							   OM_uint32 *flags, gss_cred_id_t *delegated);
extern const char *pg_GSS_use_private_cache(void);

#endif							/* ENABLE_GSS */

#endif							/* BE_GSSAPI_SESSION_H */
