/*-------------------------------------------------------------------------
 *
 * session_spawn.c
 *	  Stand-ins for the functions of libc that start a process.
 *
 * The new process becomes a child of the session, has its environment, and is in
 * its process group unless it asks for another.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/session_spawn.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "storage/session_fd.h"

/* How long to wait for a forked child to join its group, and how often to look */
#define JOIN_TIMEOUT_US		1000000
#define JOIN_POLL_US		100

/* What glibc searches if PATH is not set */
#define DEFAULT_PATH		"/bin:/usr/bin"

/*
 * Finish a launch in the child, except for giving it the environment.  This
 * makes only system calls, so it may follow vfork().
 */
void
EnterLaunchedChild(const ChildLaunch *launch)
{
	struct rlimit limit;

	/* The server process leads a group, which the child may have left. */
	if (getpgrp() == ThreadedServerPid)
		(void) setpgid(0, launch->group_id);

	/* Programs that use select() rely on the usual limit on open files. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > OriginalDescriptorLimit())
	{
		limit.rlim_cur = OriginalDescriptorLimit();
		(void) setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/*
 * The child has no session, and its "environ" is the session's environment.
 */
pid_t
session_fork(void)
{
	ChildLaunch launch;
	sigset_t	all;
	sigset_t	save_mask;
	pid_t		pid;

	if (!ThreadHasSession())
		return fork();
	if (!BeginChildLaunch(&launch))
		return -1;

	/* Hold back signals until they can be passed on to the child. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &save_mask);

	pid = fork();
	if (pid == 0)
	{
		MySessionProcess = NULL;
		environ = launch.envp;
		EnterLaunchedChild(&launch);
	}
	else
	{
		/* If we moved the child, we might undo a later move of its own. */
		for (int us = 0; pid > 0 && us < JOIN_TIMEOUT_US; us += JOIN_POLL_US)
		{
			if (getpgid(pid) != ThreadedServerPid)
				break;
			pg_usleep(JOIN_POLL_US);
		}
		EndChildLaunch(&launch, pid);
	}

	sigprocmask(SIG_SETMASK, &save_mask, NULL);
	return pid;
}

/*
 * A caller that passes "environ" means the session's environment.
 */
int
session_posix_spawn(pid_t *pid, const char *path,
					const posix_spawn_file_actions_t * actions,
					const posix_spawnattr_t * attr,
					char *const argv[], char *const envp[])
{
	ChildLaunch launch;
	posix_spawnattr_t our_attr;
	short		flags;
	pid_t		child;
	int			err;

	if (!ThreadHasSession())
		return posix_spawn(pid, path, actions, attr, argv, envp);
	if (!BeginChildLaunch(&launch))
		return errno;

	/* In glibc the attributes hold no pointers, and need no destruction. */
	if (attr)
		our_attr = *attr;
	else
		posix_spawnattr_init(&our_attr);

	posix_spawnattr_getflags(&our_attr, &flags);
	if ((flags & (POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSID)) == 0)
	{
		posix_spawnattr_setflags(&our_attr, (short) (flags | POSIX_SPAWN_SETPGROUP));
		posix_spawnattr_setpgroup(&our_attr, launch.group_id);
	}

	err = posix_spawn(&child, path, actions, &our_attr, argv,
					  envp == environ ? launch.envp : envp);
	EndChildLaunch(&launch, err == 0 ? child : -1);
	if (err == 0 && pid)
		*pid = child;
	return err;
}

/*
 * glibc would search the server's PATH, and not the session's.
 */
int
session_posix_spawnp(pid_t *pid, const char *file,
					 const posix_spawn_file_actions_t * actions,
					 const posix_spawnattr_t * attr,
					 char *const argv[], char *const envp[])
{
	const char *directory = session_getenv("PATH");
	int			err = ENOENT;

	if (!ThreadHasSession())
		return posix_spawnp(pid, file, actions, attr, argv, envp);
	if (file[0] == '\0' || strchr(file, '/'))
		return session_posix_spawn(pid, file, actions, attr, argv, envp);

	for (directory = directory ? directory : DEFAULT_PATH;; directory++)
	{
		int			length = (int) strcspn(directory, ":");
		char		path[PATH_MAX];
		struct stat st;

		/* An empty entry stands for the current directory. */
		if (snprintf(path, sizeof(path), "%.*s%s%s",
					 length, directory, length > 0 ? "/" : "", file) < sizeof(path) &&
			stat(path, &st) == 0)
		{
			if (S_ISREG(st.st_mode) && access(path, X_OK) == 0)
				return session_posix_spawn(pid, path, actions, attr, argv, envp);
			err = EACCES;
		}

		directory += length;
		if (*directory == '\0')
			return err;
	}
}

#endif							/* USE_THREADED_SERVER */
