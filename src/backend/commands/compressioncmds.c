/*-------------------------------------------------------------------------
 *
 * compressioncmds.c
 *	  DDL for compression access methods and the columns that use them.
 *
 * A column lists every method that its values may have: the current one, and
 * the earlier ones, which it "retains" until the table is rewritten.  A method
 * cannot be dropped while a column lists it.  This is not recorded in
 * pg_depend, where CASCADE would answer by dropping the column.
 * See access/compression/README.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/commands/compressioncmds.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/column_compression.h"
#include "access/compress_internal.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/toast_compression.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_am.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/compressioncmds.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* How many columns an error from DROP names */
#define MAX_REPORTED_COLUMNS	100

/* GUC */
char	   *default_column_compression = NULL;

/*
 * Return the OID of the custom method of this name, or InvalidOid.
 */
static Oid
get_compression_am_oid(const char *name)
{
	HeapTuple	tuple;
	Oid			amoid = InvalidOid;

	if (strlen(name) >= NAMEDATALEN)
		return InvalidOid;

	tuple = SearchSysCache1(AMNAME, CStringGetDatum(name));
	if (HeapTupleIsValid(tuple))
	{
		Form_pg_am	am = (Form_pg_am) GETSTRUCT(tuple);

		if (am->amtype == AMTYPE_COMPRESSION)
			amoid = am->oid;
		ReleaseSysCache(tuple);
	}

	return amoid;
}

/*
 * Check the name and the handler for CREATE ACCESS METHOD ... TYPE COMPRESSION.
 */
void
CheckNewCompressionAm(const char *name, Oid amhandler)
{
	HeapTuple	tuple;
	Form_pg_proc proc;

	/* The name goes into attoptions, in a list, without escaping. */
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0')
		ereport(ERROR,
				errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid compression method name \"%s\"", name),
				errdetail("Names consist of lowercase ASCII letters, digits and underscores."));
	if (IsBuiltinCompressionMethod(name) || strcmp(name, "default") == 0)
		ereport(ERROR,
				errcode(ERRCODE_RESERVED_NAME),
				errmsg("compression method name \"%s\" is reserved", name));

	/* No index keeps ids unique, so creators take turns. */
	LockDatabaseObject(AccessMethodRelationId, InvalidOid, 0, ExclusiveLock);
	tuple = SearchCompressionAmById(CompressionMethodId(name));
	if (tuple != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("compression method name \"%s\" has the same checksum as \"%s\"",
					   name, NameStr(((Form_pg_am) GETSTRUCT(tuple))->amname)),
				errhint("Choose another name."));

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(amhandler));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", amhandler);
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	/* Many built-in functions have a handler's signature, and would crash. */
	if (proc->prolang != ClanguageId)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s must be written in language %s",
					   NameStr(proc->proname), "C"));

	/* The end of the session would have to drop the method, in use or not. */
	if (isAnyTempNamespace(proc->pronamespace))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("handler of a compression method cannot be a temporary function"));
	ReleaseSysCache(tuple);

	(void) GetCompressionAmRoutine(amhandler);
}

/*
 * If an access method that is about to be dropped is a compression method, add
 * its name to the list for CheckCompressionAmsUnused().
 */
List *
RememberDroppedCompressionAm(List *names, Oid amoid)
{
	char	   *name = get_am_name(amoid);

	if (name != NULL && get_compression_am_oid(name) == amoid)
		names = lappend(names, makeString(name));

	return names;
}

static bool
column_lists_method(HeapTuple atttuple, String *name)
{
	ColumnCompression cc;
	char		relkind;

	if (!ReadColumnCompression(atttuple, &cc) ||
		!(list_member(cc.retained, name) ||
		  (cc.method != NULL && strcmp(cc.method, strVal(name)) == 0)))
		return false;

	/* An index's attoptions belong to its operator class. */
	relkind = get_rel_relkind(((Form_pg_attribute) GETSTRUCT(atttuple))->attrelid);
	return relkind != RELKIND_INDEX && relkind != RELKIND_PARTITIONED_INDEX;
}

static void
check_method_unused(Relation attrel, String *name)
{
	SysScanDesc scan;
	StringInfoData detail;
	HeapTuple	tuple;
	int			ncolumns = 0;

	initStringInfo(&detail);

	/* The index only serves to report the columns in a stable order. */
	scan = systable_beginscan(attrel, AttributeRelidNumIndexId, true, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_attribute att = (Form_pg_attribute) GETSTRUCT(tuple);
		ObjectAddress column;
		char	   *description;

		CHECK_FOR_INTERRUPTS();

		if (!column_lists_method(tuple, name))
			continue;

		/* The table is not locked; if it has gone since, so much the better. */
		ObjectAddressSubSet(column, RelationRelationId, att->attrelid, att->attnum);
		description = getObjectDescription(&column, true);
		if (description == NULL || ++ncolumns > MAX_REPORTED_COLUMNS)
			continue;

		if (detail.len > 0)
			appendStringInfoChar(&detail, '\n');
		appendStringInfo(&detail, _("%s uses compression method %s"),
						 description, strVal(name));
	}
	systable_endscan(scan);

	if (ncolumns > MAX_REPORTED_COLUMNS)
		appendStringInfo(&detail,
						 ngettext("\nand %d other column", "\nand %d other columns",
								  ncolumns - MAX_REPORTED_COLUMNS),
						 ncolumns - MAX_REPORTED_COLUMNS);
	if (ncolumns > 0)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop compression method %s because stored data may need it",
					   strVal(name)),
				errdetail_internal("%s", detail.data),
				errhint("Give the columns another method with ALTER TABLE ... SET COMPRESSION, then rewrite their tables with VACUUM FULL."));
}

/*
 * Raise an error if a column lists one of these methods.
 *
 * This comes after a DROP has deleted everything, since that may include the
 * columns.  It holds exclusive locks on the methods, so any transaction that
 * was giving one to a column has ended, and no other can start to.
 */
void
CheckCompressionAmsUnused(List *names)
{
	Relation	attrel;

	if (names == NIL)
		return;

	attrel = table_open(AttributeRelationId, AccessShareLock);
	foreach_node(String, name, names)
		check_method_unused(attrel, name);
	table_close(attrel, AccessShareLock);
}

/*
 * Look up a method that a column is about to list, and keep it from being
 * dropped until we commit.
 */
static const CompressionMethod *
lock_method(const char *name)
{
	const CompressionMethod *method;
	Oid			locked = InvalidOid;

	/* Taking the lock absorbs invalidations, so look again each time. */
	while ((method = CompressionMethodByName(name))->amoid != locked)
	{
		locked = method->amoid;
		LockDatabaseObject(AccessMethodRelationId, locked, 0, AccessShareLock);
	}

	return method;
}

pg_noreturn static void
report_no_options(const char *name)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("compression method %s does not accept options", name));
}

/*
 * Return the attcompression for a spec, or raise an error if there is no such
 * method.  For TOAST_AM_COMPRESSION, the caller must go on to record the spec
 * with InitColumnCompression() or SetColumnCompression().
 */
char
CompressionSpecToMethod(const char *spec)
{
	List	   *options;
	char	   *name = ParseCompressionSpec(spec, &options);
	char		cmethod = CompressionNameToMethod(name);

	if (!CompressionMethodIsValid(cmethod))
	{
		(void) lock_method(name);
		return TOAST_AM_COMPRESSION;
	}

	if (options != NIL)
		report_no_options(name);
	return cmethod;
}

static HeapTuple
copy_attribute(Oid relid, AttrNumber attnum)
{
	HeapTuple	tuple = SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(relid),
											Int16GetDatum(attnum));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u",
			 attnum, relid);
	return tuple;
}

static bool
is_heap(Relation rel)
{
	return rel->rd_tableam == GetHeapamTableAmRoutine();
}

/*
 * Only the heap is known to keep values within the columns that list their
 * methods.  Catalogs must be readable before any method can be looked up.
 */
static void
check_relation(Relation rel)
{
	if (IsSystemRelation(rel))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("system catalogs can only be compressed with pglz or lz4"));

	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE && !is_heap(rel))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table access method \"%s\" does not support compression access methods",
					   get_am_name(rel->rd_rel->relam)));
}

static void
check_options(const CompressionMethod *method, Form_pg_attribute att, List *options)
{
	MemoryContext oldcxt;

	if (method->routine->cmcheck == NULL)
	{
		if (options != NIL)
			report_no_options(NameStr(method->name));
		return;
	}

	oldcxt = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext,
														 "compression method",
														 ALLOCSET_DEFAULT_SIZES));
	method->routine->cmcheck(att, copyObject(options));
	MemoryContextDelete(MemoryContextSwitchTo(oldcxt));
}

/*
 * Record a column's new spec in attoptions, and retain its old method.
 *
 * The caller has set attcompression, unless the spec is of an access method,
 * and made that visible.  NULL stands for the default.
 */
void
SetColumnCompression(Relation rel, AttrNumber attnum, const char *spec)
{
	HeapTuple	tuple = copy_attribute(RelationGetRelid(rel), attnum);
	bool		is_am;
	ColumnCompression cc;

	is_am = spec != NULL && strcmp(spec, "default") != 0 &&
		CompressionSpecToMethod(spec) == TOAST_AM_COMPRESSION;

	if (ReadColumnCompression(tuple, &cc) || is_am)
	{
		/* Nobody can be adding a page. */
		Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, false));

		if (cc.method != NULL && RELKIND_HAS_STORAGE(rel->rd_rel->relkind) &&
			RelationGetNumberOfBlocks(rel) > 0)
			cc.retained = list_append_unique(cc.retained, makeString(cc.method));
		cc.method = NULL;

		if (is_am)
		{
			check_relation(rel);
			cc.method = ParseCompressionSpec(spec, &cc.options);
			check_options(lock_method(cc.method),
						  (Form_pg_attribute) GETSTRUCT(tuple), cc.options);
			cc.retained = list_delete(cc.retained, makeString(cc.method));
		}

		WriteColumnCompression(tuple, &cc);
	}

	heap_freetuple(tuple);
}

/*
 * Does default_column_compression apply to a new column?
 *
 * A partitioned table is left alone: its partitions get the default for
 * themselves, unless they are of a kind that cannot.
 */
static bool
takes_default(Relation rel, AttrNumber attnum)
{
	return default_column_compression != NULL &&
		default_column_compression[0] != '\0' &&
		!IsBinaryUpgrade &&
		RelationGetRelid(rel) >= FirstNormalObjectId &&
		!IsSystemRelation(rel) && is_heap(rel) &&
		TypeIsToastable(TupleDescAttr(rel->rd_att, attnum - 1)->atttypid);
}

/*
 * Must a new column go without the access method that its spec names?
 *
 * A foreign table stores nothing.  Any other table that cannot have a method
 * must still be able to inherit from one that has, or a dump of the two could
 * not be restored.
 */
static bool
ignores_method(Relation rel, AttrNumber attnum)
{
	if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		return true;

	return rel->rd_rel->relkind == RELKIND_RELATION && !is_heap(rel) &&
		TupleDescAttr(rel->rd_att, attnum - 1)->attinhcount > 0;
}

/*
 * Finish a new column, whose pg_attribute row is visible and was made from
 * this spec, or from none.
 */
void
InitColumnCompression(Relation rel, AttrNumber attnum, const char *spec)
{
	char		cmethod = TupleDescAttr(rel->rd_att, attnum - 1)->attcompression;

	if (spec == NULL && takes_default(rel, attnum))
		SetColumnCompression(rel, attnum, default_column_compression);
	else if (cmethod != TOAST_AM_COMPRESSION)
		return;
	else if (!ignores_method(rel, attnum))
		SetColumnCompression(rel, attnum, spec);
	else
	{
		ColumnCompression none = {0};

		WriteColumnCompression(copy_attribute(RelationGetRelid(rel), attnum),
							   &none);
	}
}

bool
check_default_column_compression(char **newval, void **extra, GucSource source)
{
	const char *name = *newval;

	if (name[0] == '\0')
		return true;

	if (strcmp(name, "pglz") == 0 || strcmp(name, "lz4") == 0)
	{
		GUC_check_errhint("Use \"%s\" for this method.", "default_toast_compression");
		return false;
	}

	/* Without access to the catalogs, we must take the name on faith. */
	if (IsBuiltinCompressionMethod(name) ||
		!IsTransactionState() || !OidIsValid(MyDatabaseId) ||
		InitializingParallelWorker ||
		OidIsValid(get_compression_am_oid(name)))
		return true;

	/* It may exist where the setting will apply; see guc.h. */
	if (source == PGC_S_TEST)
	{
		ereport(NOTICE,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("compression method \"%s\" does not exist", name));
		return true;
	}

	GUC_check_errdetail("Compression method \"%s\" does not exist.", name);
	return false;
}

static bool
is_compression_option(DefElem *option)
{
	return option->defnamespace == NULL && IsCompressionAttOption(option->defname);
}

/*
 * Does the list of an ALTER COLUMN SET or RESET concern compression?
 */
bool
HasCompressionAttOptions(List *options)
{
	foreach_node(DefElem, option, options)
	{
		if (is_compression_option(option))
			return true;
	}
	return false;
}

/*
 * Translate the compression options of ALTER COLUMN SET or RESET, which is how
 * pg_upgrade and a pg_dump that knows no better write them.
 *
 * Sets *spec to the argument of the equivalent SET COMPRESSION, or NULL, and
 * *retain to the methods for RetainCompressionMethods().  Returns the options
 * that have nothing to do with compression.
 */
List *
ExtractCompressionAttOptions(Relation rel, AttrNumber attnum, List *options,
							 bool isReset, char **spec, List **retain)
{
	char	   *current = GetColumnCompressionSpec(rel, attnum);
	char	   *method = NULL;
	List	   *kept = NIL;
	List	   *given = NIL;
	List	   *others = NIL;
	bool		changed = false;

	*retain = NIL;
	if (TupleDescAttr(rel->rd_att, attnum - 1)->attcompression == TOAST_AM_COMPRESSION &&
		current != NULL)
		method = ParseCompressionSpec(current, &kept);

	foreach_node(DefElem, option, options)
	{
		/* Leave a RESET with a value to the usual complaint. */
		if (!is_compression_option(option) || (isReset && option->arg != NULL))
			others = lappend(others, option);
		else if (strcmp(option->defname, ATTOPT_COMPRESSION_RETAINED) == 0)
		{
			if (isReset)
				ereport(ERROR,
						errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot reset \"%s\"", option->defname),
						errhint("Rewrite the table with VACUUM FULL."));
			*retain = list_concat(*retain,
								  SplitCompressionMethodList(defGetString(option)));
		}
		else if (strcmp(option->defname, ATTOPT_COMPRESSION) == 0)
		{
			if (!isReset)
				method = defGetString(option);
			else if (method != NULL)
				method = "default";
			kept = NIL;
			changed = true;
		}
		else
		{
			char	   *name = option->defname + strlen(ATTOPT_COMPRESSION_PREFIX);

			foreach_node(DefElem, old, kept)
			{
				if (strcmp(old->defname, name) == 0)
					kept = foreach_delete_current(kept, old);
			}
			if (!isReset)
				given = lappend(given,
								makeDefElem(name,
											(Node *) makeString(defGetString(option)),
											-1));
			changed = true;
		}
	}

	if (method == NULL && given != NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" has no compression method that accepts options",
					   get_attname(RelationGetRelid(rel), attnum, false)));

	*spec = changed && method != NULL ?
		MakeCompressionSpec(method, list_concat(kept, given)) : NULL;

	return others;
}

/*
 * Add to the methods that a column retains.
 */
void
RetainCompressionMethods(Relation rel, AttrNumber attnum, List *methods)
{
	HeapTuple	tuple;
	ColumnCompression cc;

	if (methods == NIL)
		return;
	check_relation(rel);

	tuple = copy_attribute(RelationGetRelid(rel), attnum);
	ReadColumnCompression(tuple, &cc);
	if (cc.method != NULL &&
		((Form_pg_attribute) GETSTRUCT(tuple))->attcompression != TOAST_AM_COMPRESSION)
	{
		cc.retained = list_append_unique(cc.retained, makeString(cc.method));
		cc.method = NULL;
	}

	foreach_node(String, name, methods)
	{
		(void) lock_method(strVal(name));

		/* Without storage there would be no rewrite to clear the list. */
		if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind) &&
			(cc.method == NULL || strcmp(cc.method, strVal(name)) != 0))
			cc.retained = list_append_unique(cc.retained, name);
	}

	WriteColumnCompression(tuple, &cc);
	heap_freetuple(tuple);
}

/*
 * Give the target of a rewrite its columns' current methods.  The toaster then
 * recompresses every value that has a retained one.
 */
void
CopyCompressionToNewHeap(Relation OldHeap, Oid OIDNewHeap)
{
	Relation	NewHeap = table_open(OIDNewHeap, NoLock);

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(OldHeap); attnum++)
	{
		HeapTuple	tuple = copy_attribute(RelationGetRelid(OldHeap), attnum);
		ColumnCompression cc;

		if (ReadColumnCompression(tuple, &cc))
		{
			check_relation(NewHeap);

			if (((Form_pg_attribute) GETSTRUCT(tuple))->attcompression == TOAST_AM_COMPRESSION)
				WriteColumnCompression(copy_attribute(OIDNewHeap, attnum), &cc);
		}
		heap_freetuple(tuple);
	}

	table_close(NewHeap, NoLock);
}

/*
 * After a rewrite, a column's values have no access method but its current one.
 */
void
ClearRetainedCompression(Relation rel)
{
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		HeapTuple	tuple = copy_attribute(RelationGetRelid(rel), attnum);
		ColumnCompression cc;

		if (ReadColumnCompression(tuple, &cc))
		{
			bool		current;

			current = ((Form_pg_attribute) GETSTRUCT(tuple))->attcompression == TOAST_AM_COMPRESSION;
			if (cc.retained != NIL || !current)
			{
				cc.retained = NIL;
				if (!current)
					cc.method = NULL;
				WriteColumnCompression(tuple, &cc);
			}
		}
		heap_freetuple(tuple);
	}
}
