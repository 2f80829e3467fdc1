/*-------------------------------------------------------------------------
 *
 * library_inplace.c
 *	  Loading a library that was built for vanilla into a process.
 *
 * The server's variables are thread-local even when it forks.  The linker binds
 * an ordinary reference to such a variable without complaint, but to a useless
 * address.  A process has one thread, so we just store the right address.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_inplace.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"

/*
 * A library of our making that links to a module, and has only a constructor.
 * The linker loads the module as it would by itself, and calls that first.
 */
typedef struct Forerunner
{
	Elf64_Ehdr	header;
	Elf64_Phdr	segments[3];
	Elf64_Dyn	dynamic[8];
	Elf64_Sym	null_symbol;
	void		(*constructor) (void);
	char		path[FLEXIBLE_ARRAY_MEMBER];	/* the string table */
} Forerunner;

/* For that constructor: the module, and the last library before the two */
static session_local const ElfFile *pending_file;
static session_local const struct link_map *pending_after;

/*
 * Point a loaded library's references to thread-local variables at ours.  If
 * "base" is NULL, only check that this is possible.
 */
static void
bind_variables(const ElfFile *file, char *base)
{
	const Elf64_Phdr *relro = ElfFindSegment(file, PT_GNU_RELRO);
	int			count;
	Relocation *relocations = ElfRelocations(file, &count);
	size_t		sym = 0;
	char	   *variable = NULL;
	bool		unprotected = false;

	for (Relocation *r = relocations; r < relocations + count; r++)
	{
		char	   *value;

		if (r->kind == RELOCATION_CALL || r->kind == RELOCATION_TLS || r->sym == 0 ||
			ELF64_ST_TYPE(file->symbols[r->sym].st_info) == STT_FUNC)
			continue;

		/* Linkers sort relocations by symbol. */
		if (r->sym != sym)
		{
			AddressOwner owner;

			sym = r->sym;

			variable = dlsym(RTLD_DEFAULT, ElfString(file, file->symbols[sym].st_name));
			if (!FindAddressOwner(variable, &owner) || !owner.is_thread_local)
				variable = NULL;
		}
		if (variable == NULL)
			continue;

		if (r->kind != RELOCATION_ADDRESS || !ElfIsWritable(file, r->offset))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("incompatible library \"%s\": not position-independent",
						   file->path),
					errhint("Rebuild the library against this server's header files."));
		if (base == NULL)
			continue;

		if (relro && !unprotected && !ProtectRelro(base, relro, PROT_READ | PROT_WRITE))
			ReportLoadFailure(file->path, strerror(errno));
		unprotected = true;

		value = variable + r->addend;
		memcpy(base + r->offset, &value, sizeof(value));
	}

	if (relro && unprotected && !ProtectRelro(base, relro, PROT_READ))
		ReportLoadFailure(file->path, strerror(errno));
}

/* Mend the libraries that have been loaded since "last", except for one. */
static void
bind_new_libraries(const struct link_map *last, const struct link_map *except)
{
	for (const struct link_map *map = last->l_next; map; map = map->l_next)
	{
		if (map != except && !LibraryIsThreadSafe(map->l_name))
			bind_variables(ElfOpen(map->l_name), (char *) map->l_addr);
	}
}

/* The forerunner's constructor */
static void
bind_pending_libraries(void)
{
	const struct link_map *module = pending_after->l_next->l_next;
	bool		save_exit = ExitOnAnyError;

	/* We can neither jump out of dlopen(), nor keep it from going on. */
	ExitOnAnyError = true;
	bind_new_libraries(module, NULL);
	bind_variables(pending_file, (char *) module->l_addr);
	ExitOnAnyError = save_exit;
}

/*
 * Load a module, and mend it and its dependencies before their constructors
 * run.  It stays loaded at least as long as the current memory context lasts.
 */
static void
load_behind_forerunner(const ElfFile *file, const struct link_map *last)
{
	size_t		path_size = strlen(file->path) + 1;
	size_t		size = offsetof(Forerunner, path) + path_size;
	Forerunner *image = palloc0(size);

	const Elf64_Phdr segments[lengthof(image->segments)] = {
		{.p_type = PT_LOAD,.p_flags = PF_R | PF_W,.p_filesz = size,.p_memsz = size,
		.p_align = getpagesize()},
		{.p_type = PT_DYNAMIC,.p_flags = PF_R | PF_W,
			.p_offset = offsetof(Forerunner, dynamic),.p_vaddr = offsetof(Forerunner, dynamic),
		.p_filesz = sizeof(image->dynamic),.p_memsz = sizeof(image->dynamic)},
		/* without this, the linker would make the stack executable */
		{.p_type = PT_GNU_STACK,.p_flags = PF_R | PF_W}
	};
	const Elf64_Dyn dynamic[lengthof(image->dynamic)] = {
		{DT_NEEDED, {0}},
		{DT_STRTAB, {offsetof(Forerunner, path)}},
		{DT_STRSZ, {path_size}},
		{DT_SYMTAB, {offsetof(Forerunner, null_symbol)}},
		{DT_INIT_ARRAY, {offsetof(Forerunner, constructor)}},
		{DT_INIT_ARRAYSZ, {sizeof(image->constructor)}},
		{DT_FLAGS_1, {DF_1_INITFIRST}},
		{DT_NULL}
	};

	memcpy(&image->header, file->data, sizeof(Elf64_Ehdr));
	image->header.e_phoff = offsetof(Forerunner, segments);
	image->header.e_phnum = lengthof(segments);
	image->header.e_shoff = image->header.e_shnum = image->header.e_shstrndx = 0;
	memcpy(image->segments, segments, sizeof(segments));
	memcpy(image->dynamic, dynamic, sizeof(dynamic));
	image->constructor = bind_pending_libraries;
	memcpy(image->path, file->path, path_size);

	bind_variables(file, NULL);
	pending_file = file;
	pending_after = last;
	(void) LoadLibraryCopy(file->path, image, size, RTLD_GLOBAL);
}

/*
 * Is a loaded library this file, and not an earlier one at the same path?  The
 * first segment has the headers and the relocations.
 */
static bool
is_loaded_from(const ElfFile *file, void *handle)
{
	const Elf64_Phdr *first = ElfFindSegment(file, PT_LOAD);
	const char *start = (char *) LinkMapOf(handle)->l_addr + first->p_vaddr;
	AddressOwner owner;

	return FindAddressOwner(start, &owner) && owner.path == LinkMapOf(handle)->l_name &&
		memcmp(start, file->data + first->p_offset, first->p_filesz) == 0;
}

/*
 * dlopen() with RTLD_GLOBAL, for a library built for vanilla.
 */
void *
LoadLibraryInPlace(ElfFile *file)
{
	const struct link_map *last = LinkMapOf(dlopen(NULL, RTLD_LAZY));
	void	   *handle = dlopen(file->path, RTLD_LAZY | RTLD_NOLOAD);
	bool		is_mended = false;

	while (last->l_next)
		last = last->l_next;

	if (handle)
	{
		/*
		 * Another library links to it, or its _PG_init() has failed.  The
		 * offsets in a newer file would be wrong for it.
		 */
		is_mended = !is_loaded_from(file, handle);
	}
	else if (ElfTagValue(file, DT_INIT_ARRAYSZ) > sizeof(void *))
	{
		/* The compiler's start files bring one constructor, a harmless one. */
		load_behind_forerunner(file, last);
		is_mended = true;
	}

	if ((handle = dlopen(file->path, RTLD_NOW | RTLD_GLOBAL)) == NULL)
		ReportLoadFailure(file->path, dlerror());
	if (is_mended)
		return handle;

	PG_TRY();
	{
		bind_new_libraries(last, LinkMapOf(handle));
		bind_variables(file, (char *) LinkMapOf(handle)->l_addr);
	}
	PG_CATCH();
	{
		/* or else the next attempt would find it loaded, and trust it */
		dlclose(handle);
		PG_RE_THROW();
	}
	PG_END_TRY();
	return handle;
}

#endif							/* USE_LIBRARY_LOADER */
