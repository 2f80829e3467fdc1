/*-------------------------------------------------------------------------
 *
 * xml_threads.c
 *	  Sharing libxml2's process-wide state among threads.
 *
 * libxml2 keeps its error handlers and parser defaults per thread, but has one
 * loader of external entities for the whole process.  If each session put the
 * default one back when done with a document, it would let the documents of
 * other sessions read the server's files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/adt/xml_threads.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/xml_threads.h"

#ifdef USE_LIBXML

/* The loader that the server started with, and this thread's, if it has one */
static static_singleton xmlExternalEntityLoader default_loader;
static session_local xmlExternalEntityLoader session_loader;

static xmlParserInputPtr
dispatch_entity_load(const char *url, const char *id, xmlParserCtxtPtr ctxt)
{
	return (session_loader ? session_loader : default_loader) (url, id, ctxt);
}

/*
 * Set the calling backend's entity loader.  Returns the value to pass later to
 * undo that.
 */
xmlExternalEntityLoader
SwapXmlEntityLoader(xmlExternalEntityLoader loader)
{
	xmlExternalEntityLoader previous;

	if (!IsThreadedServer)
	{
		previous = xmlGetExternalEntityLoader();
		xmlSetExternalEntityLoader(loader);
		return previous;
	}

	/* An extension may have replaced it with one that is less careful. */
	if (xmlGetExternalEntityLoader() != dispatch_entity_load)
		xmlSetExternalEntityLoader(dispatch_entity_load);

	previous = session_loader;
	session_loader = loader;
	return previous;
}

#endif							/* USE_LIBXML */

/*
 * Initialize libxml2 in the server's main thread, before there are others.
 *
 * The first thread to call the library gets its global variables in place of
 * per-thread ones, and is known by its pthread_t.  Were that a backend, later
 * ones with the same pthread_t would inherit whatever it had left there.
 */
void
InitXmlForThreads(void)
{
#ifdef USE_LIBXML
	xmlInitParser();
	default_loader = xmlGetExternalEntityLoader();
	xmlSetExternalEntityLoader(dispatch_entity_load);
#endif
}
