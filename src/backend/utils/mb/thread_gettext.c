/*-------------------------------------------------------------------------
 *
 * thread_gettext.c
 *	  Translated messages in each thread's own encoding.
 *
 * gettext takes the language from the thread's locale, but the encoding is in
 * effect process-wide.  bind_textdomain_codeset() sets it for all threads, and
 * without that call glibc still caches a translation in the encoding of the
 * first thread to ask for it.
 *
 * So a threaded server binds each domain to UTF-8, and converts the results.
 * Messages also come from libpq and other libraries, which is why this file
 * defines the C library's functions rather than wrappers for us to call.  In
 * any other process they only pass the call on.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mb/thread_gettext.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/thread_gettext.h"

#if defined(ENABLE_NLS) && defined(USE_THREADED_SERVER)

#include <dlfcn.h>
#include <iconv.h>
#include <langinfo.h>
#include <netdb.h>
#include <search.h>

#include "common/string.h"
#include "miscadmin.h"
#include "utils/process_once.h"

#undef gettext
#undef dgettext
#undef ngettext
#undef dngettext
#undef strerror_r

#define UTF8_CODESET "UTF-8"

/* The definitions that ours hide, set by find_libc_functions() */
static pg_global ProcessOnce libc_once = PROCESS_ONCE_INIT;
static pg_global char *(*libc_dcgettext) (const char *, const char *, int);
static pg_global char *(*libc_dcngettext) (const char *, const char *, const char *,
										   unsigned long, int);
static pg_global char *(*libc_strerror_r) (int, char *, size_t);
static pg_global char *(*libc_strsignal) (int);
static pg_global const char *(*libc_gai_strerror) (int);

typedef struct ConvertedMessage
{
	const char *codeset;
	const char *utf8;
	const char *converted;
} ConvertedMessage;

/*
 * A tsearch() tree of those.  Callers of gettext() may keep its result, so
 * entries are never freed; the size of the catalogs limits their number.
 */
static pg_global void *converted_messages;
static pg_global pthread_mutex_t converted_lock = PTHREAD_MUTEX_INITIALIZER;

/* NULL stands for the codeset of the thread's locale. */
static session_local const char *message_codeset;

/* The domain that this thread bound last, since binding takes a global lock */
static session_local char bound_domain[64];

static void
find_libc_functions(void)
{
	libc_dcgettext = dlsym(RTLD_NEXT, "dcgettext");
	libc_dcngettext = dlsym(RTLD_NEXT, "dcngettext");
	libc_strerror_r = dlsym(RTLD_NEXT, "strerror_r");
	libc_strsignal = dlsym(RTLD_NEXT, "strsignal");
	libc_gai_strerror = dlsym(RTLD_NEXT, "gai_strerror");
}

static int
compare_messages(const void *a, const void *b)
{
	const ConvertedMessage *left = a;
	const ConvertedMessage *right = b;
	int			result = strcmp(left->codeset, right->codeset);

	return result != 0 ? result : strcmp(left->utf8, right->utf8);
}

/*
 * Convert a message as gettext would have.  Returns a malloc'd entry that
 * holds its own strings, or NULL.
 */
static ConvertedMessage *
convert_message(const ConvertedMessage *key)
{
	size_t		in_left = strlen(key->utf8) + 1;
	size_t		out_left = 4 * in_left; /* allows for transliteration */
	char	   *in = unconstify(char *, key->utf8);
	char		target[64];
	iconv_t		converter;
	ConvertedMessage *entry;

	snprintf(target, sizeof(target), "%s//TRANSLIT", key->codeset);
	converter = iconv_open(target, UTF8_CODESET);
	if ((intptr_t) converter == -1)
		return NULL;

	entry = malloc(sizeof(ConvertedMessage) + strlen(key->codeset) + 1 + in_left + out_left);
	if (entry)
	{
		char	   *out = (char *) (entry + 1);

		entry->codeset = out;
		out = stpcpy(out, key->codeset) + 1;
		entry->utf8 = out;
		out = stpcpy(out, key->utf8) + 1;
		entry->converted = out;
		if (iconv(converter, &in, &in_left, &out, &out_left) == (size_t) -1)
		{
			free(entry);
			entry = NULL;
		}
	}
	iconv_close(converter);
	return entry;
}

/*
 * Return a UTF-8 string in this thread's codeset, or failing that the fallback.
 * This is part of error reporting, so it must neither report nor change errno.
 */
static char *
recode(const char *utf8, const char *fallback)
{
	ConvertedMessage key = {.utf8 = utf8};
	ConvertedMessage *entry;
	ConvertedMessage **node;
	int			save_errno = errno;

	if (!IsThreadedServer || pg_is_ascii(utf8))
		return unconstify(char *, utf8);

	key.codeset = message_codeset ? message_codeset : nl_langinfo(CODESET);
	if (strcmp(key.codeset, UTF8_CODESET) == 0)
		return unconstify(char *, utf8);

	pthread_mutex_lock(&converted_lock);
	node = tfind(&key, &converted_messages, compare_messages);
	entry = node ? *node : convert_message(&key);
	if (entry && !node && !tsearch(entry, &converted_messages, compare_messages))
	{
		free(entry);
		entry = NULL;
	}
	pthread_mutex_unlock(&converted_lock);

	errno = save_errno;
	return unconstify(char *, entry ? entry->converted : fallback);
}

/*
 * Make sure that a domain is bound to UTF-8.  Returns false if out of memory.
 */
static bool
bind_to_utf8(const char *domain)
{
	int			save_errno = errno;

	if (strcmp(domain, bound_domain) == 0)
		return true;
	if (bind_textdomain_codeset(domain, UTF8_CODESET) == NULL)
	{
		errno = save_errno;
		return false;
	}
	strlcpy(bound_domain, domain, sizeof(bound_domain));
	return true;
}

static char *
look_up(const char *domain, const char *singular, const char *plural,
		unsigned long n, int category)
{
	if (plural)
		return libc_dcngettext(domain, singular, plural, n, category);
	return libc_dcgettext(domain, singular, category);
}

static char *
translate(const char *domain, const char *singular, const char *plural,
		  unsigned long n, int category)
{
	const char *original = (plural && n != 1) ? plural : singular;
	char	   *result;

	CallOncePerProcess(&libc_once, find_libc_functions);
	result = look_up(domain, singular, plural, n, category);
	if (!IsThreadedServer || result == original)
		return result;

	/* There is a translation, but we can't tell in what encoding we got it. */
	if (!bind_to_utf8(domain ? domain : PG_TEXTDOMAIN("postgres")))
		return unconstify(char *, original);
	return recode(look_up(domain, singular, plural, n, category), original);
}

char *
gettext(const char *msgid)
{
	return translate(NULL, msgid, NULL, 0, LC_MESSAGES);
}

char *
dgettext(const char *domainname, const char *msgid)
{
	return translate(domainname, msgid, NULL, 0, LC_MESSAGES);
}

char *
dcgettext(const char *domainname, const char *msgid, int category)
{
	return translate(domainname, msgid, NULL, 0, category);
}

char *
ngettext(const char *msgid1, const char *msgid2, unsigned long n)
{
	return translate(NULL, msgid1, msgid2, n, LC_MESSAGES);
}

char *
dngettext(const char *domainname, const char *msgid1, const char *msgid2,
		  unsigned long n)
{
	return translate(domainname, msgid1, msgid2, n, LC_MESSAGES);
}

char *
dcngettext(const char *domainname, const char *msgid1, const char *msgid2,
		   unsigned long n, int category)
{
	return translate(domainname, msgid1, msgid2, n, category);
}

/*
 * The C library translates its own messages without calling the above.
 */
char *
strerror_r(int errnum, char *buf, size_t buflen)
{
	CallOncePerProcess(&libc_once, find_libc_functions);
	return recode(libc_strerror_r(errnum, buf, buflen), "?");
}

char *
strsignal(int sig)
{
	CallOncePerProcess(&libc_once, find_libc_functions);
	return recode(libc_strsignal(sig), "?");
}

const char *
gai_strerror(int ecode)
{
	CallOncePerProcess(&libc_once, find_libc_functions);
	return recode(libc_gai_strerror(ecode), "?");
}

/*
 * bind_textdomain_codeset() for this thread alone, and for all domains.  The
 * string must be a constant.
 */
void
SetThreadMessageCodeset(const char *codeset)
{
	message_codeset = codeset;
}

#endif							/* ENABLE_NLS && USE_THREADED_SERVER */

/*
 * Called in a new server process, before it has threads.
 */
void
InitGettextForThreads(void)
{
#if defined(ENABLE_NLS) && defined(USE_THREADED_SERVER)
	if (!bind_to_utf8("libc"))
		elog(FATAL, "out of memory");
#endif
}
