/*-------------------------------------------------------------------------
 *
 * thread_gettext.h
 *	  Translated messages in each thread's own encoding.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/mb/thread_gettext.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_GETTEXT_H
#define THREAD_GETTEXT_H

extern void InitGettextForThreads(void);
extern void SetThreadMessageCodeset(const char *codeset);

#endif							/* THREAD_GETTEXT_H */
