/*-------------------------------------------------------------------------
 *
 * ldap_helper.h
 *	  Calling OpenLDAP in a process of its own.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/ldap_helper.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LDAP_HELPER_H
#define LDAP_HELPER_H

#if defined(USE_LDAP) && defined(HAVE_LDAP_INITIALIZE) && defined(USE_THREADED_SERVER)

#define LDAP_DEPRECATED 1
#include <ldap.h>

#define USE_LDAP_HELPER 1

/* The only argument of a postgres that is to be a helper */
#define LDAP_HELPER_OPTION "--ldap-helper"

pg_noreturn extern void LdapHelperMain(void);

extern int	pg_ldap_domain2hostlist(const char *domain, char **hostlist);
extern int	pg_ldap_initialize(LDAP **ldap, const char *uris);
extern int	pg_ldap_set_option(LDAP *ldap, int option, const int *value);
extern int	pg_ldap_get_option(LDAP *ldap, int option, void *value);
extern int	pg_ldap_start_tls_s(LDAP *ldap, LDAPControl **server_controls,
								LDAPControl **client_controls);
extern int	pg_ldap_simple_bind_s(LDAP *ldap, const char *dn, const char *password);
extern int	pg_ldap_search_s(LDAP *ldap, const char *base, int scope, const char *filter,
							 char **attributes, int names_only, LDAPMessage **entries);
extern int	pg_ldap_count_entries(LDAP *ldap, LDAPMessage *entries);
extern LDAPMessage *pg_ldap_first_entry(LDAP *ldap, LDAPMessage *entries);
extern char *pg_ldap_get_dn(LDAP *ldap, LDAPMessage *entry);
extern int	pg_ldap_unbind(LDAP *ldap);

#endif

#endif							/* LDAP_HELPER_H */
