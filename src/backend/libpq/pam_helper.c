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

#include "miscadmin.h"
#include "postmaster/helper_process.h"

/* The comments say what a message's value and string are, if it has them. */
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

/* In a backend */
static session_local struct pam_conv conversation;

/* ----------
 * The helper's side
 * ----------
 */

static HelperMessage *
expect_message(PamMessageType type)
{
	HelperMessage *message = ReceiveHelperMessage();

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
		SendHelperMessage(PAM_MSG_PROMPT, prompts[i]->msg_style, prompts[i]->msg);
	SendHelperMessage(PAM_MSG_CONVERSE, 0, NULL);

	result = expect_message(PAM_MSG_RESULT)->value;
	if (result != PAM_SUCCESS)
		return result;

	/* PAM frees these */
	answers = calloc(count, sizeof(struct pam_response));
	if (answers == NULL)
		exit(1);
	for (int i = 0; i < count; i++)
	{
		HelperMessage *answer = expect_message(PAM_MSG_ANSWER);

		answers[i].resp_retcode = answer->value;
		answers[i].resp = strdup(answer->string);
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
	HelperMessage *service;
	HelperMessage *request;
	int			result;

	if (!AttachToBackend())
		exit(1);

	service = expect_message(PAM_MSG_SERVICE);
	request = expect_message(PAM_MSG_START);
	result = pam_start(service->string, request->string, &conv, &pamh);
	SendHelperMessage(PAM_MSG_RESULT, result, NULL);

	while (pamh != NULL && (request = ReceiveHelperMessage()) != NULL)
	{
		switch (request->type)
		{
			case PAM_MSG_SET_ITEM:
				result = pam_set_item(pamh, request->value, request->string);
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
		SendHelperMessage(PAM_MSG_RESULT, result, NULL);
	}
	exit(0);
}

/* ----------
 * The backend's side
 * ----------
 */

static void
converse(int count, const struct pam_message *prompts)
{
	const struct pam_message *pointers[PAM_MAX_NUM_MSG];
	struct pam_response *answers;
	int			result;

	for (int i = 0; i < count; i++)
		pointers[i] = &prompts[i];
	result = conversation.conv(count, pointers, &answers, conversation.appdata_ptr);
	SendHelperMessage(PAM_MSG_RESULT, result, NULL);
	if (result != PAM_SUCCESS)
		return;

	for (int i = 0; i < count; i++)
	{
		SendHelperMessage(PAM_MSG_ANSWER, answers[i].resp_retcode, answers[i].resp);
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
	HelperMessage *message;

	SendHelperMessage(type, value, text);

	while ((message = ReceiveHelperMessage()) != NULL)
	{
		if (message->type == PAM_MSG_RESULT)
			return message->value;

		if (message->type == PAM_MSG_PROMPT && count < PAM_MAX_NUM_MSG)
		{
			prompts[count].msg_style = message->value;
			prompts[count++].msg = message->string;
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
	if (!StartHelperProcess(PAM_HELPER_OPTION))
	{
		ereport(LOG,
				errmsg("could not start PAM helper process: %m"));
		return PAM_SYSTEM_ERR;
	}
	SendHelperMessage(PAM_MSG_SERVICE, 0, service);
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
	StopHelperProcess();
	return result;
}

#endif							/* USE_PAM_HELPER */
