/*-------------------------------------------------------------------------
 *
 * block_mapping.c
 *	  The system calls with which the block pool gets memory.
 *
 * Each of these calls locks the address space.  The kernel's lock wakes one waiter at
 * a time, so threads wait their turn at one of ours instead; see crowd_lock.c.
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

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "storage/crowd_lock.h"
#include "storage/pg_shmem.h"
#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"

static pg_global CrowdLock mapping_lock;

static void
init_mapping_lock(void)
{
	CrowdLockInit(&mapping_lock);
}

/*
 * Called once, before there are threads.
 */
void
InitBlockMappings(void)
{
	init_mapping_lock();
	(void) pthread_atfork(NULL, NULL, init_mapping_lock);
}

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
 *
 * The kernel joins aligned mappings that follow each other, which saves on
 * vm.max_map_count.  But for that it waits, with the address space locked, for any
 * page fault in the earlier one.  "apart" leaves a gap instead.
 */
void *
MapBlockMemory(size_t size, size_t alignment, bool apart)
{
	char	   *room;
	char	   *start;

	CrowdLockAcquire(&mapping_lock);
	start = room = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (room != MAP_FAILED && alignment != 0)
	{
		/* The previous mapping is usually just above. */
		start = (char *) (apart ? TYPEALIGN(alignment, room) : TYPEALIGN_DOWN(alignment, room + alignment));
		unmap_memory(room, start - room);
		unmap_memory(start + size, room + alignment - start);
	}
	CrowdLockRelease(&mapping_lock);

	if (room == MAP_FAILED)
		return NULL;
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
	void	   *moved;

	Assert(size > old_size);
	CrowdLockAcquire(&mapping_lock);
	moved = mremap(start, old_size, size, MREMAP_MAYMOVE);
	CrowdLockRelease(&mapping_lock);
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
	CrowdLockAcquire(&mapping_lock);
	unmap_memory((char *) start + size, old_size - size);
	CrowdLockRelease(&mapping_lock);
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
	CrowdLockAcquire(&mapping_lock);
	(void) madvise(start, size, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	CrowdLockRelease(&mapping_lock);
}

#endif							/* USE_BLOCK_POOL */
