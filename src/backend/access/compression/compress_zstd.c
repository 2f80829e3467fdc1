/*-------------------------------------------------------------------------
 *
 * compress_zstd.c
 *	  The zstd compression method.
 *
 * The payload is one RFC 8878 frame, with a content checksum and no dictionary.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/compress_zstd.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_ZSTD

#include <zstd.h>
#include <zstd_errors.h>

#include "access/compress_internal.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* Levels above 19 would let any table's owner allocate most of a gigabyte. */
#define LEVEL_MIN			1
#define LEVEL_MAX			19

/*
 * The library's default is 3.  On values of a few kilobytes, 5 saves another
 * 5% and is still much faster than pglz; higher levels gain little.
 */
#define LEVEL_DEFAULT		5

/* Bytes to compress between checks for interrupts */
#define COMPRESS_STEP		(1024 * 1024)

/* A library context that has grown beyond this is not kept for reuse. */
#define MAX_IDLE_CONTEXT	((size_t) 4 * 1024 * 1024)

/*
 * Making a context costs more than compressing a small value, so a backend
 * keeps one of each kind.  The stable API offers no allocator but malloc().
 */
typedef struct ZstdContexts
{
	ZSTD_CCtx  *cctx;
	ZSTD_DCtx  *dctx;
	MemoryContextCallback callback;
} ZstdContexts;

static ZstdContexts *zstd_contexts = NULL;

static void
zstd_free_contexts(void *arg)
{
	ZSTD_freeCCtx(zstd_contexts->cctx);
	ZSTD_freeDCtx(zstd_contexts->dctx);
	zstd_contexts = NULL;
}

/*
 * Set up zstd_contexts, whose contents live as long as TopMemoryContext.
 */
static void
zstd_init(void)
{
	if (zstd_contexts != NULL)
		return;

	zstd_contexts = MemoryContextAllocZero(TopMemoryContext, sizeof(ZstdContexts));
	zstd_contexts->callback.func = zstd_free_contexts;
	MemoryContextRegisterResetCallback(TopMemoryContext, &zstd_contexts->callback);
}

pg_noreturn static void
zstd_out_of_memory(void)
{
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("out of memory"),
			errdetail("Failed while allocating a zstd context."));
}

/*
 * Raise an error if a library call failed, and else pass on its result.
 */
static size_t
zstd_expect(size_t rc)
{
	if (ZSTD_getErrorCode(rc) == ZSTD_error_memory_allocation)
		zstd_out_of_memory();
	if (ZSTD_isError(rc))
		elog(ERROR, "zstd failed: %s", ZSTD_getErrorName(rc));

	return rc;
}

static int
zstd_level(List *options)
{
	return GetCompressionLevelOption("zstd", options,
									 LEVEL_MIN, LEVEL_MAX, LEVEL_DEFAULT);
}

static void
zstd_check(Form_pg_attribute att, List *options)
{
	(void) zstd_level(options);
}

static void *
zstd_initstate(List *options)
{
	int		   *level = palloc_object(int);

	*level = zstd_level(options);
	return level;
}

/*
 * Compress a value that is large enough to need checks for interrupts.
 */
static int32
zstd_compress_in_steps(ZSTD_CCtx *cctx, const char *src, int32 len,
					   char *dst, int32 cap)
{
	ZSTD_inBuffer in = {src, 0, 0};
	ZSTD_outBuffer out = {dst, cap, 0};

	zstd_expect(ZSTD_CCtx_setPledgedSrcSize(cctx, len));

	while (out.pos < out.size)
	{
		ZSTD_EndDirective op;

		CHECK_FOR_INTERRUPTS();

		in.size = Min(in.pos + COMPRESS_STEP, len);
		op = in.size == len ? ZSTD_e_end : ZSTD_e_continue;
		if (zstd_expect(ZSTD_compressStream2(cctx, &out, &in, op)) == 0 &&
			op == ZSTD_e_end)
			return (int32) out.pos;
	}

	return -1;
}

static int32
zstd_compress(void *state, const char *src, int32 len, char *dst, int32 cap)
{
	ZSTD_CCtx  *cctx;
	int32		result;

	zstd_init();
	if (zstd_contexts->cctx == NULL)
		zstd_contexts->cctx = ZSTD_createCCtx();
	cctx = zstd_contexts->cctx;
	if (cctx == NULL)
		zstd_out_of_memory();

	/* The last frame may be unfinished. */
	zstd_expect(ZSTD_CCtx_reset(cctx, ZSTD_reset_session_only));
	zstd_expect(ZSTD_CCtx_setParameter(cctx, ZSTD_c_compressionLevel,
									   *(int *) state));
	zstd_expect(ZSTD_CCtx_setParameter(cctx, ZSTD_c_checksumFlag, 1));

	if (len > COMPRESS_STEP)
		result = zstd_compress_in_steps(cctx, src, len, dst, cap);
	else
	{
		size_t		rc = ZSTD_compress2(cctx, dst, cap, src, len);

		if (ZSTD_getErrorCode(rc) == ZSTD_error_dstSize_tooSmall)
			result = -1;
		else
			result = (int32) zstd_expect(rc);
	}

	if (ZSTD_sizeof_CCtx(cctx) > MAX_IDLE_CONTEXT)
	{
		ZSTD_freeCCtx(cctx);
		zstd_contexts->cctx = NULL;
	}

	return result;
}

/*
 * Does the payload start like one of ours?  The library would also accept a
 * frame without a checksum, a skippable frame, and obsolete formats.
 */
static bool
zstd_is_our_frame(const char *src, int32 len)
{
	const int	checksum_flag = 0x04;

	return len > 4 && memcmp(src, "\x28\xB5\x2F\xFD", 4) == 0 &&
		(src[4] & checksum_flag) != 0;
}

static ZSTD_DCtx *
zstd_begin_decompress(void)
{
	zstd_init();
	if (zstd_contexts->dctx == NULL)
		zstd_contexts->dctx = ZSTD_createDCtx();
	if (zstd_contexts->dctx == NULL)
		zstd_out_of_memory();

	return zstd_contexts->dctx;
}

static int32
zstd_decompress(const char *src, int32 len, char *dst, int32 rawlen)
{
	size_t		rc;

	if (!zstd_is_our_frame(src, len))
		return -1;

	/* This verifies the checksum, and allocates nothing. */
	rc = ZSTD_decompressDCtx(zstd_begin_decompress(), dst, rawlen, src, len);

	return ZSTD_isError(rc) ? -1 : (int32) rc;
}

static int32
zstd_decompress_slice(const char *src, int32 len, char *dst, int32 slicelen)
{
	ZSTD_inBuffer in = {src, len, 0};
	ZSTD_outBuffer out = {dst, slicelen, 0};
	ZSTD_DCtx  *dctx;
	size_t		rc;

	if (!zstd_is_our_frame(src, len))
		return -1;

	dctx = zstd_begin_decompress();
	zstd_expect(ZSTD_DCtx_reset(dctx, ZSTD_reset_session_only));

	/* One call goes on until either buffer or the frame ends. */
	rc = ZSTD_decompressStream(dctx, &out, &in);

	if (ZSTD_sizeof_DCtx(dctx) > MAX_IDLE_CONTEXT)
	{
		ZSTD_freeDCtx(dctx);
		zstd_contexts->dctx = NULL;
	}

	if (ZSTD_getErrorCode(rc) == ZSTD_error_memory_allocation)
		zstd_out_of_memory();

	return ZSTD_isError(rc) ? -1 : (int32) out.pos;
}

const CompressionAmRoutine zstd_compression_routine = {
	.type = T_CompressionAmRoutine,
	.cmcheck = zstd_check,
	.cminitstate = zstd_initstate,
	.cmcompress = zstd_compress,
	.cmdecompress = zstd_decompress,
	.cmdecompress_slice = zstd_decompress_slice,
};

#endif							/* USE_ZSTD */
