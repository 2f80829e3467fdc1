/*-------------------------------------------------------------------------
 *
 * compressamapi.h
 *	  API for compression access methods.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * src/include/access/compressamapi.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COMPRESSAMAPI_H
#define COMPRESSAMAPI_H

#include "catalog/pg_attribute.h"
#include "nodes/pg_list.h"

/*
 * What a compression method's handler returns; the server keeps a copy.
 *
 * Options are lists of DefElems with String values.  Decompression gets none,
 * so the compressed bytes must hold all that it needs.  Buffers have no
 * particular alignment.  Except for cminitstate, the callbacks run in a memory
 * context that is deleted when they return.  They may raise errors, and must
 * not write to tables.
 */
typedef struct CompressionAmRoutine
{
	NodeTag		type;

	/*
	 * Raise an error unless the column can use the method with these options.
	 * If this is NULL, any column can, and no options are allowed.
	 */
	void		(*cmcheck) (Form_pg_attribute att, List *options);

	/*
	 * Make the state that cmcompress receives, in the current memory context,
	 * which lives as long as the state is in use.  All columns with the same
	 * options share it.  If this is NULL, so is the state.
	 */
	void	   *(*cminitstate) (List *options);

	/*
	 * Compress len bytes into at most cap.  Return the compressed length, or
	 * -1 if they do not fit, in which case the value is stored as it is.
	 */
	int32		(*cmcompress) (void *state, const char *src, int32 len,
							   char *dst, int32 cap);

	/*
	 * Decompress len bytes that should yield exactly rawlen.  Return the
	 * number of bytes written, or -1 if the input is corrupt.  No input may
	 * cause an access outside the two buffers.
	 */
	int32		(*cmdecompress) (const char *src, int32 len,
								 char *dst, int32 rawlen);

	/*
	 * Likewise, but stop after slicelen bytes, which is more than none and
	 * less than all.  If this is NULL, the whole value is decompressed.
	 */
	int32		(*cmdecompress_slice) (const char *src, int32 len,
									   char *dst, int32 slicelen);
} CompressionAmRoutine;

extern int	GetCompressionLevelOption(const char *method, List *options,
									  int min, int max, int default_level);

#endif							/* COMPRESSAMAPI_H */
