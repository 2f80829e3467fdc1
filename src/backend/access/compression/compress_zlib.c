/*-------------------------------------------------------------------------
 *
 * compress_zlib.c
 *	  The zlib compression method.
 *
 * The payload is one RFC 1950 stream, which ends in an Adler-32 of the value.
 * The library allocates with palloc(), so an error in mid-stream leaks nothing.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/compress_zlib.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef HAVE_LIBZ

#include <zlib.h>

#include "access/compress_internal.h"
#include "miscadmin.h"

#define ZLIB_DEFAULT_LEVEL	6

/* Bytes to compress between checks for interrupts */
#define ZLIB_STEP			(1024 * 1024)

static void *
zlib_alloc(void *context, unsigned items, unsigned size)
{
	return MemoryContextAlloc(context, (Size) items * size);
}

static void
zlib_free(void *context, void *address)
{
	pfree(address);
}

static z_stream *
zlib_new_stream(void)
{
	z_stream   *stream = palloc0_object(z_stream);

	stream->zalloc = zlib_alloc;
	stream->zfree = zlib_free;
	stream->opaque = CurrentMemoryContext;

	return stream;
}

static int
zlib_level(List *options)
{
	return GetCompressionLevelOption("zlib", options, Z_BEST_SPEED,
									 Z_BEST_COMPRESSION, ZLIB_DEFAULT_LEVEL);
}

static void
zlib_check(Form_pg_attribute att, List *options)
{
	(void) zlib_level(options);
}

static void *
zlib_initstate(List *options)
{
	z_stream   *stream = zlib_new_stream();
	int			rc = deflateInit(stream, zlib_level(options));

	if (rc != Z_OK)
		elog(ERROR, "could not initialize zlib compression: %s", zError(rc));

	return stream;
}

static int32
zlib_compress(void *state, const char *src, int32 len, char *dst, int32 cap)
{
	z_stream   *stream = state;
	int			rc = deflateReset(stream);

	stream->next_in = (Bytef *) unconstify(char *, src);
	stream->next_out = (Bytef *) dst;
	stream->avail_out = cap;

	while (rc == Z_OK && stream->avail_out > 0)
	{
		int32		left = len - (int32) stream->total_in;

		CHECK_FOR_INTERRUPTS();

		stream->avail_in = Min(left, ZLIB_STEP);
		rc = deflate(stream, left <= ZLIB_STEP ? Z_FINISH : Z_NO_FLUSH);
	}

	if (rc == Z_STREAM_END)
		return (int32) stream->total_out;
	if (rc != Z_OK)
		elog(ERROR, "zlib compression failed: %s", zError(rc));

	return -1;
}

/*
 * Inflate until either buffer or the stream ends.  Return zlib's verdict, and
 * the stream for its counts.
 */
static z_stream *
zlib_inflate(const char *src, int32 len, char *dst, int32 cap, int *rc)
{
	z_stream   *stream = zlib_new_stream();

	stream->next_in = (Bytef *) unconstify(char *, src);
	stream->avail_in = len;
	stream->next_out = (Bytef *) dst;
	stream->avail_out = cap;

	*rc = inflateInit(stream);
	if (*rc != Z_OK)
		elog(ERROR, "could not initialize zlib decompression: %s", zError(*rc));
	*rc = inflate(stream, Z_FINISH);

	return stream;
}

static int32
zlib_decompress(const char *src, int32 len, char *dst, int32 rawlen)
{
	int			rc;
	z_stream   *stream = zlib_inflate(src, len, dst, rawlen, &rc);

	/* Z_STREAM_END means that the checksum matched. */
	if (rc != Z_STREAM_END || stream->avail_in != 0)
		return -1;

	return (int32) stream->total_out;
}

static int32
zlib_decompress_slice(const char *src, int32 len, char *dst, int32 slicelen)
{
	int			rc;
	z_stream   *stream = zlib_inflate(src, len, dst, slicelen, &rc);

	/* The stream must not end here, since a slice is less than the value. */
	if (rc != Z_BUF_ERROR)
		return -1;

	return (int32) stream->total_out;
}

const CompressionAmRoutine zlib_compression_routine = {
	.type = T_CompressionAmRoutine,
	.cmcheck = zlib_check,
	.cminitstate = zlib_initstate,
	.cmcompress = zlib_compress,
	.cmdecompress = zlib_decompress,
	.cmdecompress_slice = zlib_decompress_slice,
};

#endif							/* HAVE_LIBZ */
