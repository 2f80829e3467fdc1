/*-------------------------------------------------------------------------
 *
 * ldap_helper.c
 *	  Calling OpenLDAP in a process of its own.
 *
 * OpenLDAP reads ldap.conf, and the certificates that it names, once in the
 * life of a process, and has no call to read them again.  A backend process
 * thus sees the files as they are at its login.  To do the same, a thread has a
 * new helper process make its calls.
 *
 * The pg_ldap_ functions stand in for OpenLDAP's, as far as CheckLDAPAuth() uses
 * them.  In a thread the connection and the entries found stay in the helper, and
 * their handles are NULL.  Strings are to be freed with ldap_memfree() as usual.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/ldap_helper.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq/ldap_helper.h"

#ifdef USE_LDAP_HELPER

#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/helper_process.h"

/*
 * Each request is answered by LDAP_MSG_RESULT, which LDAP_MSG_DIAGNOSTIC may
 * precede.  The comments say what a message's value and string are.
 */
typedef enum LdapMessageType
{
	LDAP_MSG_FIND_HOSTS,		/* -, domain; the result has the hosts */
	LDAP_MSG_INITIALIZE,		/* -, URIs */
	LDAP_MSG_SET_VERSION,		/* protocol version */
	LDAP_MSG_START_TLS,
	LDAP_MSG_BIND,				/* -, password; after LDAP_MSG_DN */
	LDAP_MSG_SEARCH,			/* scope, filter; after LDAP_MSG_DN */
	LDAP_MSG_COUNT,
	LDAP_MSG_FIRST_DN,			/* the result has the DN */
	LDAP_MSG_UNBIND,

	LDAP_MSG_DN,				/* -, DN for the next request */
	LDAP_MSG_DIAGNOSTIC,		/* -, the connection's diagnostic message */
	LDAP_MSG_RESULT,			/* OpenLDAP's return value, any string */
} LdapMessageType;

/* In a backend: the last request's result and diagnostic message, if any */
static session_local int last_result;
static session_local const char *last_diagnostic;

/*
 * Serve one login for the backend at the other end of standard input.
 */
void
LdapHelperMain(void)
{
	char	   *attributes[] = {LDAP_NO_ATTRS, NULL};
	LDAP	   *ldap = NULL;
	LDAPMessage *entries = NULL;
	const char *dn = NULL;
	HelperMessage *request;

	if (!AttachToBackend())
		exit(1);

	/* A directory that hangs up is an error to report. */
	pqsignal(SIGPIPE, SIG_IGN);

	/* Nothing is freed, since the process is about to end. */
	while ((request = ReceiveHelperMessage()) != NULL)
	{
		int			result = LDAP_SUCCESS;
		char	   *answer = NULL;
		char	   *diagnostic = NULL;

		switch (request->type)
		{
			case LDAP_MSG_DN:
				dn = request->string;
				continue;
			case LDAP_MSG_FIND_HOSTS:
				result = ldap_domain2hostlist(request->string, &answer);
				break;
			case LDAP_MSG_INITIALIZE:
				result = ldap_initialize(&ldap, request->string);
				break;
			case LDAP_MSG_SET_VERSION:
				result = ldap_set_option(ldap, LDAP_OPT_PROTOCOL_VERSION, &request->value);
				break;
			case LDAP_MSG_START_TLS:
				result = ldap_start_tls_s(ldap, NULL, NULL);
				break;
			case LDAP_MSG_BIND:
				result = ldap_simple_bind_s(ldap, dn, request->string);
				break;
			case LDAP_MSG_SEARCH:
				result = ldap_search_s(ldap, dn, request->value, request->string,
									   attributes, 0, &entries);
				break;
			case LDAP_MSG_COUNT:
				result = ldap_count_entries(ldap, entries);
				break;
			case LDAP_MSG_FIRST_DN:
				answer = ldap_get_dn(ldap, ldap_first_entry(ldap, entries));
				if (answer == NULL)
					(void) ldap_get_option(ldap, LDAP_OPT_ERROR_NUMBER, &result);
				if (answer == NULL && result == LDAP_SUCCESS)
					result = LDAP_LOCAL_ERROR;
				break;
			case LDAP_MSG_UNBIND:
				result = ldap_unbind(ldap);
				ldap = NULL;
				break;
			default:
				exit(1);
		}

		if (ldap != NULL &&
			ldap_get_option(ldap, LDAP_OPT_DIAGNOSTIC_MESSAGE, &diagnostic) == LDAP_SUCCESS &&
			diagnostic != NULL)
			SendHelperMessage(LDAP_MSG_DIAGNOSTIC, 0, diagnostic);
		SendHelperMessage(LDAP_MSG_RESULT, result, answer);
	}

	/* A sanitizer would take what we have not freed for a leak. */
	_exit(0);
}

/*
 * Start the helper unless we have.  Returns false, after logging why, on failure.
 */
static bool
start_helper(void)
{
	if (HelperProcessIsRunning() || StartHelperProcess(LDAP_HELPER_OPTION))
		return true;
	ereport(LOG,
			errmsg("could not start LDAP helper process: %m"));
	return false;
}

/*
 * Make a request and return its result, which is LDAP_LOCAL_ERROR if the helper
 * is gone.  On success, stores the result's string unless "answer" is NULL.
 */
static int
call_helper(LdapMessageType type, int value, const char *string, char **answer)
{
	HelperMessage *reply;

	last_result = LDAP_LOCAL_ERROR;
	last_diagnostic = NULL;
	if (!HelperProcessIsRunning())
		return last_result;

	SendHelperMessage(type, value, string);
	while ((reply = ReceiveHelperMessage()) != NULL && reply->type == LDAP_MSG_DIAGNOSTIC)
		last_diagnostic = reply->string;

	if (reply == NULL || reply->type != LDAP_MSG_RESULT)
	{
		/* The signal that ended the helper may have been ours. */
		CHECK_FOR_INTERRUPTS();
		ereport(LOG,
				errmsg("LDAP helper process exited unexpectedly"));
		StopHelperProcess();
		return last_result;
	}

	last_result = reply->value;
	if (answer != NULL && last_result == LDAP_SUCCESS &&
		(*answer = ldap_strdup(reply->string)) == NULL)
		last_result = LDAP_NO_MEMORY;
	return last_result;
}

/*
 * OpenLDAP holds a lock while it waits for DNS, so this too is for the helper.
 */
int
pg_ldap_domain2hostlist(const char *domain, char **hostlist)
{
	if (!IsThreadedServer)
		return ldap_domain2hostlist(domain, hostlist);
	return start_helper() ? call_helper(LDAP_MSG_FIND_HOSTS, 0, domain, hostlist) : LDAP_LOCAL_ERROR;
}

/*
 * A backend can have one connection.
 */
int
pg_ldap_initialize(LDAP **ldap, const char *uris)
{
	if (!IsThreadedServer)
		return ldap_initialize(ldap, uris);

	*ldap = NULL;
	return start_helper() ? call_helper(LDAP_MSG_INITIALIZE, 0, uris, NULL) : LDAP_LOCAL_ERROR;
}

/*
 * The option must be LDAP_OPT_PROTOCOL_VERSION.
 */
int
pg_ldap_set_option(LDAP *ldap, int option, const int *value)
{
	Assert(option == LDAP_OPT_PROTOCOL_VERSION);
	if (!IsThreadedServer)
		return ldap_set_option(ldap, option, value);
	return call_helper(LDAP_MSG_SET_VERSION, *value, NULL, NULL);
}

/*
 * The option must be LDAP_OPT_ERROR_NUMBER or LDAP_OPT_DIAGNOSTIC_MESSAGE.  This
 * does not wait, so it can be called within ereport().
 */
int
pg_ldap_get_option(LDAP *ldap, int option, void *value)
{
	Assert(option == LDAP_OPT_ERROR_NUMBER || option == LDAP_OPT_DIAGNOSTIC_MESSAGE);
	if (!IsThreadedServer)
		return ldap_get_option(ldap, option, value);

	if (option == LDAP_OPT_ERROR_NUMBER)
		*(int *) value = last_result;
	else
		*(char **) value = last_diagnostic ? ldap_strdup(last_diagnostic) : NULL;
	return LDAP_SUCCESS;
}

/*
 * There must be no controls.
 */
int
pg_ldap_start_tls_s(LDAP *ldap, LDAPControl **server_controls, LDAPControl **client_controls)
{
	Assert(server_controls == NULL && client_controls == NULL);
	if (!IsThreadedServer)
		return ldap_start_tls_s(ldap, server_controls, client_controls);
	return call_helper(LDAP_MSG_START_TLS, 0, NULL, NULL);
}

/*
 * Neither string may be NULL.
 */
int
pg_ldap_simple_bind_s(LDAP *ldap, const char *dn, const char *password)
{
	Assert(dn != NULL && password != NULL);
	if (!IsThreadedServer)
		return ldap_simple_bind_s(ldap, dn, password);

	SendHelperMessage(LDAP_MSG_DN, 0, dn);
	return call_helper(LDAP_MSG_BIND, 0, password, NULL);
}

/*
 * The search must ask for no attributes.  ldap_msgfree() accepts the NULL that a
 * thread gets for its entries.
 */
int
pg_ldap_search_s(LDAP *ldap, const char *base, int scope, const char *filter,
				 char **attributes, int names_only, LDAPMessage **entries)
{
	Assert(strcmp(attributes[0], LDAP_NO_ATTRS) == 0 && !names_only);
	if (!IsThreadedServer)
		return ldap_search_s(ldap, base, scope, filter, attributes, names_only, entries);

	*entries = NULL;
	SendHelperMessage(LDAP_MSG_DN, 0, base);
	return call_helper(LDAP_MSG_SEARCH, scope, filter, NULL);
}

/*
 * The entries must be those of the last search.  Failure gives a negative count.
 */
int
pg_ldap_count_entries(LDAP *ldap, LDAPMessage *entries)
{
	StaticAssertStmt(LDAP_LOCAL_ERROR < 0, "an error must not pass for a count");

	if (!IsThreadedServer)
		return ldap_count_entries(ldap, entries);
	return call_helper(LDAP_MSG_COUNT, 0, NULL, NULL);
}

/*
 * The result is good only for pg_ldap_get_dn().
 */
LDAPMessage *
pg_ldap_first_entry(LDAP *ldap, LDAPMessage *entries)
{
	return IsThreadedServer ? NULL : ldap_first_entry(ldap, entries);
}

/*
 * The entry must be the first of the last search, which must have found one.
 */
char *
pg_ldap_get_dn(LDAP *ldap, LDAPMessage *entry)
{
	char	   *dn = NULL;

	if (!IsThreadedServer)
		return ldap_get_dn(ldap, entry);
	(void) call_helper(LDAP_MSG_FIRST_DN, 0, NULL, &dn);
	return dn;
}

/*
 * Close the connection, and end the helper.
 */
int
pg_ldap_unbind(LDAP *ldap)
{
	int			result;

	if (!IsThreadedServer)
		return ldap_unbind(ldap);

	result = call_helper(LDAP_MSG_UNBIND, 0, NULL, NULL);
	StopHelperProcess();
	return result;
}

#endif							/* USE_LDAP_HELPER */
