/*-------------------------------------------------------------------------
 *
 * pg_dump_compression.c
 *	  Find out which compression access methods the columns use.
 *
 * Copyright (c) 2025, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/bin/pg_dump/pg_dump_compression.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "catalog/pg_am_d.h"
#include "pg_backup_db.h"
#include "pg_dump.h"

/*
 * getColumnCompression
 *	  Take the compression settings out of the attoptions that getTableAttrs()
 *	  has found, and turn them into attcompressionam.
 *
 * A restore compresses all data anew, so the methods that a column retains for
 * its old values matter only to a binary upgrade.  That puts them back into
 * attoptions, along with the current one, which might not be dumped otherwise.
 */
void
getColumnCompression(Archive *fout)
{
	PGresult   *res;
	int			i_attrelid;
	int			i_attnum;
	int			i_spec;
	int			i_others;
	int			i_methods;
	int			i_amoids;

	if (fout->remoteVersion < 180000)
		return;

	res = ExecuteSqlQuery(fout,
						  "SELECT a.attrelid, a.attnum, o.others,\n"
						  "pg_catalog.quote_ident(o.method) || "
						  "COALESCE(' WITH (' || o.options || ')', '') AS spec,\n"
						  "pg_catalog.quote_literal(o.methods) AS methods,\n"
						  "(SELECT pg_catalog.string_agg(am.oid::pg_catalog.text, ' ') "
						  "FROM pg_catalog.pg_am am "
						  "WHERE am.amtype = " CppAsString2(AMTYPE_COMPRESSION) " AND "
						  "am.amname = ANY (pg_catalog.string_to_array(o.methods, ','))) AS amoids\n"
						  "FROM pg_catalog.pg_attribute a, LATERAL (SELECT\n"
						  "pg_catalog.string_agg(option_name || '=' || option_value, ', ') "
						  "FILTER (WHERE option_name !~ '^compression(_|$)') AS others,\n"
						  "pg_catalog.min(value) "
						  "FILTER (WHERE option_name = 'compression') AS method,\n"
						  "pg_catalog.string_agg(pg_catalog.quote_ident(pg_catalog.substr(option_name, 13)) || "
						  "' ' || pg_catalog.quote_literal(value), ', ') "
						  "FILTER (WHERE option_name ~ '^compression_' AND "
						  "option_name <> 'compression_retained') AS options,\n"
						  "pg_catalog.string_agg(value, ',') "
						  "FILTER (WHERE option_name IN ('compression', 'compression_retained')) AS methods\n"
						  "FROM pg_catalog.pg_options_to_table(a.attoptions), "
						  "pg_catalog.btrim(option_value, '''') AS value) o\n"
						  "WHERE a.attoptions IS NOT NULL",
						  PGRES_TUPLES_OK);

	i_attrelid = PQfnumber(res, "attrelid");
	i_attnum = PQfnumber(res, "attnum");
	i_spec = PQfnumber(res, "spec");
	i_others = PQfnumber(res, "others");
	i_methods = PQfnumber(res, "methods");
	i_amoids = PQfnumber(res, "amoids");

	for (int r = 0; r < PQntuples(res); r++)
	{
		TableInfo  *tbinfo = findTableByOid(atooid(PQgetvalue(res, r, i_attrelid)));
		int			j = atoi(PQgetvalue(res, r, i_attnum)) - 1;
		const char *others = PQgetvalue(res, r, i_others);
		char	   *amoids = PQgetvalue(res, r, i_amoids);

		/* Skip indexes, and tables whose columns we have not read. */
		if (tbinfo == NULL || j < 0 || j >= tbinfo->numatts)
			continue;

		if (!PQgetisnull(res, r, i_spec))
			tbinfo->attcompressionam[j] = pg_strdup(PQgetvalue(res, r, i_spec));

		free(tbinfo->attoptions[j]);
		if (fout->dopt->binary_upgrade && !PQgetisnull(res, r, i_methods))
			tbinfo->attoptions[j] = psprintf("%s%scompression_retained=%s",
											 others, others[0] ? ", " : "",
											 PQgetvalue(res, r, i_methods));
		else
			tbinfo->attoptions[j] = pg_strdup(others);

		/* pg_depend does not tell that the methods must come first. */
		while (*amoids != '\0')
		{
			AccessMethodInfo *aminfo;

			aminfo = findAccessMethodByOid((Oid) strtoul(amoids, &amoids, 10));
			if (aminfo != NULL)
				addObjectDependency(&tbinfo->dobj, aminfo->dobj.dumpId);
		}
	}

	PQclear(res);
}
