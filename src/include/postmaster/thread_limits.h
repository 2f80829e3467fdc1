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

extern void InitThreadLimits(void);
extern int	MakeRoomForThreadDescriptor(int fd);
extern bool AdmitClientThread(const ClientSocket *client_sock);
extern void DiagnoseThreadFailure(size_t stack_size);
extern const char *ThreadFailureDetail(void);

#endif							/* THREAD_LIMITS_H */
