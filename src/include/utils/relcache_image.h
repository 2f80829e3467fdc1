/*-------------------------------------------------------------------------
 *
 * relcache_image.h
 *	  Relcache init files that threads share, and load an entry at a time.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/relcache_image.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RELCACHE_IMAGE_H
#define RELCACHE_IMAGE_H

/* Where relcache.c reads entries from: a file, or else memory */
typedef struct InitFileReader
{
	FILE	   *file;
	const char *next;
	const char *end;
} InitFileReader;

extern size_t ReadInitFile(void *buffer, size_t len, InitFileReader *reader);

#ifdef USE_THREADED_SERVER
extern bool AttachInitFileImage(FILE *file, bool shared, InitFileReader *essentials);
extern void DetachInitFileImage(bool shared);
extern bool TakeInitFileEntry(Oid relid, InitFileReader *entry);
#else
#define AttachInitFileImage(file, shared, essentials)	false
#define DetachInitFileImage(shared)						((void) 0)
#define TakeInitFileEntry(relid, entry)					((void) (entry), false)
#endif

#endif							/* RELCACHE_IMAGE_H */
