/*-------------------------------------------------------------------------
 *
 * session_malloc.h
 *	  malloc() whose blocks are freed when their thread ends.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/session_malloc.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_MALLOC_H
#define SESSION_MALLOC_H

extern void *session_malloc(size_t size);
extern void *session_calloc(size_t count, size_t size);
extern void *session_realloc(void *ptr, size_t size);
extern char *session_strdup(const char *string);
extern void session_free(void *ptr);

extern void RunThreadExitCallbacks(void);
extern void ReleaseThreadMemory(void);

#endif							/* SESSION_MALLOC_H */
