/*-------------------------------------------------------------------------
 *
 * test_thread_pam.c
 *	  A PAM module that is not thread-safe.
 *
 * The test also names this library in LD_PRELOAD, to have PAM read its
 * configuration from the directory in TEST_PAM_DIR.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_thread_libs/test_thread_pam.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <signal.h>
#include <unistd.h>

#include <security/pam_appl.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>

PGDLLEXPORT int
pam_start(const char *service_name, const char *user,
		  const struct pam_conv *pam_conversation, pam_handle_t **pamh)
{
	return pam_start_confdir(service_name, user, pam_conversation,
							 getenv("TEST_PAM_DIR"), pamh);
}

/*
 * Accept a user whose password is the user's name, on the first call in a
 * process.  Two passwords make the module misbehave instead.
 */
PGDLLEXPORT int
pam_sm_authenticate(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
	const char *user;
	const char *password;

	if (pam_get_user(pamh, &user, NULL) != PAM_SUCCESS ||
		pam_get_authtok(pamh, PAM_AUTHTOK, &password, NULL) != PAM_SUCCESS)
		return PAM_CONV_ERR;

	if (strcmp(password, "crash") == 0)
		(void) raise(SIGKILL);
	if (strcmp(password, "hang") == 0)
	{
		(void) signal(SIGTERM, SIG_IGN);
		(void) pam_error(pamh, "hanging in process %d", (int) getpid());
		for (;;)
			pause();
	}

	if (getenv("TEST_PAM_USED") || setenv("TEST_PAM_USED", "1", 1) != 0)
		return PAM_AUTH_ERR;
	return strcmp(password, user) == 0 ? PAM_SUCCESS : PAM_AUTH_ERR;
}
