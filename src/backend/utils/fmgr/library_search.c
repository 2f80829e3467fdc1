/*-------------------------------------------------------------------------
 *
 * library_search.c
 *	  Finding the libraries that a library links to.
 *
 * The dynamic linker cannot do this for us.  A copy in memory has no directory
 * for $ORIGIN to stand for, and the linker tells where a library is only after
 * it has run the constructors of that library and of all that it needs.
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

static char *
expand_origin(const ElfFile *file, const char *path)
{
	char	   *origin = pstrdup(file->path);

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

	return directory[0] != '\0' && access(path, R_OK) == 0 ? path : NULL;
}

/* Look for a file in a colon-separated list of directories. */
static char *
search_directories(const ElfFile *file, const char *directories, const char *name)
{
	char	   *rest = directories ? pstrdup(directories) : NULL;
	char	   *path = NULL;

	while (path == NULL && rest != NULL)
		path = search_directory(expand_origin(file, strsep(&rest, ":")), name);
	return path;
}

/* The places that come before the system's, in the order of ld.so(8) */
static char *
search_own_paths(const ElfFile *file, const char *name)
{
	const Elf64_Dyn *runpath = ElfFindTag(file, DT_RUNPATH);
	const Elf64_Dyn *rpath = ElfFindTag(file, DT_RPATH);
	char	   *path = NULL;

	if (strchr(name, '/') != NULL)
	{
		path = expand_origin(file, name);
		return access(path, R_OK) == 0 ? path : NULL;
	}

	if (rpath && !runpath)
		path = search_directories(file, ElfString(file, rpath->d_un.d_val), name);
	if (path == NULL)
		path = search_directories(file, getenv("LD_LIBRARY_PATH"), name);
	if (path == NULL && runpath)
		path = search_directories(file, ElfString(file, runpath->d_un.d_val), name);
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
 * Return the path of a library that a file names in DT_NEEDED.
 */
char *
FindDependency(const ElfFile *file, const char *name)
{
	char	   *path = search_own_paths(file, name);

	if (path == NULL)
		path = search_cache(name);
	if (path == NULL)
		path = search_server_paths(name);
	if (path == NULL)
	{
		errno = ENOENT;
		ReportLoadFailure(file->path,
						  psprintf(_("%s: cannot open shared object file: %m"), name));
	}
	canonicalize_path(path);
	return path;
}

static void
close_handle(void *handle)
{
	dlclose(handle);
}

/*
 * Load a dependency ahead of a copy of the file, for which the linker will then
 * know it by name.  We hold it as long as the memory context lasts.
 *
 * Were it loaded along with a prototype, its references could be bound to that.
 * All sessions would then run the prototype, and it could not be unloaded.
 */
void
LoadSharedDependency(const ElfFile *file, const char *name)
{
	MemoryContextCallback *cleanup = palloc_object(MemoryContextCallback);
	char	   *path = search_own_paths(file, name);

	cleanup->func = close_handle;
	cleanup->arg = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
	if (cleanup->arg == NULL)
		cleanup->arg = dlopen(path ? path : name, RTLD_NOW | RTLD_LOCAL);
	if (cleanup->arg == NULL)
		ReportLoadFailure(file->path, dlerror());
	MemoryContextRegisterResetCallback(CurrentMemoryContext, cleanup);
}

#endif							/* USE_LIBRARY_LOADER */
