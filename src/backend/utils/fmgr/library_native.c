/*-------------------------------------------------------------------------
 *
 * library_native.c
 *	  Loading a reentrant module into a server with threads.
 *
 * The dynamic linker loads such a module once, for all sessions and for good.
 * A second version cannot be loaded beside it, because the module may keep state
 * that must exist only once, such as a lock or an initialized interpreter.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_native.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <pthread.h>
#include <sys/mman.h>

#include "common/hashfn_unstable.h"
#include "miscadmin.h"

/* Held while a module's relocated words are writable */
static pg_global pthread_mutex_t rebinding_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Was this module built with the server, and has the executable been replaced
 * too?  An upgrade of the server takes effect as a whole, at the next start.
 * Until then, sessions need PL/pgSQL, and its old code fits the server's.
 */
static bool
is_upgraded_with_server(const Library *library)
{
	PGModuleMagicFunction function = (PGModuleMagicFunction)
		dlsym(library->handle, PG_MAGIC_FUNCTION_NAME_STRING);
	const char *version = function()->version;
	struct stat running;
	struct stat installed;

	return version && strcmp(version, PG_VERSION) == 0 &&
		stat("/proc/self/exe", &running) == 0 && stat(my_exec_path, &installed) == 0 &&
		!SameFile(&running, &installed);
}

/*
 * Does a module still have the words that the linker has set?  Writing over its
 * file discards them, whereas changing the file's time does not.  "file" must
 * have the contents that were loaded.
 */
static bool
is_relocated(const Library *loaded, const ElfFile *file)
{
	const char *base = (char *) LinkMapOf(loaded->handle)->l_addr;
	int			count;
	Relocation *relocations = ElfRelocations(file, &count);

	for (const Relocation *r = relocations; r < relocations + count; r++)
	{
		if (r->kind == RELOCATION_ADDRESS &&
			memcmp(base + r->offset, ElfPointer(file, r->offset, sizeof(void *)), sizeof(void *)) != 0)
			return true;
	}
	return false;
}

/*
 * Raise an error unless a module that is loaded will do for the file that has
 * taken the place of its own.
 */
static void
check_replacement(Library *loaded, const Library *draft, const ElfFile *file)
{
	bool		same_inode = loaded->stat.st_dev == draft->stat.st_dev &&
		loaded->stat.st_ino == draft->stat.st_ino;

	if (loaded->checksum == draft->checksum && (!same_inode || is_relocated(loaded, file)))
		return;

	if (same_inode || !is_upgraded_with_server(loaded))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("library \"%s\" has changed since the server loaded it", draft->path),
				errdetail("All sessions share a library that is marked as reentrant, so it cannot be loaded again."),
				errhint("Restart the server to use the new version."));

	if (pg_atomic_exchange_u32(&loaded->was_reported, 1) == 0)
		ereport(LOG,
				errmsg("library \"%s\" has been upgraded along with the server", draft->path),
				errhint("Restart the server to use the new versions of both."));
}

/* Report dlerror(). */
pg_noreturn static void
report_open_failure(const ElfFile *file, const ScopeEntry *loader)
{
	const char *reason = pstrdup(dlerror());

	for (size_t i = 1; i < file->num_symbols; i++)
	{
		const char *name = ElfString(file, file->symbols[i].st_name);

		if (file->symbols[i].st_shndx == SHN_UNDEF && FindInstanceSymbol(name) &&
			!dlsym(RTLD_DEFAULT, name))
			RefuseLibrary(lappend(LoaderChain(loader), pstrdup(file->path)),
						  _("It is marked as reentrant, but uses symbols of a library that is not."));
	}
	ReportLoadFailure(file->path, reason);
}

/* Is this address in a native module other than the one with this handle? */
static bool
is_in_other_module(const void *address, const void *handle)
{
	AddressOwner owner;

	if (!FindAddressOwner(address, &owner) || owner.is_server)
		return false;

	for (Library *other = NextLibrary(NULL); other; other = NextLibrary(other))
	{
		if (other->mode == LIBRARY_NATIVE && other->handle != handle &&
			LinkMapOf(other->handle)->l_name == owner.path)
			return true;
	}
	return false;
}

/*
 * The linker prefers the symbols of modules that any session has loaded to a
 * module's own.  Undo that, or foo-2.so would run the functions of foo-1.so.
 * Preloaded modules do come first, as they would in every process.
 */
static void
prefer_own_symbols(const ElfFile *file, void *handle)
{
	const Elf64_Phdr *relro = ElfFindSegment(file, PT_GNU_RELRO);
	char	   *base = (char *) LinkMapOf(handle)->l_addr;
	int			count;
	Relocation *relocations = ElfRelocations(file, &count);

	for (const Relocation *r = relocations; r < relocations + count; r++)
	{
		const Elf64_Sym *sym = &file->symbols[r->sym];
		char	   *word;
		SymbolKey	key;
		const Elf64_Sym *found;
		const ScopeEntry *provider;
		bool		ok;

		if ((r->kind != RELOCATION_ADDRESS && r->kind != RELOCATION_CALL) ||
			sym->st_shndx == SHN_UNDEF || !ElfIsWritable(file, r->offset))
			continue;

		memcpy(&word, base + r->offset, sizeof(word));
		if (!is_in_other_module(word - r->addend, handle))
			continue;

		key = MakeSymbolKey(ElfString(file, sym->st_name), NULL, true);
		provider = FindInScope(&key, true, &found);
		if (provider && !provider->is_private && (provider->original || !IsUnderPostmaster))
			continue;

		word = (char *) ElfSymbolAddress(base, sym) + r->addend;

		pthread_mutex_lock(&rebinding_lock);
		if ((ok = !relro || ProtectRelro(base, relro, PROT_READ | PROT_WRITE)))
			memcpy(base + r->offset, &word, sizeof(word));
		ok = ok && (!relro || ProtectRelro(base, relro, PROT_READ));
		pthread_mutex_unlock(&rebinding_lock);

		if (!ok)
			ReportLoadFailure(file->path, strerror(errno));
	}
}

/*
 * Return the entry for a file that was not in the list.  That may be the entry
 * of an earlier file at the same place.  "loader" has asked for it, if any has.
 */
Library *
LoadNativeLibrary(const ElfFile *file, const ScopeEntry *loader)
{
	Library		draft = DescribeLibrary(file);
	char		real_path[PATH_MAX];

	Assert(draft.mode == LIBRARY_NATIVE);

	if ((draft.real_path = realpath(file->path, real_path)) == NULL)
		ReportLoadFailure(file->path, strerror(errno));
	draft.checksum = fasthash64(file->data, file->loaded_size, 0);

	for (Library *loaded = NextLibrary(NULL); loaded; loaded = NextLibrary(loaded))
	{
		if (loaded->mode != LIBRARY_NATIVE ||
			(strcmp(loaded->path, draft.path) != 0 && strcmp(loaded->real_path, real_path) != 0))
			continue;

		/* Another thread may just have loaded the same one. */
		if (!SameFile(&loaded->stat, &draft.stat))
			check_replacement(loaded, &draft, file);
		return loaded;
	}

	if ((draft.handle = dlopen(file->path, RTLD_NOW | RTLD_LOCAL)) == NULL)
		report_open_failure(file, loader);
	CheckLibraryMagic(file->path, draft.handle, true);
	prefer_own_symbols(file, draft.handle);
	return PublishLibrary(&draft);
}

#endif							/* USE_LIBRARY_LOADER */
