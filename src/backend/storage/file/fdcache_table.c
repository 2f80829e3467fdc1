/*-------------------------------------------------------------------------
 *
 * fdcache_table.c
 *	  The shared fd cache's map from path to entry.
 *
 * A thread comes here when it opens or closes a VFD, not for each I/O.  An
 * entry lives for as long as it has references.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/fdcache_table.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <search.h>

#include "common/hashfn.h"
#include "storage/fdcache_internal.h"

#define NUM_FD_PARTITIONS	128

typedef struct FdTablePartition
{
	CrowdLock	lock;
	void	   *tree;			/* for tsearch() */
	dlist_head	entries;		/* the same, for walks that drop the lock */
} FdTablePartition;

static pg_global FdTablePartition partitions[NUM_FD_PARTITIONS];

void
FdTableInit(void)
{
	for (int i = 0; i < NUM_FD_PARTITIONS; i++)
	{
		CrowdLockInit(&partitions[i].lock);
		dlist_init(&partitions[i].entries);
	}
}

static int
compare_paths(const void *a, const void *b)
{
	return strcmp(((const FdCacheEntry *) a)->path, ((const FdCacheEntry *) b)->path);
}

/*
 * Add an entry to a locked partition.  Returns NULL if out of memory.
 */
static FdCacheEntry *
add_entry(int number, const char *path)
{
	FdTablePartition *partition = &partitions[number];
	size_t		path_size = strlen(path) + 1;
	FdCacheEntry *entry = calloc(1, sizeof(FdCacheEntry) + path_size);

	if (entry == NULL)
		return NULL;

	entry->path = memcpy(entry + 1, path, path_size);
	if (tsearch(entry, &partition->tree, compare_paths) == NULL)
	{
		free(entry);
		return NULL;
	}
	entry->partition = number;
	dlist_push_tail(&partition->entries, &entry->table_node);

	pg_atomic_init_u32(&entry->fd, FDCACHE_CLOSED);
	pg_atomic_init_u32(&entry->credit, 0);
	pg_atomic_init_u32(&entry->resizes, 0);
	pg_atomic_init_u64(&entry->size, InvalidBlockNumber);
	pg_atomic_init_u32(&entry->sync_errno, 0);
	pg_atomic_init_u32(&entry->sync_failures, 0);
	pg_atomic_init_u32(&entry->sync_failures_handled, 0);
	CrowdLockInit(&entry->open_lock);
	pthread_mutex_init(&entry->sync_lock, NULL);
	return entry;
}

/*
 * Return a reference to a path's entry.  NULL means that there is none, or
 * with "create", that we are out of memory.
 */
FdCacheEntry *
FdTableLookup(const char *path, bool create)
{
	int			number = (int) (hash_bytes((const unsigned char *) path, (int) strlen(path)) %
								NUM_FD_PARTITIONS);
	FdTablePartition *partition = &partitions[number];
	FdCacheEntry key = {.path = path};
	FdCacheEntry **found;
	FdCacheEntry *entry = NULL;

	CrowdLockAcquire(&partition->lock);
	found = tfind(&key, &partition->tree, compare_paths);
	if (found)
		entry = *found;
	else if (create)
		entry = add_entry(number, path);
	if (entry)
		entry->refcount++;
	CrowdLockRelease(&partition->lock);

	return entry;
}

/*
 * Take another reference.  The caller must have one.
 */
void
FdTableRetain(FdCacheEntry *entry)
{
	FdTablePartition *partition = &partitions[entry->partition];

	CrowdLockAcquire(&partition->lock);
	Assert(entry->refcount > 0);
	entry->refcount++;
	CrowdLockRelease(&partition->lock);
}

void
FdTableRelease(FdCacheEntry *entry)
{
	FdTablePartition *partition = &partitions[entry->partition];

	CrowdLockAcquire(&partition->lock);
	Assert(entry->refcount > 0);
	if (--entry->refcount == 0)
	{
		Assert(pg_atomic_read_u32(&entry->fd) == FDCACHE_CLOSED);
		tdelete(entry, &partition->tree, compare_paths);
		dlist_delete(&entry->table_node);
		free(entry);
	}
	CrowdLockRelease(&partition->lock);
}

/*
 * Return a reference to a partition's next entry below a directory, or NULL.
 * The caller's reference keeps "previous" in the list.
 */
static FdCacheEntry *
next_in_directory(FdTablePartition *partition, FdCacheEntry *previous, const char *path)
{
	size_t		length = strlen(path);
	dlist_node *node = previous ? &previous->table_node : &partition->entries.head;
	FdCacheEntry *found = NULL;

	CrowdLockAcquire(&partition->lock);
	while (found == NULL && dlist_has_next(&partition->entries, node))
	{
		FdCacheEntry *entry;

		node = dlist_next_node(&partition->entries, node);
		entry = dlist_container(FdCacheEntry, table_node, node);
		if (strncmp(entry->path, path, length) == 0 && entry->path[length] == '/')
		{
			found = entry;
			found->refcount++;
		}
	}
	CrowdLockRelease(&partition->lock);

	return found;
}

/*
 * Call a function, with no lock held, for each entry below a directory.  It
 * may miss those that are added meanwhile.
 */
void
FdTableVisitDirectory(const char *path, void (*visit) (FdCacheEntry *entry))
{
	for (int i = 0; i < NUM_FD_PARTITIONS; i++)
	{
		FdCacheEntry *entry = next_in_directory(&partitions[i], NULL, path);

		while (entry)
		{
			FdCacheEntry *next = next_in_directory(&partitions[i], entry, path);

			visit(entry);
			FdTableRelease(entry);
			entry = next;
		}
	}
}

#endif							/* USE_THREADED_SERVER */
