/*-------------------------------------------------------------------------
 *
 * thread_status.h
 *	  What the kernel could tell about a process, but not about a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/thread_status.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_STATUS_H
#define THREAD_STATUS_H

#define THREAD_TITLE_SIZE	512

typedef struct ThreadStatus
{
	pid_t		tid;
	size_t		context_bytes;	/* held by its memory contexts */
	char		title[THREAD_TITLE_SIZE];	/* empty until it has one */
	size_t		peak_bytes;		/* by its MemoryAccount, or 0 if it has none */
} ThreadStatus;

/* For the thread itself */
extern void PublishThreadStatus(void);
extern void WithdrawThreadStatus(void);
extern char *ThreadTitleBuffer(void);

/* For any thread */
extern ThreadStatus *CopyThreadStatuses(int *count);

#endif							/* THREAD_STATUS_H */
