/*-------------------------------------------------------------------------
 *
 * library_internal.h
 *	  What the files of the library loader share.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LIBRARY_INTERNAL_H
#define LIBRARY_INTERNAL_H

#include "utils/library_loader.h"

#ifdef USE_LIBRARY_LOADER

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include "port/atomics.h"

/*
 * A library's file, mapped copy-on-write.  Everything that the members point
 * to has been checked to lie within the file.
 */
typedef struct ElfFile
{
	const char *path;
	int			fd;				/* whoever takes it over sets this to -1 */
	struct stat stat;
	char	   *data;
	size_t		loaded_size;	/* how much of the file its segments cover */

	Elf64_Phdr *segments;
	int			num_segments;
	Elf64_Dyn  *dynamic;		/* ends with DT_NULL */
	const char *strings;
	size_t		strings_size;
	Elf64_Sym  *symbols;
	size_t		num_symbols;

	MemoryContextCallback cleanup;
} ElfFile;

typedef enum RelocationKind
{
	RELOCATION_ADDRESS,			/* of a symbol, or within the library */
	RELOCATION_CALL,			/* the same, but known to be a function's */
	RELOCATION_INDIRECT,		/* what a function of the library returns */
	RELOCATION_TLS,				/* means the same in every thread */
	RELOCATION_UNKNOWN,
} RelocationKind;

typedef struct Relocation
{
	RelocationKind kind;
	size_t		offset;			/* of the word that it sets */
	size_t		sym;			/* index, or 0 for none */
	int64		addend;
} Relocation;

/* Which of the objects that the dynamic linker has loaded holds an address */
typedef struct AddressOwner
{
	const char *path;
	bool		is_server;
	bool		is_thread_local;
} AddressOwner;

/* A word that differs between a prototype and its instances */
typedef enum FixupKind
{
	FIXUP_SELF,					/* value is an offset in the instance */
	FIXUP_DEPENDENCY,			/* or in that of dependencies[source] */
	FIXUP_VARIABLE,				/* value is relative to &MyProcPid */
	FIXUP_MODULE,				/* or to the symbol named at offset "source" */
	FIXUP_CONSTANT,
} FixupKind;

typedef struct Fixup
{
	FixupKind	kind;
	uint32		source;
	size_t		offset;
	uintptr_t	value;
} Fixup;

/* Where a library's constructors or destructors are, as offsets */
typedef struct EntryPoints
{
	size_t		function;		/* DT_INIT or DT_FINI, or 0 */
	size_t		array;
	size_t		count;
} EntryPoints;

typedef struct LibrarySegment
{
	Elf64_Phdr	header;
	size_t		used_size;		/* if writable, what follows is all zeroes */
} LibrarySegment;

/*
 * A file that this process has loaded.  Once it is published it is never
 * freed, and only "instances" changes.
 */
typedef struct Library
{
	struct Library *next;
	char	   *path;
	struct stat stat;
	LibraryMode mode;
	bool		is_module;
	bool		for_vanilla;
	void	   *handle;

	/* The rest is for LIBRARY_PRIVATE, where the handle is the prototype's. */
	int			fd;
	char	   *base;
	size_t		size;
	Elf64_Phdr	relro;
	EntryPoints constructors;
	EntryPoints destructors;
	LibrarySegment *segments;
	int			num_segments;
	Fixup	   *fixups;
	int			num_fixups;
	struct Library **dependencies;	/* the private ones, indirect ones too */
	int			num_dependencies;
	pg_atomic_uint32 instances;
} Library;

/* An ElfFile as modified in memory, which the dynamic linker has loaded */
typedef struct LibraryCopy
{
	int			fd;
	void	   *handle;
	char	   *base;
	bool		keep;			/* else it ends with its memory context */
	MemoryContextCallback cleanup;
} LibraryCopy;

/* Tables of these end with a null name. */
typedef struct StandIn
{
	const char *name;
	void	   *function;
} StandIn;

/* elf_file.c */
extern ElfFile *ElfOpen(const char *path);
extern void *ElfPointer(const ElfFile *file, size_t offset, size_t size);
extern const char *ElfString(const ElfFile *file, size_t index);
extern Elf64_Dyn *ElfFindTag(const ElfFile *file, int64 tag);
extern uint64 ElfTagValue(const ElfFile *file, int64 tag);
extern void ElfDropTag(ElfFile *file, int64 tag);
extern const Elf64_Phdr *ElfFindSegment(const ElfFile *file, uint32 type);
extern bool ElfIsWritable(const ElfFile *file, size_t offset);
extern bool ElfDefines(const ElfFile *file, const char *name);
extern Relocation *ElfRelocations(const ElfFile *file, int *count);
extern int	ElfProtection(const Elf64_Phdr *segment);
pg_noreturn extern void ReportLoadFailure(const char *path, const char *reason);

/* library_search.c */
extern char *FindDependency(const ElfFile *file, const char *name);
extern void LoadSharedDependency(const ElfFile *file, const char *name);

/* library_copy.c */
extern EntryPoints TakeConstructors(ElfFile *file);
extern EntryPoints TakeDestructors(ElfFile *file);
extern void RunConstructors(char *base, const EntryPoints *constructors);
extern LibraryCopy *LoadLibraryCopy(ElfFile *file, int scope);
extern void KeepLibraryCopy(LibraryCopy *copy, const char *path);
extern struct link_map *LinkMapOf(void *handle);
extern bool FindAddressOwner(const void *address, AddressOwner *owner);
extern bool ProtectRelro(char *base, const Elf64_Phdr *relro, int protection);

/* library_inplace.c */
extern void *LoadLibraryInPlace(ElfFile *file);

/* library_loader.c */
extern Library *GetDependency(const char *path, const List *parents);

/* library_prototype.c */
extern LibraryCopy *BuildPrototype(Library *library, ElfFile *file, const List *parents);
extern void *PrototypeSymbol(const Library *library, const char *name);

/* library_instance.c */
extern char *GetLibraryInstance(Library *library);
extern void *InstanceAddress(void *address);
extern void *FindInstanceSymbol(const char *name);

/* library_policy.c */
extern bool LibraryIsThreadSafe(const char *name);
extern void CheckDependency(const char *name, const List *chain);
extern void CheckImport(const char *name, const List *chain);
extern bool SymbolHidesRelease(const char *name, bool defined);
extern bool LibraryMayTakeOwnership(const char *name);
pg_noreturn extern void RefuseLibrary(const List *chain, const char *detail,
									  bool sharing_helps);

/* standin_*.c */
extern const StandIn LibcStandIns[];
extern const StandIn LibpqStandIns[];
extern const StandIn AcquiringStandIns[];
extern const StandIn ReleasingStandIns[];

extern int	AtInstanceExit(void (*function) (void *), void *arg, void *dso);
extern void PrepareLibpqStandIns(void *handle);
extern void FreeInstanceBlocks(void);

#endif							/* USE_LIBRARY_LOADER */

#endif							/* LIBRARY_INTERNAL_H */
