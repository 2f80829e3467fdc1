/*-------------------------------------------------------------------------
 *
 * library_loader.h
 *	  Loading libraries that were not written for threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/library_loader.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LIBRARY_LOADER_H
#define LIBRARY_LOADER_H

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/guc.h"

/* The loader has to know the processor's relocations. */
#if defined(USE_THREADED_SERVER) && defined(__LP64__) && \
	(defined(__x86_64__) || defined(__aarch64__))
#define USE_LIBRARY_LOADER 1
#endif

typedef enum LibraryMode
{
	LIBRARY_NATIVE,				/* marked as reentrant, and loaded once */
	LIBRARY_PRIVATE,			/* one instance for each thread */
	LIBRARY_PROCESS,			/* not marked, in a process of its own */
} LibraryMode;

typedef struct LibraryStatus
{
	const char *path;
	LibraryMode mode;
	bool		is_module;		/* or else only a module's dependency */
	bool		for_vanilla;	/* a module built without our headers? */
	int			instances;		/* if private, how many exist now */
} LibraryStatus;

/* What instances take of the kernel's limits */
typedef struct InstanceCost
{
	size_t		mapped_bytes;
	size_t		writable_bytes;
	int			mappings;
} InstanceCost;

/* GUC variable */
extern PGDLLIMPORT postmaster_guc char *thread_safe_libraries;

extern bool check_thread_safe_libraries(char **newval, void **extra, GucSource source);

/* in dfmgr.c */
extern void CheckModuleMagic(const char *libname, const Pg_magic_struct *magic,
							 void *handle);

#ifdef USE_LIBRARY_LOADER

extern void *OpenLibrary(const char *path);
extern void ReopenLibrary(void *handle);
extern void *LibrarySymbol(void *handle, const char *name);
extern List *GetLibraryStatus(void);
extern InstanceCost PreloadedInstanceCost(void);

extern void ReleaseInstanceFiles(void);
extern void ReleaseLibraryInstances(void);
extern void TranslateBacktrace(void **frames, int count);

#else

#define OpenLibrary(path)			dlopen(path, RTLD_NOW | RTLD_GLOBAL)
#define ReopenLibrary(handle)		((void) 0)
#define LibrarySymbol(handle, name)	dlsym(handle, name)
#define GetLibraryStatus()			NIL
#define PreloadedInstanceCost()		((InstanceCost) {0})

#define ReleaseInstanceFiles()		((void) 0)
#define ReleaseLibraryInstances()	((void) 0)
#define TranslateBacktrace(frames, count)	((void) 0)

#endif							/* USE_LIBRARY_LOADER */

#endif							/* LIBRARY_LOADER_H */
