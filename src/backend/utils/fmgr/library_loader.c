/*-------------------------------------------------------------------------
 *
 * library_loader.c
 *	  Choosing how to load a library, and the list of those that are loaded.
 *
 * dfmgr.c calls these functions in place of dlopen() and its kin.  The design
 * is in README.libraries, and the rest of the code in:
 *
 * 	elf_file.c				reading and checking a file
 * 	elf_symbols.c			looking up a symbol in one library
 * 	library_search.c		finding a library's dependencies
 * 	library_copy.c			loading a library that we have made
 * 	library_inplace.c		vanilla's libraries in a process
 * 	library_native.c		reentrant modules in threads
 * 	library_policy.c		what may be shared, and what is refused
 * 	library_server.c		the libraries that every thread has
 * 	library_scope.c			those that one thread has loaded
 * 	library_prototype.c		what all instances of a library start from
 * 	library_instance.c		one thread's instance
 * 	standin_*.c				what instances call in place of libc and libpq
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_loader.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <pthread.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* Oldest first.  The lock protects the links, and is never held for long. */
static pg_global Library *libraries;
static pg_global pthread_mutex_t libraries_lock = PTHREAD_MUTEX_INITIALIZER;

/* Will threads run?  The supervisor loads libraries before there are any. */
static bool
need_private_instances(void)
{
	return multithreaded && IsPostmasterEnvironment;
}

/*
 * Return the entry after this one, or for NULL the first.
 */
Library *
NextLibrary(const Library *library)
{
	Library    *next;

	pthread_mutex_lock(&libraries_lock);
	next = library ? library->next : libraries;
	pthread_mutex_unlock(&libraries_lock);
	return next;
}

/*
 * Are these the same version of a file?  One that is overwritten keeps its inode.
 */
bool
SameFile(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
		a->st_size == b->st_size &&
		a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
		a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/*
 * Return the entry for the file that is at this path now, or NULL.
 */
Library *
FindLibrary(const char *path)
{
	Library    *library = NextLibrary(NULL);
	struct stat st;

	if (stat(path, &st) != 0)
		return NULL;
	while (library && !SameFile(&library->stat, &st))
		library = NextLibrary(library);
	return library;
}

/*
 * Begin an entry for a file.  dlopen() runs constructors, so the mode must be
 * known before it is called.
 */
Library
DescribeLibrary(const ElfFile *file)
{
	Library		draft = {.path = pstrdup(file->path),.stat = file->stat};

	draft.is_module = ElfDefines(file, PG_MAGIC_FUNCTION_NAME_STRING);
	draft.for_vanilla = draft.is_module && !ElfDefines(file, PG_THREADS_FUNCTION_NAME_STRING);

	if (draft.is_module && ElfDefines(file, PG_REENTRANT_MARK_NAME_STRING))
		draft.mode = LIBRARY_NATIVE;
	else
		draft.mode = need_private_instances() ? LIBRARY_PRIVATE : LIBRARY_PROCESS;
	return draft;
}

static void *
append_bytes(char **end, const void *data, size_t size)
{
	void	   *start = *end;

	if (size > 0)
		memcpy(start, data, size);
	*end += size;
	return start;
}

/*
 * Add a permanent copy of an entry to the list.  If another thread has added
 * the same file meanwhile, return that entry.
 */
Library *
PublishLibrary(const Library *draft)
{
	size_t		segments = draft->num_segments * sizeof(Elf64_Phdr);
	size_t		fixups = draft->num_fixups * sizeof(Fixup);
	size_t		imports = draft->num_imports * sizeof(Import);
	size_t		dynamic = 0;
	size_t		path = strlen(draft->path) + 1;
	size_t		real_path = draft->real_path ? strlen(draft->real_path) + 1 : 0;
	char	   *end;
	Library    *library;
	Library   **link = &libraries;
	Library    *result;

	for (const Elf64_Dyn *e = draft->tables.dynamic; e; e = e->d_tag == DT_NULL ? NULL : e + 1)
		dynamic += sizeof(Elf64_Dyn);

	end = malloc(sizeof(Library) + segments + fixups + imports + dynamic + path + real_path);
	if (end == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	library = append_bytes(&end, draft, sizeof(Library));
	library->segments = append_bytes(&end, draft->segments, segments);
	library->fixups = append_bytes(&end, draft->fixups, fixups);
	library->imports = append_bytes(&end, draft->imports, imports);
	library->tables.dynamic = append_bytes(&end, draft->tables.dynamic, dynamic);
	library->path = append_bytes(&end, draft->path, path);
	library->real_path = append_bytes(&end, draft->real_path, real_path);
	pg_atomic_init_u32(&library->was_linked, library->mode != LIBRARY_PRIVATE);
	pg_atomic_init_u32(&library->was_reported, 0);
	pg_atomic_init_u32(&library->instances, 0);

	pthread_mutex_lock(&libraries_lock);
	while (*link && !SameFile(&(*link)->stat, &library->stat))
		link = &(*link)->next;
	if (*link == NULL)
		*link = library;
	result = *link;
	pthread_mutex_unlock(&libraries_lock);

	if (result != library)
		free(library);
	return result;
}

/*
 * Check a module's magic block ahead of dfmgr.c, which would close a handle
 * that we have kept.  On failure, close the handle if told to.
 */
void
CheckLibraryMagic(const char *path, void *handle, bool close)
{
	PGModuleMagicFunction function = (PGModuleMagicFunction)
		LibrarySymbol(handle, PG_MAGIC_FUNCTION_NAME_STRING);

	CheckModuleMagic(path, function ? function() : NULL, close ? handle : NULL);
}

/* Load a module that is not in the list into a process. */
static Library *
load_into_process(const char *path)
{
	ElfFile    *file = ElfOpen(path);
	Library		draft = DescribeLibrary(file);

	if (!draft.is_module)
		CheckModuleMagic(path, NULL, NULL);

	if (draft.for_vanilla)
		draft.handle = LoadLibraryInPlace(file);
	else if ((draft.handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL)) == NULL)
		ReportLoadFailure(path, dlerror());
	CheckLibraryMagic(path, draft.handle, true);
	return PublishLibrary(&draft);
}

/*
 * dlopen() with RTLD_NOW and RTLD_GLOBAL, as it would work in a process.
 * Returns a handle for LibrarySymbol(), or raises an error.
 */
void *
OpenLibrary(const char *path)
{
	Library    *library;

	if (need_private_instances())
		return OpenInScope(path);

	if ((library = FindLibrary(path)) == NULL)
	{
		/* Deleting this, here or after an error, closes what is not kept. */
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
													  "library loader",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContext oldcontext = MemoryContextSwitchTo(context);

		library = load_into_process(path);
		MemoryContextSwitchTo(oldcontext);
		MemoryContextDelete(context);
	}
	return library->handle;
}

/*
 * Return a LibraryStatus for each library that this process has loaded.
 */
List *
GetLibraryStatus(void)
{
	List	   *result = NIL;

	for (Library *library = NextLibrary(NULL); library; library = NextLibrary(library))
	{
		LibraryStatus *status;

		if (!pg_atomic_read_u32(&library->was_linked))
			continue;

		status = palloc_object(LibraryStatus);
		status->path = library->path;
		status->mode = library->mode;
		status->is_module = library->is_module;
		status->for_vanilla = library->for_vanilla;
		status->instances = pg_atomic_read_u32(&library->instances);
		result = lappend(result, status);
	}
	return result;
}

#endif							/* USE_LIBRARY_LOADER */
