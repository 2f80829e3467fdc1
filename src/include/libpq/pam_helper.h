/*-------------------------------------------------------------------------
 *
 * pam_helper.h
 *	  Calling PAM in a process of its own.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/pam_helper.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PAM_HELPER_H
#define PAM_HELPER_H

#if defined(USE_PAM) && defined(USE_THREADED_SERVER)

#include <security/pam_appl.h>

#define USE_PAM_HELPER 1

/* The only argument of a postgres that is to be a helper */
#define PAM_HELPER_OPTION "--pam-helper"

pg_noreturn extern void PamHelperMain(void);

extern int	pg_pam_start(const char *service, const char *user,
						 const struct pam_conv *conv, pam_handle_t **pamh);
extern int	pg_pam_set_item(pam_handle_t *pamh, int item_type, const void *item);
extern int	pg_pam_authenticate(pam_handle_t *pamh, int flags);
extern int	pg_pam_acct_mgmt(pam_handle_t *pamh, int flags);
extern int	pg_pam_end(pam_handle_t *pamh, int status);

#endif

#endif							/* PAM_HELPER_H */
