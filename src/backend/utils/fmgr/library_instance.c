/*-------------------------------------------------------------------------
 *
 * library_instance.c
 *	  One thread's instance of a library.
 *
 * An instance is the file's read-only segments mapped once more, next to a copy
 * of the prototype's writable ones.  Code finds its data relative to itself, so
 * it then uses that copy.  The dynamic linker does not know about instances,
 * and so takes no longer when there are thousands.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_instance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/kernel_limits.h"

/* Where a session has found one of a library's imports */
typedef struct ImportAddress
{
	char	   *address;
	bool		is_resolver;	/* which cannot be called yet */
} ImportAddress;

/* The second argument of libgcc's _Unwind_Find_FDE() */
typedef struct UnwindBases
{
	void	   *text;
	void	   *data;
	char	   *function;
} UnwindBases;

typedef const char *(*FindFrameFunction) (void *address, UnwindBases *bases);

extern PGDLLEXPORT const char *_Unwind_Find_FDE(void *address, UnwindBases *bases);

/* libgcc's own _Unwind_Find_FDE(); racing to set it is fine */
static pg_global pg_atomic_uint64 libgcc_find_frame;

/* Returns false, with errno set, on failure. */
static bool
map_segment(const Library *library, const Elf64_Phdr *segment, char *base)
{
	size_t		start = TYPEALIGN_DOWN(getpagesize(), segment->p_vaddr);
	size_t		size = segment->p_vaddr + segment->p_memsz - start;

	if (!(segment->p_flags & PF_W))
		return mmap(base + start, size, ElfProtection(segment), MAP_PRIVATE | MAP_FIXED,
					library->fd, segment->p_offset - (segment->p_vaddr - start)) != MAP_FAILED;

	if (mprotect(base + start, size, ElfProtection(segment)) != 0)
		return false;
	memcpy(base + segment->p_vaddr, library->base + segment->p_vaddr, segment->p_filesz);
	return true;
}

pg_noreturn static void
report_mapping_failure(const Library *library)
{
	int			save_errno = errno;
	LimitUsage	usage;
	char		detail[256];
	bool		found;

	/* For a thread that is starting, errfinish() names the limit. */
	found = save_errno == ENOMEM && !(IsChildThread && IsInitProcessingMode()) &&
		FindMemoryLimit(library->size, &usage);
	if (found)
		DescribeKernelLimit(&usage, detail, sizeof(detail));

	errno = save_errno;
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("could not map an instance of library \"%s\": %m", library->path),
			found ? errdetail_internal("%s", detail) : 0,
			found ? errhint("%s", KernelLimitRemedy(usage.kind)) : 0);
}

/*
 * Map an instance of an entry's library.  UnmapInstance() must follow in the
 * end, even if this raises an error.
 */
void
MapInstance(ScopeEntry *entry)
{
	Library    *library = entry->library;
	char	   *base = mmap(NULL, library->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	Assert(entry->is_private && entry->base == NULL);

	if (base == MAP_FAILED)
		report_mapping_failure(library);
	entry->base = base;
	pg_atomic_fetch_add_u32(&library->instances, 1);

	for (int i = 0; i < library->num_segments; i++)
	{
		if (!map_segment(library, &library->segments[i], base))
			report_mapping_failure(library);
	}
}

/*
 * Unmap the instance, if any, of an entry that has left the scope.
 */
void
UnmapInstance(ScopeEntry *entry)
{
	if (entry->base == NULL)
		return;

	/* ThreadSanitizer forgets the accesses to whole pages only. */
	munmap(entry->base, TYPEALIGN(getpagesize(), entry->library->size));
	pg_atomic_fetch_sub_u32(&entry->library->instances, 1);
}

/*
 * Return this thread's address of a symbol that an entry defines.
 */
void *
DefinitionAddress(const ScopeEntry *entry, const Elf64_Sym *sym)
{
	if (ELF64_ST_TYPE(sym->st_info) == STT_TLS)
		return dlsym(entry->handle, entry->tables.strings + sym->st_name);
	return ElfSymbolAddress(entry->base, sym);
}

pg_noreturn static void
report_undefined_symbol(const ScopeEntry *entry, const SymbolKey *key)
{
	List	   *chain = LoaderChain(entry);
	const ServerObject *object = NULL;
	const Elf64_Sym *sym;
	const ScopeEntry *unusable = FindInScope(key, false, &sym);

	if (unusable || FindServerSymbol(key, false, &object))
		RefuseLibrary(chain,
					  psprintf(_("It takes \"%s\" from \"%s\", which it does not link to, and which is not known to be thread-safe."),
							   key->name, unusable ? unusable->path : object->map->l_name));

	errno = ENOEXEC;
	ReportLoadFailure(linitial(chain),
					  key->version ?
					  psprintf(_("%s: undefined symbol: %s, version %s"),
							   entry->path, key->name, key->version) :
					  psprintf(_("%s: undefined symbol: %s"), entry->path, key->name));
}

/* Look up an instance's imports in the scope, and return a palloc'd array. */
static ImportAddress *
find_imports(const ScopeEntry *entry)
{
	const Library *library = entry->library;
	const char *strings = library->tables.strings;
	ImportAddress *result = palloc0_array(ImportAddress, library->num_imports);
	bool		libpq_is_prepared = false;

	for (int i = 0; i < library->num_imports; i++)
	{
		const Import *import = &library->imports[i];
		SymbolKey	key = {.name = strings + import->name,.hash = import->hash};
		const ScopeEntry *provider;
		const Elf64_Sym *sym;

		key.version = import->version ? strings + import->version : NULL;
		provider = FindInScope(&key, true, &sym);

		if (provider && provider->is_private)
		{
			result[i].is_resolver = ElfIsIndirect(sym);
			result[i].address = result[i].is_resolver ?
				provider->base + sym->st_value : DefinitionAddress(provider, sym);
			continue;
		}

		if (provider == NULL && import->is_weak)
			continue;
		if (import->is_refused)
			CheckImport(key.name, LoaderChain(entry));
		if (provider == NULL)
			report_undefined_symbol(entry, &key);

		if (import->is_libpq && !libpq_is_prepared)
		{
			PrepareLibpqStandIns(provider->handle);
			libpq_is_prepared = true;
		}
		result[i].address = import->stand_in ? import->stand_in : DefinitionAddress(provider, sym);
	}
	return result;
}

/*
 * Apply either the fixups that call a resolver, or the others.  Returns whether
 * there are any of the other kind.
 */
static bool
apply_fixups(const ScopeEntry *entry, const ImportAddress *imports, bool indirect)
{
	const Library *library = entry->library;
	bool		skipped = false;

	for (int i = 0; i < library->num_fixups; i++)
	{
		const Fixup *fixup = &library->fixups[i];
		void	   *origin = NULL;
		uintptr_t	value = fixup->value;

		if (indirect != (fixup->kind == FIXUP_INDIRECT ||
						 (fixup->kind == FIXUP_IMPORT && imports[fixup->source].is_resolver)))
		{
			skipped = true;
			continue;
		}

		switch (fixup->kind)
		{
			case FIXUP_SELF:
				origin = entry->base;
				break;
			case FIXUP_INDIRECT:
				value = (uintptr_t) CallResolver(entry->base + value);
				break;
			case FIXUP_VARIABLE:
				origin = &MyProcPid;
				break;
			case FIXUP_IMPORT:
				origin = imports[fixup->source].address;
				if (indirect)
					origin = CallResolver(origin);
				break;
			case FIXUP_CONSTANT:
				break;
		}

		value += (uintptr_t) origin;
		memcpy(entry->base + fixup->offset, &value, sizeof(value));
	}
	return skipped;
}

/*
 * Apply the fixups of instances that have all been mapped, and that may refer to
 * each other.  Dependencies should come first.
 */
void
RelocateInstances(const List *entries)
{
	List	   *pending = NIL;	/* for each, its imports if it needs resolvers */

	foreach_ptr(ScopeEntry, entry, entries)
	{
		ImportAddress *imports = find_imports(entry);

		pending = lappend(pending, apply_fixups(entry, imports, false) ? imports : NULL);
	}

	/* Resolvers may use any of the words that have been set. */
	foreach_ptr(ScopeEntry, entry, entries)
	{
		ImportAddress *imports = list_nth(pending, foreach_current_index(entry));

		if (imports)
			(void) apply_fixups(entry, imports, true);
		if (!ProtectRelro(entry->base, &entry->library->relro, PROT_READ))
			report_mapping_failure(entry->library);
	}
}

static void
run_destructors(void *arg)
{
	typedef void (*Destructor) (void);
	const ScopeEntry *entry = arg;
	const EntryPoints *destructors = &entry->library->destructors;
	Destructor *array = (Destructor *) (entry->base + destructors->array);

	for (size_t i = destructors->count; i > 0; i--)
		array[i - 1] ();
	if (destructors->function != 0)
		((Destructor) (entry->base + destructors->function)) ();
}

/*
 * Run an instance's constructors unless that has begun, and arrange for its
 * destructors.
 *
 * glibc passes constructors the arguments of main(), and Rust's runtime, for
 * one, keeps them.  Ours have been overwritten by the process title.
 */
void
ConstructInstance(ScopeEntry *entry)
{
	typedef void (*Constructor) (int argc, char *const *argv, char **envp);
	static char *const argv[] = {"postgres", NULL};
	const EntryPoints *constructors = &entry->library->constructors;
	Constructor *array = (Constructor *) (entry->base + constructors->array);

	if (entry->is_constructed)
		return;
	entry->is_constructed = true;

	/* As in exit(), these come after what the constructors register. */
	(void) AtInstanceExit(run_destructors, entry, NULL);

	if (constructors->function != 0)
		((Constructor) (entry->base + constructors->function)) (1, argv, environ);
	for (size_t i = 0; i < constructors->count; i++)
		array[i] (1, argv, environ);
}

/*
 * Replace addresses in instances by ones that backtrace_symbols() can name.
 * Async-signal-safe.
 */
void
TranslateBacktrace(void **frames, int count)
{
	for (int i = 0; i < count; i++)
	{
		const ScopeEntry *instance = InstanceContaining(frames[i]);

		if (instance)
			frames[i] = instance->library->base + ((char *) frames[i] - instance->base);
	}
}

/*
 * C++ exceptions and backtrace() ask this function for the description of a
 * stack frame.  It replaces libgcc's, which knows only the linker's libraries.
 * A description is position-independent, so we look in the prototype and move
 * the result.
 *
 * The official way, __register_frame(), would put every instance on one list,
 * which each exception in any thread searches under one lock.
 *
 * The first call is not async-signal-safe, like that of backtrace() itself.
 */
__attribute__((weak))
const char *
_Unwind_Find_FDE(void *address, UnwindBases *bases)
{
	FindFrameFunction find = (FindFrameFunction) pg_atomic_read_u64(&libgcc_find_frame);
	const ScopeEntry *instance = InstanceContaining(address);
	ptrdiff_t	shift = instance ? instance->base - instance->library->base : 0;
	const char *frame;

	if (find == NULL)
	{
		void	   *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);

		find = libgcc ? (FindFrameFunction) dlsym(libgcc, "_Unwind_Find_FDE") : NULL;
		if (find == NULL)
			return NULL;
		pg_atomic_write_u64(&libgcc_find_frame, (uint64) find);
	}

	frame = find((char *) address - shift, bases);
	if (frame == NULL)
		return NULL;
	bases->function += shift;
	return frame + shift;
}

#endif							/* USE_LIBRARY_LOADER */
