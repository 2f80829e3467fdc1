/*-------------------------------------------------------------------------
 *
 * shell_command.c
 *	  Running shell commands from a backend that may be a thread.
 *
 * system() makes the whole process ignore SIGINT and SIGQUIT until the
 * command ends, and popen() needs SIGPIPE reset around it; either would hit
 * all other threads.  A thread therefore spawns the shell by itself.
 *
 * The shell is a child of the session, with its environment and in its process
 * group; see postmaster/session_process.h.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/shell_command.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "lib/ilist.h"
#include "libpq/pqsignal.h"
#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "postmaster/shell_command.h"
#include "storage/session_fd.h"
#include "utils/session_malloc.h"
#include "utils/thread_libc.h"

#ifdef USE_THREADED_SERVER

/* Programs that use select() rely on the usual limit on open files. */
#define RESTORE_LIMIT		"ulimit -Sn " UINT64_FORMAT "; "

/*
 * What glibc's system() returns if it cannot start the shell.  Recovery would
 * take -1 to mean that the archive lacks a file, and end too early.
 */
#define COULD_NOT_RUN		W_EXITCODE(127, 0)

/* A command that runs beside its thread */
typedef struct ShellCommand
{
	dlist_node	link;			/* in open_commands */
	pid_t		pid;
	FILE	   *stream;			/* from pg_popen(), or NULL */
	struct stat pipe;			/* what the stream writes to or reads */
} ShellCommand;

static session_local dlist_head open_commands;

/*
 * Start a shell in the given process group.  "actions" may be NULL.  Returns the
 * pid, or -1 with errno set.
 */
static pid_t
spawn_shell(const char *command, const posix_spawn_file_actions_t * actions,
			pid_t group_id, char **envp)
{
	char		prelude[80];
	char	   *argv[] = {"sh", "-c", prelude, unconstify(char *, command), NULL};
	posix_spawnattr_t attr;
	sigset_t	signals;
	pid_t		pid;
	int			err;

	snprintf(prelude, sizeof(prelude),
			 RESTORE_LIMIT "exec /bin/sh -c \"$0\" sh",
			 OriginalDescriptorLimit());

	posix_spawnattr_init(&attr);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETPGROUP |
							 POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setpgroup(&attr, group_id);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attr, &signals);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attr, &signals);

	err = posix_spawn(&pid, "/bin/sh", actions, &attr, argv, envp);
	posix_spawnattr_destroy(&attr);

	if (err == 0)
		return pid;
	errno = err;
	return -1;
}

/*
 * Likewise, as a child of the session.
 */
static pid_t
launch_shell(const char *command, const posix_spawn_file_actions_t * actions, bool awaited)
{
	ChildLaunch launch;
	pid_t		pid;

	if (!BeginChildLaunch(&launch))
		return -1;

	if (awaited)
		CountAwaitedCommands(1);
	pid = spawn_shell(command, actions, launch.group_id, launch.envp);
	if (awaited && pid < 0)
		CountAwaitedCommands(-1);

	EndChildLaunch(&launch, pid);
	return pid;
}

/*
 * Start a shell that has only the standard descriptors, with "fd" as its
 * "target_fd" unless that is -1.  Returns the pid, or -1 with errno set.
 */
static pid_t
spawn_command(const char *command, int fd, int target_fd, bool awaited)
{
	posix_spawn_file_actions_t actions;
	pid_t		pid = -1;
	int			err = 0;

	/* Other threads may have descriptors that are not close-on-exec. */
	posix_spawn_file_actions_init(&actions);
	if (target_fd >= 0)
		err = posix_spawn_file_actions_adddup2(&actions, fd, target_fd);
	if (err == 0)
		err = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

	if (err != 0)
		errno = err;
	else
		pid = launch_shell(command, &actions, awaited);

	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

/*
 * Wait for a command to end, and return its wait status, or -1.
 */
static int
finish_command(pid_t pid, bool awaited)
{
	siginfo_t	info;
	int			status;

	/* Once the command has been reaped, its group may be gone. */
	while (waitid(P_PID, pid, &info, WEXITED | WNOWAIT) != 0)
	{
		if (errno != EINTR)
			return -1;
	}
	if (awaited)
		CountAwaitedCommands(-1);
	return session_waitpid(pid, &status, 0) == pid ? status : -1;
}

/*
 * Wait until a command ends, or until a signal handler sets *abandon.  Signals
 * are blocked, except while waiting, when "mask" applies.
 */
static void
await_command(pid_t pid, const volatile sig_atomic_t *abandon, const sigset_t *mask)
{
	struct pollfd pfd = {.events = POLLIN};

	pfd.fd = (int) syscall(SYS_pidfd_open, pid, 0);
	if (pfd.fd < 0)
		return;

	while (!*abandon && ppoll(&pfd, 1, NULL, mask) < 0 && errno == EINTR)
		;
	close(pfd.fd);
}

static int
thread_system(const char *command, const volatile sig_atomic_t *abandon)
{
	sigset_t	save_mask;
	pid_t		pid = -1;
	int			status;

	/* Hold back signals until they can be passed on to the command. */
	sigprocmask(SIG_BLOCK, &BlockSig, &save_mask);
	if (abandon == NULL || !*abandon)
		pid = spawn_command(command, -1, -1, true);
	if (abandon && pid > 0)
		await_command(pid, abandon, &save_mask);
	sigprocmask(SIG_SETMASK, &save_mask, NULL);

	/* The postmaster will reap the command. */
	if (abandon && *abandon)
		return W_EXITCODE(0, SIGTERM);

	/* The status is lost if a library in another thread waits for any child. */
	status = pid > 0 ? finish_command(pid, true) : -1;
	return status == -1 ? COULD_NOT_RUN : status;
}

/*
 * system() for a language, in any thread, even one that has no session.  Its code
 * may count on the command inheriting descriptors.
 */
int
session_system(const char *command)
{
	bool		in_session = ThreadHasSession();
	pid_t		pid;

	if (getpid() != ThreadedServerPid)
		return system(command);
	if (command == NULL)
		return 1;				/* there is a shell */

	pid = in_session ? launch_shell(command, NULL, true) :
		spawn_shell(command, NULL, ThreadedServerPid, environ);
	return pid > 0 ? finish_command(pid, in_session) : COULD_NOT_RUN;
}

/*
 * Start a command that runs beside this thread.  The arguments are those of
 * spawn_command().  Returns NULL with errno set on failure.
 */
static ShellCommand *
open_command(const char *command, int fd, int target_fd)
{
	ShellCommand *cmd = session_calloc(1, sizeof(ShellCommand));

	if (cmd == NULL)
		return NULL;

	cmd->pid = spawn_command(command, fd, target_fd, false);
	if (cmd->pid < 0)
	{
		session_free(cmd);
		return NULL;
	}
	dlist_push_head(&open_commands, &cmd->link);
	return cmd;
}

/*
 * Wait for such a command to end, and return its wait status, or -1.
 */
static int
close_command(ShellCommand *cmd)
{
	pid_t		pid = cmd->pid;

	dlist_delete(&cmd->link);
	session_free(cmd);
	return finish_command(pid, false);
}

/*
 * Return this thread's command that has the given stream, or NULL.
 */
static ShellCommand *
find_command(const FILE *stream)
{
	dlist_iter	iter;

	dlist_foreach(iter, &open_commands)
	{
		ShellCommand *cmd = dlist_container(ShellCommand, link, iter.cur);

		if (stream != NULL && cmd->stream == stream)
			return cmd;
	}
	return NULL;
}

static FILE *
thread_popen(const char *command, const char *mode)
{
	/* the ends of a pipe are numbered like stdin and stdout */
	int			ours = (mode[0] == 'r') ? STDIN_FILENO : STDOUT_FILENO;
	int			theirs = 1 - ours;
	ShellCommand *cmd = NULL;
	FILE	   *stream;
	struct stat st;
	int			fds[2];
	int			save_errno;

	if (pipe2(fds, O_CLOEXEC) != 0)
		return NULL;

	stream = fdopen(fds[ours], mode);
	if (stream && fstat(fds[ours], &st) == 0)
		cmd = open_command(command, fds[theirs], theirs);
	save_errno = errno;

	close(fds[theirs]);
	if (cmd)
	{
		cmd->stream = stream;
		cmd->pipe = st;
	}
	else if (stream)
		fclose(stream);
	else
		close(fds[ours]);
	errno = save_errno;
	return cmd ? stream : NULL;
}

/*
 * Is this an open stream that this thread has from pg_popen()?  Only pg_pclose()
 * may close such a one.
 */
bool
IsCommandStream(FILE *stream)
{
	return find_command(stream) != NULL;
}

/*
 * Flush this thread's streams from pg_popen().  Returns as fflush() does.
 */
int
FlushCommandStreams(void)
{
	dlist_iter	iter;
	int			result = 0;

	dlist_foreach(iter, &open_commands)
	{
		ShellCommand *cmd = dlist_container(ShellCommand, link, iter.cur);

		if (cmd->stream != NULL && fflush(cmd->stream) != 0)
			result = EOF;
	}
	return result;
}

/*
 * Flush and close a stream that a library has left open.  If the library has
 * closed its descriptor, the number may by now be another session's.
 */
static void
close_forgotten_stream(const ShellCommand *cmd)
{
	struct stat st;

	if (fstat(fileno(cmd->stream), &st) != 0 ||
		st.st_dev != cmd->pipe.st_dev || st.st_ino != cmd->pipe.st_ino)
		cmd->stream->_fileno = -1;
	(void) fclose(cmd->stream);
}

/*
 * Do for this thread's commands what exit() does: flush and close their streams,
 * without waiting for them to end.  Signals are blocked.
 */
void
ReleaseShellCommands(void)
{
	if (!dlist_is_empty(&open_commands))
	{
		sigset_t	signals;
		sigset_t	save_mask;

		/* A command that does not read holds us up until a signal ends it. */
		pqsignal(SIGINT, SIG_IGN);
		pqsignal(SIGTERM, SIG_IGN);
		sigemptyset(&signals);
		sigaddset(&signals, SIGINT);
		sigaddset(&signals, SIGTERM);
		sigprocmask(SIG_UNBLOCK, &signals, &save_mask);

		while (!dlist_is_empty(&open_commands))
		{
			ShellCommand *cmd = dlist_container(ShellCommand, link,
												dlist_pop_head_node(&open_commands));

			if (cmd->stream)
				close_forgotten_stream(cmd);
			session_free(cmd);
		}
		sigprocmask(SIG_SETMASK, &save_mask, NULL);
	}
	ReleaseSessionProcess();
}

/*
 * Start a helper for this thread, with a socket as its standard input.  It
 * gets the thread's signals, as any command does.  Returns NULL with errno set
 * on failure.
 */
void *
StartHelperCommand(const char *command, int sock)
{
	return open_command(command, sock, STDIN_FILENO);
}

/*
 * Kill a helper if it is still running, and reap it.
 */
void
EndHelperCommand(void *helper)
{
	ShellCommand *cmd = helper;

	(void) kill(cmd->pid, SIGKILL);
	(void) close_command(cmd);
}

#endif							/* USE_THREADED_SERVER */

/*
 * system(), after flushing stdio.
 *
 * A process may exit from a signal handler to get away from a command.  A
 * thread must not, so it can pass a flag for its handler of SIGTERM to set.  The
 * command gets that signal too, and is reported to have died of it without a wait.
 */
int
pg_system(const char *command, const volatile sig_atomic_t *abandon)
{
	pg_fflush_all();

#ifdef USE_THREADED_SERVER
	if (ThreadHasSession())
		return thread_system(command, abandon);
#endif
	return system(command);
}

/*
 * popen(), after flushing stdio.  The command gets the default action for
 * SIGPIPE, which the server ignores.
 */
FILE *
pg_popen(const char *command, const char *mode)
{
	char	   *limited = NULL;
	FILE	   *stream;
	int			save_errno;

	pg_fflush_all();

#ifdef USE_THREADED_SERVER
	if (ThreadHasSession())
		return thread_popen(command, mode);

	/* The supervisor runs ssl_passphrase_command, and has raised the limit. */
	if (OriginalDescriptorLimit() != 0)
		command = limited = psprintf(RESTORE_LIMIT "%s", OriginalDescriptorLimit(), command);
#endif

	pqsignal(SIGPIPE, SIG_DFL);
	errno = 0;
	stream = popen(command, mode);
	save_errno = errno;
	pqsignal(SIGPIPE, SIG_IGN);
	if (limited)
		pfree(limited);
	errno = save_errno;
	return stream;
}

/*
 * pclose() for a stream from pg_popen().
 */
int
pg_pclose(FILE *stream)
{
#ifdef USE_THREADED_SERVER
	ShellCommand *cmd = find_command(stream);

	if (cmd)
	{
		bool		flushed = (fclose(stream) == 0);
		int			save_errno = errno;
		int			status = close_command(cmd);

		/* as in glibc, a lost write is an error unless the command failed */
		if (status != 0 || flushed)
			return status;
		errno = save_errno;
		return -1;
	}
#endif
	return pclose(stream);
}
