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

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * Point a loaded library's references to thread-local variables at ours.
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

		if (relro && !unprotected && !ProtectRelro(base, relro, PROT_READ | PROT_WRITE))
			ReportLoadFailure(file->path, strerror(errno));
		unprotected = true;

		value = variable + r->addend;
		memcpy(base + r->offset, &value, sizeof(value));
	}

	if (relro && unprotected && !ProtectRelro(base, relro, PROT_READ))
		ReportLoadFailure(file->path, strerror(errno));
}

/*
 * Map a copy's read-only segments from the file, to share them with other
 * processes, and give back the memory that they took.
 */
static void
share_read_only_pages(const ElfFile *file, const LibraryCopy *copy)
{
	if (ElfFindTag(file, DT_TEXTREL))
		return;

	for (int i = 0; i < file->num_segments; i++)
	{
		const Elf64_Phdr *segment = &file->segments[i];
		size_t		start = TYPEALIGN(getpagesize(), segment->p_vaddr);
		size_t		end = TYPEALIGN_DOWN(getpagesize(), segment->p_vaddr + segment->p_filesz);
		off_t		position = segment->p_offset + (start - segment->p_vaddr);

		if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W) || start >= end)
			continue;
		if (mmap(copy->base + start, end - start, ElfProtection(segment),
				 MAP_PRIVATE | MAP_FIXED, file->fd, position) == MAP_FAILED)
			ReportLoadFailure(file->path, strerror(errno));
		(void) fallocate(copy->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
						 position, end - start);
	}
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

/*
 * dlopen() with RTLD_GLOBAL, for a library built for vanilla.
 */
void *
LoadLibraryInPlace(ElfFile *file)
{
	const struct link_map *last = LinkMapOf(dlopen(NULL, RTLD_LAZY));
	EntryPoints constructors;
	LibraryCopy *copy;

	while (last->l_next)
		last = last->l_next;

	/*
	 * The compiler's start files bring one constructor, which is harmless. If
	 * another library links to this one, its constructors have run already.
	 */
	if (ElfTagValue(file, DT_INIT_ARRAYSZ) <= sizeof(void *) ||
		dlopen(file->path, RTLD_LAZY | RTLD_NOLOAD) != NULL)
	{
		void	   *handle = dlopen(file->path, RTLD_NOW | RTLD_GLOBAL);

		if (handle == NULL)
			ReportLoadFailure(file->path, dlerror());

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

	for (const Elf64_Dyn *entry = file->dynamic; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == DT_NEEDED)
			LoadSharedDependency(file, ElfString(file, entry->d_un.d_val));
	}

	constructors = TakeConstructors(file);
	copy = LoadLibraryCopy(file, RTLD_GLOBAL);

	/* With destructors but no constructors run, it cannot be unloaded. */
	KeepLibraryCopy(copy, file->path);
	share_read_only_pages(file, copy);
	bind_new_libraries(last, LinkMapOf(copy->handle));
	bind_variables(file, copy->base);
	RunConstructors(copy->base, &constructors);
	return copy->handle;
}

#endif							/* USE_LIBRARY_LOADER */
