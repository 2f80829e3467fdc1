/*-------------------------------------------------------------------------
 *
 * memory_gauge.c
 *	  How near the server process is to the limits on its memory.
 *
 * Our own counters miss stacks, page tables, memory that is free but not yet given
 * back, and what libraries map by themselves.  They also count memory that is never
 * touched.  So the use is taken from the kernel, in the terms of each ceiling: what
 * is mapped for the rlimits, and what is resident or swapped for the control group
 * and the machine.  Page cache is left out, since the kernel can reclaim it.  So is
 * the memory of other programs, which stopping our sessions might not help.
 *
 * A limit lies a margin below its ceiling.  The margin serves the other sessions
 * while the largest is being stopped, and the work that is never refused.
 *
 * Only one thread at a time may be in this file.  After InitMemoryGauge(), nothing
 * here allocates or reports errors.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_gauge.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "storage/high_fd.h"
#include "storage/pg_shmem.h"
#include "utils/guc.h"
#include "utils/memory_gauge.h"
#include "utils/memutils.h"

/* The margin is this much, but between these fractions of the ceiling. */
#define USUAL_MARGIN		((int64) 64 * 1024 * 1024)
#define MIN_MARGIN_DIVISOR	32
#define MAX_MARGIN_DIVISOR	8

#define STATUS_FILE			"/proc/self/status"

/* This stays open, since memory and descriptors may run out together. */
static static_singleton int status_fd = -1;

static static_singleton char *cgroup_directory;
static static_singleton int cgroup_mount_length;

/* The main shared memory, unless it is in reserved huge pages */
static static_singleton int64 main_shared_bytes;

/* These are protected by the caller's lock. */
static pg_global int64 machine_ceiling;
static pg_global int64 cgroup_ceiling = NO_MEMORY_LIMIT;
static pg_global int64 data_ceiling;
static pg_global int64 address_ceiling;
static pg_global char status[8192];

static int64
soft_rlimit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) != 0)
		return NO_MEMORY_LIMIT;
	return (int64) Min(limit.rlim_cur, (rlim_t) NO_MEMORY_LIMIT);
}

/*
 * Find out what the system allows us now.
 */
void
ReadMemoryCeilings(void)
{
	CgroupMemoryLimits cgroup = ReadCgroupMemoryLimits(cgroup_directory, cgroup_mount_length);
	struct sysinfo machine;
	int64		memory = NO_MEMORY_LIMIT;
	int64		swap = NO_MEMORY_LIMIT;

	if (sysinfo(&machine) == 0)
	{
		memory = (int64) machine.totalram * machine.mem_unit;
		swap = (int64) machine.totalswap * machine.mem_unit;
	}
	machine_ceiling = memory + swap;
	if (!cgroup.incomplete)
		cgroup_ceiling = Min(Min(cgroup.memory, memory) + Min(cgroup.swap, swap), cgroup.both);
	data_ceiling = soft_rlimit(RLIMIT_DATA);
	address_ceiling = soft_rlimit(RLIMIT_AS);
}

/*
 * Called in a new server process, before there are threads.
 */
void
InitMemoryGauge(void)
{
	MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);

	cgroup_directory = FindMemoryCgroup("/proc/self/cgroup", "/proc/self/mountinfo", &cgroup_mount_length);
	MemoryContextSwitchTo(old_context);
	ReadMemoryCeilings();

	if (huge_pages_status != HUGE_PAGES_ON)
		main_shared_bytes = strtoi64(GetConfigOption("shared_memory_size", false, false), NULL, 10) * 1024 * 1024;

	if ((status_fd = open(STATUS_FILE, O_RDONLY | O_CLOEXEC)) >= 0)
		status_fd = MoveDescriptorHigh(status_fd, 0);
	else
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", STATUS_FILE),
				errdetail("The server cannot measure its memory for \"%s\".", "total_memory_limit"));
}

/*
 * Return a figure of the status in bytes, or 0 if this kernel lacks it.
 */
static int64
status_bytes(const char *label)
{
	const char *found = strstr(status, label);

	return found ? strtoi64(found + strlen(label), NULL, 10) * 1024 : 0;
}

static int64
margin_for(int64 ceiling)
{
	return Max(Min(USUAL_MARGIN, ceiling / MAX_MARGIN_DIVISOR), ceiling / MIN_MARGIN_DIVISOR);
}

/*
 * Take one more limit into account.
 */
static void
apply_limit(MemoryReading *reading, MemoryBound bound, int64 limit, int64 margin, int64 used)
{
	if (limit - used < reading->room)
	{
		reading->bound = bound;
		reading->limit = limit;
		reading->room = limit - used;
	}
	if (used > limit + margin / 2)
		reading->urgent = true;
}

static void
apply_ceiling(MemoryReading *reading, MemoryBound bound, int64 ceiling, int64 used)
{
	int64		margin = margin_for(ceiling = Max(ceiling, 0));

	apply_limit(reading, bound, ceiling - margin, margin, used);
}

/*
 * Where would a request leave us?  "setting" is a limit on private memory together
 * with "dynamic_shared", which is what queries have of dynamic shared memory.
 */
MemoryReading
ReadMemoryGauge(const MemoryRequest *request, int64 setting, int64 dynamic_shared)
{
	MemoryReading reading = {.limit = NO_MEMORY_LIMIT,.room = NO_MEMORY_LIMIT};
	ssize_t		length = status_fd >= 0 ? pread(status_fd, status, sizeof(status) - 1, 0) : 0;
	int64		resident;
	int64		shared;

	status[Max(length, 0)] = '\0';
	resident = status_bytes("\nRssAnon:") + status_bytes("\nVmSwap:") + status_bytes("\nVmPTE:") + request->touched;

	/*
	 * Shared buffers cost nothing until they are used, unlike dynamic
	 * segments.  The kernel's figure counts a page once for each mapping, and
	 * every thread may have its own of a System V segment or a file in
	 * memory.  So we believe it only up to the size of the main segment.
	 */
	resident += dynamic_shared;
	shared = status_bytes("\nRssShmem:");
	shared = Min(Max(shared - dynamic_shared, 0), main_shared_bytes);

	apply_limit(&reading, MEMORY_BOUND_SETTING, setting, margin_for(setting), resident);

	/* Reserved huge pages are part of the machine, but not of a group's use. */
	apply_ceiling(&reading, MEMORY_BOUND_MACHINE, machine_ceiling - shared - status_bytes("\nHugetlbPages:"), resident);
	apply_ceiling(&reading, MEMORY_BOUND_CGROUP, cgroup_ceiling - shared, resident);
	reading.resident_room = reading.room;

	apply_ceiling(&reading, MEMORY_BOUND_DATA, data_ceiling,
				  status_bytes("\nVmData:") + (request->shared ? 0 : request->size));
	apply_ceiling(&reading, MEMORY_BOUND_ADDRESSES, address_ceiling, status_bytes("\nVmSize:") + request->size);
	return reading;
}

#endif							/* USE_THREADED_SERVER */
