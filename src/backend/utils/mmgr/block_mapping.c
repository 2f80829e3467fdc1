/*-------------------------------------------------------------------------
 *
 * block_mapping.c
 *	  The system calls with which the block pool gets memory.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_mapping.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include <sys/mman.h>
#include <unistd.h>

#include "storage/pg_shmem.h"
#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"

/*
 * munmap() fails if it would split a mapping past vm.max_map_count.  The
 * addresses are then lost, but not the memory.
 */
static void
unmap_memory(void *start, size_t size)
{
	if (size > 0 && munmap(start, size) != 0)
		(void) madvise(start, size, MADV_DONTNEED);
}

/*
 * Map cleared memory, or return NULL.  The alignment is a power of two, or 0 if
 * that of a page will do.
 */
void *
MapBlockMemory(size_t size, size_t alignment)
{
	char	   *room = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE,
							MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char	   *start = room;

	if (room == MAP_FAILED)
		return NULL;

	if (alignment != 0)
	{
		/* Keep the highest fit, which may merge with the previous mapping. */
		start = (char *) TYPEALIGN_DOWN(alignment, room + alignment);
		unmap_memory(room, start - room);
		unmap_memory(start + size, room + alignment - start);
	}
	SanitizerAddMapping(start, size);
	return start;
}

/*
 * Enlarge a mapping without copying it, and return where it is now.  After NULL
 * it is as it was.
 */
void *
ExtendBlockMemory(void *start, size_t old_size, size_t size)
{
#ifdef SANITIZE_BLOCKS
	/* The sanitizers do not follow mremap(). */
	return NULL;
#else
	void	   *moved = mremap(start, old_size, size, MREMAP_MAYMOVE);

	Assert(size > old_size);
	return moved == MAP_FAILED ? NULL : moved;
#endif
}

/*
 * Cut a mapping down to this size, which may be 0.
 */
void
TruncateBlockMemory(void *start, size_t old_size, size_t size)
{
	Assert(size <= old_size && size % getpagesize() == 0);
	SanitizerRemoveMapping(start, old_size);
	unmap_memory((char *) start + size, old_size - size);
	if (size > 0)
		SanitizerAddMapping(start, size);
}

/*
 * Ask for transparent huge pages, or refuse them, since the kernel may be set to
 * give them unasked.  With larger base pages they are always refused: a huge one
 * would commit hundreds of megabytes at a touch.
 */
void
AdviseHugePages(void *start, size_t size, bool wanted)
{
	if (huge_pages == HUGE_PAGES_OFF || getpagesize() != 4096)
		wanted = false;
	(void) madvise(start, size, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

#endif							/* USE_BLOCK_POOL */
