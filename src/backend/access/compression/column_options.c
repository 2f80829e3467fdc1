/*-------------------------------------------------------------------------
 *
 * column_options.c
 *	  How a column's compression method and options are written down.
 *
 * In parse nodes they are one string, the "spec", such as
 *
 * 	zlib WITH (level '4')
 *
 * Equal settings have equal specs, so the code that inherits, copies and
 * compares ColumnDef.compression need not know about options.
 *
 * In pg_attribute they are elements of attoptions, such as
 *
 * 	compression='zlib', compression_level='4', compression_retained='a,b'
 *
 * The quotes are stored, because a pg_dump that does not know these options
 * pastes them into SQL as they are.  For the same reason, a value can contain
 * nothing that would need escaping in any encoding.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/access/compression/column_options.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/column_compression.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/toast_compression.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#define SPEC_WITH	" WITH ("
#define PREFIX_LEN	((int) strlen(ATTOPT_COMPRESSION_PREFIX))

static int
option_cmp(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst_node(DefElem, a)->defname,
				  lfirst_node(DefElem, b)->defname);
}

static void
check_option(DefElem *option)
{
	const char *name = option->defname;

	/* With the prefix, the name must still be an identifier. */
	if (name[0] == '\0' ||
		name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0' ||
		strlen(name) >= NAMEDATALEN - PREFIX_LEN)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid compression option name \"%s\"", name),
				errdetail("Names consist of at most %d lowercase ASCII letters, digits and underscores.",
						  NAMEDATALEN - PREFIX_LEN - 1));
	if (strcmp(name, &ATTOPT_COMPRESSION_RETAINED[PREFIX_LEN]) == 0)
		ereport(ERROR,
				errcode(ERRCODE_RESERVED_NAME),
				errmsg("compression option name \"%s\" is reserved", name));

	for (const char *p = defGetString(option); *p != '\0'; p++)
	{
		if (*p < ' ' || *p > '~' || strchr("'\"\\", *p) != NULL)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for compression option \"%s\"", name),
					errdetail("Values consist of printable ASCII characters other than quotes and backslashes."));
	}
}

/*
 * Check that options can be stored, and return them sorted.
 */
static List *
canonical_options(List *options)
{
	const char *previous = "";

	options = list_copy(options);
	list_sort(options, option_cmp);

	foreach_node(DefElem, option, options)
	{
		check_option(option);
		if (strcmp(option->defname, previous) == 0)
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("compression option \"%s\" specified more than once",
						   option->defname));
		previous = option->defname;
	}

	return options;
}

/*
 * Make a spec.  This reads no catalogs, as the grammar calls it.
 */
char *
MakeCompressionSpec(const char *method, List *options)
{
	StringInfoData spec;

	initStringInfo(&spec);
	appendStringInfoString(&spec, method);

	options = canonical_options(options);
	foreach_node(DefElem, option, options)
		appendStringInfo(&spec, "%s%s '%s'",
						 foreach_current_index(option) == 0 ? SPEC_WITH : ", ",
						 option->defname, defGetString(option));
	if (options != NIL)
		appendStringInfoChar(&spec, ')');

	return spec.data;
}

/*
 * Split a spec into the method, which is returned, and its options.  A string
 * of any other form is all method, and will be rejected as such.
 */
char *
ParseCompressionSpec(const char *spec, List **options)
{
	const char *with = strstr(spec, SPEC_WITH);
	const char *name = with ? with + strlen(SPEC_WITH) : NULL;
	List	   *found = NIL;

	while (name != NULL)
	{
		const char *open = strstr(name, " '");
		const char *close = open ? strchr(open + 2, '\'') : NULL;
		char	   *value;

		if (close == NULL)
			break;
		value = pnstrdup(open + 2, close - (open + 2));
		found = lappend(found, makeDefElem(pnstrdup(name, open - name),
										   (Node *) makeString(value), -1));

		if (strcmp(close, "')") == 0)
		{
			*options = canonical_options(found);
			return pnstrdup(spec, with - spec);
		}
		name = strncmp(close, "', ", 3) == 0 ? close + 3 : NULL;
	}

	*options = NIL;
	return pstrdup(spec);
}

bool
IsCompressionAttOption(const char *name)
{
	return strcmp(name, ATTOPT_COMPRESSION) == 0 ||
		strncmp(name, ATTOPT_COMPRESSION_PREFIX, PREFIX_LEN) == 0;
}

/*
 * Return attoptions without the elements that concern compression.  Like the
 * argument, the result is 0 if there are no options.
 */
Datum
WithoutCompressionAttOptions(Datum attoptions)
{
	List	   *options = untransformRelOptions(attoptions);
	List	   *reset = NIL;

	foreach_node(DefElem, option, options)
	{
		if (IsCompressionAttOption(option->defname))
			reset = lappend(reset, makeDefElem(option->defname, NULL, -1));
	}

	return transformRelOptions(attoptions, reset, NULL, NULL, false, true);
}

/*
 * Turn the value of compression_retained into a list of Strings.
 */
List *
SplitCompressionMethodList(const char *names)
{
	char	   *rest = pstrdup(names);
	List	   *result = NIL;

	while (rest != NULL)
		result = lappend(result, makeString(strsep(&rest, ",")));

	return result;
}

static Datum
attoptions_of(HeapTuple atttuple)
{
	bool		isnull;
	Datum		attoptions = SysCacheGetAttr(ATTNUM, atttuple,
											 Anum_pg_attribute_attoptions,
											 &isnull);

	return isnull ? (Datum) 0 : attoptions;
}

static char *
unquote(char *value)
{
	size_t		len = strlen(value);

	if (len >= 2 && value[0] == '\'' && value[len - 1] == '\'')
		return pnstrdup(value + 1, len - 2);
	return value;
}

/*
 * Read the pg_attribute row of a table's column.  Return whether it lists any
 * method, current or retained.
 */
bool
ReadColumnCompression(HeapTuple atttuple, ColumnCompression *cc)
{
	List	   *options = untransformRelOptions(attoptions_of(atttuple));

	memset(cc, 0, sizeof(*cc));

	foreach_node(DefElem, option, options)
	{
		char	   *value;

		if (!IsCompressionAttOption(option->defname))
			continue;
		value = unquote(defGetString(option));

		if (strcmp(option->defname, ATTOPT_COMPRESSION) == 0)
			cc->method = value;
		else if (strcmp(option->defname, ATTOPT_COMPRESSION_RETAINED) == 0)
			cc->retained = SplitCompressionMethodList(value);
		else
			cc->options = lappend(cc->options,
								  makeDefElem(option->defname + PREFIX_LEN,
											  (Node *) makeString(value), -1));
	}

	return cc->method != NULL || cc->retained != NIL;
}

static List *
add_attoption(List *options, char *name, const char *value)
{
	Node	   *quoted = (Node *) makeString(psprintf("'%s'", value));

	return lappend(options, makeDefElem(name, quoted, -1));
}

/*
 * Update a pg_attribute row to say what cc does, and make the change visible.
 * attcompression is adjusted to agree on whether there is an access method.
 */
void
WriteColumnCompression(HeapTuple atttuple, const ColumnCompression *cc)
{
	Relation	attrel = table_open(AttributeRelationId, RowExclusiveLock);
	int			column = Anum_pg_attribute_attoptions;
	List	   *options = NIL;
	Datum		attoptions;
	bool		isnull;
	HeapTuple	newtuple;
	Form_pg_attribute att;

	if (cc->method != NULL)
	{
		options = add_attoption(options, ATTOPT_COMPRESSION, cc->method);
		foreach_node(DefElem, option, cc->options)
			options = add_attoption(options,
									psprintf(ATTOPT_COMPRESSION_PREFIX "%s",
											 option->defname),
									defGetString(option));
	}
	if (cc->retained != NIL)
	{
		StringInfoData names;

		initStringInfo(&names);
		foreach_node(String, name, cc->retained)
			appendStringInfo(&names, "%s%s", names.len > 0 ? "," : "", strVal(name));
		options = add_attoption(options, ATTOPT_COMPRESSION_RETAINED, names.data);
	}

	attoptions = WithoutCompressionAttOptions(attoptions_of(atttuple));
	attoptions = transformRelOptions(attoptions, options, NULL, NULL, false, false);
	isnull = (attoptions == (Datum) 0);
	newtuple = heap_modify_tuple_by_cols(atttuple, RelationGetDescr(attrel),
										 1, &column, &attoptions, &isnull);

	att = (Form_pg_attribute) GETSTRUCT(newtuple);
	if (cc->method != NULL)
		att->attcompression = TOAST_AM_COMPRESSION;
	else if (att->attcompression == TOAST_AM_COMPRESSION)
		att->attcompression = InvalidCompressionMethod;

	CatalogTupleUpdate(attrel, &newtuple->t_self, newtuple);
	heap_freetuple(newtuple);
	table_close(attrel, RowExclusiveLock);

	CommandCounterIncrement();
}

/*
 * Return the spec of the method that compresses a column's new values, be it
 * an access method or not, or NULL if the column has none of its own.
 */
char *
GetColumnCompressionSpec(Relation rel, AttrNumber attnum)
{
	char		cmethod = TupleDescAttr(rel->rd_att, attnum - 1)->attcompression;
	ColumnCompression cc;
	HeapTuple	tuple;

	if (!CompressionMethodIsValid(cmethod))
		return NULL;
	if (cmethod != TOAST_AM_COMPRESSION)
		return pstrdup(GetCompressionMethodName(cmethod));

	tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(rel)),
							Int16GetDatum(attnum));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u",
			 attnum, RelationGetRelid(rel));
	ReadColumnCompression(tuple, &cc);
	ReleaseSysCache(tuple);

	/* A dropped column, for one, has lost its options. */
	return cc.method ? MakeCompressionSpec(cc.method, cc.options) : NULL;
}
