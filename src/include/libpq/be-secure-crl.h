/*-------------------------------------------------------------------------
 *
 * be-secure-crl.h
 *	  Reading ssl_crl_dir anew for each connection.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/be-secure-crl.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BE_SECURE_CRL_H
#define BE_SECURE_CRL_H

#ifdef USE_OPENSSL
#include <openssl/ssl.h>

extern bool be_tls_set_crl_dir(SSL_CTX *context, const char *directory);
extern bool be_tls_use_own_store(SSL *ssl);
#endif

#endif							/* BE_SECURE_CRL_H */
