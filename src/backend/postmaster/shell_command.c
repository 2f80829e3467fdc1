/*-------------------------------------------------------------------------
 *
 * shell_command.c
 *	  Running shell commands from a backend that may be a thread.
 *
 * system() makes the whole process ignore SIGINT and SIGQUIT until the
 * command ends, and popen() needs SIGPIPE reset around it; either would hit
 * all other threads.  A thread therefore spawns the shell by itself.
 *
 * A backend process shares a process group with its commands, so that a
 * cancel or termination reaches them too.  A thread instead puts each command
 * in a group of its own, and passes such signals on.  The groups are listed
 * in memory that the supervisor shares, so that it can end them after a
 * crash.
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
#include <locale.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "libpq/pqsignal.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/shell_command.h"
#include "storage/session_fd.h"
#include "utils/sanitizer.h"
#include "utils/thread_libc.h"

#ifdef USE_THREADED_SERVER

/* The most commands that can run at once, in the whole server */
#define MAX_SHELL_COMMANDS	16384

/* Programs that use select() rely on the usual limit on open files. */
#define RESTORE_LIMIT		"ulimit -Sn " UINT64_FORMAT "; "

typedef struct ShellCommand
{
	pg_atomic_uint32 owner;		/* thread ID, or 0 if the entry is free */
	volatile pid_t pid;			/* of the shell and its group, or 0 */
	FILE	   *stream;			/* from pg_popen(), or NULL */
} ShellCommand;

static static_singleton ShellCommand *commands;

/* This thread's entries, if any, are among this many first ones. */
static session_local volatile sig_atomic_t my_command_range;

/*
 * Create the list of commands, in the supervisor.
 */
void
InitShellCommands(void)
{
	commands = mmap(NULL, MAX_SHELL_COMMANDS * sizeof(ShellCommand),
					PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (commands == MAP_FAILED)
		elog(FATAL, "could not map the list of shell commands: %m");
	SanitizerIgnoreRaces(commands, MAX_SHELL_COMMANDS * sizeof(ShellCommand));
}

/*
 * Pass a signal on to the commands of this thread.  Async-signal-safe.
 */
void
SignalMyShellCommands(int signo)
{
	for (int i = 0; i < my_command_range; i++)
	{
		if (pg_atomic_read_u32(&commands[i].owner) == MyProcPid && commands[i].pid > 0)
			(void) kill(-commands[i].pid, signo);
	}
}

/*
 * End the commands of a server process that is gone, in the supervisor.  One
 * of them may be writing the very file that recovery is about to restore.
 */
void
KillOrphanedShellCommands(void)
{
	for (int i = 0; i < MAX_SHELL_COMMANDS; i++)
	{
		if (pg_atomic_read_u32(&commands[i].owner) == 0)
			continue;
		if (commands[i].pid > 1)
			(void) kill(-commands[i].pid, SIGKILL);
		commands[i].pid = 0;
		pg_atomic_write_u32(&commands[i].owner, 0);
	}
}

static ShellCommand *
claim_command(void)
{
	for (int i = 0; i < MAX_SHELL_COMMANDS; i++)
	{
		uint32		unowned = 0;

		if (pg_atomic_compare_exchange_u32(&commands[i].owner, &unowned, MyProcPid))
		{
			my_command_range = Max(my_command_range, i + 1);
			commands[i].stream = NULL;
			return &commands[i];
		}
	}
	errno = EAGAIN;
	return NULL;
}

static void
release_command(ShellCommand *cmd)
{
	cmd->pid = 0;
	pg_atomic_write_membarrier_u32(&cmd->owner, 0);
}

/*
 * Build the environment that a command would inherit from a backend process,
 * which exports its locale.  Allocates in the current memory context.
 */
static char **
command_environment(void)
{
	static const struct
	{
		int			category;
		const char *prefix;
	}			exported[] =
	{
		{LC_COLLATE, "LC_COLLATE="},
		{LC_CTYPE, "LC_CTYPE="},
		{LC_MESSAGES, "LC_MESSAGES="},
	};
	char	  **envp;
	int			count = 0;

	while (environ[count])
		count++;
	envp = palloc0_array(char *, count + 1);

	/* main() has set each of these variables */
	for (int i = 0; i < count; i++)
	{
		for (int j = 0; j < lengthof(exported); j++)
		{
			if (strncmp(environ[i], exported[j].prefix, strlen(exported[j].prefix)) == 0)
				envp[i] = psprintf("%s%s", exported[j].prefix,
								   pg_setlocale(exported[j].category, NULL));
		}
		if (envp[i] == NULL)
			envp[i] = pstrdup(environ[i]);
	}
	return envp;
}

static void
free_environment(char **envp)
{
	for (int i = 0; envp[i]; i++)
		pfree(envp[i]);
	pfree(envp);
}

/*
 * Start a shell, with "fd" as its descriptor "target_fd" unless that is -1.
 * Returns NULL with errno set on failure.
 */
static ShellCommand *
spawn_command(const char *command, char **envp, int fd, int target_fd)
{
	char		prelude[80];
	char	   *argv[] = {"sh", "-c", prelude, unconstify(char *, command), NULL};
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attr;
	sigset_t	signals;
	sigset_t	save_mask;
	ShellCommand *cmd;
	pid_t		pid;
	int			err = 0;

	cmd = claim_command();
	if (cmd == NULL)
		return NULL;

	snprintf(prelude, sizeof(prelude),
			 RESTORE_LIMIT "exec /bin/sh -c \"$0\" sh",
			 OriginalDescriptorLimit());

	posix_spawnattr_init(&attr);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETPGROUP |
							 POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attr, &signals);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attr, &signals);

	/* Other threads may have descriptors that are not close-on-exec. */
	posix_spawn_file_actions_init(&actions);
	if (target_fd >= 0)
		err = posix_spawn_file_actions_adddup2(&actions, fd, target_fd);
	if (err == 0)
		err = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

	/* Hold back signals until they can be passed on. */
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, &save_mask);
	if (err == 0)
		err = posix_spawn(&pid, "/bin/sh", &actions, &attr, argv, envp);
	if (err == 0)
		cmd->pid = pid;
	sigprocmask(SIG_SETMASK, &save_mask, NULL);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attr);

	if (err != 0)
	{
		release_command(cmd);
		errno = err;
		return NULL;
	}
	return cmd;
}

/*
 * Wait for a command to end, and return its wait status, or -1.
 */
static int
finish_command(ShellCommand *cmd)
{
	pid_t		pid = cmd->pid;
	siginfo_t	info;
	int			status;

	/* Stop signaling the pid before it can be given to someone else. */
	while (waitid(P_PID, pid, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR)
		;
	release_command(cmd);
	return waitpid(pid, &status, 0) == pid ? status : -1;
}

/*
 * Wait until a command ends, or until a signal handler sets *abandon.
 */
static void
await_command(const ShellCommand *cmd, const volatile sig_atomic_t *abandon)
{
	struct pollfd pfd = {.events = POLLIN};
	sigset_t	save_mask;

	pfd.fd = (int) syscall(SYS_pidfd_open, cmd->pid, 0);
	if (pfd.fd < 0)
		return;

	sigprocmask(SIG_BLOCK, &BlockSig, &save_mask);
	while (!*abandon && ppoll(&pfd, 1, NULL, &save_mask) < 0 && errno == EINTR)
		;
	sigprocmask(SIG_SETMASK, &save_mask, NULL);
	close(pfd.fd);
}

static int
thread_system(const char *command, const volatile sig_atomic_t *abandon)
{
	char	  **envp = command_environment();
	ShellCommand *cmd = spawn_command(command, envp, -1, -1);

	free_environment(envp);
	if (cmd == NULL)
		return -1;

	if (abandon)
	{
		await_command(cmd, abandon);
		if (*abandon)
		{
			(void) kill(-cmd->pid, SIGTERM);
			release_command(cmd);
			return W_EXITCODE(0, SIGTERM);
		}
	}
	return finish_command(cmd);
}

static FILE *
thread_popen(const char *command, const char *mode)
{
	/* the ends of a pipe are numbered like stdin and stdout */
	int			ours = (mode[0] == 'r') ? STDIN_FILENO : STDOUT_FILENO;
	int			theirs = 1 - ours;
	char	  **envp = command_environment();
	ShellCommand *cmd = NULL;
	int			fds[2];

	if (pipe2(fds, O_CLOEXEC) == 0)
	{
		FILE	   *stream = fdopen(fds[ours], mode);
		int			save_errno;

		if (stream)
			cmd = spawn_command(command, envp, fds[theirs], theirs);
		save_errno = errno;

		close(fds[theirs]);
		if (cmd)
			cmd->stream = stream;
		else if (stream)
			fclose(stream);
		else
			close(fds[ours]);
		errno = save_errno;
	}
	free_environment(envp);
	return cmd ? cmd->stream : NULL;
}

/*
 * Start a helper for this thread, with a socket as its standard input.  It
 * gets the thread's signals, as any command does.  Returns NULL with errno set
 * on failure.
 */
void *
StartHelperCommand(const char *command, int sock)
{
	char	  **envp = command_environment();
	ShellCommand *cmd = spawn_command(command, envp, sock, STDIN_FILENO);

	free_environment(envp);
	return cmd;
}

/*
 * Kill a helper if it is still running, and reap it.
 */
void
EndHelperCommand(void *helper)
{
	ShellCommand *cmd = helper;

	(void) kill(cmd->pid, SIGKILL);
	(void) finish_command(cmd);
}

#endif							/* USE_THREADED_SERVER */

/*
 * system(), after flushing stdio.
 *
 * A process may exit from a signal handler to get away from a command.  A
 * thread must not, so it can pass a flag for the handler to set.  The command
 * is then sent SIGTERM, and reported to have died of it without a wait.
 */
int
pg_system(const char *command, const volatile sig_atomic_t *abandon)
{
	pg_fflush_all();

#ifdef USE_THREADED_SERVER
	if (IsThreadedServer)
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
	if (IsThreadedServer)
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
	for (int i = 0; i < my_command_range; i++)
	{
		if (pg_atomic_read_u32(&commands[i].owner) == MyProcPid &&
			commands[i].stream == stream)
		{
			bool		flushed = (fclose(stream) == 0);
			int			save_errno = errno;
			int			status = finish_command(&commands[i]);

			/* as in glibc, a lost write is an error unless the command failed */
			if (status != 0 || flushed)
				return status;
			errno = save_errno;
			return -1;
		}
	}
#endif
	return pclose(stream);
}
