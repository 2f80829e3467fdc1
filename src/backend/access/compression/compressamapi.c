/*-------------------------------------------------------------------------
 *
 * compressamapi.c
 *	  Finding compression access methods by name, or by their mark on a datum.
 *
 * zlib and zstd are built in and have no pg_am row, because the initial
 * catalogs must not change.  A datum names any other method by an id that is
 * computed from the method's name: unlike the OID, that survives pg_upgrade.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/compressamapi.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/compress_internal.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "common/string.h"
#include "fmgr.h"
#include "port/pg_crc32c.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

static const CompressionMethod builtin_methods[] = {
	{
		.name = {"zlib"},
		.tag = COMPRESSION_TAG_ZLIB,
#ifdef HAVE_LIBZ
		.routine = &zlib_compression_routine,
#endif
	},
	{
		.name = {"zstd"},
		.tag = COMPRESSION_TAG_ZSTD,
#ifdef USE_ZSTD
		.routine = &zstd_compression_routine,
#endif
	},
};

/*
 * The custom methods that this backend has used.  Entries are refreshed in
 * place and never freed, so an invalidation cannot leave a pointer dangling.
 */
typedef struct CachedCompressionMethod
{
	CompressionMethod method;
	uint64		generation;		/* stale unless equal to am_generation */
} CachedCompressionMethod;

static List *cached_methods = NIL;

/* Advanced by each change to pg_am; 0 until we watch for those */
static uint64 am_generation = 0;

static void
invalidate_methods(Datum arg, int cacheid, uint32 hashvalue)
{
	am_generation++;
}

/*
 * Call a handler, and check what it returns.
 */
const CompressionAmRoutine *
GetCompressionAmRoutine(Oid amhandler)
{
	const CompressionAmRoutine *routine;

	routine = (const CompressionAmRoutine *)
		DatumGetPointer(OidFunctionCall1(amhandler, PointerGetDatum(NULL)));

	if (routine == NULL || !IsA(routine, CompressionAmRoutine))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("compression method handler %s did not return a %s struct",
					   get_func_name(amhandler), "CompressionAmRoutine"));
	if (routine->cmcompress == NULL || routine->cmdecompress == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("compression method handler %s must provide both %s and %s",
					   get_func_name(amhandler), "cmcompress", "cmdecompress"));

	return routine;
}

/*
 * Return the id that a custom method of this name has on disk.
 */
uint32
CompressionMethodId(const char *name)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, name, strlen(name));
	FIN_CRC32C(crc);

	return crc;
}

static const CompressionMethod *
builtin_by_name(const char *name)
{
	for (int i = 0; i < lengthof(builtin_methods); i++)
	{
		if (strcmp(NameStr(builtin_methods[i].name), name) == 0)
			return &builtin_methods[i];
	}
	return NULL;
}

/*
 * Is this the name of a built-in method, whether or not this build has it?
 */
bool
IsBuiltinCompressionMethod(const char *name)
{
	return strcmp(name, "pglz") == 0 || strcmp(name, "lz4") == 0 ||
		builtin_by_name(name) != NULL;
}

static const CompressionMethod *
require_support(const CompressionMethod *method)
{
	if (method->routine == NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("compression method %s not supported",
					   NameStr(method->name)),
				errdetail("This functionality requires the server to be built with %s support.",
						  NameStr(method->name)));
	return method;
}

/*
 * Return a copy of the pg_am row of the method with this id, or NULL.
 */
HeapTuple
SearchCompressionAmById(uint32 id)
{
	Relation	rel = table_open(AccessMethodRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	HeapTuple	tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_am	am = (Form_pg_am) GETSTRUCT(tuple);

		if (am->amtype == AMTYPE_COMPRESSION &&
			CompressionMethodId(NameStr(am->amname)) == id)
		{
			tuple = heap_copytuple(tuple);
			break;
		}
	}

	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	return tuple;
}

/*
 * Return the custom method with this id, or NULL.
 */
static const CompressionMethod *
custom_by_id(uint32 id)
{
	CachedCompressionMethod *entry = NULL;
	const CompressionAmRoutine *routine;
	uint64		generation;
	HeapTuple	tuple;
	Form_pg_am	am;
	MemoryContext oldcxt;

	foreach_ptr(CachedCompressionMethod, cached, cached_methods)
	{
		if (cached->method.id == id)
			entry = cached;
	}
	if (entry != NULL && entry->generation == am_generation)
		return &entry->method;

	if (!IsTransactionState())
		elog(ERROR, "cannot look up a compression method outside a transaction");

	if (am_generation == 0)
	{
		CacheRegisterSyscacheCallback(AMOID, invalidate_methods, (Datum) 0);
		am_generation = 1;
	}

	/* An invalidation from here on leaves the entry stale. */
	generation = am_generation;

	tuple = SearchCompressionAmById(id);
	if (tuple == NULL)
		return NULL;
	am = (Form_pg_am) GETSTRUCT(tuple);
	routine = GetCompressionAmRoutine(am->amhandler);

	oldcxt = MemoryContextSwitchTo(CacheMemoryContext);
	if (entry == NULL)
	{
		entry = palloc0_object(CachedCompressionMethod);
		entry->method.tag = COMPRESSION_TAG_CUSTOM;
		entry->method.id = id;
		cached_methods = lappend(cached_methods, entry);
	}
	if (entry->method.routine == NULL ||
		entry->method.routine->cmcheck != routine->cmcheck ||
		entry->method.routine->cminitstate != routine->cminitstate ||
		entry->method.routine->cmcompress != routine->cmcompress ||
		entry->method.routine->cmdecompress != routine->cmdecompress ||
		entry->method.routine->cmdecompress_slice != routine->cmdecompress_slice)
	{
		CompressionAmRoutine *copy = palloc_object(CompressionAmRoutine);

		*copy = *routine;
		entry->method.routine = copy;
	}
	MemoryContextSwitchTo(oldcxt);

	entry->method.name = am->amname;
	entry->method.amoid = am->oid;
	entry->generation = generation;
	heap_freetuple(tuple);

	return &entry->method;
}

/*
 * Return the method that a datum's header names, or raise an error.
 */
const CompressionMethod *
CompressionMethodByTag(uint8 tag, uint32 id)
{
	if (tag == COMPRESSION_TAG_CUSTOM)
	{
		const CompressionMethod *method = custom_by_id(id);

		if (method == NULL)
			ereport(ERROR,
					errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("compressed data needs a compression method that does not exist"),
					errdetail("The name of the method has the CRC-32C %08X.", id));
		return method;
	}

	for (int i = 0; i < lengthof(builtin_methods); i++)
	{
		if (builtin_methods[i].tag == tag)
			return require_support(&builtin_methods[i]);
	}

	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg_internal("compressed data has unknown method tag 0x%02X", tag));
	return NULL;				/* keep compiler quiet */
}

/*
 * Return the method of this name, or raise an error.  pglz and lz4 are not
 * access methods.
 */
const CompressionMethod *
CompressionMethodByName(const char *name)
{
	const CompressionMethod *method = builtin_by_name(name);

	if (method != NULL)
		return require_support(method);

	method = custom_by_id(CompressionMethodId(name));
	if (method == NULL || strcmp(NameStr(method->name), name) != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid compression method \"%s\"", name));

	return method;
}

/*
 * For a method whose only option is "level": check the options, and return
 * the level.
 */
int
GetCompressionLevelOption(const char *method, List *options,
						  int min, int max, int default_level)
{
	int			level = default_level;

	foreach_node(DefElem, option, options)
	{
		char	   *value = defGetString(option);
		char	   *end;

		if (strcmp(option->defname, "level") != 0)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized option \"%s\" for compression method %s",
						   option->defname, method),
					errhint("The only valid option is \"%s\".", "level"));

		errno = 0;
		level = strtoint(value, &end, 10);
		if (end == value || *end != '\0' || errno != 0 ||
			level < min || level > max)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid level \"%s\" for compression method %s",
						   value, method),
					errhint("Valid levels are the integers from %d to %d.",
							min, max));
	}

	return level;
}
