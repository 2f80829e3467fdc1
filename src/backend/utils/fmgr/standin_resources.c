/*-------------------------------------------------------------------------
 *
 * standin_resources.c
 *	  Stand-ins that release an instance's memory and files with its thread.
 *
 * A library may leave these for process exit to release.  Blocks are recorded in
 * a hash table, not on a list as in session_malloc.c, because an instance also
 * frees blocks that libc has allocated, and those have no header of ours.
 *
 * The postmaster's instances last as long as the process, so nothing is recorded
 * for them.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_resources.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"
#include "storage/session_fd.h"
#include "utils/session_handle.h"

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

static int
adopt(int fd)
{
	return fd < 0 || !IsChildThread || AdoptThreadDescriptor(fd) ? fd : -1;
}

/*
 * All sessions share these three.  Were one closed, a data file could get its
 * number, and with it the server's log.
 */
static bool
is_standard(int fd)
{
	return fd >= 0 && fd <= STDERR_FILENO;
}

/* Free a stream, but neither write to its descriptor nor close that. */
static void
discard_stream(FILE *stream)
{
	int			save_errno = errno;

	stream->_fileno = -1;
	fclose(stream);
	errno = save_errno;
}

static int
close_stream(FILE *stream)
{
	int			result;

	if (!is_standard(fileno(stream)))
		return fclose(stream);

	result = fflush(stream);
	if (stream != stdin && stream != stdout && stream != stderr)
		discard_stream(stream);
	return result;
}

/*
 * A stream's descriptor may have been closed without it, for example by the
 * abort of a transaction.  The number could be another session's by now.
 */
static void
release_stream(void *stream)
{
	if (is_standard(fileno(stream)) || ThreadOwnsDescriptor(fileno(stream)))
		close_stream(stream);
	else
		discard_stream(stream);
}

static FILE *
remember_stream(FILE *stream)
{
	(void) RememberSessionHandle(stream, release_stream);
	return stream;
}

static FILE *
standin_fopen(const char *path, const char *mode)
{
	FILE	   *stream = fopen(path, mode);

	if (stream == NULL || adopt(fileno(stream)) >= 0)
		return remember_stream(stream);
	discard_stream(stream);
	return NULL;
}

static FILE *
standin_fdopen(int fd, const char *mode)
{
	return remember_stream(fdopen(fd, mode));
}

static int
standin_fclose(FILE *stream)
{
	ForgetSessionHandle(stream);
	return close_stream(stream);
}

static int
standin_close(int fd)
{
	return is_standard(fd) ? 0 : close(fd);
}

/* Returns false, with errno set, for a standard descriptor. */
static bool
may_redirect(int fd)
{
	if (!is_standard(fd))
		return true;
	ereport(WARNING,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a session's library may not redirect a standard stream"),
			errhint("Start the server with \"multithreaded = off\"."));
	errno = EPERM;
	return false;
}

static int
standin_dup2(int from, int to)
{
	return may_redirect(to) ? dup2(from, to) : -1;
}

static int
standin_dup3(int from, int to, int flags)
{
	return may_redirect(to) ? dup3(from, to, flags) : -1;
}

static FILE *
standin_freopen(const char *path, const char *mode, FILE *stream)
{
	bool		owned = ThreadOwnsDescriptor(fileno(stream));

	if (!may_redirect(fileno(stream)) || freopen(path, mode, stream) == NULL)
		return NULL;
	if (!owned || adopt(fileno(stream)) >= 0)
		return stream;
	stream->_fileno = -1;
	return NULL;
}

static int
standin_mkstemp(char *name)
{
	return adopt(mkstemp(name));
}

/* On our processors, a variadic argument is passed like any other. */
static int
standin_openat(int directory, const char *path, int flags, mode_t mode)
{
	int			fd = openat(directory, path, flags, mode);

	/* such a descriptor can have no owner */
	return (flags & O_PATH) ? fd : adopt(fd);
}

static int
standin_open(const char *path, int flags, mode_t mode)
{
	return standin_openat(AT_FDCWD, path, flags, mode);
}

static int
standin_socket(int domain, int type, int protocol)
{
	return adopt(socket(domain, type, protocol));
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
	{"fopen", standin_fopen},
	{"fopen64", standin_fopen},
	{"fdopen", standin_fdopen},
	{"open", standin_open},
	{"open64", standin_open},
	{"openat", standin_openat},
	{"openat64", standin_openat},
	{"mkstemp", standin_mkstemp},
	{"mkstemp64", standin_mkstemp},
	{"socket", standin_socket},
	{NULL}
};

/* Every instance gets these, since it may release what another has acquired. */
const StandIn ReleasingStandIns[] = {
	{"free", standin_free},
	{"PQfreemem", standin_free},
	{"realloc", untracked_realloc},
	{"reallocarray", untracked_reallocarray},
	{"getline", untracked_getline},
	{"getdelim", untracked_getdelim},
	{"__getdelim", untracked_getdelim},
	{"fclose", standin_fclose},
	{"freopen", standin_freopen},
	{"freopen64", standin_freopen},
	{"close", standin_close},
	{"dup2", standin_dup2},
	{"dup3", standin_dup3},
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
