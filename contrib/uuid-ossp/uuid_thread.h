/*-------------------------------------------------------------------------
 *
 * uuid_thread.h
 *	  Time-based UUIDs from libuuid in a threaded server.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/uuid-ossp/uuid_thread.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef UUID_THREAD_H
#define UUID_THREAD_H

extern void pg_uuid_generate_time(unsigned char *uuid);

#endif							/* UUID_THREAD_H */
