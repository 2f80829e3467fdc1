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
 * A prototype's indirect functions have this type in place of STT_GNU_IFUNC.
 * The dynamic linker passes over it, and so never calls their resolvers.
 */
#define STT_HIDDEN_IFUNC	(STT_GNU_IFUNC + 1)

/* What linking needs of a file, or of an object that the linker has loaded */
typedef struct ElfTables
{
	const Elf64_Dyn *dynamic;	/* as in the file, but for any addresses */
	const char *strings;
	const Elf64_Sym *symbols;

	/* Any of these may be NULL. */
	const uint32 *gnu_hash;
	const uint32 *sysv_hash;
	const Elf64_Half *versions; /* by symbol index */
	const Elf64_Verdef *defined_versions;
	const Elf64_Verneed *needed_versions;
} ElfTables;

/* What to look for in ElfTables; see MakeSymbolKey() */
typedef struct SymbolKey
{
	const char *name;
	const char *version;		/* or NULL */
	uint32		hash;
	bool		newest;			/* without a version: as dlsym(), or oldest? */
} SymbolKey;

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
	ElfTables	tables;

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
	Elf64_Rela *entry;			/* in the ElfFile; NULL if it is packed */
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
	FIXUP_INDIRECT,				/* that of a function that returns the word */
	FIXUP_VARIABLE,				/* value is relative to &MyProcPid */
	FIXUP_IMPORT,				/* or to imports[source] */
	FIXUP_CONSTANT,
} FixupKind;

typedef struct Fixup
{
	FixupKind	kind;
	uint32		source;
	size_t		offset;
	uintptr_t	value;
} Fixup;

/* A symbol that the server lacks, and that each session finds in its scope */
typedef struct Import
{
	uint32		name;			/* these two are positions among the strings */
	uint32		version;		/* 0 for none */
	uint32		hash;
	bool		is_weak;

	/* These apply unless a private library has the symbol. */
	bool		is_refused;
	bool		is_libpq;
	void	   *stand_in;
} Import;

/* Where a library's constructors or destructors are, as offsets */
typedef struct EntryPoints
{
	size_t		function;		/* DT_INIT or DT_FINI, or 0 */
	size_t		array;
	size_t		count;
} EntryPoints;

/*
 * A file that this process has loaded.  Once it is published it is never
 * freed, and only its atomic members change.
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
	pg_atomic_uint32 was_linked;	/* 0 while all attempts have failed */

	/* For LIBRARY_NATIVE in threads */
	char	   *real_path;
	uint64		checksum;
	pg_atomic_uint32 was_reported;	/* that its file has been replaced? */

	/* The rest is for LIBRARY_PRIVATE, where the handle is the prototype's. */
	int			fd;
	char	   *base;
	size_t		size;
	ElfTables	tables;
	Elf64_Phdr	relro;
	EntryPoints constructors;
	EntryPoints destructors;
	Elf64_Phdr *segments;		/* those of type PT_LOAD */
	int			num_segments;
	Fixup	   *fixups;
	int			num_fixups;
	Import	   *imports;
	int			num_imports;
	pg_atomic_uint32 instances;
} Library;

/*
 * A library that a thread has loaded, other than those of the server itself.
 * Only that thread uses it, except that all read the postmaster's.
 */
typedef struct ScopeEntry
{
	struct ScopeEntry *next;	/* in the order of the search for symbols */
	const char *name;			/* by which it was first asked for */
	const char *path;
	struct ScopeEntry *loader;	/* which asked for it; NULL for a module */
	const struct ScopeEntry *original;	/* the postmaster's, if inherited */
	void	   *handle;
	char	   *base;
	ElfTables	tables;
	bool		is_usable;		/* private, native or thread-safe? */

	/* For an instance.  It has only a file until there is a prototype. */
	bool		is_private;
	bool		is_constructed;
	Library    *library;
	ElfFile    *file;

	/* Scratch space for walks through "needed" */
	uint64		visited;
	struct ScopeEntry *queued;

	/* One for each DT_NEEDED; NULL if instances use the server's */
	int			num_needed;
	struct ScopeEntry *needed[FLEXIBLE_ARRAY_MEMBER];
} ScopeEntry;

/* The executable, or a library that was loaded with it */
typedef struct ServerObject
{
	const struct link_map *map;
	const char *soname;			/* or NULL */
	ElfTables	tables;
	bool		is_usable;		/* by instances */
} ServerObject;

/* A library that we have written, and that the dynamic linker has loaded */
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
extern bool ElfIsForeign(const char *path);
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

/* elf_symbols.c */
extern void *LoadedTable(const Elf64_Dyn *dynamic, char *base, int64 tag);
extern ElfTables LoadedTables(const Elf64_Dyn *dynamic, char *base);
extern const char *ElfTagString(const ElfTables *tables, int64 tag, int n);
extern const char *ElfSymbolVersion(const ElfTables *tables, size_t index);
extern const char *ElfMissingVersion(const ElfTables *user, const char *name,
									 const ElfTables *provider);
extern SymbolKey MakeSymbolKey(const char *name, const char *version, bool newest);
extern const Elf64_Sym *ElfLookup(const ElfTables *tables, const SymbolKey *key);
extern bool ElfIsIndirect(const Elf64_Sym *sym);
extern void *CallResolver(void *resolver);
extern void *ElfSymbolAddress(char *base, const Elf64_Sym *sym);

/* library_server.c */
extern void PrepareServerObjects(void);
extern const ServerObject *FindServerObject(const char *name);
extern const Elf64_Sym *FindServerSymbol(const SymbolKey *key, bool usable,
										 const ServerObject **object);

/* library_search.c */
extern char *FindDependency(const ScopeEntry *loader, const char *name);
extern void *LoadSharedDependency(ScopeEntry *loader, const char *name);

/* library_copy.c */
extern LibraryCopy *LoadLibraryCopy(const char *path, void *data, size_t size, int scope);
extern void KeepLibraryCopy(LibraryCopy *copy, const char *path);
extern struct link_map *LinkMapOf(void *handle);
extern bool FindAddressOwner(const void *address, AddressOwner *owner);
extern bool ProtectRelro(char *base, const Elf64_Phdr *relro, int protection);

/* library_inplace.c */
extern void *LoadLibraryInPlace(ElfFile *file);

/* library_loader.c */
extern bool SameFile(const struct stat *a, const struct stat *b);
extern Library *NextLibrary(const Library *library);
extern Library *FindLibrary(const char *path);
extern Library DescribeLibrary(const ElfFile *file);
extern Library *PublishLibrary(const Library *draft);
extern void CheckLibraryMagic(const char *path, void *handle, bool close);

/* library_native.c */
extern Library *LoadNativeLibrary(const ElfFile *file, const ScopeEntry *loader);

/* library_scope.c */
extern void *OpenInScope(const char *path);
extern List *LoaderChain(const ScopeEntry *entry);
extern ScopeEntry *FindInScope(const SymbolKey *key, bool usable, const Elf64_Sym **sym);
extern ScopeEntry *InstanceContaining(const void *address);
extern void *FindInstanceSymbol(const char *name);

/* library_prototype.c */
extern Library *BuildPrototype(const ScopeEntry *entry);

/* library_instance.c */
extern void MapInstance(ScopeEntry *entry);
extern void RelocateInstances(const List *entries);
extern void ConstructInstance(ScopeEntry *entry);
extern void UnmapInstance(ScopeEntry *entry);
extern void *DefinitionAddress(const ScopeEntry *entry, const Elf64_Sym *sym);

/* library_policy.c */
extern bool LibraryIsThreadSafe(const char *name);
extern void CheckDependency(const char *name, const List *chain);
extern bool ImportIsRefused(const char *name);
extern void CheckImport(const char *name, const List *chain);
extern bool ImportHidesOpen(const char *name);
extern bool SymbolHidesRelease(const char *name, bool defined);
extern bool LibraryMayTakeOwnership(const char *name);
pg_noreturn extern void RefuseLibrary(const List *chain, const char *detail);

/* standin_*.c */
extern const StandIn LibcStandIns[];
extern const StandIn LibpqStandIns[];
extern const StandIn LookupStandIns[];
extern const StandIn AcquiringStandIns[];
extern const StandIn ReleasingStandIns[];
extern const StandIn DescriptorStandIns[];
extern const StandIn TrustingStandIns[];
extern const StandIn StreamStandIns[];

extern int	AtInstanceExit(void (*function) (void *), void *arg, void *dso);
extern void PrepareLibpqStandIns(void *handle);
extern void FreeInstanceBlocks(void);
extern int	FlushSessionStreams(void);

#endif							/* USE_LIBRARY_LOADER */

#endif							/* LIBRARY_INTERNAL_H */
