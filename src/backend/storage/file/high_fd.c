/*-------------------------------------------------------------------------
 *
 * high_fd.c
 *	  Leaving the descriptors below FD_SETSIZE to libraries.
 *
 * A backend process keeps its descriptors below 1,024 by default, so libraries
 * use select() freely.  With a higher number, FD_SET() aborts or overwrites the
 * stack.  Threads have one table of descriptors, and the kernel hands out the
 * lowest free number, so the server moves its own out of the way.
 *
 * Where the limit leaves no room above, a descriptor stays where it is.  Thus a
 * reserved number (see session_fd.c) is still given out only when all lower
 * ones are in use.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/high_fd.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/select.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/high_fd.h"
#include "storage/session_fd.h"

/* In the supervisor: the numbers that BeginHighDescriptors() has taken */
static session_local int *placeholders;
static session_local int num_placeholders;

/*
 * How many low numbers the caches of files must not count on.  Under a limit
 * of FD_SETSIZE or less, any number will do for select().
 */
int
LowDescriptorsSetAside(void)
{
	uint64		limit = CurrentDescriptorLimit();

	return limit <= FD_SETSIZE ? 0 : (int) Min((limit - FD_SETSIZE) / 2, FD_SETSIZE);
}

/*
 * Exchange a new descriptor for one that is at least FD_SETSIZE, and "margin"
 * below the reserved numbers, if there is one.  Returns whichever is then open.
 * Preserves errno.
 */
int
MoveDescriptorHigh(int fd, int margin)
{
	int			save_errno = errno;
	int			high;

	Assert(fd >= 0);

	if (fd >= FD_SETSIZE || DescriptorIsReserved(FD_SETSIZE + margin))
		return fd;

	high = fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE);
	if (high >= 0)
	{
		void		(*hook) (int) = session_close_hook;
		bool		keep_low = DescriptorIsReserved(high + margin);

		/* To the session, the file is being opened and not closed. */
		session_close_hook = NULL;
		close(keep_low ? high : fd);
		session_close_hook = hook;
		if (!keep_low)
			fd = high;
	}
	errno = save_errno;
	return fd;
}

/*
 * The same for a stream that has not been used yet.
 */
void
MoveStreamHigh(FILE *stream)
{
	stream->_fileno = MoveDescriptorHigh(fileno(stream), 0);
}

/*
 * Until EndHighDescriptors(), have the kernel hand out high numbers.  This is
 * for "count" descriptors that a library opens for the server and keeps to
 * itself.  It is for the supervisor, in which no other thread can want one.
 */
void
BeginHighDescriptors(int count)
{
	int			fd;

	Assert(!IsThreadedServer && placeholders == NULL);

	/* They must stay well clear of the reserved numbers. */
	if (CurrentDescriptorLimit() < (uint64) 2 * FD_SETSIZE + count)
		return;

	placeholders = palloc_array(int, FD_SETSIZE);
	while ((fd = dup(STDERR_FILENO)) >= 0 && fd < FD_SETSIZE)
		placeholders[num_placeholders++] = fd;
	if (fd >= 0)
		close(fd);
}

void
EndHighDescriptors(void)
{
	if (placeholders == NULL)
		return;

	while (num_placeholders > 0)
		close(placeholders[--num_placeholders]);
	pfree(placeholders);
	placeholders = NULL;
}

#endif							/* USE_THREADED_SERVER */
