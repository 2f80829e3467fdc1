/*-------------------------------------------------------------------------
 *
 * thread_capacity.c
 *	  Warning at start of limits on memory that cannot hold max_connections.
 *
 * A limit that was ample for each process may be far too low for all threads
 * together, chiefly because a stack counts in full, however little of it is
 * used.  Without a warning, that would show only at the first peak of load.
 *
 * The forecast is for idle connections, since what queries take has no bound.
 * Shared memory and the libraries are mapped by now, so the kernel's own figures
 * include them wherever they count.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_capacity.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <malloc.h>
#include <sys/sysinfo.h>

#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "postmaster/kernel_limits.h"
#include "postmaster/thread_limits.h"
#include "postmaster/thread_stack.h"
#include "storage/aio.h"
#include "storage/io_worker.h"
#include "utils/library_loader.h"

/*
 * What a session holds in memory contexts after a simple query, with its share
 * of the pool's free space.  Its variables lie in its stack.
 */
#define SESSION_KB			512

/* The pool's first segments, and the room to align another */
#define POOL_KB				(8 * 1024)

/* So many sessions fill a segment of the pool, which may be a mapping. */
#define SESSIONS_PER_SEGMENT	(2048 / SESSION_KB)

/* An arena of malloc() reserves addresses, and makes the first few writable. */
#define ARENA_RESERVED_KB	(SIZEOF_LONG == 8 ? 64 * 1024 : 1024)
#define ARENA_WRITABLE_KB	132

/* Unless the environment says otherwise, they get this fraction of RLIMIT_AS. */
#define ARENA_DIVISOR		16

/* The checkpointer, the two writers, and the archiver or the startup process */
#define AUXILIARY_THREADS	4

/*
 * How many arenas will glibc make at most, besides the main one?  It gives each
 * new thread another until then, and has no call that tells.  See mallopt(3).
 *
 * They are never unmapped, so under a limit on addresses we allow fewer.
 */
static int
max_arenas(int64 address_kb)
{
	const char *const tunable = "glibc.malloc.arena_max=";
	const char *value = getenv("GLIBC_TUNABLES");
	int			arenas;

	if (value != NULL && (value = strstr(value, tunable)) != NULL)
		value += strlen(tunable);
	else
		value = getenv("MALLOC_ARENA_MAX");

	arenas = value != NULL ? atoi(value) : 0;
	if (arenas > 0)
		return arenas - 1;
	return (int) Min(8 * get_nprocs() - 1, address_kb / ARENA_DIVISOR / ARENA_RESERVED_KB);
}

/*
 * The threads that may run beside the connections, other than WAL senders
 */
static int
background_threads(void)
{
	return AUXILIARY_THREADS + max_worker_processes +
		(io_method == IOMETHOD_WORKER ? io_workers : 0) +
		(AutoVacuumingActive() ? 1 + autovacuum_max_workers : 0);
}

/*
 * What would so many threads add to the use of a limit, in its unit?
 */
static int64
cost_of_threads(KernelLimit kind, int64 threads, int64 arenas)
{
	InstanceCost instances = PreloadedInstanceCost();
	int64		writable_kb = (int64) (ChildThreadStackSize() / 1024) + SESSION_KB;
	int64		reserved_kb = writable_kb + (int64) (STACK_GUARD_SIZE / 1024);
	int64		mappings = 2;	/* the stack and its guard */

	Assert(kind <= KERNEL_LIMIT_MAPPINGS);
	arenas = Min(arenas, threads);

	writable_kb += (int64) (instances.writable_bytes / 1024);
	reserved_kb += (int64) (instances.mapped_bytes / 1024);
	mappings += instances.mappings;

	if (kind == KERNEL_LIMIT_MAPPINGS)
		return threads * mappings + threads / SESSIONS_PER_SEGMENT + arenas * 2;
	if (kind == KERNEL_LIMIT_ADDRESS_SPACE)
		return POOL_KB + threads * reserved_kb + arenas * ARENA_RESERVED_KB;
	return POOL_KB + threads * writable_kb + arenas * ARENA_WRITABLE_KB;
}

/*
 * Fit malloc() to RLIMIT_AS, and warn of each limit that is too low.  Called in a
 * new server process, before it has threads.
 */
void
CheckThreadCapacity(void)
{
	int			background = background_threads();
	int			arenas = max_arenas(PG_INT64_MAX);

	for (KernelLimit kind = 0; kind <= KERNEL_LIMIT_MAPPINGS; kind++)
	{
		LimitUsage	usage;
		int64		needed;
		int			fit = 0;

		if (!MeasureKernelLimit(kind, &usage))
			continue;
		if (kind == KERNEL_LIMIT_ADDRESS_SPACE && max_arenas(usage.limit) < arenas)
		{
			arenas = max_arenas(usage.limit);
			(void) mallopt(M_ARENA_MAX, arenas + 1);
		}
		needed = usage.used + cost_of_threads(kind, background + MaxConnections, arenas);
		if (needed <= usage.limit)
			continue;

		while (usage.used + cost_of_threads(kind, background + fit + 1, arenas) <= usage.limit)
			fit++;

		/* A higher limit would bring more arenas. */
		for (int more = arenas; kind == KERNEL_LIMIT_ADDRESS_SPACE && more < max_arenas(needed);)
			needed = usage.used + cost_of_threads(kind, background + MaxConnections, ++more);

		ereport(WARNING,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg_plural("%s leaves room for about %d connection, but \"%s\" is %d",
							  "%s leaves room for about %d connections, but \"%s\" is %d",
							  fit,
							  KernelLimitName(kind), fit, "max_connections", MaxConnections),
				kind == KERNEL_LIMIT_MAPPINGS ?
				errdetail("The limit is %" PRId64 " memory mappings, which all threads share.  It must be %" PRId64 " to hold idle connections and background processes, and more for queries.",
						  usage.limit, needed) :
				errdetail("The limit is %" PRId64 " kB, and each thread's stack takes %zu kB of it.  It must be %" PRId64 " kB to hold idle connections and background processes, and more for queries.",
						  usage.limit, ChildThreadStackSize() / 1024, needed),
				errhint("%s", KernelLimitRemedy(kind)));
	}
}

#endif							/* USE_THREADED_SERVER */
