/*-------------------------------------------------------------------------
 *
 * column_compress.c
 *	  Compressing values with their column's access method.
 *
 * A compressor is a method with the state that it made for some options.  The
 * columns that have the same spec share one, since a state can be large and a
 * table can have thousands of partitions.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/column_compress.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/column_compression.h"
#include "access/compress_internal.h"
#include "access/toast_internals.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

typedef struct Compressor
{
	char	   *spec;
	CompressionMethod method;	/* as it was when it made the state */
	void	   *state;
	MemoryContext context;		/* holds all of this */
} Compressor;

typedef struct CompressorMapKey
{
	Oid			relid;
	int32		attnum;			/* wide, to leave no padding */
} CompressorMapKey;

typedef struct CompressorMapEntry
{
	CompressorMapKey key;
	Compressor *compressor;		/* NULL if the column has no access method */
} CompressorMapEntry;

static List *compressors = NIL;

/*
 * Finds a column's compressor.  It is cheap to refill, so any change to
 * pg_attribute or pg_am discards it, though not before the next lookup.
 */
static HTAB *compressor_map = NULL;
static bool compressor_map_valid = false;
static bool callbacks_registered = false;

static void
invalidate_compressor_map(Datum arg, int cacheid, uint32 hashvalue)
{
	compressor_map_valid = false;
}

static void
reset_compressor_map(void)
{
	HASHCTL		ctl;

	if (!callbacks_registered)
	{
		CacheRegisterSyscacheCallback(ATTNUM, invalidate_compressor_map, (Datum) 0);
		CacheRegisterSyscacheCallback(AMOID, invalidate_compressor_map, (Datum) 0);
		callbacks_registered = true;
	}

	hash_destroy(compressor_map);
	compressor_map = NULL;

	ctl.keysize = sizeof(CompressorMapKey);
	ctl.entrysize = sizeof(CompressorMapEntry);
	compressor_map = hash_create("column compressors", 16, &ctl,
								 HASH_ELEM | HASH_BLOBS);
	compressor_map_valid = true;
}

/*
 * Find or make the compressor for a spec.
 */
static Compressor *
get_compressor(const char *spec)
{
	List	   *options;
	const CompressionMethod *method;
	Compressor *compressor;
	MemoryContext context;
	MemoryContext oldcxt;

	method = CompressionMethodByName(ParseCompressionSpec(spec, &options));

	foreach_ptr(Compressor, old, compressors)
	{
		if (strcmp(old->spec, spec) != 0)
			continue;
		if (old->method.amoid == method->amoid &&
			old->method.routine == method->routine)
			return old;

		/* The name now stands for another method. */
		compressor_map_valid = false;
		compressors = foreach_delete_current(compressors, old);
		MemoryContextDelete(old->context);
	}

	/* The context becomes permanent only if all goes well. */
	context = AllocSetContextCreate(CurrentMemoryContext, "compressor",
									ALLOCSET_SMALL_SIZES);
	oldcxt = MemoryContextSwitchTo(context);

	compressor = palloc0_object(Compressor);
	compressor->spec = pstrdup(spec);
	compressor->method = *method;
	compressor->context = context;
	MemoryContextSetIdentifier(context, compressor->spec);
	if (compressor->method.routine->cminitstate != NULL)
		compressor->state =
			compressor->method.routine->cminitstate(copyObject(options));

	MemoryContextSwitchTo(CacheMemoryContext);
	compressors = lappend(compressors, compressor);
	MemoryContextSetParent(context, CacheMemoryContext);
	MemoryContextSwitchTo(oldcxt);

	return compressor;
}

/*
 * Return a column's compressor, which is good until the next call, or NULL if
 * the column has no access method.
 */
static Compressor *
column_compressor(Relation rel, AttrNumber attnum)
{
	CompressorMapKey key = {RelationGetRelid(rel), attnum};
	CompressorMapEntry *entry;
	Compressor *compressor;
	MemoryContext oldcxt;
	char	   *spec;

	if (TupleDescAttr(rel->rd_att, attnum - 1)->attcompression != TOAST_AM_COMPRESSION)
		return NULL;

	if (!compressor_map_valid)
		reset_compressor_map();

	entry = hash_search(compressor_map, &key, HASH_FIND, NULL);
	if (entry != NULL)
		return entry->compressor;

	/* A table rewrite calls us for every row without resetting its context. */
	oldcxt = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext,
														 "compressor lookup",
														 ALLOCSET_SMALL_SIZES));
	spec = GetColumnCompressionSpec(rel, attnum);
	compressor = spec ? get_compressor(spec) : NULL;
	MemoryContextDelete(MemoryContextSwitchTo(oldcxt));

	entry = hash_search(compressor_map, &key, HASH_ENTER, NULL);
	entry->compressor = compressor;

	return compressor;
}

/*
 * toast_compress_datum() for a column with TOAST_AM_COMPRESSION.
 */
Datum
column_compress_datum(Relation rel, AttrNumber attnum, Datum value)
{
	Compressor *compressor = column_compressor(rel, attnum);

	if (compressor == NULL)
		return toast_compress_datum(value, InvalidCompressionMethod);

	return PointerGetDatum(am_compress_datum((struct varlena *) DatumGetPointer(value),
											 &compressor->method,
											 compressor->state));
}

/*
 * May a value that an access method has compressed be stored in this column
 * as it is?
 *
 * A retained method does not count, or a rewrite could not get rid of it.  A
 * dropped column takes anything: nobody will read it, and its method may be
 * gone.
 */
bool
column_accepts_datum(Relation rel, AttrNumber attnum, const struct varlena *value)
{
	Compressor *compressor;

	if (TupleDescAttr(rel->rd_att, attnum - 1)->attisdropped)
		return true;

	compressor = column_compressor(rel, attnum);
	return compressor != NULL && am_datum_has_method(value, &compressor->method);
}
