/*-------------------------------------------------------------------------
 *
 * memory_cgroup.c
 *	  The limits that Linux's control groups put on memory.
 *
 * The memory controller is in a hierarchy of version 1 or in that of version 2,
 * never in both.  A group is bound by its own limits and by its ancestors'.  See
 * cgroups(7), and for the format of mountinfo, proc(5).
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_cgroup.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <unistd.h>

#include "common/string.h"
#include "lib/stringinfo.h"
#include "storage/fd.h"
#include "utils/memory_gauge.h"

/* Enough for memory.stat as far as the limits in it */
#define CGROUP_FILE_SIZE	2048

/*
 * Is "memory" in this list, whose items are separated by commas?
 */
static bool
lists_memory(const char *list)
{
	char	   *padded = psprintf(",%s,", list);
	bool		found = strstr(padded, ",memory,") != NULL;

	pfree(padded);
	return found;
}

/*
 * Return the path of our group within its hierarchy, palloc'd, or NULL.
 */
static char *
find_group(const char *cgroup_file, bool *version1)
{
	FILE	   *file = AllocateFile(cgroup_file, "r");
	char	   *group = NULL;
	StringInfoData line;

	*version1 = false;
	if (file == NULL)
		return NULL;

	initStringInfo(&line);
	while (!*version1 && pg_get_line_buf(file, &line))
	{
		char	   *rest = line.data;
		char	   *controllers;

		(void) pg_strip_crlf(rest);
		(void) strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		if (rest == NULL)
			continue;

		*version1 = lists_memory(controllers);
		if (*version1 || controllers[0] == '\0')
		{
			if (group != NULL)
				pfree(group);
			group = pstrdup(rest);
		}
	}
	pfree(line.data);
	FreeFile(file);
	return group;
}

/*
 * Undo the octal escapes of a path in mountinfo, in place.
 */
static char *
unescape(char *path)
{
	char	   *to = path;

	for (const char *from = path; *from != '\0'; from++)
	{
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3)
		{
			*to++ = (char) ((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 3;
		}
		else
			*to++ = *from;
	}
	*to = '\0';
	return path;
}

/*
 * If this line of mountinfo shows the group, return its directory, palloc'd.  In
 * a container, the root of the mount is often the group itself.
 */
static char *
directory_in_mount(char *line, const char *group, bool version1, int *mount_length)
{
	char	   *rest = strstr(line, " - ");
	char	   *type;
	char	   *root;
	char	   *mount_point;
	size_t		length;

	if (rest == NULL)
		return NULL;
	rest += strlen(" - ");
	type = strsep(&rest, " ");
	(void) strsep(&rest, " ");
	if (rest == NULL || strcmp(type, version1 ? "cgroup" : "cgroup2") != 0 || (version1 && !lists_memory(rest)))
		return NULL;

	for (int i = 0; i < 3; i++)
		(void) strsep(&line, " ");
	root = strsep(&line, " ");
	mount_point = strsep(&line, " ");
	if (mount_point == NULL)
		return NULL;

	length = strcmp(unescape(root), "/") == 0 ? 0 : strlen(root);
	if (strncmp(group, root, length) != 0 || (group[length] != '\0' && group[length] != '/'))
		return NULL;

	*mount_length = (int) strlen(unescape(mount_point));
	return psprintf("%s%s", mount_point, group + length);
}

/*
 * Given the names of /proc/self/cgroup and /proc/self/mountinfo, return the
 * directory of the group that limits our memory, palloc'd, or NULL if we cannot see
 * one.  Its first *mount_length bytes name the highest ancestor that we can see.
 */
char *
FindMemoryCgroup(const char *cgroup_file, const char *mountinfo_file, int *mount_length)
{
	bool		version1;
	char	   *group = find_group(cgroup_file, &version1);
	char	   *directory = NULL;
	FILE	   *file;

	if (group == NULL)
		return NULL;

	/* A group outside our namespace has a path that starts with "/..". */
	if (strncmp(group, "/..", 3) != 0 && (file = AllocateFile(mountinfo_file, "r")) != NULL)
	{
		StringInfoData line;

		initStringInfo(&line);
		while (directory == NULL && pg_get_line_buf(file, &line))
		{
			(void) pg_strip_crlf(line.data);
			directory = directory_in_mount(line.data, group, version1, mount_length);
		}
		pfree(line.data);
		FreeFile(file);
	}
	pfree(group);
	return directory;
}

/*
 * Lower *limit to the number after a label in one of a group's files.  There may
 * be no such file, or none for us, and it says "max" for no limit.  Returns false
 * after any other failure, such as a lack of descriptors.
 */
static bool
lower_limit(int64 *limit, const char *directory, int length, const char *name, const char *label)
{
	char		path[MAXPGPATH];
	char		contents[CGROUP_FILE_SIZE];
	const char *found;
	ssize_t		size;
	int			fd;

	snprintf(path, sizeof(path), "%.*s/%s", length, directory, name);
	if ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		return errno == ENOENT || errno == EACCES || errno == EPERM;
	size = read(fd, contents, sizeof(contents) - 1);
	close(fd);

	contents[Max(size, 0)] = '\0';
	if ((found = strstr(contents, label)) != NULL && isdigit((unsigned char) found[strlen(label)]))
		*limit = Min(*limit, strtoi64(found + strlen(label), NULL, 10));
	return size >= 0;
}

/*
 * Return the present limits of a group that FindMemoryCgroup() has returned.  This
 * neither allocates nor reports errors.
 */
CgroupMemoryLimits
ReadCgroupMemoryLimits(const char *directory, int mount_length)
{
	CgroupMemoryLimits limits = {NO_MEMORY_LIMIT, NO_MEMORY_LIMIT, NO_MEMORY_LIMIT, false};
	int			end;

	if (directory == NULL)
		return limits;
	end = (int) strlen(directory);

	/* Version 1 gives the least of all ancestors, even those that are hidden. */
	limits.incomplete |= !lower_limit(&limits.memory, directory, end, "memory.stat", "hierarchical_memory_limit ");
	limits.incomplete |= !lower_limit(&limits.both, directory, end, "memory.stat", "hierarchical_memsw_limit ");

	for (int length = end; length >= mount_length; length--)
	{
		if (length == end || directory[length] == '/')
		{
			limits.incomplete |= !lower_limit(&limits.memory, directory, length, "memory.max", "");
			limits.incomplete |= !lower_limit(&limits.swap, directory, length, "memory.swap.max", "");
		}
	}
	return limits;
}

#endif							/* USE_THREADED_SERVER */
