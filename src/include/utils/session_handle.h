/*-------------------------------------------------------------------------
 *
 * session_handle.h
 *	  Objects of libraries that are released when their thread ends.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/session_handle.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_HANDLE_H
#define SESSION_HANDLE_H

extern bool RememberSessionHandle(void *handle, void (*release) (void *handle));
extern void ForgetSessionHandle(const void *handle);
extern void ReleaseSessionHandles(void);

#endif							/* SESSION_HANDLE_H */
