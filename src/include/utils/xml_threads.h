/*-------------------------------------------------------------------------
 *
 * xml_threads.h
 *	  Sharing libxml2's process-wide state among threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/xml_threads.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef XML_THREADS_H
#define XML_THREADS_H

#ifdef USE_LIBXML
#include <libxml/parser.h>

extern xmlExternalEntityLoader SwapXmlEntityLoader(xmlExternalEntityLoader loader);
#endif

extern void InitXmlForThreads(void);

#endif							/* XML_THREADS_H */
