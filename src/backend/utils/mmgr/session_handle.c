/*-------------------------------------------------------------------------
 *
 * session_handle.c
 *	  Objects of libraries that are released when their thread ends.
 *
 * Code that holds a library's object commonly frees it in a PG_FINALLY block,
 * which FATAL skips, or leaves it to process exit.  Remembering the object
 * here covers both cases, without changing who frees it otherwise.
 *
 * This differs from on_thread_exit() in that it can be undone, and never
 * raises an error, so that it may be used in a library's callbacks.  It differs
 * from a resource owner in that the object may outlive transactions.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/session_handle.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/session_handle.h"
#include "utils/session_malloc.h"

typedef struct SessionHandle
{
	slist_node	link;
	void	   *handle;
	void		(*release) (void *handle);
} SessionHandle;

/* Newest first, since those are the ones that come and go */
static session_local slist_head session_handles;

/*
 * Have release(handle) called when this thread ends, unless the handle has
 * been forgotten by then.  The function must not raise an error, nor rely on
 * palloc'd memory.  Does nothing in a process, or for a null handle.
 *
 * Returns false if out of memory.  A caller may ignore that if no more than
 * memory is at stake.
 */
bool
RememberSessionHandle(void *handle, void (*release) (void *handle))
{
	SessionHandle *entry;

	if (!IsChildThread || handle == NULL)
		return true;

	entry = session_malloc(sizeof(SessionHandle));
	if (entry == NULL)
		return false;
	entry->handle = handle;
	entry->release = release;
	slist_push_head(&session_handles, &entry->link);
	return true;
}

/*
 * Call this before freeing a handle that may have been remembered.
 */
void
ForgetSessionHandle(const void *handle)
{
	slist_mutable_iter iter;

	if (handle == NULL)
		return;

	slist_foreach_modify(iter, &session_handles)
	{
		SessionHandle *entry = slist_container(SessionHandle, link, iter.cur);

		if (entry->handle == handle)
		{
			slist_delete_current(&iter);
			session_free(entry);
			return;
		}
	}
}

/*
 * Release what is left at the end of a thread, newest first.
 */
void
ReleaseSessionHandles(void)
{
	while (!slist_is_empty(&session_handles))
	{
		SessionHandle *entry = slist_container(SessionHandle, link,
											   slist_pop_head_node(&session_handles));

		entry->release(entry->handle);
		session_free(entry);
	}
}
