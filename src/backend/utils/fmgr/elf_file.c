/*-------------------------------------------------------------------------
 *
 * elf_file.c
 *	  Reading a shared library's file.
 *
 * The dynamic linker trusts a file's headers, and gets SIGBUS if the file is
 * shorter than they say.  That would take every session down, so each offset
 * is checked here before the linker sees it.  This guards against accidents; a
 * library can do whatever it likes once it runs.
 *
 * Offsets are what ELF calls virtual addresses: distances from the address at
 * which the library is loaded.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/elf_file.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "storage/high_fd.h"

#ifdef __x86_64__
#define OUR_MACHINE		EM_X86_64
#else
#define OUR_MACHINE		EM_AARCH64
#endif

/* <elf.h> has these since glibc 2.36 */
#ifndef DT_RELR
#define DT_RELRSZ		35
#define DT_RELR			36
#endif

void
ReportLoadFailure(const char *path, const char *reason)
{
	ereport(ERROR,
			errcode_for_file_access(),
			errmsg("could not load library \"%s\": %s", path, reason));
}

pg_noreturn static void
report_damage(const ElfFile *file, const char *reason)
{
	errno = ENOEXEC;
	ReportLoadFailure(file->path, reason);
}

static void
close_file(void *arg)
{
	ElfFile    *file = arg;

	/* ThreadSanitizer forgets the accesses to whole pages only. */
	if (file->data)
		munmap(file->data, TYPEALIGN(getpagesize(), file->stat.st_size));
	if (file->fd >= 0)
		close(file->fd);
}

/* Does [start, start + size) lie within [0, limit)? */
static bool
fits(uint64 start, uint64 size, uint64 limit)
{
	return start <= limit && size <= limit - start;
}

/*
 * Return the part of the file that would be loaded at an offset.
 */
void *
ElfPointer(const ElfFile *file, size_t offset, size_t size)
{
	for (int i = 0; i < file->num_segments; i++)
	{
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && offset >= segment->p_vaddr &&
			fits(offset - segment->p_vaddr, size, segment->p_filesz))
			return file->data + segment->p_offset + (offset - segment->p_vaddr);
	}
	report_damage(file, _("a table lies outside the file's segments"));
}

const char *
ElfString(const ElfFile *file, size_t index)
{
	if (index >= file->strings_size)
		report_damage(file, _("a name lies outside the string table"));
	return file->strings + index;
}

const Elf64_Phdr *
ElfFindSegment(const ElfFile *file, uint32 type)
{
	for (int i = 0; i < file->num_segments; i++)
	{
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	}
	return NULL;
}

/*
 * Is the word at this offset in a writable segment?
 */
bool
ElfIsWritable(const ElfFile *file, size_t offset)
{
	for (int i = 0; i < file->num_segments; i++)
	{
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && offset >= segment->p_vaddr &&
			fits(offset - segment->p_vaddr, sizeof(void *), segment->p_memsz))
			return (segment->p_flags & PF_W) != 0;
	}
	return false;
}

int
ElfProtection(const Elf64_Phdr *segment)
{
	return (segment->p_flags & PF_R ? PROT_READ : 0) |
		(segment->p_flags & PF_W ? PROT_WRITE : 0) |
		(segment->p_flags & PF_X ? PROT_EXEC : 0);
}

Elf64_Dyn *
ElfFindTag(const ElfFile *file, int64 tag)
{
	for (Elf64_Dyn *entry = file->dynamic; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == tag)
			return entry;
	}
	return NULL;
}

/*
 * Return the value of an entry of the dynamic section, or 0 if there is none.
 */
uint64
ElfTagValue(const ElfFile *file, int64 tag)
{
	const Elf64_Dyn *entry = ElfFindTag(file, tag);

	return entry ? entry->d_un.d_val : 0;
}

/*
 * Remove all entries with a tag from our copy of the dynamic section.
 */
void
ElfDropTag(ElfFile *file, int64 tag)
{
	Elf64_Dyn  *to = file->dynamic;

	for (Elf64_Dyn *from = to; from->d_tag != DT_NULL; from++)
	{
		if (from->d_tag != tag)
			*to++ = *from;
	}
	to->d_tag = DT_NULL;
}

bool
ElfDefines(const ElfFile *file, const char *name)
{
	for (size_t i = 1; i < file->num_symbols; i++)
	{
		if (file->symbols[i].st_shndx != SHN_UNDEF &&
			strcmp(ElfString(file, file->symbols[i].st_name), name) == 0)
			return true;
	}
	return false;
}

static uint32
word_at(const ElfFile *file, size_t offset, size_t index)
{
	return *(uint32 *) ElfPointer(file, offset + index * sizeof(uint32), sizeof(uint32));
}

static void *
find_table(const ElfFile *file, int64 tag, int64 size_tag, size_t *size)
{
	*size = ElfTagValue(file, size_tag);
	return *size ? ElfPointer(file, ElfTagValue(file, tag), *size) : NULL;
}

/* Return the highest index of a symbol in a table of relocations, or 0. */
static size_t
last_symbol_used(const ElfFile *file, int64 tag, int64 size_tag)
{
	size_t		size;
	const Elf64_Rela *table = find_table(file, tag, size_tag, &size);
	size_t		last = 0;

	for (size_t i = 0; i < size / sizeof(Elf64_Rela); i++)
		last = Max(last, ELF64_R_SYM(table[i].r_info));
	return last;
}

/*
 * Only the hash table tells how many symbols there are.  In GNU's, the last
 * symbol ends the chain that starts last.  If the library exports nothing, that
 * table need not count the imports either, so we go by the relocations.
 */
static size_t
count_symbols(const ElfFile *file)
{
	size_t		table = ElfTagValue(file, DT_GNU_HASH);
	size_t		num_buckets;
	size_t		first_hashed;
	size_t		buckets;
	size_t		last = 0;

	if (table == 0)
		return word_at(file, ElfTagValue(file, DT_HASH), 1);

	num_buckets = word_at(file, table, 0);
	first_hashed = word_at(file, table, 1);
	buckets = table + 4 * sizeof(uint32) + word_at(file, table, 2) * sizeof(uint64);

	for (size_t i = 0; i < num_buckets; i++)
		last = Max(last, word_at(file, buckets, i));
	if (last < first_hashed)
		return Max(last_symbol_used(file, DT_RELA, DT_RELASZ),
				   last_symbol_used(file, DT_JMPREL, DT_PLTRELSZ)) + 1;
	while ((word_at(file, buckets, num_buckets + last - first_hashed) & 1) == 0)
		last++;
	return last + 1;
}

static void
read_segments(ElfFile *file)
{
	const Elf64_Ehdr *header = (Elf64_Ehdr *) file->data;
	size_t		size = file->stat.st_size;

	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		report_damage(file, _("invalid ELF header"));
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OUR_MACHINE)
		report_damage(file, _("built for another kind of processor"));
	if (header->e_type != ET_DYN || header->e_phentsize != sizeof(Elf64_Phdr))
		report_damage(file, _("not a shared library"));
	if (!fits(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), size))
		report_damage(file, _("file is truncated"));

	file->segments = (Elf64_Phdr *) (file->data + header->e_phoff);
	file->num_segments = header->e_phnum;
	file->loaded_size = header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr);

	for (int i = 0; i < file->num_segments; i++)
	{
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type != PT_LOAD)
			continue;
		if (!fits(segment->p_offset, segment->p_filesz, size))
			report_damage(file, _("file is truncated"));
		file->loaded_size = Max(file->loaded_size, segment->p_offset + segment->p_filesz);
	}
}

static void
read_dynamic_section(ElfFile *file)
{
	const Elf64_Phdr *segment = ElfFindSegment(file, PT_DYNAMIC);
	size_t		count = segment ? segment->p_filesz / sizeof(Elf64_Dyn) : 0;
	size_t		end = 0;

	if (count > 0)
		file->dynamic = ElfPointer(file, segment->p_vaddr, segment->p_filesz);
	while (end < count && file->dynamic[end].d_tag != DT_NULL)
		end++;
	if (end == count || !ElfFindTag(file, DT_STRTAB) || !ElfFindTag(file, DT_SYMTAB))
		report_damage(file, _("invalid dynamic section"));

	file->strings_size = ElfTagValue(file, DT_STRSZ);
	file->strings = ElfPointer(file, ElfTagValue(file, DT_STRTAB), file->strings_size);
	if (file->strings_size == 0 || file->strings[file->strings_size - 1] != '\0')
		report_damage(file, _("invalid dynamic section"));

	file->num_symbols = count_symbols(file);
	file->symbols = ElfPointer(file, ElfTagValue(file, DT_SYMTAB),
							   file->num_symbols * sizeof(Elf64_Sym));
}

/* Return the table that a tag points to, or NULL if there is none. */
static void *
optional_table(const ElfFile *file, int64 tag, size_t size)
{
	size_t		offset = ElfTagValue(file, tag);

	return offset ? ElfPointer(file, offset, size) : NULL;
}

/* Follow the two lists of versions, whose links are relative offsets. */
static void
check_versions(const ElfFile *file)
{
	for (size_t at = ElfTagValue(file, DT_VERDEF); at != 0;)
	{
		const Elf64_Verdef *version = ElfPointer(file, at, sizeof(Elf64_Verdef));
		const Elf64_Verdaux *name = ElfPointer(file, at + version->vd_aux, sizeof(Elf64_Verdaux));

		(void) ElfString(file, name->vda_name);
		at = version->vd_next ? at + version->vd_next : 0;
	}

	for (size_t at = ElfTagValue(file, DT_VERNEED); at != 0;)
	{
		const Elf64_Verneed *need = ElfPointer(file, at, sizeof(Elf64_Verneed));

		(void) ElfString(file, need->vn_file);
		for (size_t inner = at + need->vn_aux; inner != 0;)
		{
			const Elf64_Vernaux *version = ElfPointer(file, inner, sizeof(Elf64_Vernaux));

			(void) ElfString(file, version->vna_name);
			inner = version->vna_next ? inner + version->vna_next : 0;
		}
		at = need->vn_next ? at + need->vn_next : 0;
	}
}

/* The tables get a dynamic section of their own, which nobody edits. */
static void
read_tables(ElfFile *file)
{
	ElfTables  *tables = &file->tables;
	const Elf64_Dyn *entry;
	size_t		size;

	for (entry = file->dynamic; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == DT_NEEDED || entry->d_tag == DT_SONAME ||
			entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
			(void) ElfString(file, entry->d_un.d_val);
	}
	size = (entry + 1 - file->dynamic) * sizeof(Elf64_Dyn);
	check_versions(file);

	tables->dynamic = memcpy(palloc(size), file->dynamic, size);
	tables->strings = file->strings;
	tables->symbols = file->symbols;
	tables->gnu_hash = optional_table(file, DT_GNU_HASH, sizeof(uint32));
	tables->sysv_hash = optional_table(file, DT_HASH, sizeof(uint32));
	tables->versions = optional_table(file, DT_VERSYM, file->num_symbols * sizeof(Elf64_Half));
	tables->defined_versions = optional_table(file, DT_VERDEF, sizeof(Elf64_Verdef));
	tables->needed_versions = optional_table(file, DT_VERNEED, sizeof(Elf64_Verneed));
}

/*
 * Is this a library for another kind of processor?  A search passes over those.
 */
bool
ElfIsForeign(const char *path)
{
	Elf64_Ehdr	header;
	int			fd = open(path, O_RDONLY | O_CLOEXEC);
	bool		result;

	if (fd < 0)
		return false;
	result = read(fd, &header, sizeof(header)) == sizeof(header) &&
		memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
		(header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OUR_MACHINE);
	close(fd);
	return result;
}

/*
 * Open and check a library.  It is closed with the current memory context.
 */
ElfFile *
ElfOpen(const char *path)
{
	ElfFile    *file = palloc0_object(ElfFile);
	void	   *data;

	file->path = pstrdup(path);
	file->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (file->fd >= 0)
		file->fd = MoveDescriptorHigh(file->fd, 0);
	file->cleanup.func = close_file;
	file->cleanup.arg = file;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &file->cleanup);

	if (file->fd < 0 || fstat(file->fd, &file->stat) != 0)
		ReportLoadFailure(path, strerror(errno));
	if (!S_ISREG(file->stat.st_mode))
		report_damage(file, _("not a shared library"));
	if (file->stat.st_size < sizeof(Elf64_Ehdr))
		report_damage(file, _("file is truncated"));

	data = mmap(NULL, file->stat.st_size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_NORESERVE, file->fd, 0);
	if (data == MAP_FAILED)
		ReportLoadFailure(path, strerror(errno));
	file->data = data;

	read_segments(file);
	read_dynamic_section(file);
	read_tables(file);
	return file;
}

static RelocationKind
relocation_kind(uint32 type)
{
	switch (type)
	{
#ifdef __x86_64__
		case R_X86_64_64:
		case R_X86_64_GLOB_DAT:
		case R_X86_64_RELATIVE:
			return RELOCATION_ADDRESS;
		case R_X86_64_IRELATIVE:
			return RELOCATION_INDIRECT;
		case R_X86_64_JUMP_SLOT:
			return RELOCATION_CALL;
		case R_X86_64_DTPMOD64:
		case R_X86_64_DTPOFF64:
		case R_X86_64_TPOFF64:
		case R_X86_64_TLSDESC:
			return RELOCATION_TLS;
#else
		case R_AARCH64_ABS64:
		case R_AARCH64_GLOB_DAT:
		case R_AARCH64_RELATIVE:
			return RELOCATION_ADDRESS;
		case R_AARCH64_IRELATIVE:
			return RELOCATION_INDIRECT;
		case R_AARCH64_JUMP_SLOT:
			return RELOCATION_CALL;
		case R_AARCH64_TLS_DTPMOD:
		case R_AARCH64_TLS_DTPREL:
		case R_AARCH64_TLS_TPREL:
		case R_AARCH64_TLSDESC:
			return RELOCATION_TLS;
#endif
	}
	return RELOCATION_UNKNOWN;
}

/*
 * The ABI of x86-64 gives the entries of the global offset table no addend, and
 * "ld -z mark-plt" keeps something else in its place.  That of AArch64 does.
 */
static int64
relocation_addend(const Elf64_Rela *entry)
{
#ifdef __x86_64__
	if (ELF64_R_TYPE(entry->r_info) == R_X86_64_JUMP_SLOT ||
		ELF64_R_TYPE(entry->r_info) == R_X86_64_GLOB_DAT)
		return 0;
#endif
	return entry->r_addend;
}

/* Append the entries of a table of Elf64_Rela, and return the new end. */
static Relocation *
read_plain_table(const ElfFile *file, Elf64_Rela *table, size_t size,
				 Relocation *next)
{
	for (size_t i = 0; i < size / sizeof(Elf64_Rela); i++)
	{
		/* type 0 does nothing on any processor */
		if (ELF64_R_TYPE(table[i].r_info) == 0)
			continue;
		if (ELF64_R_SYM(table[i].r_info) >= file->num_symbols)
			report_damage(file, _("a relocation names no symbol"));

		next->kind = relocation_kind(ELF64_R_TYPE(table[i].r_info));
		next->offset = table[i].r_offset;
		next->sym = ELF64_R_SYM(table[i].r_info);
		next->addend = relocation_addend(&table[i]);
		next->entry = &table[i];
		next++;
	}
	return next;
}

/*
 * The same for DT_RELR.  An even entry is the offset of a word.  An odd one is
 * a bitmap of the 63 words after those that have been covered.
 */
static Relocation *
read_packed_table(const uint64 *table, size_t size, Relocation *next)
{
	size_t		offset = 0;

	for (size_t i = 0; i < size / sizeof(uint64); i++)
	{
		bool		is_bitmap = (table[i] & 1) != 0;
		uint64		bits = is_bitmap ? table[i] >> 1 : 1;

		if (!is_bitmap)
			offset = table[i];
		for (int n = is_bitmap ? 63 : 1; n > 0; n--, bits >>= 1, offset += sizeof(uint64))
		{
			if (bits & 1)
				*next++ = (Relocation)
			{
				.kind = RELOCATION_ADDRESS,.offset = offset
			};
		}
	}
	return next;
}

/*
 * Return a palloc'd array of all of a library's relocations.
 */
Relocation *
ElfRelocations(const ElfFile *file, int *count)
{
	size_t		data_size,
				calls_size,
				packed_size;
	Elf64_Rela *data = find_table(file, DT_RELA, DT_RELASZ, &data_size);
	Elf64_Rela *calls = find_table(file, DT_JMPREL, DT_PLTRELSZ, &calls_size);
	uint64	   *packed = find_table(file, DT_RELR, DT_RELRSZ, &packed_size);
	Relocation *all;
	Relocation *end;

	all = palloc_array(Relocation, (data_size + calls_size) / sizeof(Elf64_Rela) +
					   packed_size * BITS_PER_BYTE);
	end = read_plain_table(file, data, data_size, all);
	end = read_plain_table(file, calls, calls_size, end);
	end = read_packed_table(packed, packed_size, end);
	*count = end - all;
	return all;
}

#endif							/* USE_LIBRARY_LOADER */
