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

typedef struct LibraryInstance
{
	struct LibraryInstance *next;
	Library    *library;
	char	   *base;
} LibraryInstance;

/* The second argument of libgcc's _Unwind_Find_FDE() */
typedef struct UnwindBases
{
	void	   *text;
	void	   *data;
	char	   *function;
} UnwindBases;

typedef const char *(*FindFrameFunction) (void *address, UnwindBases *bases);

extern PGDLLEXPORT const char *_Unwind_Find_FDE(void *address, UnwindBases *bases);

/* Newest first.  The crash handler reads this too. */
static session_local LibraryInstance *my_instances;

/* libgcc's own _Unwind_Find_FDE(); racing to set it is fine */
static pg_global pg_atomic_uint64 libgcc_find_frame;

static LibraryInstance *
instance_containing(const void *address)
{
	LibraryInstance *instance = my_instances;

	while (instance &&
		   (uintptr_t) address - (uintptr_t) instance->base >= instance->library->size)
		instance = instance->next;
	return instance;
}

/*
 * If an address is in a prototype of which this thread has an instance, return
 * the corresponding one there.  Otherwise return it as it is.
 */
void *
InstanceAddress(void *address)
{
	for (LibraryInstance *instance = my_instances; instance; instance = instance->next)
	{
		size_t		offset = (uintptr_t) address - (uintptr_t) instance->library->base;

		if (offset < instance->library->size)
			return instance->base + offset;
	}
	return address;
}

/*
 * Find a symbol in this thread's instances.  As with RTLD_GLOBAL, the library
 * that was loaded first wins.
 */
void *
FindInstanceSymbol(const char *name)
{
	void	   *result = NULL;

	for (LibraryInstance *instance = my_instances; instance; instance = instance->next)
	{
		void	   *address = PrototypeSymbol(instance->library, name);

		if (address)
			result = InstanceAddress(address);
	}
	return result;
}

/* Returns false, with errno set, on failure. */
static bool
map_segment(const Library *library, const LibrarySegment *segment, char *base)
{
	const Elf64_Phdr *header = &segment->header;
	size_t		start = TYPEALIGN_DOWN(getpagesize(), header->p_vaddr);
	size_t		size = header->p_vaddr + header->p_memsz - start;

	if (!(header->p_flags & PF_W))
		return mmap(base + start, size, ElfProtection(header), MAP_PRIVATE | MAP_FIXED,
					library->fd, header->p_offset - (header->p_vaddr - start)) != MAP_FAILED;

	if (mprotect(base + start, size, ElfProtection(header)) != 0)
		return false;
	memcpy(base + header->p_vaddr, library->base + header->p_vaddr, segment->used_size);
	return true;
}

/* Returns the name of a symbol that is missing, or NULL on success. */
static const char *
apply_fixups(const Library *library, char *base, char *const *dependencies)
{
	for (int i = 0; i < library->num_fixups; i++)
	{
		const Fixup *fixup = &library->fixups[i];
		void	   *origin = NULL;
		uintptr_t	value;

		switch (fixup->kind)
		{
			case FIXUP_SELF:
				origin = base;
				break;
			case FIXUP_DEPENDENCY:
				origin = dependencies[fixup->source];
				break;
			case FIXUP_VARIABLE:
				origin = &MyProcPid;
				break;
			case FIXUP_MODULE:
				{
					const char *name = library->base + fixup->source;

					if ((origin = FindInstanceSymbol(name)) == NULL &&
						(origin = dlsym(RTLD_DEFAULT, name)) == NULL)
						return name;
					break;
				}
			case FIXUP_CONSTANT:
				break;
		}

		value = (uintptr_t) origin + fixup->value;
		memcpy(base + fixup->offset, &value, sizeof(value));
	}
	return NULL;
}

/* Map and relocate an instance, or raise an error and leave nothing behind. */
static LibraryInstance *
create_instance(Library *library, char *const *dependencies)
{
	LibraryInstance *instance = malloc(sizeof(LibraryInstance));
	char	   *base = mmap(NULL, library->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool		ok = (instance != NULL && base != MAP_FAILED);
	const char *missing = NULL;
	int			save_errno;

	for (int i = 0; ok && i < library->num_segments; i++)
		ok = map_segment(library, &library->segments[i], base);

	if (ok && (missing = apply_fixups(library, base, dependencies)) == NULL &&
		ProtectRelro(base, &library->relro, PROT_READ))
	{
		instance->library = library;
		instance->base = base;
		return instance;
	}

	save_errno = errno;
	free(instance);
	if (base != MAP_FAILED)
		munmap(base, library->size);
	errno = save_errno;

	if (missing)
		ReportLoadFailure(library->path, psprintf(_("undefined symbol: %s"), missing));
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			errmsg("could not map an instance of library \"%s\": %m", library->path),
			save_errno == ENOMEM ?
			errhint("The server may have reached the kernel's limit \"%s\".",
					"vm.max_map_count") : 0);
}

static void
run_destructors(void *arg)
{
	typedef void (*Destructor) (void);
	const LibraryInstance *instance = arg;
	const EntryPoints *destructors = &instance->library->destructors;
	Destructor *array = (Destructor *) (instance->base + destructors->array);

	for (size_t i = destructors->count; i > 0; i--)
		array[i - 1] ();
	if (destructors->function != 0)
		((Destructor) (instance->base + destructors->function)) ();
}

/*
 * Return the address of this thread's instance of a library, after creating
 * and initializing it and its dependencies if need be.
 */
char *
GetLibraryInstance(Library *library)
{
	LibraryInstance *instance;
	char	  **dependencies;

	Assert(library->mode == LIBRARY_PRIVATE);

	for (instance = my_instances; instance; instance = instance->next)
	{
		if (instance->library == library)
			return instance->base;
	}

	dependencies = palloc_array(char *, library->num_dependencies);
	for (int i = 0; i < library->num_dependencies; i++)
		dependencies[i] = GetLibraryInstance(library->dependencies[i]);
	instance = create_instance(library, dependencies);
	pfree(dependencies);

	instance->next = my_instances;
	pg_compiler_barrier();
	my_instances = instance;
	pg_atomic_fetch_add_u32(&library->instances, 1);

	/* As in exit(), these come after what the constructors register. */
	(void) AtInstanceExit(run_destructors, instance, NULL);
	RunConstructors(instance->base, &library->constructors);
	return instance->base;
}

/*
 * Unmap this thread's instances, once nothing can refer to them any more.
 */
void
ReleaseLibraryInstances(void)
{
	FreeInstanceBlocks();

	while (my_instances)
	{
		LibraryInstance *instance = my_instances;

		my_instances = instance->next;
		pg_compiler_barrier();
		munmap(instance->base, instance->library->size);
		pg_atomic_fetch_sub_u32(&instance->library->instances, 1);
		free(instance);
	}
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
		LibraryInstance *instance = instance_containing(frames[i]);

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
	LibraryInstance *instance = instance_containing(address);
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
