/*-------------------------------------------------------------------------
 *
 * standin_memory.c
 *	  Stand-ins that release an instance's memory with its thread.
 *
 * A library may leave blocks for process exit to release.  Blocks are recorded in
 * a hash table, not on a list as in session_malloc.c, because an instance also
 * frees blocks that libc has allocated, and those have no header of ours.
 *
 * The postmaster's instances last as long as the process, so nothing is recorded
 * for them.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"

/*
 * A set of addresses, with linear probing.  simplehash.h will not do, as it
 * raises an error when it cannot grow.
 */
static session_local uintptr_t *blocks;
static session_local size_t blocks_size;	/* zero or a power of two */
static session_local size_t blocks_used;

static size_t
home_slot(uintptr_t block)
{
	return murmurhash64(block) & (blocks_size - 1);
}

/* Return the slot that holds a block, or the empty one where it would go. */
static size_t
find_slot(uintptr_t block)
{
	size_t		slot = home_slot(block);

	while (blocks[slot] != 0 && blocks[slot] != block)
		slot = (slot + 1) & (blocks_size - 1);
	return slot;
}

static bool
grow_table(void)
{
	uintptr_t  *old = blocks;
	size_t		old_size = blocks_size;
	size_t		size = Max(2 * old_size, 64);
	uintptr_t  *grown = calloc(size, sizeof(uintptr_t));

	if (grown == NULL)
		return false;
	blocks = grown;
	blocks_size = size;
	for (size_t i = 0; i < old_size; i++)
	{
		if (old[i] != 0)
			blocks[find_slot(old[i])] = old[i];
	}
	free(old);
	return true;
}

/* Returns its argument.  Without memory to record it, the block may leak. */
static void *
remember_block(void *block)
{
	if (block && IsChildThread && (2 * blocks_used < blocks_size || grow_table()))
	{
		size_t		slot = find_slot((uintptr_t) block);

		blocks_used += (blocks[slot] == 0);
		blocks[slot] = (uintptr_t) block;
	}
	return block;
}

/* Returns whether the block had been recorded. */
static bool
forget_block(void *block)
{
	size_t		mask = blocks_size - 1;
	size_t		hole;

	if (blocks_used == 0 || blocks[hole = find_slot((uintptr_t) block)] == 0)
		return false;

	/* Move up the entries that a search would no longer reach. */
	for (size_t slot = (hole + 1) & mask; blocks[slot] != 0; slot = (slot + 1) & mask)
	{
		if (((slot - home_slot(blocks[slot])) & mask) >= ((slot - hole) & mask))
		{
			blocks[hole] = blocks[slot];
			hole = slot;
		}
	}
	blocks[hole] = 0;
	blocks_used--;
	return true;
}

void
FreeInstanceBlocks(void)
{
	for (size_t i = 0; i < blocks_size; i++)
		free((void *) blocks[i]);
	free(blocks);
	blocks = NULL;
	blocks_size = blocks_used = 0;
}

static void *
standin_malloc(size_t size)
{
	return remember_block(malloc(size));
}

static void *
standin_calloc(size_t count, size_t size)
{
	return remember_block(calloc(count, size));
}

static void *
standin_aligned_alloc(size_t alignment, size_t size)
{
	return remember_block(aligned_alloc(alignment, size));
}

static int
standin_posix_memalign(void **block, size_t alignment, size_t size)
{
	int			err = posix_memalign(block, alignment, size);

	if (err == 0)
		remember_block(*block);
	return err;
}

static char *
standin_strdup(const char *string)
{
	return remember_block(strdup(string));
}

static char *
standin_strndup(const char *string, size_t size)
{
	return remember_block(strndup(string, size));
}

static void
standin_free(void *block)
{
	(void) forget_block(block);
	free(block);
}

/* For a library whose own blocks are not recorded */
static void *
untracked_realloc(void *block, size_t size)
{
	(void) forget_block(block);
	return realloc(block, size);
}

static void *
untracked_reallocarray(void *block, size_t count, size_t size)
{
	(void) forget_block(block);
	return reallocarray(block, count, size);
}

static void *
standin_realloc(void *block, size_t size)
{
	bool		recorded = forget_block(block);
	void	   *result = realloc(block, size);

	/* glibc frees the block if the size is zero, and keeps it on failure. */
	if (result == NULL && size != 0 && recorded)
		remember_block(block);
	return remember_block(result);
}

static void *
standin_reallocarray(void *block, size_t count, size_t size)
{
	size_t		total;

	return standin_realloc(block, pg_mul_size_overflow(count, size, &total) ? SIZE_MAX : total);
}

/* libc may exchange the caller's buffer for another. */
static ssize_t
untracked_getdelim(char **line, size_t *size, int delimiter, FILE *stream)
{
	(void) forget_block(*line);
	return getdelim(line, size, delimiter, stream);
}

static ssize_t
untracked_getline(char **line, size_t *size, FILE *stream)
{
	return untracked_getdelim(line, size, '\n', stream);
}

static ssize_t
standin_getdelim(char **line, size_t *size, int delimiter, FILE *stream)
{
	ssize_t		result = untracked_getdelim(line, size, delimiter, stream);

	remember_block(*line);
	return result;
}

static ssize_t
standin_getline(char **line, size_t *size, FILE *stream)
{
	return standin_getdelim(line, size, '\n', stream);
}

const StandIn AcquiringStandIns[] = {
	{"malloc", standin_malloc},
	{"calloc", standin_calloc},
	{"realloc", standin_realloc},
	{"reallocarray", standin_reallocarray},
	{"aligned_alloc", standin_aligned_alloc},
	{"posix_memalign", standin_posix_memalign},
	{"strdup", standin_strdup},
	{"__strdup", standin_strdup},
	{"strndup", standin_strndup},
	{"getline", standin_getline},
	{"getdelim", standin_getdelim},
	{"__getdelim", standin_getdelim},
	{NULL}
};

/*
 * Every instance gets these, since it may release what another has acquired.
 * They must cover each of libc's names for free() and realloc(), or we would
 * free a block again.  The sizes that some take are only hints.
 */
const StandIn ReleasingStandIns[] = {
	{"free", standin_free},
	{"free_sized", standin_free},
	{"free_aligned_sized", standin_free},
	{"cfree", standin_free},
	{"__libc_free", standin_free},
	{"PQfreemem", standin_free},
	{"realloc", untracked_realloc},
	{"__libc_realloc", untracked_realloc},
	{"reallocarray", untracked_reallocarray},
	{"__libc_reallocarray", untracked_reallocarray},
	{"getline", untracked_getline},
	{"getdelim", untracked_getdelim},
	{"__getdelim", untracked_getdelim},
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
