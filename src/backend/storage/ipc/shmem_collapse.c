/*-------------------------------------------------------------------------
 *
 * shmem_collapse.c
 *	  Huge pages for shared memory where none were reserved.
 *
 * With huge_pages = try, most servers end up with small pages, since only
 * root can reserve huge ones.  Linux 6.1 and later will replace a range of
 * small pages with a huge one on request, whatever the system's policy for
 * transparent huge pages.  Threads share their page tables, so one request
 * serves every session.
 *
 * That commits the whole range, so we ask only for ranges that are nearly
 * resident already.  Asking takes a copy and perhaps a compaction of physical
 * memory, so the background writer does it, a few ranges at a time.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/ipc/shmem_collapse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "portability/instr_time.h"
#include "storage/shmem_collapse.h"
#include "utils/memutils.h"

/* glibc has this from 2.37 on */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE		25
#endif

/* With larger base pages, a huge one is too large to copy while in use. */
#define BASE_PAGE_SIZE		4096
#define PAGES_PER_RANGE		512
#define RANGE_SIZE			((Size) PAGES_PER_RANGE * BASE_PAGE_SIZE)

#define MIN_RESIDENT_PAGES	(PAGES_PER_RANGE * 7 / 8)
#define RANGES_PER_CALL		128
#define MSEC_PER_CALL		100

/* A request fails if a page is pinned for I/O, or no huge page can be had. */
#define MAX_ATTEMPTS		8

static static_singleton char *first_range;
static static_singleton Size nranges;

/* The background writer's progress.  Success uses up a range's attempts. */
static session_local uint8 *attempts;
static session_local Size next_range;

/*
 * The kernel puts a huge page on the NUMA node that had most of the small
 * ones, whatever the policy, which would undo "numactl --interleave".
 */
static bool
have_numa_policy(void)
{
	int			mode;

	return syscall(SYS_get_mempolicy, &mode, NULL, 0UL, NULL, 0UL) == 0 && mode != 0;
}

/*
 * Take note of the new mapping of main shared memory, and of whether it is to
 * be collapsed.  Returns its address, which may have changed: a huge page
 * must be aligned alike in the mapping and in the address space.
 */
void *
PrepareToCollapse(void *start, Size size, bool wanted)
{
	Size		room = size + RANGE_SIZE;
	char	   *reserved;
	char	   *aligned;
	char	   *end;

	nranges = 0;
	if (!wanted || getpagesize() != BASE_PAGE_SIZE || have_numa_policy())
		return start;

	reserved = mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (reserved == MAP_FAILED)
		return start;

	aligned = (char *) TYPEALIGN(RANGE_SIZE, reserved);
	if (mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, aligned) == MAP_FAILED)
	{
		munmap(reserved, room);
		return start;
	}

	end = aligned + TYPEALIGN(BASE_PAGE_SIZE, size);
	if (aligned > reserved)
		munmap(reserved, aligned - reserved);
	munmap(end, reserved + room - end);

	first_range = aligned;
	nranges = size / RANGE_SIZE;
	return aligned;
}

static bool
range_is_in_use(char *start)
{
	unsigned char resident[PAGES_PER_RANGE];
	int			count = 0;

	if (mincore(start, RANGE_SIZE, resident) != 0)
		return false;
	for (int i = 0; i < PAGES_PER_RANGE; i++)
		count += resident[i] & 1;
	return count >= MIN_RESIDENT_PAGES;
}

/*
 * Look at the next few ranges, and collapse those that are in use.  Returns
 * true if any was, in which case the caller should call again soon.
 */
bool
CollapseSharedMemory(void)
{
	int			examined = 0;
	bool		collapsed = false;
	instr_time	began;

	if (nranges == 0)
		return false;
	if (attempts == NULL)
		attempts = MemoryContextAllocZero(TopMemoryContext, nranges);

	INSTR_TIME_SET_CURRENT(began);
	for (Size i = 0; i < nranges && examined < RANGES_PER_CALL; i++)
	{
		Size		range = next_range;
		char	   *start = first_range + range * RANGE_SIZE;
		instr_time	spent;

		next_range = (next_range + 1) % nranges;
		if (attempts[range] == MAX_ATTEMPTS)
			continue;

		examined++;
		if (!range_is_in_use(start))
			continue;

		if (madvise(start, RANGE_SIZE, MADV_COLLAPSE) == 0)
		{
			attempts[range] = MAX_ATTEMPTS;
			collapsed = true;
		}
		else
		{
			bool		out_of_memory = (errno == ENOMEM);

			attempts[range]++;
			elog(DEBUG1, "could not collapse range %zu of shared memory into a huge page: %m",
				 range);

			/* The other ranges would only use up their attempts. */
			if (out_of_memory)
				break;
		}

		/* Compaction can be slow, and the caller has other duties. */
		INSTR_TIME_SET_CURRENT(spent);
		INSTR_TIME_SUBTRACT(spent, began);
		if (INSTR_TIME_GET_MILLISEC(spent) > MSEC_PER_CALL)
			break;
	}

	return collapsed;
}

#endif							/* USE_THREADED_SERVER */
