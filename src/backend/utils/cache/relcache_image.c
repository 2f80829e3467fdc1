/*-------------------------------------------------------------------------
 *
 * relcache_image.c
 *	  Relcache init files that threads share, and load an entry at a time.
 *
 * The two init files describe some 150 catalogs and indexes, of which a session
 * uses a few.  So a thread loads only the essential entries at first, and each
 * of the others when it is asked for.  Until then the entry waits in an image of
 * the file, which all threads that read the same bytes have in common.
 *
 * A thread still reads the file when a process would, and compares it with the
 * image.  That takes microseconds, and means that images are never stale and
 * need no invalidation.
 *
 * A waiting entry stands for one that is in the relcache and not in use, and
 * must go when that would: when the thread accepts an invalidation for it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/cache/relcache_image.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/relcache_image.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/transam.h"
#include "common/int.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* Far more than a file has; a larger one is damaged. */
#define MAX_ENTRIES			512
#define MAX_FILE_SIZE		(16 * 1024 * 1024)

typedef struct ImageEntry
{
	Oid			relid;
	uint32		start;
	uint32		end;
} ImageEntry;

/* Only the first two fields change, under images_lock. */
typedef struct InitFileImage
{
	dlist_node	link;			/* in images, newest first */
	int			refcount;

	Oid			database;		/* InvalidOid for the shared file */
	size_t		size;			/* of the file */
	size_t		essentials_size;
	int			nentries;
	ImageEntry	entries[MAX_ENTRIES];	/* those that can wait, by OID */

	/* The file, then another that has only its essential entries */
	char		bytes[FLEXIBLE_ARRAY_MEMBER];
} InitFileImage;

typedef struct AttachedImage
{
	InitFileImage *image;
	bits8		taken[MAX_ENTRIES / BITS_PER_BYTE];
} AttachedImage;

static pg_global pthread_mutex_t images_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global dlist_head images;

/* The newest local and shared image stay pinned, for when no session is left. */
static pg_global InitFileImage *kept[2];

/* For the local and the shared file */
static session_local AttachedImage attached[2];
static session_local bool exit_callback_registered;

/*
 * Step over one of write_item()'s items.  If "copy" is given, the item must
 * have that size.
 */
static bool
read_item(InitFileReader *reader, void *copy, Size size)
{
	Size		len;

	if (ReadInitFile(&len, sizeof(len), reader) != sizeof(len) ||
		len > reader->end - reader->next || (copy != NULL && len != size))
		return false;
	if (copy != NULL)
		memcpy(copy, reader->next, len);
	reader->next += len;
	return true;
}

/*
 * Step over one entry, as write_relcache_init_file() lays it out.
 */
static bool
read_entry(InitFileReader *reader, Oid *relid, bool *essential)
{
	RelationData rel;
	FormData_pg_class form;
	int			nitems;

	if (!read_item(reader, &rel, sizeof(rel)) ||
		!read_item(reader, &form, CLASS_TUPLE_SIZE))
		return false;

	/* Attributes and options; for an index, six more and its columns' options */
	nitems = form.relnatts + 1;
	if (form.relkind == RELKIND_INDEX)
		nitems += 6 + form.relnatts;
	while (nitems-- > 0)
	{
		if (!read_item(reader, NULL, 0))
			return false;
	}

	/* These need more than loading; see RelationCacheInitializePhase3(). */
	*essential = rel.rd_isnailed || !rel.rd_isvalid || !OidIsValid(form.relowner) ||
		form.relhasrules || form.relhastriggers || form.relrowsecurity;
	*relid = rel.rd_id;
	return true;
}

static int
compare_entries(const void *a, const void *b)
{
	return pg_cmp_u32(((const ImageEntry *) a)->relid, ((const ImageEntry *) b)->relid);
}

static bool
index_image(InitFileImage *image)
{
	InitFileReader reader = {NULL, image->bytes, image->bytes + image->size};
	char	   *essentials = image->bytes + image->size;

	/* The magic number, which relcache.c will check */
	image->essentials_size = ReadInitFile(essentials, sizeof(int), &reader);
	image->nentries = 0;

	while (reader.next < reader.end)
	{
		const char *start = reader.next;
		Oid			relid;
		bool		essential;

		if (!read_entry(&reader, &relid, &essential) || image->nentries == MAX_ENTRIES)
			return false;

		if (essential)
		{
			memcpy(essentials + image->essentials_size, start, reader.next - start);
			image->essentials_size += reader.next - start;
		}
		else
			image->entries[image->nentries++] = (ImageEntry)
		{
			relid, start - image->bytes, reader.next - image->bytes
		};
	}
	qsort(image->entries, image->nentries, sizeof(ImageEntry), compare_entries);
	return true;
}

static void
unpin_image(InitFileImage *image)
{
	bool		last;

	pthread_mutex_lock(&images_lock);
	last = (--image->refcount == 0);
	if (last)
		dlist_delete(&image->link);
	pthread_mutex_unlock(&images_lock);

	if (last)
		free(image);
}

static InitFileImage *
make_image(Oid database, const char *bytes, size_t size)
{
	InitFileImage *image = malloc(offsetof(InitFileImage, bytes) + 2 * size);
	InitFileImage *previous;

	if (image == NULL)
		return NULL;
	image->refcount = 2;
	image->database = database;
	image->size = size;
	memcpy(image->bytes, bytes, size);
	if (!index_image(image))
	{
		free(image);
		return NULL;
	}

	pthread_mutex_lock(&images_lock);
	dlist_push_head(&images, &image->link);
	previous = kept[database == InvalidOid];
	kept[database == InvalidOid] = image;
	pthread_mutex_unlock(&images_lock);

	if (previous != NULL)
		unpin_image(previous);
	return image;
}

static InitFileImage *
pin_newest_image(Oid database)
{
	InitFileImage *result = NULL;
	dlist_iter	iter;

	pthread_mutex_lock(&images_lock);
	dlist_foreach(iter, &images)
	{
		InitFileImage *image = dlist_container(InitFileImage, link, iter.cur);

		if (image->database == database)
		{
			image->refcount++;
			result = image;
			break;
		}
	}
	pthread_mutex_unlock(&images_lock);
	return result;
}

static void
detach_at_exit(void *arg)
{
	DetachInitFileImage(false);
	DetachInitFileImage(true);
}

/*
 * Attach to an image of an open init file, and set up *essentials to read it
 * as if it had no other entries.
 *
 * Returns false, leaving the file as it was, if it is damaged or memory is short.
 */
bool
AttachInitFileImage(FILE *file, bool shared, InitFileReader *essentials)
{
	Oid			database = shared ? InvalidOid : MyDatabaseId;
	InitFileImage *image = NULL;
	struct stat st;
	char	   *bytes;

	Assert(attached[shared].image == NULL);
	if (!exit_callback_registered)
		on_thread_exit(detach_at_exit, NULL);
	exit_callback_registered = true;

	if (fstat(fileno(file), &st) != 0 || st.st_size > MAX_FILE_SIZE)
		return false;

	bytes = palloc(st.st_size);
	if (pread(fileno(file), bytes, st.st_size, 0) == st.st_size)
	{
		image = pin_newest_image(database);
		if (image != NULL &&
			(image->size != st.st_size || memcmp(image->bytes, bytes, image->size) != 0))
		{
			unpin_image(image);
			image = NULL;
		}
		if (image == NULL)
			image = make_image(database, bytes, st.st_size);
	}
	pfree(bytes);
	if (image == NULL)
		return false;

	attached[shared] = (AttachedImage)
	{
		.image = image
	};
	essentials->file = NULL;
	essentials->next = image->bytes + image->size;
	essentials->end = essentials->next + image->essentials_size;
	return true;
}

/*
 * Forget all waiting entries of one file.
 */
void
DetachInitFileImage(bool shared)
{
	if (attached[shared].image != NULL)
		unpin_image(attached[shared].image);
	attached[shared].image = NULL;
}

/*
 * If a relation's entry is waiting, set up *entry to read it, and return true.
 * It waits no longer, whether the caller loads it or not.
 */
bool
TakeInitFileEntry(Oid relid, InitFileReader *entry)
{
	ImageEntry	key = {.relid = relid};

	if (relid >= FirstNormalObjectId)
		return false;

	for (int i = 0; i < lengthof(attached); i++)
	{
		InitFileImage *image = attached[i].image;
		ImageEntry *found;
		bits8	   *byte;
		bits8		bit;

		if (image == NULL ||
			!(found = bsearch(&key, image->entries, image->nentries,
							  sizeof(ImageEntry), compare_entries)))
			continue;

		byte = &attached[i].taken[(found - image->entries) / BITS_PER_BYTE];
		bit = 1 << ((found - image->entries) % BITS_PER_BYTE);
		if (*byte & bit)
			return false;
		*byte |= bit;

		entry->file = NULL;
		entry->next = image->bytes + found->start;
		entry->end = image->bytes + found->end;
		return true;
	}
	return false;
}

#endif							/* USE_THREADED_SERVER */

/*
 * Like fread(): returns how many bytes there were.
 */
size_t
ReadInitFile(void *buffer, size_t len, InitFileReader *reader)
{
	if (reader->file != NULL)
		return fread(buffer, 1, len, reader->file);

	len = Min(len, reader->end - reader->next);
	memcpy(buffer, reader->next, len);
	reader->next += len;
	return len;
}
