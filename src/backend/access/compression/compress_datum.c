/*-------------------------------------------------------------------------
 *
 * compress_datum.c
 *	  The format of datums that access methods compress.
 *
 * This file owns the headers and the buffers, and checks the lengths that a
 * method reports.  README has the layout.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/compress_datum.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/compress_internal.h"
#include "access/toast_internals.h"
#include "utils/memutils.h"
#include "varatt.h"

/* zstd yields nothing of a block until it has all of it. */
#define MAX_BLOCK_SIZE	(128 * 1024)

/* A datum, taken apart */
typedef struct AmDatum
{
	uint8		tag;
	uint32		id;				/* 0 unless the tag is COMPRESSION_TAG_CUSTOM */
	int32		rawsize;
	const char *payload;
	int32		len;
} AmDatum;

static int
header_size(uint8 tag)
{
	return VARHDRSZ_COMPRESSED +
		(tag == COMPRESSION_TAG_CUSTOM ? COMPRESSION_MAX_HEADER : 1);
}

static void
parse_datum(const struct varlena *value, AmDatum *datum)
{
	const uint8 *header = (const uint8 *) value + VARHDRSZ_COMPRESSED;
	int32		size = VARSIZE(value);

	if (size <= VARHDRSZ_COMPRESSED || size < header_size(header[0]) ||
		!VARATT_IS_AM_COMPRESSED(value) ||
		!AllocSizeIsValid(VARDATA_COMPRESSED_GET_EXTSIZE(value) + VARHDRSZ))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg_internal("compressed data has a corrupt header"));

	datum->tag = header[0];
	datum->id = 0;
	if (datum->tag == COMPRESSION_TAG_CUSTOM)
	{
		for (int i = 0; i < sizeof(uint32); i++)
			datum->id |= (uint32) header[1 + i] << (BITS_PER_BYTE * i);
	}
	datum->rawsize = VARDATA_COMPRESSED_GET_EXTSIZE(value);
	datum->payload = (const char *) value + header_size(datum->tag);
	datum->len = size - header_size(datum->tag);
}

/*
 * Callers of the TOAST routines count on them not to leak, so each call of a
 * method gets a memory context.  After an error it goes with its parent.
 */
static MemoryContext
enter_method(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext,
													   "compression method",
													   ALLOCSET_DEFAULT_SIZES));
}

static void
leave_method(MemoryContext caller)
{
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/*
 * Compress a value, or return NULL if that would save no space.
 */
struct varlena *
am_compress_datum(const struct varlena *value, const CompressionMethod *method,
				  void *state)
{
	int32		rawsize = VARSIZE_ANY_EXHDR(value);
	int			hdrsize = header_size(method->tag);
	struct varlena *result;
	uint8	   *header;
	MemoryContext caller;
	int32		cap;
	int32		len;

	Assert(!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value));

	/*
	 * Demand the same saving as toast_compress_datum(), our header included.
	 * A TOAST pointer shows that its value is compressed only by the sizes.
	 */
	cap = rawsize - 3 - hdrsize;
	if (cap <= 0)
		return NULL;

	result = (struct varlena *) palloc_extended(hdrsize + cap, MCXT_ALLOC_HUGE);

	caller = enter_method();
	len = method->routine->cmcompress(state, VARDATA_ANY(value), rawsize,
									  (char *) result + hdrsize, cap);
	leave_method(caller);

	if (len > cap)
		elog(ERROR, "compression method %s returned %d bytes for a buffer of %d",
			 NameStr(method->name), len, cap);
	if (len < 0)
	{
		pfree(result);
		return NULL;
	}

	SET_VARSIZE_COMPRESSED(result, hdrsize + len);
	TOAST_COMPRESS_SET_SIZE_AND_COMPRESS_METHOD(result, rawsize,
												TOAST_AM_COMPRESSION_ID);
	header = (uint8 *) result + VARHDRSZ_COMPRESSED;
	header[0] = method->tag;
	if (method->tag == COMPRESSION_TAG_CUSTOM)
	{
		for (int i = 0; i < sizeof(uint32); i++)
			header[1 + i] = (uint8) (method->id >> (BITS_PER_BYTE * i));
	}

	return result;
}

/*
 * Return at least the first "wanted" bytes of the value, or NULL if the method
 * cannot produce them.
 */
static struct varlena *
try_decompress(const AmDatum *datum, const CompressionMethod *method,
			   int32 wanted)
{
	const CompressionAmRoutine *routine = method->routine;
	struct varlena *result;
	MemoryContext caller;
	int32		len;

	if (routine->cmdecompress_slice == NULL || wanted > datum->rawsize)
		wanted = datum->rawsize;

	result = (struct varlena *) palloc(wanted + VARHDRSZ);
	SET_VARSIZE(result, wanted + VARHDRSZ);

	caller = enter_method();
	if (wanted == datum->rawsize)
		len = routine->cmdecompress(datum->payload, datum->len,
									VARDATA(result), wanted);
	else if (wanted > 0)
		len = routine->cmdecompress_slice(datum->payload, datum->len,
										  VARDATA(result), wanted);
	else
		len = 0;
	leave_method(caller);

	if (len != wanted)
	{
		pfree(result);
		return NULL;
	}

	return result;
}

/*
 * Decompress at least the first slicelength bytes of a value, or all that it
 * has.
 */
struct varlena *
am_decompress_datum_slice(const struct varlena *value, int32 slicelength)
{
	AmDatum		datum;
	const CompressionMethod *method;
	struct varlena *result;

	parse_datum(value, &datum);
	method = CompressionMethodByTag(datum.tag, datum.id);

	result = try_decompress(&datum, method, slicelength);
	if (result == NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg_internal("compressed %s data is corrupt",
								NameStr(method->name)));

	return result;
}

struct varlena *
am_decompress_datum(const struct varlena *value)
{
	return am_decompress_datum_slice(value, PG_INT32_MAX);
}

/*
 * How much of an out-of-line value of extsize bytes is likely to suffice for
 * am_decompress_prefix()?
 */
int32
am_prefix_size(int32 slicelength, int32 extsize)
{
	int64		size = (int64) slicelength + slicelength / 8 + MAX_BLOCK_SIZE;

	return (int32) Min(size, extsize);
}

/*
 * Decompress a slice from just the first part of a compressed value, or return
 * NULL if the rest is needed.  Custom methods always get whole values.
 */
struct varlena *
am_decompress_prefix(const struct varlena *prefix, int32 slicelength)
{
	AmDatum		datum;

	parse_datum(prefix, &datum);
	if (datum.tag == COMPRESSION_TAG_CUSTOM)
		return NULL;

	return try_decompress(&datum, CompressionMethodByTag(datum.tag, datum.id),
						  slicelength);
}

/*
 * Return the method that compressed a value, of which the header suffices.
 */
const CompressionMethod *
am_datum_method(const struct varlena *value)
{
	AmDatum		datum;

	parse_datum(value, &datum);
	return CompressionMethodByTag(datum.tag, datum.id);
}

/*
 * Did this method compress the value?
 */
bool
am_datum_has_method(const struct varlena *value, const CompressionMethod *method)
{
	AmDatum		datum;

	parse_datum(value, &datum);
	return datum.tag == method->tag && datum.id == method->id;
}
