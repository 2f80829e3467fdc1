/*-------------------------------------------------------------------------
 *
 * sentinel.c
 *	  A process whose exit tells outsiders that all sessions have ended.
 *
 * When Patroni stops a primary, it keeps the machine's watchdog armed until no
 * session can commit.  It finds that moment by waiting for those children of
 * the postmaster whose titles are not the titles of auxiliary processes.  Were
 * the server process one of them, a long shutdown checkpoint would reboot the
 * machine.  Were there none, the watchdog would be disarmed too early.
 *
 * So each server process comes with a sentinel, which does nothing but wait
 * for the server to close a pipe once its sessions have ended.  When a
 * shutdown begins, the server takes a title that passes for a checkpointer's.
 * Without a sentinel it keeps its usual title, which errs on the safe side.
 *
 * The sentinel cannot wait to be forked until it is needed.  An observer might
 * list the children before it appears, and read the server's title after.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/sentinel.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/fork_process.h"
#include "postmaster/sentinel.h"
#include "storage/dsm.h"
#include "storage/pg_shmem.h"
#include "utils/ps_status.h"

/* The pipe's write end, or -1 */
static session_local int sentinel_fd = -1;

static void
block_all_signals(sigset_t *old_mask)
{
	sigset_t	all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, old_mask);
}

pg_noreturn static void
sentinel_main(int fd)
{
	char		byte;

	/* A signal to all of the service's processes must not end us early. */
	block_all_signals(NULL);

	/* Hold nothing that would keep the next postmaster from starting. */
	dsm_detach_all();
	PGSharedMemoryDetach();
	(void) dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);

	IsUnderPostmaster = true;
	init_ps_display("sentinel");

	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		;
	_exit(0);
}

/*
 * Start a sentinel for the server process that is forked next.  The server
 * can do without, so a failure is only logged.
 */
void
StartSentinel(void)
{
	int			fds[2];
	pid_t		pid;

	if (pipe2(fds, O_CLOEXEC) != 0)
	{
		ereport(LOG, errmsg("could not create pipe for sentinel process: %m"));
		return;
	}

	pid = fork_process();
	if (pid == 0)
		sentinel_main(fds[0]);
	if (pid < 0)
		ereport(LOG, errmsg("could not fork sentinel process: %m"));

	close(fds[0]);
	sentinel_fd = fds[1];
}

/*
 * Stop counting as a session, if the sentinel is there to do so.
 */
void
DeferToSentinel(void)
{
	struct pollfd pfd = {.fd = sentinel_fd};
	bool		save_update_process_title = update_process_title;
	sigset_t	save_mask;

	/* a pipe with no reader polls as an error */
	if (sentinel_fd < 0 || poll(&pfd, 1, 0) != 0)
		return;

	/* Only children have titles; signal handlers must not take us for one. */
	block_all_signals(&save_mask);
	IsUnderPostmaster = update_process_title = true;
	set_ps_display("stopping: checkpointer pending");
	IsUnderPostmaster = false;
	update_process_title = save_update_process_title;
	sigprocmask(SIG_SETMASK, &save_mask, NULL);
}

/*
 * Let go of the sentinel.  It exits when both the supervisor and the server
 * process have done so, or died.
 */
void
ReleaseSentinel(void)
{
	if (sentinel_fd >= 0)
		close(sentinel_fd);
	sentinel_fd = -1;
}

#endif							/* USE_THREADED_SERVER */
