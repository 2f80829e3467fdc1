/*-------------------------------------------------------------------------
 *
 * library_copy.c
 *	  Having the dynamic linker load an edited copy of a library.
 *
 * dlopen() runs a library's constructors before it returns, which is too early
 * for one whose references to the server's variables have yet to be mended.
 * So we give it a copy in memory that names no constructors.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_copy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <sys/mman.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "lib/stringinfo.h"

/* What dl_iterate_phdr() passes to match_address() */
typedef struct AddressSearch
{
	uintptr_t	address;
	AddressOwner *owner;
} AddressSearch;

struct link_map *
LinkMapOf(void *handle)
{
	struct link_map *map;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
		elog(ERROR, "could not inspect library: %s", dlerror());
	return map;
}

static int
match_address(struct dl_phdr_info *info, size_t size, void *arg)
{
	AddressSearch *search = arg;

	for (int i = 0; i < info->dlpi_phnum; i++)
	{
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];
		uintptr_t	start;

		if (segment->p_type == PT_LOAD)
			start = info->dlpi_addr + segment->p_vaddr;
		else if (segment->p_type == PT_TLS && info->dlpi_tls_data != NULL)
			start = (uintptr_t) info->dlpi_tls_data;
		else
			continue;

		if (search->address - start < segment->p_memsz)
		{
			search->owner->path = info->dlpi_name;
			search->owner->is_server = (info->dlpi_name[0] == '\0');
			search->owner->is_thread_local = (segment->p_type == PT_TLS);
			return 1;
		}
	}
	return 0;
}

/*
 * Like dladdr(), but knows this thread's thread-local storage, and does not
 * search for a symbol.
 */
bool
FindAddressOwner(const void *address, AddressOwner *owner)
{
	AddressSearch search = {(uintptr_t) address, owner};

	return address != NULL && dl_iterate_phdr(match_address, &search) != 0;
}

/*
 * Set the protection of the part that is read-only after relocation.
 */
bool
ProtectRelro(char *base, const Elf64_Phdr *relro, int protection)
{
	size_t		start = TYPEALIGN_DOWN(getpagesize(), relro->p_vaddr);
	size_t		end = TYPEALIGN_DOWN(getpagesize(), relro->p_vaddr + relro->p_memsz);

	return start == end || mprotect(base + start, end - start, protection) == 0;
}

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

/*
 * Hide a library's constructors from the linker, and say where they are.
 */
EntryPoints
TakeConstructors(ElfFile *file)
{
	return take_entry_points(file, DT_INIT, DT_INIT_ARRAY, DT_INIT_ARRAYSZ);
}

EntryPoints
TakeDestructors(ElfFile *file)
{
	return take_entry_points(file, DT_FINI, DT_FINI_ARRAY, DT_FINI_ARRAYSZ);
}

/*
 * glibc passes constructors the arguments of main(), and Rust's runtime, for
 * one, keeps them.  Ours have been overwritten by the process title.
 */
void
RunConstructors(char *base, const EntryPoints *constructors)
{
	typedef void (*Constructor) (int argc, char *const *argv, char **envp);
	static char *const argv[] = {"postgres", NULL};
	Constructor *array = (Constructor *) (base + constructors->array);

	if (constructors->function != 0)
		((Constructor) (base + constructors->function)) (1, argv, environ);
	for (size_t i = 0; i < constructors->count; i++)
		array[i] (1, argv, environ);
}

static void
discard_copy(void *arg)
{
	LibraryCopy *copy = arg;

	if (copy->keep)
		return;
	if (copy->handle)
		dlclose(copy->handle);
	if (copy->fd >= 0)
		close(copy->fd);
}

/* Report dlerror(), with the file's name in place of the copy's. */
pg_noreturn static void
report_linker_error(const ElfFile *file, const char *copy_name)
{
	const char *rest = pstrdup(dlerror());
	const char *found;
	StringInfoData message;

	initStringInfo(&message);
	while ((found = strstr(rest, copy_name)) != NULL)
	{
		appendBinaryStringInfo(&message, rest, found - rest);
		appendStringInfoString(&message, file->path);
		rest = found + strlen(copy_name);
	}
	appendStringInfoString(&message, rest);
	ReportLoadFailure(file->path, message.data);
}

/*
 * dlopen() a file as it is in our memory, with RTLD_LOCAL or RTLD_GLOBAL.
 *
 * The linker takes two libraries of one name for the same, and the name has
 * the descriptor's number in it.  So that stays open while the copy is loaded.
 */
LibraryCopy *
LoadLibraryCopy(ElfFile *file, int scope)
{
	LibraryCopy *copy = palloc0_object(LibraryCopy);
	Elf64_Dyn  *flags = ElfFindTag(file, DT_FLAGS_1);
	const char *slash = last_dir_separator(file->path);
	struct iovec contents = {file->data, file->loaded_size};
	char		process[32] = {0};
	char	   *name;

	if (flags)
		flags->d_un.d_val &= ~DF_1_NODELETE;

	copy->fd = memfd_create(pnstrdup(slash ? slash + 1 : file->path, NAMEDATALEN),
							MFD_CLOEXEC);
	copy->cleanup.func = discard_copy;
	copy->cleanup.arg = copy;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &copy->cleanup);

	if (copy->fd < 0 || pg_pwritev_with_retry(copy->fd, &contents, 1, 0) < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not copy library \"%s\" into memory: %m", file->path));

	/* A debugger opens this name too, and "self" would be the debugger. */
	if (readlink("/proc/self", process, sizeof(process) - 1) < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not read symbolic link \"%s\": %m", "/proc/self"));
	name = psprintf("/proc/%s/fd/%d", process, copy->fd);

	copy->handle = dlopen(name, RTLD_NOW | scope);
	if (copy->handle == NULL)
		report_linker_error(file, name);
	copy->base = (char *) LinkMapOf(copy->handle)->l_addr;
	return copy;
}

/*
 * Keep a copy for good, and have dladdr(), backtraces and debuggers name the
 * real file.  The doubled slash keeps dlopen() from taking it for that file.
 */
void
KeepLibraryCopy(LibraryCopy *copy, const char *path)
{
	char	   *name = malloc(strlen(path) + 3);

	copy->keep = true;
	if (name != NULL)
	{
		sprintf(name, "%s/%s", path[0] == '/' ? "" : ".", path);
		pg_write_barrier();
		LinkMapOf(copy->handle)->l_name = name;
	}
}

#endif							/* USE_LIBRARY_LOADER */
