/*-------------------------------------------------------------------------
 *
 * library_loader.c
 *	  Choosing how to load a library, and the list of those that are loaded.
 *
 * dfmgr.c calls these functions in place of dlopen() and its kin.  The design
 * is in README.libraries, and the rest of the code in:
 *
 * 	elf_file.c				reading and checking a file
 * 	library_search.c		finding its dependencies
 * 	library_copy.c			loading an edited copy of it
 * 	library_inplace.c		vanilla's libraries in a process
 * 	library_policy.c		what may be shared, and what is refused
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

static Library *
next_library(const Library *library)
{
	Library    *next;

	pthread_mutex_lock(&libraries_lock);
	next = library ? library->next : libraries;
	pthread_mutex_unlock(&libraries_lock);
	return next;
}

/* A file that has been overwritten keeps its inode. */
static bool
same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
		a->st_size == b->st_size &&
		a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
		a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static Library *
find_by_handle(const void *handle)
{
	Library    *library = next_library(NULL);

	while (library && library->handle != handle)
		library = next_library(library);
	return library;
}

static Library *
find_by_path(const char *path)
{
	Library    *library = next_library(NULL);
	struct stat st;

	if (stat(path, &st) != 0)
		return NULL;
	while (library && !same_file(&library->stat, &st))
		library = next_library(library);
	return library;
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
static Library *
publish(const Library *draft)
{
	size_t		segments = draft->num_segments * sizeof(LibrarySegment);
	size_t		fixups = draft->num_fixups * sizeof(Fixup);
	size_t		dependencies = draft->num_dependencies * sizeof(Library *);
	size_t		path = strlen(draft->path) + 1;
	char	   *end = malloc(sizeof(Library) + segments + fixups + dependencies + path);
	Library    *library;
	Library   **link = &libraries;
	Library    *result;

	if (end == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	library = append_bytes(&end, draft, sizeof(Library));
	library->segments = append_bytes(&end, draft->segments, segments);
	library->fixups = append_bytes(&end, draft->fixups, fixups);
	library->dependencies = append_bytes(&end, draft->dependencies, dependencies);
	library->path = append_bytes(&end, draft->path, path);
	pg_atomic_init_u32(&library->instances, 0);

	pthread_mutex_lock(&libraries_lock);
	while (*link && !same_file(&(*link)->stat, &library->stat))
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
 * Check a magic block before the library gets into the list, which it could
 * never leave.  On failure, close the handle if told to.
 */
static void
check_magic(const char *path, void *handle, bool close)
{
	PGModuleMagicFunction function = (PGModuleMagicFunction)
		dlsym(handle, PG_MAGIC_FUNCTION_NAME_STRING);

	CheckModuleMagic(path, function ? function() : NULL, close ? handle : NULL);
}

static Library *
load_private(Library *draft, ElfFile *file, const List *parents)
{
	LibraryCopy *copy = BuildPrototype(draft, file, parents);
	Library    *library;

	if (draft->is_module)
		check_magic(draft->path, copy->handle, false);

	draft->mode = LIBRARY_PRIVATE;
	library = publish(draft);
	if (library->handle == copy->handle)
	{
		KeepLibraryCopy(copy, library->path);
		file->fd = -1;
	}
	return library;
}

/* Report dlerror() for a library that gets no instances. */
pg_noreturn static void
report_open_failure(const ElfFile *file, const List *parents)
{
	const char *reason = pstrdup(dlerror());

	for (size_t i = 1; i < file->num_symbols; i++)
	{
		const char *name = ElfString(file, file->symbols[i].st_name);

		if (file->symbols[i].st_shndx == SHN_UNDEF && FindInstanceSymbol(name) &&
			!dlsym(RTLD_DEFAULT, name))
			RefuseLibrary(lappend(list_copy(parents), pstrdup(file->path)),
						  _("It is marked as reentrant, but uses symbols of a library that is not."),
						  false);
	}
	ReportLoadFailure(file->path, reason);
}

/*
 * Load a file that is not in the list.  "parents" has the paths of the
 * libraries that need it, starting with the module.
 */
static Library *
load_new(const char *path, const List *parents)
{
	ElfFile    *file = ElfOpen(path);
	Library		draft = {.path = pstrdup(path),.stat = file->stat};

	draft.is_module = ElfDefines(file, PG_MAGIC_FUNCTION_NAME_STRING);
	draft.for_vanilla = draft.is_module && !ElfDefines(file, PG_THREADS_FUNCTION_NAME_STRING);

	if (!draft.is_module && parents == NIL)
		CheckModuleMagic(path, NULL, NULL);

	/* dlopen() runs constructors, so we must decide before calling it. */
	if (draft.is_module && ElfDefines(file, PG_REENTRANT_MARK_NAME_STRING))
		draft.mode = LIBRARY_NATIVE;
	else if (need_private_instances())
		return load_private(&draft, file, parents);
	else
		draft.mode = LIBRARY_PROCESS;

	if (draft.for_vanilla)
		draft.handle = LoadLibraryInPlace(file);
	else if ((draft.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL)) == NULL)
		report_open_failure(file, parents);
	check_magic(path, draft.handle, true);
	return publish(&draft);
}

/*
 * Return the entry for a library that an instance needs, and that is not known
 * to be thread-safe.
 */
Library *
GetDependency(const char *path, const List *parents)
{
	Library    *library = find_by_path(path);

	return library ? library : load_new(path, parents);
}

/*
 * dlopen() with RTLD_NOW and RTLD_GLOBAL, as it would work in a process.
 * Returns a handle for LibrarySymbol(), or NULL with dlerror() set; most
 * failures are reported here, however.
 */
void *
OpenLibrary(const char *path)
{
	Library    *library = find_by_path(path);

	if (library == NULL)
	{
		/* Deleting this, here or after an error, closes what is not kept. */
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
													  "library loader",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContext oldcontext = MemoryContextSwitchTo(context);

		library = load_new(path, NIL);
		MemoryContextSwitchTo(oldcontext);
		MemoryContextDelete(context);
	}

	/* So far it may have been loaded only as another's dependency. */
	if (!library->is_module)
		CheckModuleMagic(path, NULL, NULL);

	if (library->mode == LIBRARY_PRIVATE)
		(void) GetLibraryInstance(library);
	else if (!library->for_vanilla)
		return dlopen(library->path, RTLD_NOW | RTLD_GLOBAL);
	return library->handle;
}

/*
 * Make a handle that the postmaster has opened usable in this thread.
 */
void
ReopenLibrary(void *handle)
{
	Library    *library = find_by_handle(handle);

	if (library && library->mode == LIBRARY_PRIVATE)
		(void) GetLibraryInstance(library);
}

/*
 * dlsym() for a handle that this thread has opened.
 */
void *
LibrarySymbol(void *handle, const char *name)
{
	return InstanceAddress(dlsym(handle, name));
}

/*
 * Return a LibraryStatus for each library that this process has loaded.
 */
List *
GetLibraryStatus(void)
{
	List	   *result = NIL;

	for (Library *library = next_library(NULL); library; library = next_library(library))
	{
		LibraryStatus *status = palloc_object(LibraryStatus);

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
