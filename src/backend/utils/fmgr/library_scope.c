/*-------------------------------------------------------------------------
 *
 * library_scope.c
 *	  The libraries that one thread has loaded.
 *
 * A process opens each module with RTLD_GLOBAL.  The linker adds the module to a
 * list, then what that links to, breadth first, and binds each symbol of the new
 * libraries to the first definition in the list.  A thread's scope is that list,
 * less the server's own part.  It has the thread's instances, and those of the
 * shared libraries that a process would have loaded.
 *
 * So nothing that one session has loaded bears on another's symbols, and each
 * session finds the files that are installed when it asks for them.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_scope.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <unistd.h>

#include "miscadmin.h"
#include "utils/memutils.h"

/* Oldest first.  The crash handler reads this too. */
static session_local ScopeEntry *my_scope;

/* The postmaster's, which does not change once there are other threads */
static static_singleton const ScopeEntry *preloaded_scope;

/* An entry has been met in the current walk if its "visited" equals this. */
static session_local uint64 current_walk;

static ScopeEntry **
end_of_scope(void)
{
	ScopeEntry **link = &my_scope;

	while (*link)
		link = &(*link)->next;
	return link;
}

/* Add an entry to the scope.  The caller says what kind it is. */
static ScopeEntry *
append_entry(const char *name, const char *path, ElfTables tables, ScopeEntry *loader)
{
	int			num_needed = 0;
	size_t		size;
	ScopeEntry *entry;

	while (ElfTagString(&tables, DT_NEEDED, num_needed))
		num_needed++;
	size = offsetof(ScopeEntry, needed) + num_needed * sizeof(ScopeEntry *);

	if ((entry = calloc(1, size + strlen(name) + 1 + strlen(path) + 1)) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));
	entry->name = strcpy((char *) entry + size, name);
	entry->path = strcpy((char *) entry + size + strlen(name) + 1, path);
	entry->tables = tables;
	entry->loader = loader;
	entry->num_needed = num_needed;

	pg_compiler_barrier();
	*end_of_scope() = entry;
	return entry;
}

/*
 * Remove the entries from a link onwards.  Shared libraries stay loaded unless
 * "close" is set, as prototypes and other libraries may refer to them.
 */
static void
truncate_scope(ScopeEntry **link, bool close)
{
	ScopeEntry *next = *link;

	*link = NULL;
	pg_compiler_barrier();

	while (next)
	{
		ScopeEntry *entry = next;

		next = entry->next;
		if (entry->is_private)
			UnmapInstance(entry);
		else if (close && entry->original == NULL)
			dlclose(entry->handle);
		free(entry);
	}
}

static ScopeEntry *
find_by_handle(const void *handle)
{
	ScopeEntry *entry = handle ? my_scope : NULL;

	while (entry && entry->handle != handle)
		entry = entry->next;
	return entry;
}

/*
 * Find a library that the linker would take for one of this name without
 * looking for a file.  Only entries of the kind given are considered.
 */
static ScopeEntry *
find_by_name(const char *name, bool usable)
{
	/* This depends on who asks. */
	if (name[0] == '$')
		return NULL;

	for (ScopeEntry *entry = my_scope; entry; entry = entry->next)
	{
		const char *soname = ElfTagString(&entry->tables, DT_SONAME, 0);

		if (entry->is_usable == usable &&
			(strcmp(entry->name, name) == 0 || strcmp(entry->path, name) == 0 ||
			 (soname && strcmp(soname, name) == 0)))
			return entry;
	}
	return NULL;
}

/* Return the entry for a library that the caller has opened with dlopen(). */
static ScopeEntry *
add_shared(const char *name, void *handle, bool usable, ScopeEntry *loader)
{
	const struct link_map *map = LinkMapOf(handle);
	ScopeEntry *entry = find_by_handle(handle);

	if (entry)
	{
		dlclose(handle);
		return entry;
	}

	entry = append_entry(name, map->l_name, LoadedTables(map->l_ld, (char *) map->l_addr), loader);
	entry->handle = handle;
	entry->base = (char *) map->l_addr;
	entry->is_usable = usable;
	return entry;
}

/* Return the entry for a file: a native module, or else an instance. */
static ScopeEntry *
add_file(const char *name, const char *path, ScopeEntry *loader)
{
	Library    *library = FindLibrary(path);
	ElfFile    *file = NULL;
	ScopeEntry *entry;

	if (library == NULL)
	{
		Library		draft;

		file = ElfOpen(path);
		draft = DescribeLibrary(file);
		if (loader == NULL && !draft.is_module)
			CheckModuleMagic(path, NULL, NULL);
		if (draft.mode == LIBRARY_NATIVE)
			library = LoadNativeLibrary(file, loader);
	}

	if (library && library->mode == LIBRARY_NATIVE)
	{
		void	   *handle = dlopen(library->path, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);

		if (handle == NULL)
			ReportLoadFailure(path, pstrdup(dlerror()));
		return add_shared(name, handle, true, loader);
	}

	/* The session may have it under another name. */
	for (entry = my_scope; entry; entry = entry->next)
	{
		if (entry->is_private &&
			SameFile(entry->library ? &entry->library->stat : &entry->file->stat,
					 library ? &library->stat : &file->stat))
			return entry;
	}

	entry = append_entry(name, path, library ? library->tables : file->tables, loader);
	entry->is_usable = entry->is_private = true;
	entry->library = library;
	entry->file = file;
	return entry;
}

/* Return the entry that corresponds to one of the postmaster's. */
static ScopeEntry *
add_inherited(const ScopeEntry *original, ScopeEntry *loader)
{
	ScopeEntry *entry = find_by_handle(original->handle);

	if (entry)
		return entry;

	entry = append_entry(original->name, original->path, original->tables, loader);
	entry->original = original;
	entry->handle = original->handle;
	entry->base = original->is_private ? NULL : original->base;
	entry->library = original->library;
	entry->is_usable = original->is_usable;
	entry->is_private = original->is_private;
	return entry;
}

/* Return the entry for what the linker has loaded for a shared library. */
static ScopeEntry *
resolve_for_shared(ScopeEntry *loader, const char *name)
{
	SymbolKey	mark = MakeSymbolKey(PG_REENTRANT_MARK_NAME_STRING, NULL, true);
	void	   *handle;
	const struct link_map *map;
	ElfTables	tables;

	if (FindServerObject(name) || (handle = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) == NULL)
		return NULL;

	map = LinkMapOf(handle);
	tables = LoadedTables(map->l_ld, (char *) map->l_addr);
	if (ElfLookup(&tables, &mark) == NULL)
		return add_shared(name, handle, LibraryIsThreadSafe(name), loader);

	/* A module is subject to the same checks however it has come. */
	dlclose(handle);
	return add_file(name, map->l_name, loader);
}

/* Raise an error if a dependency lacks a version that its loader wants. */
static void
check_versions(const ScopeEntry *loader, const char *name,
			   const char *path, const ElfTables *tables)
{
	const char *version = ElfMissingVersion(&loader->tables, name, tables);

	if (version == NULL)
		return;
	errno = ENOEXEC;
	ReportLoadFailure(linitial(LoaderChain(loader)),
					  psprintf(_("%s: version `%s' not found (required by %s)"),
							   path, version, loader->path));
}

/* Return the entry for what an instance links to, after loading it if need be. */
static ScopeEntry *
resolve_for_private(ScopeEntry *loader, const char *name)
{
	const ServerObject *server = FindServerObject(name);
	ScopeEntry *entry;

	if (server && server->is_usable)
	{
		check_versions(loader, name, server->map->l_name, &server->tables);
		return NULL;
	}

	entry = find_by_name(name, true);
	if (entry == NULL && LibraryIsThreadSafe(name))
		entry = add_shared(name, LoadSharedDependency(loader, name), true, loader);
	else if (entry == NULL)
	{
		/* If a process would have the library already, take that file. */
		const ScopeEntry *unusable = find_by_name(name, false);

		CheckDependency(name, LoaderChain(loader));
		entry = add_file(name,
						 server ? server->map->l_name :
						 unusable ? unusable->path : FindDependency(loader, name),
						 loader);
	}
	check_versions(loader, name, entry->path, &entry->tables);
	return entry;
}

/* Add what the last entries link to.  Appending makes this breadth first. */
static void
add_dependencies(ScopeEntry *first)
{
	for (ScopeEntry *entry = first; entry; entry = entry->next)
	{
		for (int i = 0; i < entry->num_needed; i++)
		{
			const char *name = ElfTagString(&entry->tables, DT_NEEDED, i);

			if (entry->original == NULL)
				entry->needed[i] = entry->is_private ?
					resolve_for_private(entry, name) : resolve_for_shared(entry, name);
			else if (entry->original->needed[i])
				entry->needed[i] = add_inherited(entry->original->needed[i], entry);
		}
	}
}

/* Append the instances that have yet to be constructed, dependencies first. */
static List *
order_instances(List *result, ScopeEntry *entry)
{
	if (entry == NULL || !entry->is_private || entry->is_constructed ||
		entry->visited == current_walk)
		return result;

	entry->visited = current_walk;
	for (int i = entry->num_needed - 1; i >= 0; i--)
		result = order_instances(result, entry->needed[i]);
	return lappend(result, entry);
}

/*
 * Make the instances for the last entries, the first of which is a module's.
 * None of their code has run afterwards, but for resolvers.
 */
static void
link_instances(ScopeEntry *module)
{
	List	   *instances = NIL;

	for (ScopeEntry *entry = module; entry; entry = entry->next)
	{
		if (!entry->is_private || entry->base != NULL)
			continue;
		if (entry->library == NULL)
			entry->library = BuildPrototype(entry);
		entry->file = NULL;
		entry->handle = entry->library->handle;
		entry->tables = entry->library->tables;
		MapInstance(entry);
		instances = lcons(entry, instances);
	}
	RelocateInstances(instances);
}

/*
 * Load a module and its dependencies, from a file or as the postmaster has them,
 * and run their constructors.  An error before those leaves the scope as it was.
 */
static ScopeEntry *
load_module(const char *path, const ScopeEntry *original)
{
	ScopeEntry **added = end_of_scope();
	ScopeEntry *volatile module = NULL;
	List	   *instances;

	/* Deleting this closes what is not kept. */
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "library loader",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(context);

	PG_TRY();
	{
		PrepareServerObjects();
		if (original)
			module = add_inherited(original, NULL);
		else if ((module = find_by_name(path, true)) == NULL)
			module = add_file(path, path, NULL);

		add_dependencies(*added);
		link_instances(*added);
		if (original == NULL)
			CheckLibraryMagic(path, module->handle, false);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(oldcontext);
		truncate_scope(added, true);
		MemoryContextDelete(context);
		PG_RE_THROW();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(oldcontext);
	MemoryContextDelete(context);

	for (ScopeEntry *entry = *added; entry; entry = entry->next)
	{
		if (entry->is_private && !pg_atomic_read_u32(&entry->library->was_linked))
			pg_atomic_write_u32(&entry->library->was_linked, 1);
	}
	if (!IsUnderPostmaster)
		preloaded_scope = my_scope;

	current_walk++;
	instances = order_instances(NIL, module);
	foreach_ptr(ScopeEntry, entry, instances)
		ConstructInstance(entry);
	list_free(instances);
	return module;
}

/*
 * OpenLibrary() for a server with threads.
 */
void *
OpenInScope(const char *path)
{
	return load_module(path, NULL)->handle;
}

/*
 * Make a handle that the postmaster has opened usable in this thread.  No file
 * is consulted, so the thread gets the same code as a forked process would.
 */
void
ReopenLibrary(void *handle)
{
	const ScopeEntry *original = preloaded_scope;

	while (original->handle != handle)
		original = original->next;
	(void) load_module(original->path, original);
}

/*
 * What will each thread map for the preloaded libraries?
 */
InstanceCost
PreloadedInstanceCost(void)
{
	InstanceCost cost = {0};

	for (const ScopeEntry *entry = preloaded_scope; entry; entry = entry->next)
	{
		const Library *library = entry->library;

		if (!entry->is_private)
			continue;

		/*
		 * The part that is read-only after relocation is a mapping of its
		 * own.
		 */
		cost.mappings += library->num_segments + (library->relro.p_memsz > 0);
		cost.mapped_bytes += TYPEALIGN(getpagesize(), library->size);
		for (int i = 0; i < library->num_segments; i++)
		{
			if (library->segments[i].p_flags & PF_W)
				cost.writable_bytes += TYPEALIGN(getpagesize(), library->segments[i].p_memsz);
		}
	}
	return cost;
}

/*
 * Unmap this thread's instances, once nothing can refer to them any more.
 */
void
ReleaseLibraryInstances(void)
{
	FreeInstanceBlocks();
	truncate_scope(&my_scope, false);
}

/*
 * Return the paths of the libraries that have led to an entry, starting with
 * the module's and ending with its own.
 */
List *
LoaderChain(const ScopeEntry *entry)
{
	List	   *chain = NIL;

	for (; entry; entry = entry->loader)
		chain = lcons(unconstify(char *, entry->path), chain);
	return chain;
}

/*
 * Return the first entry that defines a symbol, among those that instances may
 * use or else among the others, and set *sym.  NULL if there is none.
 */
ScopeEntry *
FindInScope(const SymbolKey *key, bool usable, const Elf64_Sym **sym)
{
	for (ScopeEntry *entry = my_scope; entry; entry = entry->next)
	{
		if (entry->is_usable == usable && (*sym = ElfLookup(&entry->tables, key)) != NULL)
			return entry;
	}
	return NULL;
}

/*
 * Return the instance of this thread that holds an address, or NULL.
 * Async-signal-safe.
 */
ScopeEntry *
InstanceContaining(const void *address)
{
	for (ScopeEntry *entry = my_scope; entry; entry = entry->next)
	{
		if (entry->is_private && entry->base &&
			(uintptr_t) address - (uintptr_t) entry->base < entry->library->size)
			return entry;
	}
	return NULL;
}

/*
 * dlsym() with RTLD_DEFAULT, for a symbol that this thread's scope provides.
 * Returns NULL for any other, including those that the server has too.
 */
void *
FindInstanceSymbol(const char *name)
{
	SymbolKey	key = MakeSymbolKey(name, NULL, true);
	const ServerObject *object;
	const Elf64_Sym *sym;
	const ScopeEntry *entry = FindInScope(&key, true, &sym);

	if (entry == NULL || FindServerSymbol(&key, true, &object))
		return NULL;
	return DefinitionAddress(entry, sym);
}

/*
 * dlsym() for a handle that this thread has opened.  That searches the library,
 * and then its dependencies breadth first.
 */
void *
LibrarySymbol(void *handle, const char *name)
{
	SymbolKey	key = MakeSymbolKey(name, NULL, true);
	ScopeEntry *last = find_by_handle(handle);

	if (last == NULL || !last->is_private)
		return dlsym(handle, name);

	last->visited = ++current_walk;
	last->queued = NULL;
	for (ScopeEntry *entry = last; entry; entry = entry->queued)
	{
		const Elf64_Sym *sym = entry->is_usable ? ElfLookup(&entry->tables, &key) : NULL;

		if (sym)
			return DefinitionAddress(entry, sym);

		for (int i = 0; i < entry->num_needed; i++)
		{
			ScopeEntry *needed = entry->needed[i];

			if (needed == NULL || needed->visited == current_walk)
				continue;
			needed->visited = current_walk;
			needed->queued = NULL;
			last->queued = needed;
			last = needed;
		}
	}

	/* The prototype links to those of the server's libraries that we skipped. */
	return dlsym(handle, name);
}

#endif							/* USE_LIBRARY_LOADER */
