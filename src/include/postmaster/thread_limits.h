/*-------------------------------------------------------------------------
 *
 * thread_limits.h
 *	  Refusing a connection before the threads run out of something.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/thread_limits.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_LIMITS_H
#define THREAD_LIMITS_H

#include "libpq/libpq-be.h"
#include "miscadmin.h"

extern void InitThreadLimits(void);
extern int	MakeRoomForThreadDescriptor(int fd);
extern bool AdmitClientThread(const ClientSocket *client_sock);

/* After a failure to launch a thread, in the postmaster */
extern void DiagnoseMemoryFailure(size_t request);
extern void DiagnoseThreadFailure(void);
extern const char *ThreadFailureDetail(void);
extern int	errdetail_thread_failure(BackendType type);

/* In a thread that has got no memory */
extern void ExplainStartupFailure(void);

/* in launch_thread.c */
extern size_t ChildThreadStackSize(void);

/* in thread_capacity.c */
extern void CheckThreadCapacity(void);

#endif							/* THREAD_LIMITS_H */
