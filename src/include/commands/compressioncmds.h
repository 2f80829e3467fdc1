/*-------------------------------------------------------------------------
 *
 * compressioncmds.h
 *	  DDL for compression access methods and the columns that use them.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * src/include/commands/compressioncmds.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef COMPRESSIONCMDS_H
#define COMPRESSIONCMDS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"
#include "utils/guc.h"
#include "utils/relcache.h"

/* GUC */
extern PGDLLIMPORT char *default_column_compression;

extern bool check_default_column_compression(char **newval, void **extra,
											 GucSource source);

/* Methods */
extern void CheckNewCompressionAm(const char *name, Oid amhandler);
extern List *RememberDroppedCompressionAm(List *names, Oid amoid);
extern void CheckCompressionAmsUnused(List *names);

/* Columns */
extern char CompressionSpecToMethod(const char *spec);
extern void InitColumnCompression(Relation rel, AttrNumber attnum,
								  const char *spec);
extern void SetColumnCompression(Relation rel, AttrNumber attnum,
								 const char *spec);
extern bool HasCompressionAttOptions(List *options);
extern List *ExtractCompressionAttOptions(Relation rel, AttrNumber attnum,
										  List *options, bool isReset,
										  char **spec, List **retain);
extern void RetainCompressionMethods(Relation rel, AttrNumber attnum,
									 List *methods);

/* Table rewrites */
extern void CopyCompressionToNewHeap(Relation OldHeap, Oid OIDNewHeap);
extern void ClearRetainedCompression(Relation rel);

#endif							/* COMPRESSIONCMDS_H */
