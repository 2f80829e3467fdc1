/*-------------------------------------------------------------------------
 *
 * dsm_threads.c
 *	  One mapping of each dynamic shared memory segment for all threads.
 *
 * If each thread mapped a segment for itself, each would take page faults and
 * page tables for it, count against vm.max_map_count, and interrupt all cores
 * to unmap it.  Every session attaches to the segments that hold statistics.
 *
 * So the creator's mapping is lent to all who attach, and stays until the
 * segment has been destroyed and they have all detached.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/ipc/dsm_threads.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>

#include "lib/ilist.h"
#include "storage/dsm_threads.h"
#include "utils/sanitizer.h"

/* Handles are random, apart from being even. */
#define NUM_BUCKETS		251

typedef struct SharedMapping
{
	dlist_node	link;			/* in its bucket, until destroyed */
	dsm_handle	handle;
	int			refcount;		/* attachments, plus one until destroyed */
	void	   *address;
	Size		size;
} SharedMapping;

static pg_global pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global dlist_head buckets[NUM_BUCKETS];

/*
 * Get a reference to a segment's mapping: a new one, or to destroy it, the one
 * that its bucket holds.
 */
static SharedMapping *
find_mapping(dsm_handle handle, bool destroy)
{
	SharedMapping *result = NULL;
	dlist_iter	iter;

	pthread_mutex_lock(&mappings_lock);
	dlist_foreach(iter, &buckets[handle % NUM_BUCKETS])
	{
		SharedMapping *mapping = dlist_container(SharedMapping, link, iter.cur);

		if (mapping->handle != handle)
			continue;
		if (destroy)
			dlist_delete(&mapping->link);
		else
			mapping->refcount++;
		result = mapping;
		break;
	}
	pthread_mutex_unlock(&mappings_lock);
	return result;
}

/*
 * Offer a new segment's mapping to others.  If there is no memory for that,
 * returns NULL, and they will make their own.
 */
static SharedMapping *
share_mapping(dsm_handle handle, void *address, Size size)
{
	SharedMapping *mapping = malloc(sizeof(SharedMapping));

	if (mapping == NULL)
		return NULL;
	mapping->handle = handle;
	mapping->refcount = 2;
	mapping->address = address;
	mapping->size = size;
	SanitizerIgnoreRaces(address, size);

	pthread_mutex_lock(&mappings_lock);
	dlist_push_head(&buckets[handle % NUM_BUCKETS], &mapping->link);
	pthread_mutex_unlock(&mappings_lock);
	return mapping;
}

static void
release_mapping(dsm_impl_function impl, SharedMapping *mapping)
{
	void	   *unused = NULL;
	bool		last;

	pthread_mutex_lock(&mappings_lock);
	last = (--mapping->refcount == 0);
	pthread_mutex_unlock(&mappings_lock);

	if (last)
	{
		impl(DSM_OP_DETACH, mapping->handle, 0, &unused,
			 &mapping->address, &mapping->size, WARNING);
		free(mapping);
	}
}

/*
 * dsm_impl_op() in a thread, on top of an implementation that has no use for
 * *impl_private.  We keep the SharedMapping there, if the mapping is shared.
 */
bool
dsm_threads_op(dsm_impl_function impl, dsm_op op, dsm_handle handle, Size request_size,
			   void **impl_private, void **mapped_address, Size *mapped_size,
			   int elevel)
{
	SharedMapping *mapping;

	if (op == DSM_OP_ATTACH && (mapping = find_mapping(handle, false)) != NULL)
	{
		*impl_private = mapping;
		*mapped_address = mapping->address;
		*mapped_size = mapping->size;
		return true;
	}

	if ((op == DSM_OP_DETACH || op == DSM_OP_DESTROY) && *impl_private != NULL)
	{
		mapping = *impl_private;
		*impl_private = *mapped_address = NULL;
		*mapped_size = 0;
		release_mapping(impl, mapping);
	}

	/*
	 * This must come first: once the segment is gone, its handle can be
	 * reused.
	 */
	if (op == DSM_OP_DESTROY && (mapping = find_mapping(handle, true)) != NULL)
		release_mapping(impl, mapping);

	if (!impl(op, handle, request_size, impl_private, mapped_address, mapped_size, elevel))
		return false;

	if (op == DSM_OP_CREATE)
		*impl_private = share_mapping(handle, *mapped_address, *mapped_size);
	return true;
}

#endif							/* USE_THREADED_SERVER */
