/*-------------------------------------------------------------------------
 *
 * compress_internal.h
 *	  Compression access methods and their datums, as the server sees them.
 *
 * See src/backend/access/compression/README.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * src/include/access/compress_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COMPRESS_INTERNAL_H
#define COMPRESS_INTERNAL_H

#include "access/compressamapi.h"
#include "access/htup.h"

/*
 * The byte that follows va_tcinfo in a datum with TOAST_AM_COMPRESSION_ID.
 * These are on disk, and can never change.  0xF2 is reserved for zstd with a
 * dictionary.
 */
#define COMPRESSION_TAG_ZLIB	0xF0
#define COMPRESSION_TAG_ZSTD	0xF1
#define COMPRESSION_TAG_CUSTOM	0xF3	/* followed by the method's id */

#define CompressionTagIsValid(tag) \
	((tag) == COMPRESSION_TAG_ZLIB || (tag) == COMPRESSION_TAG_ZSTD || \
	 (tag) == COMPRESSION_TAG_CUSTOM)

/* The most bytes that lie between va_tcinfo and the payload */
#define COMPRESSION_MAX_HEADER	5

typedef struct CompressionMethod
{
	NameData	name;
	uint8		tag;
	uint32		id;				/* 0 if built in */
	Oid			amoid;			/* InvalidOid if built in */
	const CompressionAmRoutine *routine;	/* never freed */
} CompressionMethod;

/* compressamapi.c */
extern const CompressionAmRoutine *GetCompressionAmRoutine(Oid amhandler);
extern uint32 CompressionMethodId(const char *name);
extern bool IsBuiltinCompressionMethod(const char *name);
extern HeapTuple SearchCompressionAmById(uint32 id);
extern const CompressionMethod *CompressionMethodByTag(uint8 tag, uint32 id);
extern const CompressionMethod *CompressionMethodByName(const char *name);

/* compress_datum.c */
extern struct varlena *am_compress_datum(const struct varlena *value,
										 const CompressionMethod *method,
										 void *state);
extern struct varlena *am_decompress_datum(const struct varlena *value);
extern struct varlena *am_decompress_datum_slice(const struct varlena *value,
												 int32 slicelength);
extern int32 am_prefix_size(int32 slicelength, int32 extsize);
extern struct varlena *am_decompress_prefix(const struct varlena *prefix,
											int32 slicelength);
extern const CompressionMethod *am_datum_method(const struct varlena *value);
extern bool am_datum_has_method(const struct varlena *value,
								const CompressionMethod *method);

/* compress_zlib.c and compress_zstd.c, if the server has the library */
extern PGDLLIMPORT const CompressionAmRoutine zlib_compression_routine;
extern PGDLLIMPORT const CompressionAmRoutine zstd_compression_routine;

#endif							/* COMPRESS_INTERNAL_H */
