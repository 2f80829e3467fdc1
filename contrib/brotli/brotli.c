/*-------------------------------------------------------------------------
 *
 * brotli.c
 *	  A compression access method that uses the Brotli library.
 *
 * The payload is the CRC-32C of the value, least significant byte first, and
 * then one RFC 7932 stream, which has no checksum of its own.  This format is
 * on disk, and can never change.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/brotli/brotli.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <brotli/decode.h>
#include <brotli/encode.h>

#include "access/compressamapi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"

PG_MODULE_MAGIC_EXT(
					.name = "brotli",
					.version = PG_VERSION
);

#define DEFAULT_LEVEL	5
#define CHECKSUM_SIZE	4

/* Bytes to compress between checks for interrupts */
#define COMPRESS_STEP	(256 * 1024)

/*
 * The library allocates in the callback's memory context, so there is nothing
 * to destroy, even after an error.
 */
static void *
brotli_alloc(void *opaque, size_t size)
{
	return palloc_extended(size, MCXT_ALLOC_HUGE);
}

static void
brotli_free(void *opaque, void *address)
{
	if (address != NULL)
		pfree(address);
}

static void
compute_checksum(const char *data, int32 len, char *checksum)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, len);
	FIN_CRC32C(crc);

	for (int i = 0; i < CHECKSUM_SIZE; i++)
		checksum[i] = (char) (crc >> (BITS_PER_BYTE * i));
}

static int
brotli_level(List *options)
{
	return GetCompressionLevelOption("brotli", options, BROTLI_MIN_QUALITY,
									 BROTLI_MAX_QUALITY, DEFAULT_LEVEL);
}

static void
brotli_check(Form_pg_attribute att, List *options)
{
	(void) brotli_level(options);
}

static void *
brotli_initstate(List *options)
{
	int		   *level = palloc_object(int);

	*level = brotli_level(options);
	return level;
}

static int32
brotli_compress(void *state, const char *src, int32 len, char *dst, int32 cap)
{
	const uint8_t *in = (const uint8_t *) src;
	const uint8_t *end = in + len;
	uint8_t    *out;
	size_t		room;
	uint32		window;
	BrotliEncoderState *encoder;

	if (cap <= CHECKSUM_SIZE)
		return -1;
	compute_checksum(src, len, dst);
	out = (uint8_t *) dst + CHECKSUM_SIZE;
	room = cap - CHECKSUM_SIZE;

	/* A window larger than the value would only cost time and memory. */
	window = Max(pg_ceil_log2_32(len), BROTLI_MIN_WINDOW_BITS);
	window = Min(window, BROTLI_DEFAULT_WINDOW);

	encoder = BrotliEncoderCreateInstance(brotli_alloc, brotli_free, NULL);
	BrotliEncoderSetParameter(encoder, BROTLI_PARAM_QUALITY, *(int *) state);
	BrotliEncoderSetParameter(encoder, BROTLI_PARAM_LGWIN, window);
	BrotliEncoderSetParameter(encoder, BROTLI_PARAM_SIZE_HINT, len);

	while (!BrotliEncoderIsFinished(encoder))
	{
		size_t		step = Min(end - in, COMPRESS_STEP);
		BrotliEncoderOperation op;

		CHECK_FOR_INTERRUPTS();

		if (room == 0)
			return -1;
		op = in + step == end ? BROTLI_OPERATION_FINISH : BROTLI_OPERATION_PROCESS;
		if (!BrotliEncoderCompressStream(encoder, op, &step, &in, &room, &out, NULL))
			elog(ERROR, "brotli compression failed");
	}

	return cap - (int32) room;
}

/*
 * Decode until either buffer or the stream ends.  Return the number of bytes
 * written if the decoder stopped as expected, and else -1.
 */
static int32
brotli_decode(const char *src, int32 len, char *dst, int32 cap,
			  BrotliDecoderResult expected)
{
	const uint8_t *in;
	size_t		left;
	uint8_t    *out = (uint8_t *) dst;
	size_t		room = cap;
	BrotliDecoderState *decoder;

	if (len <= CHECKSUM_SIZE)
		return -1;
	in = (const uint8_t *) src + CHECKSUM_SIZE;
	left = len - CHECKSUM_SIZE;

	decoder = BrotliDecoderCreateInstance(brotli_alloc, brotli_free, NULL);
	if (BrotliDecoderDecompressStream(decoder, &left, &in, &room, &out, NULL) != expected ||
		(expected == BROTLI_DECODER_RESULT_SUCCESS && left > 0))
		return -1;

	return cap - (int32) room;
}

static int32
brotli_decompress(const char *src, int32 len, char *dst, int32 rawlen)
{
	char		checksum[CHECKSUM_SIZE];

	if (brotli_decode(src, len, dst, rawlen, BROTLI_DECODER_RESULT_SUCCESS) != rawlen)
		return -1;

	compute_checksum(dst, rawlen, checksum);
	return memcmp(checksum, src, CHECKSUM_SIZE) == 0 ? rawlen : -1;
}

static int32
brotli_decompress_slice(const char *src, int32 len, char *dst, int32 slicelen)
{
	return brotli_decode(src, len, dst, slicelen,
						 BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT);
}

PG_FUNCTION_INFO_V1(brotli_handler);

Datum
brotli_handler(PG_FUNCTION_ARGS)
{
	CompressionAmRoutine *routine = makeNode(CompressionAmRoutine);

	routine->cmcheck = brotli_check;
	routine->cminitstate = brotli_initstate;
	routine->cmcompress = brotli_compress;
	routine->cmdecompress = brotli_decompress;
	routine->cmdecompress_slice = brotli_decompress_slice;

	PG_RETURN_POINTER(routine);
}
