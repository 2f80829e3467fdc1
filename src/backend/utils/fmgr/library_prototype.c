/*-------------------------------------------------------------------------
 *
 * library_prototype.c
 *	  What all instances of a library start from.
 *
 * A prototype is a copy of a library that the dynamic linker has loaded and
 * relocated, but whose constructors have not run.  Its variables keep their
 * initial values for good.  With it goes a list of fixups: the words that must
 * be different in an instance.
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
	bool		needs_fixup;	/* or else the linker's choice stands */
	Fixup		fixup;			/* without offset and addend */
} Binding;

typedef struct PrototypeState
{
	Library    *library;
	ElfFile    *file;
	List	   *chain;			/* paths, from the module to this library */
	List	   *dependencies;	/* the private ones */
	Binding    *bindings;		/* by symbol index */
	bool		track_resources;
} PrototypeState;

static bool
in_prototype(const Library *library, const void *address)
{
	/* a pointer may be just past the last variable */
	return (uintptr_t) address - (uintptr_t) library->base <= library->size;
}

/*
 * Return the address in a prototype of a symbol that the library itself
 * defines, or NULL.
 */
void *
PrototypeSymbol(const Library *library, const char *name)
{
	void	   *address = dlsym(library->handle, name);

	return in_prototype(library, address) ? address : NULL;
}

static void *
find_stand_in(const StandIn *table, const char *name)
{
	while (table->name && strcmp(table->name, name) != 0)
		table++;
	return table->function;
}

static void
decide(Binding *binding, FixupKind kind, uint32 source, uintptr_t value)
{
	binding->decided = binding->needs_fixup = true;
	binding->fixup = (Fixup)
	{
		.kind = kind,.source = source,.value = value
	};
}

/* Leave a symbol to the modules that each session has loaded. */
static void
decide_by_session(PrototypeState *state, size_t index)
{
	decide(&state->bindings[index], FIXUP_MODULE,
		   ElfTagValue(state->file, DT_STRTAB) + state->file->symbols[index].st_name, 0);
}

/*
 * Stop asking for versions of a dependency's symbols, since the linker will
 * not see that dependency.
 */
static void
drop_needed_versions(ElfFile *file, const char *name)
{
	Elf64_Dyn  *first = ElfFindTag(file, DT_VERNEED);
	Elf64_Verneed *previous = NULL;
	Elf64_Verneed *need;

	if (first == NULL)
		return;

	for (size_t offset = first->d_un.d_ptr;; offset += need->vn_next)
	{
		need = ElfPointer(file, offset, sizeof(Elf64_Verneed));
		if (strcmp(ElfString(file, need->vn_file), name) == 0)
			break;
		if (need->vn_next == 0)
			return;
		previous = need;
	}

	if (previous)
		previous->vn_next = need->vn_next ? previous->vn_next + need->vn_next : 0;
	else if (need->vn_next)
		first->d_un.d_ptr += need->vn_next;
	else
	{
		ElfDropTag(file, DT_VERNEED);
		ElfDropTag(file, DT_VERNEEDNUM);
		if (!ElfFindTag(file, DT_VERDEF))
			ElfDropTag(file, DT_VERSYM);
	}
}

/*
 * Load what the library links to.  Those that get private instances are hidden
 * from the linker, which would load and initialize a shared one.
 */
static void
load_dependencies(PrototypeState *state)
{
	ElfFile    *file = state->file;
	List	   *hidden = NIL;

	for (Elf64_Dyn *entry = file->dynamic; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == DT_NEEDED)
		{
			const char *name = ElfString(file, entry->d_un.d_val);
			Library    *dependency = NULL;

			if (!LibraryIsThreadSafe(name))
			{
				CheckDependency(name, state->chain);
				dependency = GetDependency(FindDependency(file, name), state->chain);
			}

			if (dependency == NULL || dependency->mode != LIBRARY_PRIVATE)
			{
				if (LibraryMayTakeOwnership(name))
					state->track_resources = false;
				LoadSharedDependency(file, name);
				continue;
			}
			state->dependencies = list_append_unique_ptr(state->dependencies, dependency);
			hidden = lappend(hidden, unconstify(char *, name));
			entry->d_tag = DT_SONAME;
		}
	}

	/* The real one goes too, or the linker would give others this copy. */
	ElfDropTag(file, DT_SONAME);
	foreach_ptr(char, name, hidden)
		drop_needed_versions(file, name);

	/* Like the linker, search breadth first. */
	foreach_ptr(Library, direct, list_copy(state->dependencies))
	{
		for (int i = 0; i < direct->num_dependencies; i++)
			state->dependencies = list_append_unique_ptr(state->dependencies,
														 direct->dependencies[i]);
	}
}

/*
 * The linker searches the server, and the libraries that it has, before a
 * module's dependencies.  A library will not do for another's version of a
 * symbol, but the server's symbols have no versions and so match any.
 */
static bool
server_comes_first(const char *name, bool versioned)
{
	AddressOwner owner;

	return FindAddressOwner(dlsym(RTLD_DEFAULT, name), &owner) &&
		(owner.is_server || (!versioned && LibraryIsThreadSafe(owner.path)));
}

static bool
bind_to_dependency(PrototypeState *state, Binding *binding, const char *name,
				   bool versioned)
{
	foreach_ptr(Library, dependency, state->dependencies)
	{
		char	   *address = PrototypeSymbol(dependency, name);

		if (address)
		{
			if (server_comes_first(name, versioned))
				return false;
			decide(binding, FIXUP_DEPENDENCY, foreach_current_index(dependency),
				   address - dependency->base);
			return true;
		}
	}
	return false;
}

/*
 * Before the linker runs: bind the symbols that it could not find, and make
 * them weak, so that it does not mind.
 */
static void
prepare_symbols(PrototypeState *state)
{
	ElfFile    *file = state->file;
	size_t		versions_at = ElfTagValue(file, DT_VERSYM);
	Elf64_Half *versions = versions_at == 0 ? NULL :
		ElfPointer(file, versions_at, file->num_symbols * sizeof(Elf64_Half));

	for (size_t i = 1; i < file->num_symbols; i++)
	{
		Elf64_Sym  *sym = &file->symbols[i];
		const char *name = ElfString(file, sym->st_name);
		int			type = ELF64_ST_TYPE(sym->st_info);
		bool		versioned = versions && versions[i] > VER_NDX_GLOBAL;
		Binding    *binding = &state->bindings[i];

		/* There would be one of these per process, whatever the scope. */
		if (ELF64_ST_BIND(sym->st_info) == STB_GNU_UNIQUE)
			sym->st_info = ELF64_ST_INFO(STB_WEAK, type);

		if (SymbolHidesRelease(name, sym->st_shndx != SHN_UNDEF))
			state->track_resources = false;

		if (sym->st_shndx != SHN_UNDEF)
		{
			/* C++ expects one copy of an inline function's variables. */
			if (ELF64_ST_BIND(sym->st_info) == STB_WEAK && type == STT_OBJECT)
				(void) bind_to_dependency(state, binding, name, versioned);
			continue;
		}

		if (!bind_to_dependency(state, binding, name, versioned))
		{
			CheckImport(name, state->chain);
			if (dlsym(RTLD_DEFAULT, name) == NULL && FindInstanceSymbol(name) != NULL)
				decide_by_session(state, i);
			else if (!versioned || !server_comes_first(name, true))
				continue;
		}

		sym->st_info = ELF64_ST_INFO(STB_WEAK, type);

		if (versions)
			versions[i] = VER_NDX_GLOBAL;
	}
}

static bool
is_module(const AddressOwner *owner)
{
	void	   *handle;
	bool		result;

	if (owner->is_server)
		return false;
	handle = dlopen(owner->path, RTLD_LAZY | RTLD_NOLOAD);
	if (handle == NULL)
		return false;
	result = dlsym(handle, PG_MAGIC_FUNCTION_NAME_STRING) != NULL;
	dlclose(handle);
	return result;
}

/* Bind a reference to one of the server's thread-local variables. */
static bool
bind_to_variable(Binding *binding, const char *name)
{
	char	   *address = dlsym(RTLD_DEFAULT, name);
	AddressOwner owner;

	if (!FindAddressOwner(address, &owner) || !owner.is_server || !owner.is_thread_local)
		return false;
	decide(binding, FIXUP_VARIABLE, 0, (uintptr_t) address - (uintptr_t) &MyProcPid);
	return true;
}

static bool
bind_to_stand_in(PrototypeState *state, Binding *binding, const char *name)
{
	void	   *function = find_stand_in(LibcStandIns, name);

	if (function == NULL && state->track_resources)
		function = find_stand_in(AcquiringStandIns, name);
	if (function == NULL)
		function = find_stand_in(ReleasingStandIns, name);
	if (function == NULL && (function = find_stand_in(LibpqStandIns, name)) != NULL)
		PrepareLibpqStandIns(state->library->handle);

	if (function)
		decide(binding, FIXUP_CONSTANT, 0, (uintptr_t) function);
	return function != NULL;
}

/*
 * After the linker has run: review the address that it chose for a symbol.
 */
static void
bind_symbol(PrototypeState *state, size_t index, char *chosen)
{
	Library    *library = state->library;
	const Elf64_Sym *sym = &state->file->symbols[index];
	const char *name = ElfString(state->file, sym->st_name);
	Binding    *binding = &state->bindings[index];
	bool		defined = (sym->st_shndx != SHN_UNDEF);
	AddressOwner owner;

	binding->decided = true;

	if (in_prototype(library, chosen))
		decide(binding, FIXUP_SELF, 0, chosen - library->base);
	else if (bind_to_variable(binding, name) ||
			 (!defined && bind_to_stand_in(state, binding, name)))
		return;
	else if (!FindAddressOwner(chosen, &owner) || owner.is_server)
		return;
	else if (is_module(&owner) || !LibraryIsThreadSafe(owner.path))
	{
		/*
		 * The linker searches whatever any session has loaded, and that
		 * before the library itself.
		 */
		if (defined && ELF64_ST_TYPE(sym->st_info) != STT_GNU_IFUNC)
			decide(binding, FIXUP_SELF, 0, sym->st_value);
		else if (defined && (chosen = PrototypeSymbol(library, name)) != NULL)
			decide(binding, FIXUP_SELF, 0, chosen - library->base);
		else if (is_module(&owner))
			decide_by_session(state, index);
		else
			RefuseLibrary(state->chain,
						  psprintf(_("It takes \"%s\" from \"%s\", which it does not link to, and which is not known to be thread-safe."),
								   name, owner.path),
						  false);
	}
}

static void
add_fixup(PrototypeState *state, const Relocation *relocation)
{
	Library    *library = state->library;
	const Elf64_Phdr *tls = ElfFindSegment(state->file, PT_TLS);
	Binding    *binding = &state->bindings[relocation->sym];
	Fixup		fixup = {.kind = FIXUP_SELF};
	char	   *word;

	memcpy(&word, library->base + relocation->offset, sizeof(word));

	if (relocation->sym == 0)
	{
		/* An indirect function may resolve to one in another library. */
		if (relocation->kind == RELOCATION_INDIRECT && !in_prototype(library, word))
			return;
		fixup.value = (uintptr_t) word - (uintptr_t) library->base;
	}
	else
	{
		if (!binding->decided)
			bind_symbol(state, relocation->sym, word - relocation->addend);
		if (!binding->needs_fixup)
			return;
		fixup = binding->fixup;
		fixup.value += relocation->addend;
	}

	/* Instances get their thread-local variables from the prototype. */
	if (tls && relocation->offset - tls->p_vaddr < tls->p_filesz)
		RefuseLibrary(state->chain,
					  _("It initializes a thread-local variable with an address."), true);

	fixup.offset = relocation->offset;
	library->fixups[library->num_fixups++] = fixup;
}

/* Refuse what the linker might accept, but an instance cannot reproduce. */
static void
check_relocations(PrototypeState *state, const Relocation *relocations, int count)
{
	for (const Relocation *r = relocations; r < relocations + count; r++)
	{
		const Elf64_Sym *sym = &state->file->symbols[r->sym];

		if (r->kind == RELOCATION_UNKNOWN || !ElfIsWritable(state->file, r->offset))
			RefuseLibrary(state->chain, _("It is not position-independent."), true);

		if (r->kind == RELOCATION_TLS && r->sym != 0 && sym->st_shndx == SHN_UNDEF)
		{
			const char *name = ElfString(state->file, sym->st_name);

			foreach_ptr(Library, dependency, state->dependencies)
			{
				if (dlsym(dependency->handle, name) && !dlsym(RTLD_DEFAULT, name))
					RefuseLibrary(state->chain,
								  psprintf(_("It uses the thread-local variable \"%s\" of another library."),
										   name),
								  true);
			}
		}
	}
}

static void
describe_segments(Library *library, const ElfFile *file)
{
	const Elf64_Phdr *relro = ElfFindSegment(file, PT_GNU_RELRO);

	if (relro)
		library->relro = *relro;
	library->segments = palloc0_array(LibrarySegment, file->num_segments);

	for (int i = 0; i < file->num_segments; i++)
	{
		const Elf64_Phdr *header = &file->segments[i];
		LibrarySegment *segment = &library->segments[library->num_segments];

		if (header->p_type != PT_LOAD)
			continue;
		segment->header = *header;
		library->num_segments++;
		library->size = Max(library->size, header->p_vaddr + header->p_memsz);

		/* Resolvers of indirect functions have run, and may have used .bss. */
		if (header->p_flags & PF_W)
		{
			const char *data = library->base + header->p_vaddr;

			segment->used_size = header->p_memsz;
			while (segment->used_size > 0 && data[segment->used_size - 1] == 0)
				segment->used_size--;
		}
	}
}

/*
 * Fill in what a Library needs for making instances, in palloc'd memory.
 * "parents" has the paths of the libraries that need this one.
 */
LibraryCopy *
BuildPrototype(Library *library, ElfFile *file, const List *parents)
{
	PrototypeState state = {.library = library,.file = file,.track_resources = true};
	int			count;
	Relocation *relocations = ElfRelocations(file, &count);
	LibraryCopy *copy;

	state.chain = lappend(list_copy(parents), library->path);
	state.bindings = palloc0_array(Binding, file->num_symbols);

	foreach_ptr(char, parent, parents)
	{
		if (strcmp(parent, library->path) == 0)
			RefuseLibrary(state.chain, _("It depends on itself."), true);
	}

	load_dependencies(&state);
	prepare_symbols(&state);
	check_relocations(&state, relocations, count);
	library->constructors = TakeConstructors(file);
	library->destructors = TakeDestructors(file);

	copy = LoadLibraryCopy(file, RTLD_LOCAL);
	library->handle = copy->handle;
	library->base = copy->base;
	library->fd = file->fd;
	describe_segments(library, file);

	library->fixups = palloc_array(Fixup, count);
	for (int i = 0; i < count; i++)
	{
		if (relocations[i].kind != RELOCATION_TLS)
			add_fixup(&state, &relocations[i]);
	}

	library->dependencies = palloc_array(Library *, list_length(state.dependencies));
	foreach_ptr(Library, dependency, state.dependencies)
		library->dependencies[library->num_dependencies++] = dependency;

	return copy;
}

#endif							/* USE_LIBRARY_LOADER */
