/*-------------------------------------------------------------------------
 *
 * kernel_limits.c
 *	  The kernel's limits on memory and tasks, and how much of each is in use.
 *
 * The kernel answers ENOMEM for any of four limits, and EAGAIN for any of four
 * others.  To tell which it was, we repeat its checks with the figures in /proc.
 * Other threads have gone on meanwhile, so a limit that is nearly reached counts
 * if none is quite.
 *
 * This runs when memory has run out, in any thread, so nothing here allocates or
 * reports errors.  A limit that cannot be read is taken not to exist.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/kernel_limits.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "port/atomics.h"
#include "postmaster/kernel_limits.h"

/* What may have been given back since a failure */
#define SLACK_KB		(64 * 1024)
#define SLACK_MAPPINGS	64
#define SLACK_TASKS		16

/* Once process IDs have wrapped around, the kernel gives out none below this. */
#define RESERVED_PIDS	300

/* Enough for all that we want of any file */
#define FILE_BUFFER_SIZE	4096

static const struct
{
	const char *name;
	const char *remedy;
}			limit_texts[NUM_KERNEL_LIMITS] = {

	[KERNEL_LIMIT_ADDRESS_SPACE] = {
		"RLIMIT_AS",
		gettext_noop("Raise \"ulimit -v\", or lower \"ulimit -s\" or the environment variable MALLOC_ARENA_MAX.")
	},
	[KERNEL_LIMIT_DATA] = {
		"RLIMIT_DATA",
		gettext_noop("Raise \"ulimit -d\", or lower \"ulimit -s\".")
	},
	[KERNEL_LIMIT_COMMIT] = {
		"CommitLimit",
		gettext_noop("Since vm.overcommit_memory is 2, raise vm.overcommit_ratio or vm.overcommit_kbytes, add swap space, or lower \"ulimit -s\".")
	},
	[KERNEL_LIMIT_MAPPINGS] = {
		"vm.max_map_count",
		gettext_noop("Raise the kernel parameter vm.max_map_count.")
	},
	[KERNEL_LIMIT_CGROUP_TASKS] = {
		"pids.max",
		gettext_noop("Raise pids.max of the server's control group or of one above it, as with systemd's TasksMax.")
	},
	[KERNEL_LIMIT_SYSTEM_TASKS] = {
		"kernel.threads-max",
		gettext_noop("Raise the kernel parameter kernel.threads-max.")
	},
	[KERNEL_LIMIT_PIDS] = {
		"kernel.pid_max",
		gettext_noop("Raise the kernel parameter kernel.pid_max.")
	},
	[KERNEL_LIMIT_USER_TASKS] = {
		"RLIMIT_NPROC",
		gettext_noop("Raise \"ulimit -u\".")
	},
};

/*
 * The last count of mappings that was near the limit in the low half, and its
 * time in the high half.  Any thread may replace it.
 */
static pg_global pg_atomic_uint64 recent_mappings;

/*
 * Read the start of a file as a string, which is empty on failure.
 */
static void
read_file(const char *path, char *buf)
{
	int			fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t		length = 0;

	if (fd >= 0)
	{
		length = read(fd, buf, FILE_BUFFER_SIZE - 1);
		close(fd);
	}
	buf[Max(length, 0)] = '\0';
}

/*
 * Return the number that follows a label in a file, or -1.  With an empty label,
 * that is the number at the start.
 */
static int64
read_number(const char *path, const char *label)
{
	char		buf[FILE_BUFFER_SIZE];
	char	   *start;
	char	   *end;
	int64		value;

	read_file(path, buf);
	if ((start = strstr(buf, label)) == NULL)
		return -1;
	start += strlen(label);
	value = strtoi64(start, &end, 10);
	return end == start ? -1 : value;
}

/*
 * Return a soft limit in the given unit, or -1 if there is none.
 */
static int64
soft_limit(int resource, int unit)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		return -1;
	return (int64) Min(limit.rlim_cur / unit, PG_INT64_MAX);
}

/*
 * Count the mappings of this process, or return -1.  Near the limit that takes
 * tens of milliseconds, so such a count serves for the rest of the second.
 */
static int64
count_mappings(int64 limit)
{
	uint64		recent = pg_atomic_read_u64(&recent_mappings);
	uint32		now = (uint32) time(NULL);
	uint32		count = 0;
	char		buf[FILE_BUFFER_SIZE];
	ssize_t		length;
	int			fd;

	if (recent >> 32 == now)
		return (uint32) recent;

	if ((fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC)) < 0)
		return -1;
	while ((length = read(fd, buf, sizeof(buf))) > 0)
	{
		for (int i = 0; i < length; i++)
			count += (buf[i] == '\n');
	}
	close(fd);

	if (limit - count <= SLACK_MAPPINGS)
		pg_atomic_write_u64(&recent_mappings, (uint64) now << 32 | count);
	return count;
}

/*
 * Under strict overcommit, the kernel keeps two reserves from us.  It takes less
 * of the second from a process of a few gigabytes, which we disregard.
 * CommitLimit already leaves out the reserved huge pages.
 */
static void
measure_commit(LimitUsage *usage)
{
	if (read_number("/proc/sys/vm/overcommit_memory", "") != 2)
		return;

	usage->limit = read_number("/proc/meminfo", "CommitLimit:");
	usage->used = read_number("/proc/meminfo", "Committed_AS:") +
		read_number("/proc/sys/vm/admin_reserve_kbytes", "") +
		read_number("/proc/sys/vm/user_reserve_kbytes", "");
}

/*
 * Of our control group and those above it, measure the one with the least room.
 * In a container, the top of the hierarchy may be the container's own group, and
 * the directories on the way there do not exist.
 */
static void
measure_cgroup(LimitUsage *usage)
{
	char		buf[FILE_BUFFER_SIZE];
	const char *top = "/sys/fs/cgroup/pids";
	char	   *group;

	/* A line is "N:pids:/group" in version 1, and "0::/group" in version 2. */
	read_file("/proc/self/cgroup", buf);
	if ((group = strstr(buf, ":pids:/")) == NULL)
	{
		top = "/sys/fs/cgroup";
		if ((group = strstr(buf, "::/")) == NULL)
			return;
	}
	group = strchr(group, '/');

	for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/'))
	{
		char		path[MAXPGPATH];
		int64		limit;
		int64		used;

		*end = '\0';
		snprintf(path, sizeof(path), "%s%s/pids.max", top, group);
		if ((limit = read_number(path, "")) < 0)
			continue;
		snprintf(path, sizeof(path), "%s%s/pids.current", top, group);
		if ((used = read_number(path, "")) < 0)
			continue;

		if (usage->limit < 0 || limit - used < usage->limit - usage->used)
		{
			usage->limit = limit;
			usage->used = used;
		}
	}
}

/*
 * The processes and threads of the whole system, or -1
 */
static int64
count_system_tasks(void)
{
	return read_number("/proc/loadavg", "/");
}

/*
 * The kernel does not show how many tasks a user has.  They are no fewer than
 * our threads, and no more than the system's.  If the limit lies between, we
 * call it nearly reached, so that it is blamed when no other is.
 */
static void
measure_user_tasks(LimitUsage *usage)
{
	usage->limit = soft_limit(RLIMIT_NPROC, 1);
	usage->used = Max(read_number("/proc/self/status", "\nThreads:"),
					  Min(count_system_tasks(), usage->limit - SLACK_TASKS));
}

/*
 * Find out a limit and what counts against it.  Returns false if there is none.
 */
bool
MeasureKernelLimit(KernelLimit kind, LimitUsage *usage)
{
	usage->kind = kind;
	usage->limit = usage->used = -1;

	switch (kind)
	{
		case KERNEL_LIMIT_ADDRESS_SPACE:
			/* every mapping, even if shared or inaccessible */
			usage->limit = soft_limit(RLIMIT_AS, 1024);
			if (usage->limit >= 0)
				usage->used = read_number("/proc/self/status", "\nVmSize:");
			break;
		case KERNEL_LIMIT_DATA:
			/* private, writable mappings, which include threads' stacks */
			usage->limit = soft_limit(RLIMIT_DATA, 1024);
			if (usage->limit >= 0)
				usage->used = read_number("/proc/self/status", "\nVmData:");
			break;
		case KERNEL_LIMIT_COMMIT:
			measure_commit(usage);
			break;
		case KERNEL_LIMIT_MAPPINGS:
			usage->limit = read_number("/proc/sys/vm/max_map_count", "");
			usage->used = count_mappings(usage->limit);
			break;
		case KERNEL_LIMIT_CGROUP_TASKS:
			measure_cgroup(usage);
			break;
		case KERNEL_LIMIT_SYSTEM_TASKS:
			usage->limit = read_number("/proc/sys/kernel/threads-max", "");
			usage->used = count_system_tasks();
			break;
		case KERNEL_LIMIT_PIDS:
			usage->limit = read_number("/proc/sys/kernel/pid_max", "");
			usage->used = count_system_tasks() + RESERVED_PIDS;
			break;
		case KERNEL_LIMIT_USER_TASKS:
			measure_user_tasks(usage);
			break;
	}
	return usage->limit >= 0 && usage->used >= 0;
}

/*
 * Of a range of limits that have the same unit, find the first with no room, or
 * else the one with the least.  Returns its room, or PG_INT64_MAX if none of
 * them exists.
 */
static int64
find_tightest(KernelLimit first, KernelLimit last, LimitUsage *tightest)
{
	int64		room = PG_INT64_MAX;

	for (KernelLimit kind = first; kind <= last && room > 0; kind++)
	{
		LimitUsage	usage;

		if (MeasureKernelLimit(kind, &usage) && usage.limit - usage.used < room)
		{
			room = usage.limit - usage.used;
			*tightest = usage;
		}
	}
	return room;
}

/*
 * Which limit has just kept us from mapping so many bytes?  Returns false if
 * none seems to have.
 */
bool
FindMemoryLimit(size_t request, LimitUsage *usage)
{
	int64		request_kb = (int64) (request / 1024);
	int64		room = find_tightest(KERNEL_LIMIT_ADDRESS_SPACE, KERNEL_LIMIT_COMMIT, usage);
	LimitUsage	mappings;

	if (room < request_kb)
		return true;

	if (MeasureKernelLimit(KERNEL_LIMIT_MAPPINGS, &mappings) &&
		mappings.limit - mappings.used <= SLACK_MAPPINGS)
	{
		*usage = mappings;
		return true;
	}
	return room <= request_kb + SLACK_KB;
}

/*
 * Likewise for creating a thread
 */
bool
FindTaskLimit(LimitUsage *usage)
{
	return find_tightest(KERNEL_LIMIT_CGROUP_TASKS, KERNEL_LIMIT_USER_TASKS, usage) <= SLACK_TASKS;
}

const char *
KernelLimitName(KernelLimit kind)
{
	return limit_texts[kind].name;
}

/*
 * What to do about a limit, as a translated sentence
 */
const char *
KernelLimitRemedy(KernelLimit kind)
{
	return _(limit_texts[kind].remedy);
}

/*
 * Say that a limit has been reached, in a translated sentence.  A client may see
 * it before it has logged in.
 */
void
DescribeKernelLimit(const LimitUsage *usage, char *buf, size_t size)
{
	const char *name = KernelLimitName(usage->kind);

	if (usage->kind < KERNEL_LIMIT_MAPPINGS)
		snprintf(buf, size, _("The limit of %" PRId64 " kB of memory (%s) has been reached."),
				 usage->limit, name);
	else if (usage->kind == KERNEL_LIMIT_MAPPINGS)
		snprintf(buf, size, _("The limit of %" PRId64 " memory mappings (%s) has been reached."),
				 usage->limit, name);
	else
		snprintf(buf, size, _("The limit of %" PRId64 " processes and threads (%s) has been reached."),
				 usage->limit, name);
}

#endif							/* USE_THREADED_SERVER */
