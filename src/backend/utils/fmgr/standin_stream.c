/*-------------------------------------------------------------------------
 *
 * standin_stream.c
 *	  Stand-ins that flush and close an instance's streams with its thread.
 *
 * A stream can outlive its descriptor, which the library may close by number,
 * or the server at the abort of a transaction.  The number may then be another
 * session's, and anyone's fflush(NULL) would write to it.  So we take the number
 * out of the stream as it is closed.
 *
 * A descriptor can also go with its stream, which the library may have handed
 * to a shared one.  So this file defines fclose() for the whole program.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_stream.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <dirent.h>
#include <stdio_ext.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "postmaster/shell_command.h"
#include "standin_files.h"
#include "storage/session_fd.h"
#include "utils/session_handle.h"
#include "utils/session_malloc.h"
#include "utils/thread_libc.h"

/*
 * Another name for the function that we replace.  ThreadSanitizer must see the
 * call, or it takes the descriptor's next use for a race.
 */
#ifdef __SANITIZE_THREAD__
#define real_fclose		__interceptor_fclose
#else
#define real_fclose		_IO_fclose
#endif
extern int	real_fclose(FILE *stream);

typedef struct InstanceStream
{
	dlist_node	link;
	FILE	   *stream;
	int			fd;				/* or -1 once that is known to be closed */
} InstanceStream;

static session_local dlist_head streams;

static InstanceStream *
find_stream(const FILE *stream)
{
	dlist_iter	iter;

	dlist_foreach(iter, &streams)
	{
		InstanceStream *entry = dlist_container(InstanceStream, link, iter.cur);

		if (entry->stream == stream)
			return entry;
	}
	return NULL;
}

static void
forget_stream(InstanceStream *entry)
{
	dlist_delete(&entry->link);
	session_free(entry);
}

static bool
has_its_descriptor(const InstanceStream *entry)
{
	return IsStandardDescriptor(entry->fd) || InstanceOwnsDescriptor(entry->fd);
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

/*
 * Part the session's streams from a number that is about to be closed, or else
 * that has been closed without our seeing it.  The streams may then be gone too.
 */
void
DetachInstanceStreams(int fd, bool still_open)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &streams)
	{
		InstanceStream *entry = dlist_container(InstanceStream, link, iter.cur);

		if (entry->fd != fd)
			continue;
		if (still_open && has_its_descriptor(entry))
			entry->stream->_fileno = entry->fd = -1;
		else
			forget_stream(entry);
	}
}

/*
 * The C library's fclose(), which closes the descriptor without calling close().
 */
int
fclose(FILE *stream)
{
	int			result = 0;

	if (unlikely(session_close_hook != NULL))
	{
		InstanceStream *entry = find_stream(stream);
		int			save_errno = errno;
		int			fd = fileno(stream);	/* _fileno may be uninitialized */

		errno = save_errno;
		if (entry)
			forget_stream(entry);

		/* Others must find the data when they get the file's locks. */
		if (fd >= 0 && __fwriting(stream))
			result = fflush(stream);
		session_close_hook(fd);
	}
	return real_fclose(stream) == 0 ? result : EOF;
}

static int
standin_fclose(FILE *stream)
{
	int			result;

	if (IsCommandStream(stream))
		return pg_pclose(stream);
	if (!IsStandardDescriptor(fileno(stream)))
		return fclose(stream);

	result = fflush(stream);
	if (stream != stdin && stream != stdout && stream != stderr)
		discard_stream(stream);
	return result;
}

static int
standin_endmntent(FILE *stream)
{
	if (stream != NULL)
		(void) standin_fclose(stream);
	return 1;
}

/*
 * fflush(NULL) for the streams that this session may have written to.
 */
int
FlushSessionStreams(void)
{
	int			result = FlushAllocatedFiles() | FlushCommandStreams();
	dlist_iter	iter;

	pg_fflush_all();
	dlist_foreach(iter, &streams)
	{
		InstanceStream *entry = dlist_container(InstanceStream, link, iter.cur);

		if (has_its_descriptor(entry) && __fwriting(entry->stream))
			result |= fflush(entry->stream);
	}
	return result;
}

/*
 * Flush and close the streams that are left at the end of the thread.
 */
void
CloseInstanceStreams(void)
{
	while (!dlist_is_empty(&streams))
	{
		InstanceStream *entry = dlist_head_element(InstanceStream, link, &streams);

		if (entry->fd < 0 || has_its_descriptor(entry))
			standin_fclose(entry->stream);
		else
			forget_stream(entry);
	}
}

/*
 * Returns its argument.  A stream may leak if there is no memory to record it,
 * or if its descriptor comes from a library that we know nothing about.
 */
static FILE *
remember_stream(FILE *stream)
{
	InstanceStream *entry;

	if (stream == NULL || !IsChildThread)
		return stream;
	if ((entry = find_stream(stream)) != NULL)
		forget_stream(entry);
	if (!IsStandardDescriptor(fileno(stream)) && !InstanceOwnsDescriptor(fileno(stream)))
		return stream;

	entry = session_malloc(sizeof(InstanceStream));
	if (entry == NULL)
		return stream;
	entry->stream = stream;
	entry->fd = fileno(stream);
	dlist_push_head(&streams, &entry->link);
	WatchSessionCloses();
	return stream;
}

/* Take over a stream that has opened a descriptor.  Returns NULL on failure. */
static FILE *
adopt_stream(FILE *stream)
{
	if (stream == NULL || AdoptInstanceDescriptor(fileno(stream)) >= 0)
		return remember_stream(stream);
	discard_stream(stream);
	return NULL;
}

static FILE *
standin_fopen(const char *path, const char *mode)
{
	return adopt_stream(fopen(path, mode));
}

static FILE *
standin_tmpfile(void)
{
	return adopt_stream(tmpfile());
}

static FILE *
standin_fdopen(int fd, const char *mode)
{
	return remember_stream(fdopen(fd, mode));
}

/* glibc keeps the number, and the stream itself even on failure. */
static FILE *
standin_freopen(const char *path, const char *mode, FILE *stream)
{
	InstanceStream *entry = find_stream(stream);

	if (!InstanceMayRedirect(fileno(stream)))
		return NULL;
	if (entry == NULL || entry->fd != fileno(stream))
		return freopen(path, mode, stream);

	if (has_its_descriptor(entry))
	{
		fflush(stream);
		ReleaseInstanceLocks(entry->fd);
	}
	else
		stream->_fileno = -1;
	forget_stream(entry);

	if (freopen(path, mode, stream) == NULL)
		return NULL;
	if (AdoptInstanceDescriptor(fileno(stream)) >= 0)
		return remember_stream(stream);
	stream->_fileno = -1;
	return NULL;
}

static int
standin_closedir(DIR *directory)
{
	ForgetSessionHandle(directory);

	/* A DIR cannot be parted from its descriptor, so such a one is lost. */
	if (directory == NULL || !InstanceOwnsDescriptor(dirfd(directory)))
	{
		errno = EBADF;
		return -1;
	}
	if (session_close_hook != NULL)
		session_close_hook(dirfd(directory));
	return closedir(directory);
}

static void
release_directory(void *directory)
{
	(void) standin_closedir(directory);
}

static DIR *
standin_fdopendir(int fd)
{
	DIR		   *directory = fdopendir(fd);

	(void) RememberSessionHandle(directory, release_directory);
	return directory;
}

static DIR *
standin_opendir(const char *path)
{
	int			fd = AdoptInstanceDescriptor(open(path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC));
	DIR		   *directory = fd < 0 ? NULL : standin_fdopendir(fd);

	if (fd >= 0 && directory == NULL)
	{
		close(fd);
		errno = ENOMEM;
	}
	return directory;
}

const StandIn StreamStandIns[] = {
	{"fopen", standin_fopen},
	{"fopen64", standin_fopen},
	{"fdopen", standin_fdopen},
	{"freopen", standin_freopen},
	{"freopen64", standin_freopen},
	{"tmpfile", standin_tmpfile},
	{"tmpfile64", standin_tmpfile},
	{"fclose", standin_fclose},
	{"endmntent", standin_endmntent},
	{"opendir", standin_opendir},
	{"fdopendir", standin_fdopendir},
	{"closedir", standin_closedir},
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
