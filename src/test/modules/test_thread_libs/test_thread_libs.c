/*-------------------------------------------------------------------------
 *
 * test_thread_libs.c
 *	  Functions for testing the use of libraries by threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_thread_libs/test_thread_libs.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER
#include <malloc.h>
#endif
#ifdef USE_LIBXML
#include <libxml/parser.h>
#endif

#include "fmgr.h"
#include "storage/lwlock.h"
#include "utils/builtins.h"
#include "utils/heap_usage.h"
#include "utils/xml.h"

PG_MODULE_MAGIC_REENTRANT;

/*
 * Bytes that the whole process has from malloc(), or NULL if unknown.
 */
PG_FUNCTION_INFO_V1(malloc_in_use);
Datum
malloc_in_use(PG_FUNCTION_ARGS)
{
#ifdef USE_THREADED_SERVER
	struct mallinfo2 info;

	/* Blocks that wait for a trim are no leak. */
	TrimHeap();
	info = mallinfo2();
	PG_RETURN_INT64(info.uordblks + info.hblkhd);
#else
	PG_RETURN_NULL();
#endif
}

PG_FUNCTION_INFO_V1(new_tranche_id);
Datum
new_tranche_id(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(LWLockNewTrancheId());
}

/*
 * Return the text in an XML document, with entities expanded.
 *
 * Given the key of an advisory lock, do so under pg_xml_init(), and wait for
 * the lock before parsing.  Otherwise act as an extension that uses libxml2
 * on its own.
 */
PG_FUNCTION_INFO_V1(expand_xml);
Datum
expand_xml(PG_FUNCTION_ARGS)
{
#ifdef USE_LIBXML
	char	   *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	PgXmlErrorContext *errcxt = NULL;
	xmlChar    *volatile content = NULL;
	text	   *result;

	if (PG_NARGS() > 1)
		errcxt = pg_xml_init(PG_XML_STRICTNESS_LEGACY);

	PG_TRY();
	{
		xmlDocPtr	doc;

		if (errcxt)
			DirectFunctionCall1(pg_advisory_xact_lock_int8, PG_GETARG_DATUM(1));

		doc = xmlReadDoc((xmlChar *) source, NULL, NULL, XML_PARSE_NOENT);
		content = xmlNodeGetContent(xmlDocGetRootElement(doc));
		xmlFreeDoc(doc);
	}
	PG_FINALLY();
	{
		if (errcxt)
			pg_xml_done(errcxt, true);
	}
	PG_END_TRY();

	if (content == NULL)
		elog(ERROR, "could not parse XML document");
	result = cstring_to_text((char *) content);
	xmlFree(content);
	PG_RETURN_TEXT_P(result);
#else
	elog(ERROR, "XML is not supported by this build");
#endif
}
