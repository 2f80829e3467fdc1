/*-------------------------------------------------------------------------
 *
 * helper_process.c
 *	  Having another process call a library for a thread.
 *
 * The helper is another postgres, started with an option that says what it is
 * to do.  Its standard input is a socket to the backend, and it gets the signals
 * of the backend's thread, as a shell command does.  A thread has one at a time.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/helper_process.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "postmaster/helper_process.h"
#include "postmaster/shell_command.h"
#include "storage/latch.h"

/* The socket, at either end */
static session_local int channel = -1;

/* In a backend */
static session_local void *helper;
static session_local bool stops_at_exit;

static void
stop_at_exit(void *arg)
{
	StopHelperProcess();
}

/*
 * Start a helper, which ends with this thread at the latest.  Returns false
 * with errno set on failure.
 */
bool
StartHelperProcess(const char *option)
{
	StringInfoData command;
	int			sockets[2];

	Assert(helper == NULL);

	initStringInfo(&command);
	appendStringInfoString(&command, "exec '");
	for (const char *c = my_exec_path; *c; c++)
	{
		if (*c == '\'')
			appendStringInfoString(&command, "'\\''");
		else
			appendStringInfoChar(&command, *c);
	}
	appendStringInfo(&command, "' %s", option);

	if (!stops_at_exit)
		on_thread_exit(stop_at_exit, NULL);
	stops_at_exit = true;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
		return false;
	channel = sockets[0];

	PG_TRY();
	{
		helper = StartHelperCommand(command.data, sockets[1]);
	}
	PG_FINALLY();
	{
		int			save_errno = errno;

		close(sockets[1]);
		if (helper == NULL)
			StopHelperProcess();
		errno = save_errno;
	}
	PG_END_TRY();
	return helper != NULL;
}

/*
 * Has a helper been started, and not yet stopped?
 */
bool
HelperProcessIsRunning(void)
{
	return helper != NULL;
}

/*
 * Kill and reap the helper, if there is one.
 */
void
StopHelperProcess(void)
{
	if (helper)
		EndHelperCommand(helper);
	if (channel >= 0)
		close(channel);
	helper = NULL;
	channel = -1;
}

/*
 * In a helper, take the socket from standard input, out of the way of libraries
 * and of the programs that they run.  Returns false on failure.
 */
bool
AttachToBackend(void)
{
	channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return channel >= 0 && freopen(DEVNULL, "r", stdin) != NULL;
}

/*
 * Send a message, with an empty string for NULL.  A failure will show when the
 * reply is due.  Each side must read whenever the other may write.
 */
void
SendHelperMessage(int type, int value, const char *string)
{
	HelperMessage header = {type, value};
	struct iovec parts[2];
	struct msghdr packet = {.msg_iov = parts,.msg_iovlen = 2};

	parts[0].iov_base = &header;
	parts[0].iov_len = offsetof(HelperMessage, string);
	parts[1].iov_base = unconstify(char *, string);
	parts[1].iov_len = string ? strlen(string) : 0;

	while (sendmsg(channel, &packet, MSG_NOSIGNAL) < 0)
	{
		if (errno != EINTR)
		{
			(void) shutdown(channel, SHUT_RDWR);
			break;
		}
	}
}

/*
 * Wait for a message, and return it palloc'd, or NULL if the peer is gone.  A
 * backend serves interrupts meanwhile.
 */
HelperMessage *
ReceiveHelperMessage(void)
{
	int			flags = MSG_PEEK | MSG_TRUNC | (helper ? MSG_DONTWAIT : 0);
	HelperMessage *message;
	ssize_t		size;

	while ((size = recv(channel, NULL, 0, flags)) < 0)
	{
		if (errno == EAGAIN && helper)
		{
			(void) WaitLatchOrSocket(MyLatch,
									 WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
									 channel, -1, 0);
			ResetLatch(MyLatch);
			CHECK_FOR_INTERRUPTS();
		}
		else if (errno != EINTR)
			return NULL;
	}
	if (size < offsetof(HelperMessage, string))
		return NULL;

	message = palloc0(size + 1);
	return recv(channel, message, size, 0) == size ? message : NULL;
}

#endif							/* USE_THREADED_SERVER */
