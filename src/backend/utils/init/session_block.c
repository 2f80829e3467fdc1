/*-------------------------------------------------------------------------
 *
 * session_block.c
 *	  The block of memory that holds a thread's session_local variables.
 *
 * This is the thread-local storage of the server's executable, not that of any
 * library.  It has the same layout in every thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/init/session_block.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/session_block.h"

#ifdef USE_THREADED_SERVER

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "utils/memutils.h"

static session_local char anchor;

static static_singleton size_t anchor_offset;
static static_singleton size_t block_size;

static int
examine_executable(struct dl_phdr_info *info, size_t size, void *arg)
{
	for (int i = 0; i < info->dlpi_phnum; i++)
	{
		if (info->dlpi_phdr[i].p_type == PT_TLS)
			block_size = info->dlpi_phdr[i].p_memsz;
	}
	anchor_offset = (uintptr_t) &anchor - (uintptr_t) info->dlpi_tls_data;

	/* The executable comes first, so stop. */
	return 1;
}

/*
 * Called by the postmaster before any use of the functions below.
 */
void
LocateSessionBlock(void)
{
	if (block_size == 0)
		dl_iterate_phdr(examine_executable, NULL);
	if (anchor_offset >= block_size)
		elog(FATAL, "could not locate thread-local variables");
}

char *
SessionBlockStart(void)
{
	uintptr_t	start = (uintptr_t) &anchor - anchor_offset;

	/* Do not let the compiler conclude that this points to the anchor. */
__asm__("":"+r"(start));
	return (char *) start;
}

/*
 * Where an address lies in this thread's block, or -1 if it is outside.
 */
ssize_t
SessionBlockOffset(const void *address)
{
	size_t		offset = (uintptr_t) address - (uintptr_t) SessionBlockStart();

	return offset < block_size ? offset : -1;
}

/*
 * The C library clears a new thread's whole block, which makes it resident.
 * Most of it is large arrays that few sessions touch, so give back the pages
 * that hold only zeroes.  Nothing else may be writing to them: signals must be
 * blocked, and no other thread may know an address in the block.
 */
void
DiscardZeroedSessionPages(void)
{
	size_t		page_size = getpagesize();
	char	   *end = (char *) TYPEALIGN_DOWN(page_size, SessionBlockStart() + block_size);
	char	   *run = (char *) TYPEALIGN(page_size, SessionBlockStart());

	for (char *page = run; page <= end; page += page_size)
	{
		if (page < end && pg_memory_is_all_zeros(page, page_size))
			continue;
		if (page > run)
			(void) madvise(run, page - run, MADV_DONTNEED);
		run = page + page_size;
	}
}

#endif							/* USE_THREADED_SERVER */
