/*-------------------------------------------------------------------------
 *
 * library_prototype.c
 *	  What all instances of a library start from.
 *
 * A prototype is a copy of a library that the dynamic linker has loaded, so that
 * it has thread-local storage and backtraces can name it.  None of its code is
 * executable, and its variables keep their initial values for good.  With it goes
 * a list of fixups: the words that must be different in an instance.
 *
 * A prototype depends on nothing but its file and the server.  We hide from the
 * linker whatever could differ between sessions.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_prototype.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include "miscadmin.h"

/* What we know about one of the library's symbols */
typedef struct Binding
{
	bool		decided;
	Fixup		fixup;			/* without offset and addend */
} Binding;

typedef struct PrototypeState
{
	Library    *library;
	ElfFile    *file;
	List	   *chain;			/* paths, from the module to this library */
	Binding    *bindings;		/* by symbol index */
	bool		is_symbolic;	/* does it prefer its own symbols? */
	bool		track_resources;
	bool		trust_close;	/* may it get descriptors unseen? */
} PrototypeState;

static void
decide(Binding *binding, FixupKind kind, uint32 source, uintptr_t value)
{
	binding->decided = true;
	binding->fixup = (Fixup)
	{
		.kind = kind,.source = source,.value = value
	};
}

static SymbolKey
key_of(const ElfFile *file, size_t index)
{
	return MakeSymbolKey(ElfString(file, file->symbols[index].st_name),
						 ElfSymbolVersion(&file->tables, index), false);
}

/* Does the library use a shared one of which we know nothing? */
static bool
uses_listed_library(const ScopeEntry *entry)
{
	const ElfFile *file = entry->file;

	for (int i = 0; i < entry->num_needed; i++)
	{
		if ((entry->needed[i] == NULL || !entry->needed[i]->is_private) &&
			LibraryMayTakeOwnership(ElfTagString(&entry->tables, DT_NEEDED, i)))
			return true;
	}

	/* It need not link to that itself. */
	for (size_t i = 1; i < file->num_symbols; i++)
	{
		SymbolKey	key = key_of(file, i);
		const Elf64_Sym *sym;
		const ScopeEntry *provider =
			file->symbols[i].st_shndx == SHN_UNDEF ? FindInScope(&key, true, &sym) : NULL;

		if (provider && !provider->is_private && LibraryMayTakeOwnership(provider->name))
			return true;
	}
	return false;
}

/* Could the library release something without our seeing it? */
static bool
hides_release(const ElfFile *file)
{
	for (size_t i = 1; i < file->num_symbols; i++)
	{
		if (SymbolHidesRelease(ElfString(file, file->symbols[i].st_name),
							   file->symbols[i].st_shndx != SHN_UNDEF))
			return true;
	}
	return false;
}

/* Could it acquire a descriptor without our seeing it? */
static bool
hides_open(const ElfFile *file)
{
	for (size_t i = 1; i < file->num_symbols; i++)
	{
		if (ImportHidesOpen(ElfString(file, file->symbols[i].st_name)))
			return true;
	}
	return false;
}

static void *
find_stand_in(const StandIn *table, const char *name)
{
	while (table->name && strcmp(table->name, name) != 0)
		table++;
	return table->function;
}

/* Return what instances call in place of a shared library's function, or NULL. */
static void *
choose_stand_in(const PrototypeState *state, const char *name)
{
	void	   *function = find_stand_in(LibcStandIns, name);

	if (function == NULL)
		function = find_stand_in(LookupStandIns, name);
	if (function == NULL && state->track_resources)
		function = find_stand_in(AcquiringStandIns, name);
	if (function == NULL)
		function = find_stand_in(ReleasingStandIns, name);
	if (function == NULL)
		function = find_stand_in(StreamStandIns, name);
	if (function == NULL && state->trust_close)
		function = find_stand_in(TrustingStandIns, name);
	if (function == NULL)
		function = find_stand_in(DescriptorStandIns, name);
	if (function == NULL)
		function = find_stand_in(LibpqStandIns, name);
	return function;
}

/* Leave a symbol to each session's scope. */
static void
bind_to_import(PrototypeState *state, size_t index, const SymbolKey *key)
{
	const Elf64_Sym *sym = &state->file->symbols[index];
	Import	   *import = &state->library->imports[state->library->num_imports];

	import->name = sym->st_name;
	import->version = key->version ? key->version - state->file->strings : 0;
	import->hash = key->hash;
	import->is_weak = (ELF64_ST_BIND(sym->st_info) == STB_WEAK);
	import->is_refused = ImportIsRefused(key->name);
	import->is_libpq = (find_stand_in(LibpqStandIns, key->name) != NULL);
	import->stand_in = choose_stand_in(state, key->name);
	decide(&state->bindings[index], FIXUP_IMPORT, state->library->num_imports++, 0);
}

/* Decide as much about a symbol as is the same for all sessions. */
static void
bind_symbol(PrototypeState *state, size_t index)
{
	const Elf64_Sym *sym = &state->file->symbols[index];
	Binding    *binding = &state->bindings[index];
	SymbolKey	key = key_of(state->file, index);
	const ServerObject *object;
	const Elf64_Sym *found;
	void	   *function;

	/* A library that brings its own getopt(), say, is spared libc's. */
	if (sym->st_shndx != SHN_UNDEF &&
		(state->is_symbolic || ELF64_ST_BIND(sym->st_info) == STB_LOCAL ||
		 ELF64_ST_VISIBILITY(sym->st_other) != STV_DEFAULT || ImportIsRefused(key.name)))
	{
		decide(binding,
			   sym->st_shndx == SHN_ABS ? FIXUP_CONSTANT :
			   ElfIsIndirect(sym) ? FIXUP_INDIRECT : FIXUP_SELF,
			   0, sym->st_value);
		return;
	}

	if ((found = FindServerSymbol(&key, true, &object)) == NULL)
	{
		bind_to_import(state, index, &key);
		return;
	}

	CheckImport(key.name, state->chain);

	/* The server's thread-local storage is laid out alike in all threads. */
	if (ELF64_ST_TYPE(found->st_info) == STT_TLS)
		decide(binding, FIXUP_VARIABLE, 0,
			   (uintptr_t) dlsym(RTLD_DEFAULT, key.name) - (uintptr_t) &MyProcPid);
	else if ((function = choose_stand_in(state, key.name)) != NULL)
	{
		if (find_stand_in(LibpqStandIns, key.name))
			PrepareLibpqStandIns(RTLD_DEFAULT);
		decide(binding, FIXUP_CONSTANT, 0, (uintptr_t) function);
	}
	else
		decide(binding, FIXUP_CONSTANT, 0,
			   (uintptr_t) ElfSymbolAddress((char *) object->map->l_addr, found));
}

/*
 * The linker binds references to thread-local variables, for all instances.
 * Refuse one that it would get wrong.
 */
static void
check_thread_local(PrototypeState *state, size_t index)
{
	Elf64_Sym  *sym = &state->file->symbols[index];
	SymbolKey	key = key_of(state->file, index);
	const ServerObject *object;
	const Elf64_Sym *found;
	const ScopeEntry *provider;

	if (FindServerSymbol(&key, true, &object))
		return;

	/* This keeps it from the variable of the server's copy of the library. */
	if (sym->st_shndx != SHN_UNDEF)
	{
		if (ELF64_ST_VISIBILITY(sym->st_other) == STV_DEFAULT)
			sym->st_other |= STV_PROTECTED;
	}
	else if ((provider = FindInScope(&key, true, &found)) != NULL && provider->is_private)
		RefuseLibrary(state->chain,
					  psprintf(_("It uses the thread-local variable \"%s\" of another library."),
							   key.name));
}

/* Is this the address of something in the server or in a shared library? */
static bool
is_shared_address(const PrototypeState *state, const Fixup *fixup, size_t index)
{
	SymbolKey	key = key_of(state->file, index);
	const ScopeEntry *provider;
	const Elf64_Sym *sym;

	if (choose_stand_in(state, key.name))
		return false;
	if (fixup->kind != FIXUP_IMPORT)
		return fixup->kind == FIXUP_CONSTANT;

	provider = FindInScope(&key, true, &sym);
	return provider && !provider->is_private && ELF64_ST_TYPE(sym->st_info) != STT_TLS;
}

/* Turn a relocation into a fixup, and hide it from the linker if need be. */
static void
add_fixup(PrototypeState *state, const Relocation *relocation)
{
	const Elf64_Phdr *tls = ElfFindSegment(state->file, PT_TLS);
	Binding    *binding = &state->bindings[relocation->sym];
	Fixup		fixup = {.kind = FIXUP_SELF};

	if (relocation->sym != 0)
	{
		if (!binding->decided)
			bind_symbol(state, relocation->sym);
		fixup = binding->fixup;
	}
	else if (relocation->kind == RELOCATION_INDIRECT)
		fixup.kind = FIXUP_INDIRECT;
	else if (relocation->entry == NULL)
		memcpy(&fixup.value, ElfPointer(state->file, relocation->offset, sizeof(fixup.value)),
			   sizeof(fixup.value));
	fixup.value += relocation->addend;
	fixup.offset = relocation->offset;

	/* Instances get their thread-local variables from the prototype. */
	if (tls && relocation->offset - tls->p_vaddr < tls->p_filesz)
	{
		if (is_shared_address(state, &fixup, relocation->sym))
			return;
		RefuseLibrary(state->chain, _("It initializes a thread-local variable with an address."));
	}

	state->library->fixups[state->library->num_fixups++] = fixup;

	/* Type 0 does nothing. */
	if (relocation->sym != 0 || relocation->kind == RELOCATION_INDIRECT)
		relocation->entry->r_info = 0;
}

static void
convert_relocations(PrototypeState *state)
{
	int			count;
	Relocation *relocations = ElfRelocations(state->file, &count);

	state->library->fixups = palloc_array(Fixup, count);
	state->library->imports = palloc_array(Import, state->file->num_symbols);

	for (const Relocation *r = relocations; r < relocations + count; r++)
	{
		if (r->kind == RELOCATION_UNKNOWN || !ElfIsWritable(state->file, r->offset))
			RefuseLibrary(state->chain, _("It is not position-independent."));

		if (r->kind != RELOCATION_TLS)
			add_fixup(state, r);
		else if (r->sym != 0)
			check_thread_local(state, r->sym);
	}
}

/*
 * Hide the private dependencies from the linker, which would load and run a
 * shared copy.  The others stay, for their thread-local variables, if it knows
 * them by name.  Their versions have been checked.
 */
static void
hide_dependencies(const ScopeEntry *entry)
{
	ElfFile    *file = entry->file;
	int			position = 0;

	for (Elf64_Dyn *tag = file->dynamic; tag->d_tag != DT_NULL; tag++)
	{
		const ScopeEntry *needed = tag->d_tag == DT_NEEDED ? entry->needed[position++] : NULL;
		const char *soname = needed ? ElfTagString(&needed->tables, DT_SONAME, 0) : NULL;

		if (needed && (needed->is_private || soname == NULL ||
					   strcmp(soname, ElfString(file, tag->d_un.d_val)) != 0))
			tag->d_tag = DT_SONAME;
	}

	/* The real one goes too, or the linker would give others this copy. */
	ElfDropTag(file, DT_SONAME);

	ElfDropTag(file, DT_VERNEED);
	ElfDropTag(file, DT_VERNEEDNUM);
	if (!ElfFindTag(file, DT_VERDEF))
		ElfDropTag(file, DT_VERSYM);
}

static void
edit_symbols(ElfFile *file)
{
	Elf64_Half *versions = unconstify(Elf64_Half *, file->tables.versions);

	for (size_t i = 1; i < file->num_symbols; i++)
	{
		Elf64_Sym  *sym = &file->symbols[i];

		/* There would be one of these per process, whatever the scope. */
		if (ELF64_ST_BIND(sym->st_info) == STB_GNU_UNIQUE)
			sym->st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(sym->st_info));
		if (ELF64_ST_TYPE(sym->st_info) == STT_GNU_IFUNC)
			sym->st_info = ELF64_ST_INFO(ELF64_ST_BIND(sym->st_info), STT_HIDDEN_IFUNC);
		if (versions && sym->st_shndx == SHN_UNDEF)
			versions[i] = VER_NDX_GLOBAL;
	}
}

/* Hide constructors or destructors from the linker, and say where they are. */
static EntryPoints
take_entry_points(ElfFile *file, int64 function_tag, int64 array_tag, int64 size_tag)
{
	EntryPoints result;

	result.function = ElfTagValue(file, function_tag);
	result.array = ElfTagValue(file, array_tag);
	result.count = ElfTagValue(file, size_tag) / sizeof(void *);

	ElfDropTag(file, function_tag);
	ElfDropTag(file, array_tag);
	ElfDropTag(file, size_tag);
	return result;
}

/* Note the segments for the instances, and make the copy's not executable. */
static void
take_segments(Library *library, ElfFile *file)
{
	const Elf64_Phdr *relro = ElfFindSegment(file, PT_GNU_RELRO);

	if (relro)
		library->relro = *relro;
	library->segments = palloc_array(Elf64_Phdr, file->num_segments);

	for (int i = 0; i < file->num_segments; i++)
	{
		Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type != PT_LOAD)
			continue;
		library->segments[library->num_segments++] = *segment;
		library->size = Max(library->size, segment->p_vaddr + segment->p_memsz);
		segment->p_flags &= ~PF_X;
	}
}

/*
 * Make and publish the prototype of an entry's file, which is edited on the way.
 * What it links to must be in the scope.  If another thread has been quicker,
 * return that one's.
 */
Library *
BuildPrototype(const ScopeEntry *entry)
{
	ElfFile    *file = entry->file;
	Library		draft = DescribeLibrary(file);
	PrototypeState state = {.library = &draft,.file = file};
	bool		uses_listed;
	Elf64_Dyn  *flags;
	LibraryCopy *copy;
	Library    *library;

	Assert(draft.mode == LIBRARY_PRIVATE);

	state.chain = LoaderChain(entry);
	state.bindings = palloc0_array(Binding, file->num_symbols);
	state.is_symbolic = ElfFindTag(file, DT_SYMBOLIC) || (ElfTagValue(file, DT_FLAGS) & DF_SYMBOLIC);
	uses_listed = uses_listed_library(entry);
	state.track_resources = !uses_listed && !hides_release(file);
	state.trust_close = uses_listed || hides_open(file);
	convert_relocations(&state);

	hide_dependencies(entry);
	edit_symbols(file);
	draft.constructors = take_entry_points(file, DT_INIT, DT_INIT_ARRAY, DT_INIT_ARRAYSZ);
	draft.destructors = take_entry_points(file, DT_FINI, DT_FINI_ARRAY, DT_FINI_ARRAYSZ);
	take_segments(&draft, file);
	if ((flags = ElfFindTag(file, DT_FLAGS_1)) != NULL)
		flags->d_un.d_val &= ~DF_1_NODELETE;

	copy = LoadLibraryCopy(file->path, file->data, file->loaded_size, RTLD_LOCAL);
	draft.handle = copy->handle;
	draft.base = copy->base;
	draft.tables = LoadedTables(file->tables.dynamic, copy->base);
	draft.fd = file->fd;

	library = PublishLibrary(&draft);
	if (library->handle == copy->handle)
	{
		KeepLibraryCopy(copy, library->path);
		file->fd = -1;
	}
	return library;
}

#endif							/* USE_LIBRARY_LOADER */
