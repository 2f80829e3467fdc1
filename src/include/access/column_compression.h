/*-------------------------------------------------------------------------
 *
 * column_compression.h
 *	  The compression access method of a column.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * src/include/access/column_compression.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COLUMN_COMPRESSION_H
#define COLUMN_COMPRESSION_H

#include "access/attnum.h"
#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* Names in attoptions.  A method's own options have the prefix. */
#define ATTOPT_COMPRESSION			"compression"
#define ATTOPT_COMPRESSION_PREFIX	"compression_"
#define ATTOPT_COMPRESSION_RETAINED "compression_retained"

/* What a column's attoptions say about compression */
typedef struct ColumnCompression
{
	/* or NULL; used for new values only if attcompression says so */
	char	   *method;
	List	   *options;		/* DefElems, sorted by name */
	List	   *retained;		/* Strings: other methods that stored values
								 * may have */
} ColumnCompression;

/* column_options.c */
extern char *MakeCompressionSpec(const char *method, List *options);
extern char *ParseCompressionSpec(const char *spec, List **options);
extern bool IsCompressionAttOption(const char *name);
extern Datum WithoutCompressionAttOptions(Datum attoptions);
extern List *SplitCompressionMethodList(const char *names);
extern bool ReadColumnCompression(HeapTuple atttuple, ColumnCompression *cc);
extern void WriteColumnCompression(HeapTuple atttuple, const ColumnCompression *cc);
extern char *GetColumnCompressionSpec(Relation rel, AttrNumber attnum);

/* column_compress.c */
extern Datum column_compress_datum(Relation rel, AttrNumber attnum, Datum value);
extern bool column_accepts_datum(Relation rel, AttrNumber attnum,
								 const struct varlena *value);

#endif							/* COLUMN_COMPRESSION_H */
