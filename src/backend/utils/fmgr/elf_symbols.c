/*-------------------------------------------------------------------------
 *
 * elf_symbols.c
 *	  Looking up a symbol in one library, by the dynamic linker's rules.
 *
 * dlsym() will not do.  It searches what any session has loaded, prefers other
 * versions than a relocation does, and takes a lock that all threads need.
 *
 * Nothing here allocates memory or raises an error.  The tables have been
 * checked by ElfOpen(), or are in use by the linker.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/elf_symbols.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#ifdef __aarch64__
#include <sys/auxv.h>
#include <sys/ifunc.h>
#endif

/* A symbol's entry in the table of versions */
#define VERSION_INDEX(entry)	((entry) & 0x7fff)
#define VERSION_IS_HIDDEN(entry)	(((entry) & 0x8000) != 0)	/* f@V, not f@@V */

/* The index of the first version that a library defines */
#define OLDEST_VERSION	(VER_NDX_GLOBAL + 1)

/* The lists of versions are linked by distances, of which 0 ends a list. */
#define FOLLOW(entry, distance) \
	((entry)->distance ? (const void *) ((const char *) (entry) + (entry)->distance) : NULL)

/* The state of ElfLookup() */
typedef struct SymbolSearch
{
	const ElfTables *tables;
	const SymbolKey *key;
	const Elf64_Sym *fallback;	/* the default version, if none was asked for */
} SymbolSearch;

/*
 * Return the address of a table of a library that is loaded at "base", or NULL.
 */
void *
LoadedTable(const Elf64_Dyn *dynamic, char *base, int64 tag)
{
	for (; dynamic->d_tag != DT_NULL; dynamic++)
	{
		/* The linker has turned some of the offsets into addresses. */
		if (dynamic->d_tag == tag)
			return (void *) (dynamic->d_un.d_ptr +
							 (dynamic->d_un.d_ptr < (uintptr_t) base ? (uintptr_t) base : 0));
	}
	return NULL;
}

/*
 * The same for all tables that a search needs.
 */
ElfTables
LoadedTables(const Elf64_Dyn *dynamic, char *base)
{
	ElfTables	tables = {.dynamic = dynamic};

	tables.strings = LoadedTable(dynamic, base, DT_STRTAB);
	tables.symbols = LoadedTable(dynamic, base, DT_SYMTAB);
	tables.gnu_hash = LoadedTable(dynamic, base, DT_GNU_HASH);
	tables.sysv_hash = LoadedTable(dynamic, base, DT_HASH);
	tables.versions = LoadedTable(dynamic, base, DT_VERSYM);
	tables.defined_versions = LoadedTable(dynamic, base, DT_VERDEF);
	tables.needed_versions = LoadedTable(dynamic, base, DT_VERNEED);
	return tables;
}

/*
 * Return the string of the n'th entry with a tag, counting from 0, or NULL.
 */
const char *
ElfTagString(const ElfTables *tables, int64 tag, int n)
{
	for (const Elf64_Dyn *entry = tables->dynamic; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == tag && n-- == 0)
			return tables->strings + entry->d_un.d_val;
	}
	return NULL;
}

static const char *
defined_version_name(const ElfTables *tables, const Elf64_Verdef *version)
{
	const Elf64_Verdaux *name = (const void *) ((const char *) version + version->vd_aux);

	return tables->strings + name->vda_name;
}

/*
 * Return the version that a symbol has or asks for, or NULL if there is none.
 */
const char *
ElfSymbolVersion(const ElfTables *tables, size_t index)
{
	int			wanted = tables->versions ? VERSION_INDEX(tables->versions[index]) : 0;

	if (wanted <= VER_NDX_GLOBAL)
		return NULL;

	for (const Elf64_Verdef *v = tables->defined_versions; v; v = FOLLOW(v, vd_next))
	{
		if (VERSION_INDEX(v->vd_ndx) == wanted)
			return defined_version_name(tables, v);
	}
	for (const Elf64_Verneed *need = tables->needed_versions; need; need = FOLLOW(need, vn_next))
	{
		for (const Elf64_Vernaux *v = FOLLOW(need, vn_aux); v; v = FOLLOW(v, vna_next))
		{
			if (VERSION_INDEX(v->vna_other) == wanted)
				return tables->strings + v->vna_name;
		}
	}
	return NULL;
}

static bool
defines_version(const ElfTables *tables, const char *name)
{
	const Elf64_Verdef *version = tables->defined_versions;

	while (version && strcmp(defined_version_name(tables, version), name) != 0)
		version = FOLLOW(version, vd_next);
	return version != NULL;
}

/*
 * Return a version that one library wants of the dependency that it knows by
 * "name", and which that lacks, or NULL.  One without versions will do for any.
 */
const char *
ElfMissingVersion(const ElfTables *user, const char *name, const ElfTables *provider)
{
	if (provider->defined_versions == NULL)
		return NULL;

	for (const Elf64_Verneed *need = user->needed_versions; need; need = FOLLOW(need, vn_next))
	{
		if (strcmp(user->strings + need->vn_file, name) != 0)
			continue;
		for (const Elf64_Vernaux *v = FOLLOW(need, vn_aux); v; v = FOLLOW(v, vna_next))
		{
			if (!(v->vna_flags & VER_FLG_WEAK) &&
				!defines_version(provider, user->strings + v->vna_name))
				return user->strings + v->vna_name;
		}
	}
	return NULL;
}

/*
 * Prepare to look for a symbol.  If no version is given, a relocation gets the
 * oldest, since its library predates the others; dlsym() gets the "newest".
 */
SymbolKey
MakeSymbolKey(const char *name, const char *version, bool newest)
{
	SymbolKey	key = {.name = name,.version = version,.hash = 5381,.newest = newest};

	/* the function of DT_GNU_HASH */
	for (const unsigned char *c = (const unsigned char *) name; *c; c++)
		key.hash = key.hash * 33 + *c;
	return key;
}

/* Does the search end with this symbol? */
static bool
symbol_matches(SymbolSearch *search, size_t index)
{
	const ElfTables *tables = search->tables;
	const SymbolKey *key = search->key;
	const Elf64_Sym *sym = &tables->symbols[index];
	int			visibility = ELF64_ST_VISIBILITY(sym->st_other);
	Elf64_Half	version = tables->versions ? tables->versions[index] : VER_NDX_GLOBAL;

	if (sym->st_shndx == SHN_UNDEF || ELF64_ST_BIND(sym->st_info) == STB_LOCAL ||
		visibility == STV_HIDDEN || visibility == STV_INTERNAL ||
		strcmp(tables->strings + sym->st_name, key->name) != 0)
		return false;

	if (key->version)
	{
		const char *name = ElfSymbolVersion(tables, index);

		return name ? strcmp(name, key->version) == 0 : !VERSION_IS_HIDDEN(version);
	}

	if (VERSION_INDEX(version) <= (key->newest ? VER_NDX_GLOBAL : OLDEST_VERSION))
		return true;
	if (!VERSION_IS_HIDDEN(version))
		search->fallback = sym;
	return false;
}

/*
 * After a header of four words come a Bloom filter, the index of each bucket's
 * first symbol, and the symbols' hashes, whose lowest bit ends a bucket.
 */
static size_t
search_gnu_hash(SymbolSearch *search)
{
	const uint32 *header = search->tables->gnu_hash;
	uint32		num_buckets = header[0];
	uint32		first_hashed = header[1];
	uint32		filter_size = header[2];
	uint32		filter_shift = header[3];
	const uint64 *filter = (const uint64 *) (header + 4);
	const uint32 *buckets = (const uint32 *) (filter + filter_size);
	const uint32 *hashes = buckets + num_buckets;
	uint32		hash = search->key->hash;
	uint64		bits = UINT64CONST(1) << (hash % 64) | UINT64CONST(1) << ((hash >> filter_shift) % 64);

	if (num_buckets == 0 || (filter[(hash / 64) & (filter_size - 1)] & bits) != bits)
		return STN_UNDEF;

	for (size_t i = buckets[hash % num_buckets]; i != STN_UNDEF; i++)
	{
		if ((hashes[i - first_hashed] | 1) == (hash | 1) && symbol_matches(search, i))
			return i;
		if (hashes[i - first_hashed] & 1)
			break;
	}
	return STN_UNDEF;
}

/* After two counts come each bucket's first symbol, and each symbol's next. */
static size_t
search_sysv_hash(SymbolSearch *search)
{
	uint32		num_buckets = search->tables->sysv_hash[0];
	const uint32 *buckets = search->tables->sysv_hash + 2;
	const uint32 *next = buckets + num_buckets;
	uint32		hash = 0;
	size_t		index;

	for (const unsigned char *c = (const unsigned char *) search->key->name; *c; c++)
	{
		hash = (hash << 4) + *c;
		hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
	}

	index = num_buckets ? buckets[hash % num_buckets] : STN_UNDEF;
	while (index != STN_UNDEF && !symbol_matches(search, index))
		index = next[index];
	return index;
}

/*
 * Return the definition that a library exports of a symbol, or NULL.
 */
const Elf64_Sym *
ElfLookup(const ElfTables *tables, const SymbolKey *key)
{
	SymbolSearch search = {.tables = tables,.key = key};
	size_t		index = STN_UNDEF;

	if (tables->gnu_hash)
		index = search_gnu_hash(&search);
	else if (tables->sysv_hash)
		index = search_sysv_hash(&search);
	return index != STN_UNDEF ? &tables->symbols[index] : search.fallback;
}

/*
 * Is this symbol's value that of a resolver, which returns the real address?
 */
bool
ElfIsIndirect(const Elf64_Sym *sym)
{
	return ELF64_ST_TYPE(sym->st_info) == STT_GNU_IFUNC ||
		ELF64_ST_TYPE(sym->st_info) == STT_HIDDEN_IFUNC;
}

/*
 * Call a resolver as the linker does.  Its library must have been relocated.
 */
void *
CallResolver(void *resolver)
{
#ifdef __aarch64__
	/* as much of __ifunc_arg_t as all versions of glibc have */
	uint64		features[] = {sizeof(uint64[3]), getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};

	return ((void *(*) (uint64, void *)) resolver) (features[1] | _IFUNC_ARG_HWCAP, features);
#else
	return ((void *(*) (void)) resolver) ();
#endif
}

/*
 * Return the address of a symbol, not a thread-local one, of a library that is
 * loaded at "base".  This may call a resolver.
 */
void *
ElfSymbolAddress(char *base, const Elf64_Sym *sym)
{
	void	   *address = (void *) (sym->st_value + (sym->st_shndx == SHN_ABS ? 0 : (uintptr_t) base));

	Assert(ELF64_ST_TYPE(sym->st_info) != STT_TLS);
	return ElfIsIndirect(sym) ? CallResolver(address) : address;
}

#endif							/* USE_LIBRARY_LOADER */
