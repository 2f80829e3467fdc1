/*-------------------------------------------------------------------------
 *
 * thread_status.c
 *	  What the kernel could tell about a process, but not about a thread.
 *
 * A thread keeps its title and the size of its memory in thread-local
 * variables, and updates them with plain stores, so being watched costs a
 * query nothing.  To let others find the variables, it is on a list from its
 * start to its end.  The list's lock keeps them in existence while they are
 * read, but does not keep them from changing.  As with ps, a reader can
 * therefore see a mix of two successive titles.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/thread_status.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <unistd.h>

#include "lib/ilist.h"
#include "utils/context_malloc.h"
#include "utils/memory_account.h"
#include "utils/thread_status.h"

/* Room for threads that start while a reader allocates its copies */
#define SPARE_COPIES	16

typedef struct PublishedStatus
{
	dlist_node	link;
	pid_t		tid;
	const volatile size_t *context_bytes;
	const volatile char *title;
	MemoryAccount *account;		/* or NULL */
} PublishedStatus;

session_local size_t ContextBytesHeld = 0;

/* Protected by published_lock, under which nothing may raise an error */
static pg_global dclist_head published;
static pg_global pthread_mutex_t published_lock = PTHREAD_MUTEX_INITIALIZER;

static session_local PublishedStatus my_status;
static session_local char my_title[THREAD_TITLE_SIZE];

/*
 * Let other threads read this one's status.  The thread must withdraw it
 * before it ends, unless the process ends with it.
 */
void
PublishThreadStatus(void)
{
	my_status.tid = gettid();
	my_status.context_bytes = &ContextBytesHeld;
	my_status.title = my_title;
	my_status.account = MyMemoryAccount;

	pthread_mutex_lock(&published_lock);
	dclist_push_tail(&published, &my_status.link);
	pthread_mutex_unlock(&published_lock);
}

void
WithdrawThreadStatus(void)
{
	pthread_mutex_lock(&published_lock);
	dclist_delete_from(&published, &my_status.link);
	pthread_mutex_unlock(&published_lock);
}

/*
 * Where ps_status.c keeps this thread's title: THREAD_TITLE_SIZE bytes
 */
char *
ThreadTitleBuffer(void)
{
	return my_title;
}

/*
 * Fill in a zeroed copy.  This races with the owner by design.
 */
__attribute__((no_sanitize("thread")))
static void
copy_status(ThreadStatus *copy, const PublishedStatus *status)
{
	copy->tid = status->tid;
	copy->context_bytes = *status->context_bytes;
	if (status->account != NULL)
		copy->peak_bytes = Max(pg_atomic_read_u64(&status->account->peak), copy->context_bytes);
	for (int i = 0; i < THREAD_TITLE_SIZE - 1; i++)
	{
		copy->title[i] = status->title[i];
		if (copy->title[i] == '\0')
			break;
	}
}

/*
 * Return a palloc'd array with the status of each thread, oldest first, and
 * its length in *count.
 */
ThreadStatus *
CopyThreadStatuses(int *count)
{
	uint32		room = SPARE_COPIES;
	ThreadStatus *copies = palloc0_array(ThreadStatus, room);
	dlist_iter	iter;

	pthread_mutex_lock(&published_lock);
	while (room < dclist_count(&published))
	{
		room = dclist_count(&published) + SPARE_COPIES;
		pthread_mutex_unlock(&published_lock);

		pfree(copies);
		copies = palloc0_array(ThreadStatus, room);
		pthread_mutex_lock(&published_lock);
	}

	*count = 0;
	dclist_foreach(iter, &published)
		copy_status(&copies[(*count)++],
					dclist_container(PublishedStatus, link, iter.cur));
	pthread_mutex_unlock(&published_lock);

	return copies;
}

#endif							/* USE_THREADED_SERVER */
