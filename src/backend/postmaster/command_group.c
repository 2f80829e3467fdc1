/*-------------------------------------------------------------------------
 *
 * command_group.c
 *	  The process group of the programs that a session runs.
 *
 * A backend process shares a process group with its descendants, so that a cancel,
 * a termination or a crash reaches them too.  A thread cannot be in a group of its
 * own.  It makes one for its children, and passes such signals on.
 *
 * A group is made by a process, whose pid becomes its ID.  That must not be one of
 * the programs, since a group's leader cannot call setsid().  Nor would the ID stay
 * ours once the group was empty: it could go to a stranger, whom we would signal.
 * So each group has an anchor, a child that only enters the group and exits.  As a
 * zombie it remains a member until we reap it, which we do when it is the last.
 *
 * The groups are listed in memory that the supervisor shares, so that it can
 * signal them when the server process has died.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/command_group.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "postmaster/shell_command.h"
#include "utils/sanitizer.h"
#include "utils/timestamp.h"

/* The most sessions that can have programs running at once */
#define MAX_COMMAND_GROUPS		16384

/* The time to clean up after SIGQUIT that the postmaster gives a process */
#define QUIT_TIMEOUT_MS			5000
#define QUIT_POLL_MS			20

/* Enough for the dynamic linker, which saves all of the registers */
#define ANCHOR_STACK_SIZE		32768

/*
 * glibc's other name for clone().  ThreadSanitizer intercepts the usual one, and
 * takes the child for one that has memory of its own.
 */
extern int	__clone(int (*function) (void *), void *stack, int flags, void *arg,...);

/* A session claims an entry by setting its ID.  Free ones are all zeros. */
typedef struct CommandGroup
{
	pg_atomic_uint32 id;
	pg_atomic_uint32 num_awaited;	/* see CountAwaitedCommands() */
	pg_atomic_uint32 told_to_quit;
	pg_atomic_uint32 server_pid;	/* also the ID of the server's own group */
} CommandGroup;

static static_singleton CommandGroup *groups;

/*
 * Create the list of groups, in the supervisor.
 */
void
InitShellCommands(void)
{
	groups = mmap(NULL, MAX_COMMAND_GROUPS * sizeof(CommandGroup),
				  PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (groups == MAP_FAILED)
		elog(FATAL, "could not map the list of shell commands: %m");
	SanitizerIgnoreRaces(groups, MAX_COMMAND_GROUPS * sizeof(CommandGroup));
}

static void
clear_entry(CommandGroup *group)
{
	pg_atomic_write_u32(&group->num_awaited, 0);
	pg_atomic_write_u32(&group->told_to_quit, 0);
	pg_atomic_write_u32(&group->server_pid, 0);
	pg_atomic_write_membarrier_u32(&group->id, 0);
}

/*
 * The whole life of an anchor.  It runs in our memory, with signals blocked.
 */
static int
anchor_main(void *id)
{
	(void) prctl(PR_SET_NAME, "process group");
	return setpgid(0, (pid_t) (intptr_t) id) == 0 ? 0 : 1;
}

static void
reap_anchor(pid_t pid)
{
	while (waitpid(pid, NULL, __WALL) < 0 && errno == EINTR)
		;
}

/*
 * Put an anchor in the given group, or in a new one if that is 0.  Returns its
 * pid, or -1 with errno set.
 */
static pid_t
make_anchor(pid_t id)
{
	char		stack[ANCHOR_STACK_SIZE] pg_attribute_aligned(16);
	char	   *top = stack + sizeof(stack);
	void	   *arg = (void *) (intptr_t) id;
	siginfo_t	info = {0};
	sigset_t	all;
	sigset_t	save_mask;
	pid_t		pid;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &save_mask);

	/*
	 * A child that sends no SIGCHLD is hidden from wait().  QEMU's emulation
	 * of a process cannot make such a child.
	 */
	pid = __clone(anchor_main, top, CLONE_VM | CLONE_VFORK, arg);
	if (pid < 0 && errno == EINVAL)
		pid = __clone(anchor_main, top, CLONE_VM | CLONE_VFORK | SIGCHLD, arg);
	if (pid > 0)
		(void) waitid(P_PID, pid, &info, WEXITED | WNOWAIT | __WALL);
	sigprocmask(SIG_SETMASK, &save_mask, NULL);

	if (pid > 0 && (info.si_code != CLD_EXITED || info.si_status != 0))
	{
		reap_anchor(pid);
		errno = EPERM;
		return -1;
	}
	return pid;
}

/*
 * Give a session a group, unless it has one.  The caller holds its lock.
 * Returns false with errno set on failure.
 */
bool
EnsureCommandGroup(SessionProcess *process)
{
	pid_t		anchor;

	if (process->group)
		return true;
	if ((anchor = make_anchor(0)) < 0)
		return false;

	for (CommandGroup *group = groups; group < groups + MAX_COMMAND_GROUPS; group++)
	{
		uint32		unused = 0;

		if (pg_atomic_compare_exchange_u32(&group->id, &unused, anchor))
		{
			pg_atomic_write_u32(&group->server_pid, ThreadedServerPid);
			process->anchor = anchor;
			process->group = group;
			pg_atomic_write_u32(&process->group_id, anchor);
			return true;
		}
	}
	reap_anchor(anchor);
	errno = EAGAIN;
	return false;
}

/*
 * Give up a session's group, if it has one, and leave its members alone.  With
 * "only_if_empty", keep it while it has any, such as a shell's background job.
 * The caller holds the session's lock, and no launch is in progress.
 */
void
DropCommandGroup(SessionProcess *process, bool only_if_empty)
{
	CommandGroup *group = process->group;
	pid_t		id = (pid_t) pg_atomic_read_u32(&process->group_id);

	Assert(process->num_launches == 0);
	if (group == NULL)
		return;

	/*
	 * Only without the anchor can we tell whether there are others.  The ID
	 * cannot be reused this soon, as the kernel hands out pids in turn.
	 */
	reap_anchor(process->anchor);
	if (only_if_empty && kill(-id, 0) == 0 && (process->anchor = make_anchor(id)) > 0)
		return;

	pg_atomic_write_u32(&process->group_id, 0);
	process->group = NULL;
	clear_entry(group);
}

/*
 * Count the commands that this session waits for in the manner of system().  A
 * process would outlive SIGQUIT until they had ended, and so would hold up crash
 * recovery.  The caller has a launch in progress or a child that it has not
 * reaped, so the session has a group.
 */
void
CountAwaitedCommands(int change)
{
	CommandGroup *group = MySessionProcess->group;

	Assert(group != NULL);
	pg_atomic_fetch_add_u32(&group->num_awaited, change);
}

/*
 * Send SIGQUIT, but only once: a second would end the programs that a trap runs.
 */
static void
tell_to_quit(CommandGroup *group)
{
	pid_t		id = (pid_t) pg_atomic_read_u32(&group->id);

	/* kill(-1) would signal every process */
	if (id > 1 && pg_atomic_exchange_u32(&group->told_to_quit, 1) == 0)
		(void) kill(-id, SIGQUIT);
}

/*
 * Pass a signal on to the programs of this session.  Async-signal-safe.
 */
void
SignalMyShellCommands(int signo)
{
	SessionProcess *process = MySessionProcess;
	CommandGroup *group = process ? process->group : NULL;
	pid_t		id = process ? (pid_t) pg_atomic_read_u32(&process->group_id) : 0;

	if (group == NULL || id == 0)
		return;
	if (signo == SIGQUIT)
		tell_to_quit(group);
	else
		(void) kill(-id, signo);
}

/*
 * Does a group have members other than zombies?  Those are for init to reap, and
 * in a container it may be slow to, or never do so.  If in doubt, says yes.
 */
static bool
group_is_alive(pid_t id)
{
	DIR		   *directory;
	struct dirent *entry;
	bool		alive = false;

	if (kill(-id, 0) != 0)
		return false;
	if ((directory = opendir("/proc")) == NULL)
		return true;

	while (!alive && (entry = readdir(directory)) != NULL)
	{
		pid_t		pid = atoi(entry->d_name);
		char		path[MAXPGPATH];
		char		first;

		if (pid <= 0 || getpgid(pid) != id)
			continue;

		/* A zombie has no program. */
		snprintf(path, sizeof(path), "/proc/%d/exe", (int) pid);
		alive = readlink(path, &first, 1) >= 0 || errno != ENOENT;
	}
	closedir(directory);
	return alive;
}

/*
 * Send SIGQUIT to an awaited command that was just being started.  It is still in
 * the server's group, and could join its own after we had found that empty.
 */
static void
quit_starting_commands(void)
{
	for (CommandGroup *group = groups; group < groups + MAX_COMMAND_GROUPS; group++)
	{
		pid_t		server_pid = (pid_t) pg_atomic_read_u32(&group->server_pid);

		if (server_pid > 1 && pg_atomic_read_u32(&group->num_awaited) > 0)
		{
			(void) kill(-server_pid, SIGQUIT);
			return;
		}
	}
}

/*
 * End the programs of a server process that is gone, in the supervisor.
 *
 * All get SIGQUIT.  An awaited command may be writing the very file that recovery
 * is about to restore, so we return only when its group has been killed.
 */
void
KillOrphanedShellCommands(void)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), QUIT_TIMEOUT_MS);

	quit_starting_commands();

	for (;;)
	{
		bool		expired = GetCurrentTimestamp() >= deadline;
		int			remaining = 0;

		for (CommandGroup *group = groups; group < groups + MAX_COMMAND_GROUPS; group++)
		{
			pid_t		id = (pid_t) pg_atomic_read_u32(&group->id);

			if (id == 0)
				continue;
			tell_to_quit(group);

			if (id > 1 && pg_atomic_read_u32(&group->num_awaited) > 0)
			{
				if (group_is_alive(id))
				{
					remaining++;
					if (!expired)
						continue;
				}

				/* Even if we saw none, one may have started as we looked. */
				(void) kill(-id, SIGKILL);
			}
			clear_entry(group);
		}

		if (remaining > 0 && expired)
			ereport(LOG,
					errmsg("issuing %s to recalcitrant children", "SIGKILL"));
		if (remaining == 0 || expired)
			return;
		pg_usleep(QUIT_POLL_MS * 1000L);
	}
}

#endif							/* USE_THREADED_SERVER */
