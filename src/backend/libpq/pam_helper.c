/*-------------------------------------------------------------------------
 *
 * pam_helper.c
 *	  Calling PAM in a process of its own.
 *
 * PAM's modules are written for programs such as login.  They keep state in
 * static variables, change signal actions and fork, and may take as long as
 * they like.  A thread therefore starts another postgres for each login, and
 * has that helper make the calls.
 *
 * The pg_pam_ functions stand in for PAM's, for one transaction per backend.
 * Each sends a request and waits for PAM_MSG_RESULT.  Meanwhile the helper may
 * want a conversation: it sends each prompt and then PAM_MSG_CONVERSE, and
 * gets PAM_MSG_RESULT and, if that is success, an answer to each prompt.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/pam_helper.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq/pam_helper.h"

#ifdef USE_PAM_HELPER

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "postmaster/shell_command.h"
#include "storage/latch.h"

/* The comments say what a message's value and text are, if it has them. */
typedef enum PamMessageType
{
	PAM_MSG_SERVICE,			/* -, service for PAM_MSG_START */
	PAM_MSG_START,				/* -, user */
	PAM_MSG_SET_ITEM,			/* item type, item */
	PAM_MSG_AUTHENTICATE,		/* flags */
	PAM_MSG_ACCT_MGMT,			/* flags */
	PAM_MSG_END,				/* status */
	PAM_MSG_PROMPT,				/* style, prompt */
	PAM_MSG_CONVERSE,
	PAM_MSG_ANSWER,				/* return code, response */
	PAM_MSG_RESULT,				/* PAM's return value */
} PamMessageType;

/* One packet on the socket */
typedef struct PamMessage
{
	PamMessageType type;
	int			value;
	char text[	FLEXIBLE_ARRAY_MEMBER];
} PamMessage;

/* The socket, at either end */
static session_local int channel = -1;

/* In a backend */
static session_local void *helper;
static session_local struct pam_conv conversation;

/*
 * Send a message.  A failure will show when the reply is due.  Each side reads
 * whenever the other may write, so this does not block for long.
 */
static void
send_message(PamMessageType type, int value, const char *text)
{
	PamMessage	header = {type, value};
	struct iovec parts[2];
	struct msghdr packet = {.msg_iov = parts,.msg_iovlen = 2};

	parts[0].iov_base = &header;
	parts[0].iov_len = offsetof(PamMessage, text);
	parts[1].iov_base = unconstify(char *, text);
	parts[1].iov_len = text ? strlen(text) : 0;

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
static PamMessage *
receive_message(void)
{
	int			flags = MSG_PEEK | MSG_TRUNC | (helper ? MSG_DONTWAIT : 0);
	PamMessage *message;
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
	if (size < offsetof(PamMessage, text))
		return NULL;

	message = palloc0(size + 1);
	return recv(channel, message, size, 0) == size ? message : NULL;
}

/* ----------
 * The helper's side
 * ----------
 */

static PamMessage *
expect_message(PamMessageType type)
{
	PamMessage *message = receive_message();

	if (message == NULL || message->type != type)
		exit(1);
	return message;
}

static int
relay_conversation(int count, const struct pam_message **prompts,
				   struct pam_response **responses, void *arg)
{
	struct pam_response *answers;
	int			result;

	*responses = NULL;
	if (count <= 0 || count > PAM_MAX_NUM_MSG)
		return PAM_CONV_ERR;

	for (int i = 0; i < count; i++)
		send_message(PAM_MSG_PROMPT, prompts[i]->msg_style, prompts[i]->msg);
	send_message(PAM_MSG_CONVERSE, 0, NULL);

	result = expect_message(PAM_MSG_RESULT)->value;
	if (result != PAM_SUCCESS)
		return result;

	/* PAM frees these */
	answers = calloc(count, sizeof(struct pam_response));
	if (answers == NULL)
		exit(1);
	for (int i = 0; i < count; i++)
	{
		PamMessage *answer = expect_message(PAM_MSG_ANSWER);

		answers[i].resp_retcode = answer->value;
		answers[i].resp = strdup(answer->text);
		if (answers[i].resp == NULL)
			exit(1);
	}
	*responses = answers;
	return PAM_SUCCESS;
}

/*
 * Serve one transaction for the backend at the other end of standard input.
 */
void
PamHelperMain(void)
{
	const struct pam_conv conv = {relay_conversation, NULL};
	pam_handle_t *pamh = NULL;
	PamMessage *service;
	PamMessage *request;
	int			result;

	/* Keep the socket from modules, and from the programs that they run. */
	channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (channel < 0 || freopen(DEVNULL, "r", stdin) == NULL)
		exit(1);

	service = expect_message(PAM_MSG_SERVICE);
	request = expect_message(PAM_MSG_START);
	result = pam_start(service->text, request->text, &conv, &pamh);
	send_message(PAM_MSG_RESULT, result, NULL);

	while (pamh != NULL && (request = receive_message()) != NULL)
	{
		switch (request->type)
		{
			case PAM_MSG_SET_ITEM:
				result = pam_set_item(pamh, request->value, request->text);
				break;
			case PAM_MSG_AUTHENTICATE:
				result = pam_authenticate(pamh, request->value);
				break;
			case PAM_MSG_ACCT_MGMT:
				result = pam_acct_mgmt(pamh, request->value);
				break;
			case PAM_MSG_END:
				result = pam_end(pamh, request->value);
				pamh = NULL;
				break;
			default:
				exit(1);
		}
		send_message(PAM_MSG_RESULT, result, NULL);
	}
	exit(0);
}

/* ----------
 * The backend's side
 * ----------
 */

static void
stop_helper(void *arg)
{
	if (helper)
		EndHelperCommand(helper);
	if (channel >= 0)
		close(channel);
	helper = NULL;
	channel = -1;
}

/*
 * Returns false with errno set on failure.
 */
static bool
start_helper(void)
{
	StringInfoData command;
	int			sockets[2];
	int			save_errno;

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
	appendStringInfoString(&command, "' " PAM_HELPER_OPTION);

	/* Only a login that succeeds calls pg_pam_end(). */
	on_thread_exit(stop_helper, NULL);

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
		return false;
	channel = sockets[0];
	helper = StartHelperCommand(command.data, sockets[1]);
	save_errno = errno;
	close(sockets[1]);
	errno = save_errno;
	return helper != NULL;
}

static void
converse(int count, const struct pam_message *prompts)
{
	const struct pam_message *pointers[PAM_MAX_NUM_MSG];
	struct pam_response *answers;
	int			result;

	for (int i = 0; i < count; i++)
		pointers[i] = &prompts[i];
	result = conversation.conv(count, pointers, &answers, conversation.appdata_ptr);
	send_message(PAM_MSG_RESULT, result, NULL);
	if (result != PAM_SUCCESS)
		return;

	for (int i = 0; i < count; i++)
	{
		send_message(PAM_MSG_ANSWER, answers[i].resp_retcode, answers[i].resp);
		free(answers[i].resp);
	}
	free(answers);
}

/*
 * Have the helper call a function of PAM, and return the result.
 */
static int
call_helper(PamMessageType type, int value, const char *text)
{
	struct pam_message prompts[PAM_MAX_NUM_MSG];
	int			count = 0;
	PamMessage *message;

	send_message(type, value, text);

	while ((message = receive_message()) != NULL)
	{
		if (message->type == PAM_MSG_RESULT)
			return message->value;

		if (message->type == PAM_MSG_PROMPT && count < PAM_MAX_NUM_MSG)
		{
			prompts[count].msg_style = message->value;
			prompts[count++].msg = message->text;
		}
		else if (message->type == PAM_MSG_CONVERSE)
		{
			converse(count, prompts);
			count = 0;
		}
		else
			break;
	}

	/* The signal that ended the helper may have been ours. */
	CHECK_FOR_INTERRUPTS();
	ereport(LOG,
			errmsg("PAM helper process exited unexpectedly"));
	return PAM_SYSTEM_ERR;
}

/*
 * In a thread the handle is NULL, which pam_strerror() accepts.
 */
int
pg_pam_start(const char *service, const char *user,
			 const struct pam_conv *conv, pam_handle_t **pamh)
{
	if (!IsThreadedServer)
		return pam_start(service, user, conv, pamh);

	*pamh = NULL;
	conversation = *conv;
	if (!start_helper())
	{
		ereport(LOG,
				errmsg("could not start PAM helper process: %m"));
		return PAM_SYSTEM_ERR;
	}
	send_message(PAM_MSG_SERVICE, 0, service);
	return call_helper(PAM_MSG_START, 0, user);
}

/*
 * The item must be a string, or PAM_CONV.
 */
int
pg_pam_set_item(pam_handle_t *pamh, int item_type, const void *item)
{
	if (!IsThreadedServer)
		return pam_set_item(pamh, item_type, item);

	if (item_type == PAM_CONV)
	{
		conversation = *(const struct pam_conv *) item;
		return PAM_SUCCESS;
	}
	return call_helper(PAM_MSG_SET_ITEM, item_type, item);
}

int
pg_pam_authenticate(pam_handle_t *pamh, int flags)
{
	if (!IsThreadedServer)
		return pam_authenticate(pamh, flags);
	return call_helper(PAM_MSG_AUTHENTICATE, flags, NULL);
}

int
pg_pam_acct_mgmt(pam_handle_t *pamh, int flags)
{
	if (!IsThreadedServer)
		return pam_acct_mgmt(pamh, flags);
	return call_helper(PAM_MSG_ACCT_MGMT, flags, NULL);
}

int
pg_pam_end(pam_handle_t *pamh, int status)
{
	int			result;

	if (!IsThreadedServer)
		return pam_end(pamh, status);

	result = call_helper(PAM_MSG_END, status, NULL);
	stop_helper(NULL);
	return result;
}

#endif							/* USE_PAM_HELPER */
