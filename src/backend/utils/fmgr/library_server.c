/*-------------------------------------------------------------------------
 *
 * library_server.c
 *	  The executable and the libraries that were loaded with it.
 *
 * In a process, these come first in every search for a symbol.  So they do for
 * an instance, except for the libraries that sessions cannot share.  A module
 * that links to one of those, such as libxml2, gets an instance of it, and
 * nothing may then be bound to the server's.
 *
 * That includes what the executable only seems to define.  If it uses a
 * library's variable, it has a "copy relocation": the variable is moved into the
 * executable, and exported from there.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_server.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <pthread.h>
#include <sys/auxv.h>

#ifdef __x86_64__
#define COPY_RELOCATION		R_X86_64_COPY
#else
#define COPY_RELOCATION		R_AARCH64_COPY
#endif

/* The start of the linker's list, which is never unloaded */
static static_singleton int num_initial_maps;

/*
 * In the order of the search, and ended by one without a map.  It is set once,
 * under the lock, which each thread takes before it first reads this.
 */
static pg_global ServerObject *server_objects;
static pg_global pthread_mutex_t server_objects_lock = PTHREAD_MUTEX_INITIALIZER;

/* The executable's; this cannot fail. */
static const struct link_map *
first_map(void)
{
	return LinkMapOf(dlopen(NULL, RTLD_LAZY));
}

/* This runs before main(), and so before anything is loaded by dlopen(). */
__attribute__((constructor))
static void
count_initial_maps(void)
{
	for (const struct link_map *map = first_map(); map; map = map->l_next)
		num_initial_maps++;
}

static bool
has_name(const ServerObject *object, const char *name)
{
	const char *slash = strrchr(object->map->l_name, '/');

	return strcmp(object->map->l_name, name) == 0 ||
		(object->soname ? strcmp(object->soname, name) == 0 :
		 slash && strcmp(slash + 1, name) == 0);
}

static bool
is_needed(const ServerObject *objects, const ServerObject *object)
{
	for (const ServerObject *user = objects; user->map; user++)
	{
		const char *name;

		for (int i = 0; (name = ElfTagString(&user->tables, DT_NEEDED, i)) != NULL; i++)
		{
			if (has_name(object, name))
				return true;
		}
	}
	return false;
}

/* Fill a zeroed array. */
static void
describe_objects(ServerObject *objects)
{
	const struct link_map *map = NULL;
	ServerObject *object = objects;
	uintptr_t	vdso = getauxval(AT_SYSINFO_EHDR);

	for (int i = 0; i < num_initial_maps; i++)
	{
		map = map ? map->l_next : first_map();

		/* The kernel's library is in the list, but is not searched. */
		if (vdso != 0 && map->l_addr == vdso)
			continue;
		object->map = map;
		object->tables = LoadedTables(map->l_ld, (char *) map->l_addr);
		object->soname = ElfTagString(&object->tables, DT_SONAME, 0);
		object++;
	}

	/*
	 * What nothing needs is the executable, or is from LD_PRELOAD and meant
	 * to replace functions for the whole process.
	 */
	for (object = objects; object->map; object++)
		object->is_usable = !is_needed(objects, object) ||
			LibraryIsThreadSafe(object->soname ? object->soname : object->map->l_name);
}

/*
 * A thread must call this before the other functions here, which neither
 * allocate memory nor raise errors.
 */
void
PrepareServerObjects(void)
{
	size_t		size = (num_initial_maps + 1) * sizeof(ServerObject);
	ServerObject *draft;
	ServerObject *result;

	pthread_mutex_lock(&server_objects_lock);
	result = server_objects;
	pthread_mutex_unlock(&server_objects_lock);
	if (result)
		return;

	draft = palloc0(size);
	describe_objects(draft);

	pthread_mutex_lock(&server_objects_lock);
	if ((result = server_objects) == NULL && (result = malloc(size)) != NULL)
		server_objects = memcpy(result, draft, size);
	pthread_mutex_unlock(&server_objects_lock);

	if (result == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));
}

/*
 * Return the object that a name in DT_NEEDED stands for, or NULL.  The
 * executable's name is empty.
 */
const ServerObject *
FindServerObject(const char *name)
{
	for (const ServerObject *object = server_objects; object->map; object++)
	{
		if (has_name(object, name))
			return object;
	}
	return NULL;
}

/* Has the executable taken this symbol of its from a library? */
static bool
is_copied(const Elf64_Sym *sym)
{
	const struct link_map *map = server_objects->map;
	const Elf64_Rela *table = LoadedTable(map->l_ld, (char *) map->l_addr, DT_RELA);
	size_t		start = 0;
	size_t		end = 0;

	if (ELF64_ST_TYPE(sym->st_info) != STT_OBJECT)
		return false;

	for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
	{
		/* Those that have no symbol come first, and are the great majority. */
		if (entry->d_tag == DT_RELACOUNT)
			start = entry->d_un.d_val;
		else if (entry->d_tag == DT_RELASZ)
			end = entry->d_un.d_val / sizeof(Elf64_Rela);
	}

	/* Go by the address, since the variable may have several names. */
	for (size_t i = start; i < end; i++)
	{
		if (ELF64_R_TYPE(table[i].r_info) == COPY_RELOCATION &&
			table[i].r_offset == sym->st_value)
			return true;
	}
	return false;
}

/* Return the library from which the executable has copied a variable. */
static const ServerObject *
source_of_copy(const SymbolKey *key)
{
	for (const ServerObject *object = server_objects + 1; object->map; object++)
	{
		if (ElfLookup(&object->tables, key))
			return object;
	}
	return server_objects;
}

/*
 * Return the first definition of a symbol that instances may use, or else the
 * first that they may not, and set *object to its holder.  NULL if there is none.
 */
const Elf64_Sym *
FindServerSymbol(const SymbolKey *key, bool usable, const ServerObject **object)
{
	for (const ServerObject *holder = server_objects; holder->map; holder++)
	{
		const Elf64_Sym *sym;

		if (holder->is_usable != usable || (sym = ElfLookup(&holder->tables, key)) == NULL)
			continue;
		if (holder == server_objects && is_copied(sym) && !source_of_copy(key)->is_usable)
			continue;
		*object = holder;
		return sym;
	}
	return NULL;
}

#endif							/* USE_LIBRARY_LOADER */
