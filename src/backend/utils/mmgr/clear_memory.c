/*-------------------------------------------------------------------------
 *
 * clear_memory.c
 *	  Keeping what one session has left in memory from the next.
 *
 * A process gets its memory cleared by the kernel, so a bug that shows a client
 * uninitialized memory shows it nothing of other sessions.  Threads reuse each
 * other's memory in three ways, and each clears it:
 *
 *	block_*.c		when a block goes to another owner, or back to its segment
 *	thread_stack.c	before each new thread, whose owner is not yet known
 *	clear_heap.c	in free(), since malloc() knows nothing of owners
 *
 * Only the first is on the path of every query.  That is why it tells owners
 * apart, and costs a comparison as long as the owner stays the same.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/clear_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <unistd.h>

#include "port/atomics.h"
#include "utils/clear_memory.h"
#include "utils/memutils.h"

/* Up to this size, looking for untouched pages is not worth its cost. */
#define SMALL_AREA		((size_t) 16 * 1024)

session_local MemoryOwner MyMemoryOwner;

static pg_global pg_atomic_uint64 last_serial_number;

/*
 * Give a new thread an identity that no other has had, before it allocates.
 */
void
BecomeSoleMemoryOwner(void)
{
	MyMemoryOwner.thread = pg_atomic_add_fetch_u64(&last_serial_number, 1);
	MyMemoryOwner.login = 0;
}

/*
 * Exchange memory uncleared with other sessions of this role and database.  The
 * caller must have been admitted to both, and have no one else's data.
 */
void
ShareMemoryWithLogin(Oid role, Oid database)
{
	Assert(OidIsValid(role) && OidIsValid(database));
	MyMemoryOwner.thread = 0;
	MyMemoryOwner.login = ((uint64) role << 32) | database;
}

/*
 * Set memory to zero.  In a large area, a page that is zero already is only read,
 * so one that has never been touched does not become resident.
 */
void
ClearMemory(void *start, size_t size)
{
	char	   *end = (char *) start + size;
	size_t		page_size;

	if (size <= SMALL_AREA)
	{
		memset(start, 0, size);
		return;
	}

	page_size = getpagesize();
	for (char *part = start; part < end; part += size)
	{
		size = Min((char *) TYPEALIGN(page_size, part + 1), end) - part;
		if (!pg_memory_is_all_zeros(part, size))
			memset(part, 0, size);
	}
}

#endif							/* USE_THREADED_SERVER */
