/*-------------------------------------------------------------------------
 *
 * library_search.c
 *	  Finding the libraries that a library links to.
 *
 * The dynamic linker cannot do this for us.  It does not know which libraries
 * led to an instance, nor where their files are, and it tells where a library is
 * only after it has run the constructors of that and of all that it needs.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_search.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <unistd.h>

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/fd.h"

/* ldconfig's index of the system's libraries, as written since glibc 2.32 */
#define LINKER_CACHE_FILE	"/etc/ld.so.cache"
#define LINKER_CACHE_MAGIC	"glibc-ld.so.cache1.1"

#ifdef __x86_64__
#define LINKER_CACHE_FLAGS	0x0303
#else
#define LINKER_CACHE_FLAGS	0x0a03
#endif

typedef struct LinkerCacheEntry
{
	uint32		flags;			/* which kind of processor */
	uint32		name;			/* these two are positions in the file */
	uint32		path;
	uint32		unused;
	uint64		features;		/* 0 if any processor of that kind will do */
} LinkerCacheEntry;

typedef struct LinkerCache
{
	char		magic[sizeof(LINKER_CACHE_MAGIC) - 1];
	uint32		count;
	uint32		unused[6];
	LinkerCacheEntry entries[FLEXIBLE_ARRAY_MEMBER];
} LinkerCache;

/* In a path that the file "owner" has given, replace $ORIGIN. */
static char *
expand_origin(const char *owner, const char *path)
{
	char	   *origin = pstrdup(owner);

	get_parent_directory(origin);
	if (strncmp(path, "$ORIGIN", 7) == 0)
		return psprintf("%s%s", origin, path + 7);
	if (strncmp(path, "${ORIGIN}", 9) == 0)
		return psprintf("%s%s", origin, path + 9);
	return pstrdup(path);
}

static char *
search_directory(const char *directory, const char *name)
{
	char	   *path = psprintf("%s/%s", directory, name);

	return directory[0] != '\0' && access(path, R_OK) == 0 && !ElfIsForeign(path) ?
		path : NULL;
}

/* Look for a file in a colon-separated list of directories, which may be NULL. */
static char *
search_directories(const char *owner, const char *directories, const char *name)
{
	char	   *rest = directories ? pstrdup(directories) : NULL;
	char	   *path = NULL;

	while (path == NULL && rest != NULL)
		path = search_directory(expand_origin(owner, strsep(&rest, ":")), name);
	return path;
}

/* An RPATH counts only in a file that has no RUNPATH. */
static char *
search_rpath(const char *owner, const ElfTables *tables, const char *name)
{
	if (ElfTagString(tables, DT_RUNPATH, 0))
		return NULL;
	return search_directories(owner, ElfTagString(tables, DT_RPATH, 0), name);
}

/*
 * The places that come before the system's, in the order of ld.so(8).  Unless
 * "inherit" is set, disregard the libraries that have led to this one.
 */
static char *
search_own_paths(const ScopeEntry *loader, const char *name, bool inherit)
{
	const char *runpath = ElfTagString(&loader->tables, DT_RUNPATH, 0);
	char	   *path = NULL;

	if (strchr(name, '/') != NULL)
	{
		path = expand_origin(loader->path, name);
		return access(path, R_OK) == 0 ? path : NULL;
	}

	if (runpath == NULL)
	{
		path = search_rpath(loader->path, &loader->tables, name);
		for (const ScopeEntry *e = loader->loader; inherit && e && !path; e = e->loader)
			path = search_rpath(e->path, &e->tables, name);
		if (path == NULL)
			path = search_rpath(my_exec_path, &FindServerObject("")->tables, name);
	}
	if (path == NULL)
		path = search_directories(my_exec_path, getenv("LD_LIBRARY_PATH"), name);
	if (path == NULL)
		path = search_directories(loader->path, runpath, name);
	return path;
}

/* Like the linker, we do without a cache that is missing or damaged. */
static char *
search_cache(const char *name)
{
	FILE	   *stream = AllocateFile(LINKER_CACHE_FILE, PG_BINARY_R);
	StringInfoData contents;
	char		buffer[BLCKSZ];
	size_t		size;
	const LinkerCache *cache;

	if (stream == NULL)
		return NULL;
	initStringInfo(&contents);
	while ((size = fread(buffer, 1, sizeof(buffer), stream)) > 0)
		appendBinaryStringInfo(&contents, buffer, size);
	FreeFile(stream);

	cache = (LinkerCache *) contents.data;
	size = contents.len;
	if (size < sizeof(LinkerCache) ||
		memcmp(cache->magic, LINKER_CACHE_MAGIC, sizeof(cache->magic)) != 0 ||
		cache->count > (size - sizeof(LinkerCache)) / sizeof(LinkerCacheEntry))
		return NULL;

	for (uint32 i = 0; i < cache->count; i++)
	{
		const LinkerCacheEntry *entry = &cache->entries[i];

		if (entry->flags == LINKER_CACHE_FLAGS && entry->features == 0 &&
			entry->name < size && entry->path < size &&
			strcmp(contents.data + entry->name, name) == 0 &&
			access(contents.data + entry->path, R_OK) == 0)
			return pstrdup(contents.data + entry->path);
	}
	return NULL;
}

/* Where the linker looks for the server's libraries; the system's come last. */
static char *
search_server_paths(const char *name)
{
	void	   *server = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo	sizes;
	Dl_serinfo *info;
	char	   *path = NULL;

	if (dlinfo(server, RTLD_DI_SERINFOSIZE, &sizes) != 0)
		elog(ERROR, "could not inspect library: %s", dlerror());
	info = palloc(Max(sizes.dls_size, sizeof(sizes)));
	*info = sizes;
	if (dlinfo(server, RTLD_DI_SERINFO, info) != 0)
		elog(ERROR, "could not inspect library: %s", dlerror());

	for (unsigned int i = 0; path == NULL && i < info->dls_cnt; i++)
		path = search_directory(info->dls_serpath[i].dls_name, name);
	return path;
}

/*
 * Return the path of a library that another names in DT_NEEDED.
 */
char *
FindDependency(const ScopeEntry *loader, const char *name)
{
	char	   *path = search_own_paths(loader, name, true);

	if (path == NULL)
		path = search_cache(name);
	if (path == NULL)
		path = search_server_paths(name);
	if (path == NULL)
	{
		errno = ENOENT;
		ReportLoadFailure(linitial(LoaderChain(loader)),
						  psprintf(_("%s: cannot open shared object file: %m"), name));
	}

	/* What comes before ".." may be a symbolic link. */
	if (strstr(path, "/../") == NULL)
		canonicalize_path(path);
	return path;
}

static void
close_handle(void *handle)
{
	dlclose(handle);
}

/* Of a library and those that led to it, return the first to ask for a name. */
static const ScopeEntry *
first_to_need(const ScopeEntry *entry, const char *name)
{
	const ScopeEntry *result = entry;

	for (; entry; entry = entry->loader)
	{
		const char *needed;

		for (int i = 0; (needed = ElfTagString(&entry->tables, DT_NEEDED, i)) != NULL; i++)
		{
			if (strcmp(needed, name) == 0)
				result = entry;
		}
	}
	return result;
}

/*
 * A shared library may count on the RPATH of those that led to it, or on their
 * having loaded what it needs.  Load all such dependencies, which the linker
 * then knows by name, for as long as the memory context lasts.  A failure is
 * left for the library's own dlopen() to report.
 */
static void
load_inherited(ScopeEntry *loader, const char *path, List **seen)
{
	ScopeEntry *self = palloc0_object(ScopeEntry);
	const char *name;

	self->path = path;
	self->tables = ElfOpen(path)->tables;
	self->loader = loader;

	for (int i = 0; (name = ElfTagString(&self->tables, DT_NEEDED, i)) != NULL; i++)
	{
		String	   *key = makeString(pstrdup(name));
		char	   *found;
		char	   *found_alone;
		MemoryContextCallback *cleanup;

		if (FindServerObject(name) || list_member(*seen, key))
			continue;
		*seen = lappend(*seen, key);
		if ((found = search_own_paths(first_to_need(self, name), name, true)) == NULL)
			continue;
		load_inherited(self, found, seen);

		found_alone = search_own_paths(self, name, false);
		if (found_alone && strcmp(found, found_alone) == 0)
			continue;

		cleanup = palloc_object(MemoryContextCallback);
		cleanup->func = close_handle;
		if ((cleanup->arg = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD)) != NULL ||
			(cleanup->arg = dlopen(found, RTLD_NOW | RTLD_LOCAL)) != NULL)
			MemoryContextRegisterResetCallback(CurrentMemoryContext, cleanup);
	}
}

/*
 * dlopen() a thread-safe library that a private one names in DT_NEEDED.
 *
 * Were it loaded along with a prototype, its references could be bound to that,
 * which cannot run.
 */
void *
LoadSharedDependency(ScopeEntry *loader, const char *name)
{
	void	   *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
	char	   *path;
	List	   *seen = NIL;

	if (handle)
		return handle;

	if ((path = search_own_paths(loader, name, true)) != NULL)
		load_inherited(loader, path, &seen);
	if ((handle = dlopen(path ? path : name, RTLD_NOW | RTLD_LOCAL)) == NULL)
	{
		const char *reason = pstrdup(dlerror());

		ReportLoadFailure(linitial(LoaderChain(loader)), reason);
	}
	return handle;
}

#endif							/* USE_LIBRARY_LOADER */
