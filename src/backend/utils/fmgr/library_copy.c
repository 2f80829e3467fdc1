/*-------------------------------------------------------------------------
 *
 * library_copy.c
 *	  Having the dynamic linker load a library that we have made in memory.
 *
 * dlopen() takes only files, so we write a temporary one.  A hardened service
 * cannot execute any file that it can write, and may be killed for calling
 * memfd_create().  No segment of such a library may therefore be executable.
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

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/high_fd.h"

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
report_linker_error(const char *path, const char *copy_name)
{
	const char *rest = pstrdup(dlerror());
	const char *found;
	StringInfoData message;

	initStringInfo(&message);
	while ((found = strstr(rest, copy_name)) != NULL)
	{
		appendBinaryStringInfo(&message, rest, found - rest);
		appendStringInfoString(&message, path);
		rest = found + strlen(copy_name);
	}
	appendStringInfoString(&message, rest);
	ReportLoadFailure(path, message.data);
}

/* Write a file that has no name.  Returns its descriptor, or -1 with errno. */
static int
write_temporary_file(const char *directory, void *data, size_t size)
{
	char	   *name = psprintf("%s/%s.XXXXXX", directory, PG_TEMP_FILE_PREFIX);
	struct iovec contents = {data, size};
	int			fd = mkostemp(name, O_CLOEXEC);
	int			save_errno;

	if (fd < 0)
		return -1;
	if (unlink(name) == 0 && pg_pwritev_with_retry(fd, &contents, 1, 0) >= 0)
		return MoveDescriptorHigh(fd, 0);

	save_errno = errno;
	close(fd);
	errno = save_errno;
	return -1;
}

/*
 * dlopen() a library in memory, with RTLD_LOCAL or RTLD_GLOBAL.  Errors name
 * "path".  It is closed with the current memory context, unless it is kept.
 *
 * The linker takes two libraries of one name for the same, and the name has
 * the descriptor's number in it.  So that stays open while the copy is loaded.
 */
LibraryCopy *
LoadLibraryCopy(const char *path, void *data, size_t size, int scope)
{
	LibraryCopy *copy = palloc0_object(LibraryCopy);
	char	   *directory = psprintf("%s/base/%s", DataDir, PG_TEMP_FILES_DIR);
	char		process[32] = {0};
	char	   *name;

	copy->fd = -1;
	copy->cleanup.func = discard_copy;
	copy->cleanup.arg = copy;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &copy->cleanup);

	/*
	 * Libraries must load when the disk is full.  But /dev/shm is the second
	 * choice, since containers have little of it, and queries need that.
	 */
	(void) MakePGDirectory(directory);
	if ((copy->fd = write_temporary_file(directory, data, size)) < 0)
	{
		int			save_errno = errno;

		copy->fd = write_temporary_file("/dev/shm", data, size);
		errno = save_errno;
	}
	if (copy->fd < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not copy library \"%s\" to directory \"%s\": %m",
					   path, directory));

	/* A debugger opens this name too, and "self" would be the debugger. */
	if (readlink("/proc/self", process, sizeof(process) - 1) < 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not read symbolic link \"%s\": %m", "/proc/self"));
	name = psprintf("/proc/%s/fd/%d", process, copy->fd);

	copy->handle = dlopen(name, RTLD_NOW | scope);
	if (copy->handle == NULL)
		report_linker_error(path, name);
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
