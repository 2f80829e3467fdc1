/*-------------------------------------------------------------------------
 *
 * test_compression.c
 *	  Compression methods, good and bad, and access to compressed bytes.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_compression/test_compression.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/compressamapi.h"
#include "access/detoast.h"
#include "access/tableam.h"
#include "access/toast_internals.h"
#include "common/pg_lzcompress.h"
#include "fmgr.h"
#include "utils/memutils.h"
#include "varatt.h"

PG_MODULE_MAGIC;

static int32
my_compress(void *state, const char *src, int32 len, char *dst, int32 cap)
{
	char	   *buffer = palloc(PGLZ_MAX_OUTPUT(len));
	int32		size = pglz_compress(src, len, buffer, PGLZ_strategy_default);

	if (size < 0 || size > cap)
		return -1;
	memcpy(dst, buffer, size);
	return size;
}

static int32
my_decompress(const char *src, int32 len, char *dst, int32 rawlen)
{
	return pglz_decompress(src, len, dst, rawlen, true);
}

static CompressionAmRoutine *
minimal_routine(void)
{
	CompressionAmRoutine *routine = makeNode(CompressionAmRoutine);

	routine->cmcompress = my_compress;
	routine->cmdecompress = my_decompress;
	return routine;
}

/* pglz, with none of the optional callbacks */
PG_FUNCTION_INFO_V1(my_compression_handler);
Datum
my_compression_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(minimal_routine());
}

static void
any_options_check(Form_pg_attribute att, List *options)
{
	if (strcmp(NameStr(att->attname), "unwelcome") == 0)
		elog(ERROR, "this method refuses column \"%s\"", NameStr(att->attname));
}

/* The same, but it takes any options */
PG_FUNCTION_INFO_V1(any_options_handler);
Datum
any_options_handler(PG_FUNCTION_ARGS)
{
	CompressionAmRoutine *routine = minimal_routine();

	routine->cmcheck = any_options_check;
	PG_RETURN_POINTER(routine);
}

static int32
boastful_compress(void *state, const char *src, int32 len, char *dst, int32 cap)
{
	return cap + 1;
}

/* Claims to have written more than there was room for */
PG_FUNCTION_INFO_V1(boastful_handler);
Datum
boastful_handler(PG_FUNCTION_ARGS)
{
	CompressionAmRoutine *routine = minimal_routine();

	routine->cmcompress = boastful_compress;
	PG_RETURN_POINTER(routine);
}

PG_FUNCTION_INFO_V1(incomplete_handler);
Datum
incomplete_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(makeNode(CompressionAmRoutine));
}

PG_FUNCTION_INFO_V1(wrong_node_handler);
Datum
wrong_node_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(list_make1(NULL));
}

/* A table access method that works like the heap, but is not the heap */
PG_FUNCTION_INFO_V1(not_heap_handler);
Datum
not_heap_handler(PG_FUNCTION_ARGS)
{
	TableAmRoutine *routine = MemoryContextAlloc(TopMemoryContext,
												 sizeof(TableAmRoutine));

	*routine = *GetHeapamTableAmRoutine();
	PG_RETURN_POINTER(routine);
}

/* Return what follows a compressed datum's va_tcinfo. */
PG_FUNCTION_INFO_V1(compressed_bytes);
Datum
compressed_bytes(PG_FUNCTION_ARGS)
{
	struct varlena *value = detoast_external_attr_raw(PG_GETARG_RAW_VARLENA_P(0));
	bytea	   *result;
	int32		len;

	if (!VARATT_IS_COMPRESSED(value))
		PG_RETURN_NULL();

	len = VARSIZE(value) - VARHDRSZ_COMPRESSED;
	result = palloc(VARHDRSZ + len);
	SET_VARSIZE(result, VARHDRSZ + len);
	memcpy(VARDATA(result), VARDATA_4B_C(value), len);
	PG_RETURN_BYTEA_P(result);
}

/*
 * The reverse: make a datum of these bytes and this raw size, and decompress a
 * slice of it, or all for a length of -1.  Return NULL if that is reported as
 * corruption; nothing but memory needs cleaning up after such an error.
 */
PG_FUNCTION_INFO_V1(decompress_bytes);
Datum
decompress_bytes(PG_FUNCTION_ARGS)
{
	bytea	   *bytes = PG_GETARG_BYTEA_PP(0);
	int32		len = VARSIZE_ANY_EXHDR(bytes);
	struct varlena *value = palloc(VARHDRSZ_COMPRESSED + len);
	struct varlena *volatile result = NULL;
	MemoryContext context = CurrentMemoryContext;

	SET_VARSIZE_COMPRESSED(value, VARHDRSZ_COMPRESSED + len);
	((toast_compress_header *) value)->tcinfo = PG_GETARG_UINT32(1) |
		(uint32) TOAST_AM_COMPRESSION_ID << VARLENA_EXTSIZE_BITS;
	memcpy(VARDATA_4B_C(value), VARDATA_ANY(bytes), len);

	PG_TRY();
	{
		result = detoast_attr_slice(value, 0, PG_GETARG_INT32(2));
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_DATA_CORRUPTED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();

	if (result == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(result);
}

/* How much the whole process has from malloc(), or NULL if we cannot tell */
PG_FUNCTION_INFO_V1(malloc_bytes);
Datum
malloc_bytes(PG_FUNCTION_ARGS)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
	struct mallinfo2 info = mallinfo2();

	PG_RETURN_INT64(info.uordblks + info.hblkhd);
#else
	PG_RETURN_NULL();
#endif
}
