/*-------------------------------------------------------------------------
 *
 * be-secure-crl.c
 *	  Reading ssl_crl_dir anew for each connection.
 *
 * OpenSSL adds the lists that it finds in the directory to the context's
 * certificate store, and does not read those files again.  A forked backend
 * starts with none of them, so a revocation takes effect without a reload.
 * Threads share the context, and so each connection gets a store of its own.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/be-secure-crl.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <openssl/ssl.h>

#include "libpq/be-secure-crl.h"

/* Where a context keeps the name of its directory */
static static_singleton int directory_index = -1;

static void
free_directory(void *context, void *directory, CRYPTO_EX_DATA * data,
			   int index, long argl, void *argp)
{
	OPENSSL_free(directory);
}

/*
 * Record the directory of a new context.  The setting may later differ, since
 * a context stays in use if a reload fails to make another.
 */
bool
be_tls_set_crl_dir(SSL_CTX *context, const char *directory)
{
	char	   *copy;

	if (directory_index < 0)
		directory_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_directory);
	if (directory_index < 0)
		return false;
	if (directory[0] == '\0')
		return true;

	copy = OPENSSL_strdup(directory);
	if (copy != NULL && SSL_CTX_set_ex_data(context, directory_index, copy) == 1)
		return true;
	OPENSSL_free(copy);
	return false;
}

static bool
copy_store(X509_STORE *to, X509_STORE *from)
{
	const		STACK_OF(X509_OBJECT) * objects = X509_STORE_get0_objects(from);

	for (int i = 0; i < sk_X509_OBJECT_num(objects); i++)
	{
		X509_OBJECT *object = sk_X509_OBJECT_value(objects, i);

		if (X509_OBJECT_get_type(object) == X509_LU_X509 ?
			X509_STORE_add_cert(to, X509_OBJECT_get0_X509(object)) != 1 :
			X509_STORE_add_crl(to, X509_OBJECT_get0_X509_CRL(object)) != 1)
			return false;
	}
	return X509_STORE_set1_param(to, X509_STORE_get0_param(from)) == 1;
}

/*
 * If the connection's context has a directory, give the connection a copy of
 * the context's store, which then never changes.
 */
bool
be_tls_use_own_store(SSL *ssl)
{
	SSL_CTX    *context = SSL_get_SSL_CTX(ssl);
	const char *directory = SSL_CTX_get_ex_data(context, directory_index);
	X509_STORE *store;
	bool		ok;

	if (directory == NULL)
		return true;

	/* Building our own chain of certificates looks in the directory too. */
	store = X509_STORE_new();
	ok = (store != NULL &&
		  copy_store(store, SSL_CTX_get_cert_store(context)) &&
		  X509_STORE_load_locations(store, NULL, directory) == 1 &&
		  SSL_set1_verify_cert_store(ssl, store) == 1 &&
		  SSL_set1_chain_cert_store(ssl, store) == 1);
	X509_STORE_free(store);
	return ok;
}
