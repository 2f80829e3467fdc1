/*-------------------------------------------------------------------------
 *
 * thread_locale.c
 *	  A locale of the C library for each thread.
 *
 * A backend process has a current locale, which setlocale() changes, and has
 * variables in its environment that say what the empty name stands for, which
 * pg_perm_setlocale() changes.  A thread has the first by uselocale(), and the
 * second is kept here.
 *
 * Perl, libxslt and extensions ask for locales too, which is why this file
 * defines newlocale() itself rather than a wrapper for us to call.  In any
 * process but a threaded server it only passes the call on.  It has no memory
 * context to count on, so nothing here reports errors except by errno.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/thread_locale.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>
#ifdef USE_THREADED_SERVER
#include <langinfo.h>
#include <pthread.h>
#endif

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "utils/locale_name.h"
#include "utils/session_malloc.h"
#include "utils/thread_libc.h"

#ifdef USE_THREADED_SERVER

#define NUM_CATEGORIES	(LC_IDENTIFICATION + 1)
#define CATEGORY(name)	[name] = #name

/* LC_ALL has a number among these, but no name. */
static const char *const category_names[NUM_CATEGORIES] = {
	CATEGORY(LC_CTYPE), CATEGORY(LC_NUMERIC), CATEGORY(LC_TIME),
	CATEGORY(LC_COLLATE), CATEGORY(LC_MONETARY), CATEGORY(LC_MESSAGES),
	CATEGORY(LC_PAPER), CATEGORY(LC_NAME), CATEGORY(LC_ADDRESS),
	CATEGORY(LC_TELEPHONE), CATEGORY(LC_MEASUREMENT), CATEGORY(LC_IDENTIFICATION)
};

/*
 * The locale that we last gave this thread, if any.  Perl frees the one in use
 * when it installs another, so this is valid only while it is in use.
 */
static session_local locale_t thread_locale;

/* The variables that pg_perm_setlocale() has set, in session_malloc() memory */
static session_local char *variables[NUM_CATEGORIES];

/*
 * The postmaster's LC_MESSAGES, if a reload has set it, for children to inherit.
 * Protected by messages_lock.
 */
static pg_global char postmaster_messages[LIBC_LOCALE_NAME_SIZE];
static pg_global pthread_mutex_t messages_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Where the name that pg_setlocale() was last given is not the one that glibc
 * got, this has glibc's followed by the caller's, in session_malloc() memory.
 */
static session_local char *spellings[NUM_CATEGORIES];

/*
 * Return the name that an environment gives for a category.
 */
static const char *
search_environment(int category, char *(*get_variable) (const char *))
{
	const char *const sources[] = {"LC_ALL", category_names[category], "LANG"};

	for (int i = 0; i < lengthof(sources); i++)
	{
		const char *value = get_variable(sources[i]);

		if (value != NULL && value[0] != '\0')
			return value;
	}
	return "C";
}

/*
 * Return the name that pg_perm_setlocale() would have left in the environment of
 * a process.  The buffer, of LIBC_LOCALE_NAME_SIZE bytes, may be used to hold it.
 */
const char *
GetThreadLocaleVariable(int category, char *buffer)
{
	if (variables[category] != NULL)
		return variables[category];

	if (category == LC_MESSAGES)
	{
		pthread_mutex_lock(&messages_lock);
		strcpy(buffer, postmaster_messages);
		pthread_mutex_unlock(&messages_lock);
		if (buffer[0] != '\0')
			return buffer;
	}
	return search_environment(category, getenv);
}

/*
 * Return the name that the empty one stands for in this thread, with a buffer as
 * above.  A session that has an environment of its own may have changed that.
 */
static const char *
name_from_environment(int category, char *buffer)
{
	if (MySessionProcess != NULL && ThreadHasSession())
		return search_environment(category, session_getenv);
	return GetThreadLocaleVariable(category, buffer);
}

/*
 * Copy a category's name out of a list such as "LC_CTYPE=C;LC_TIME=de_DE", to a
 * buffer of LIBC_LOCALE_NAME_SIZE bytes.  Returns false if there is none that
 * fits, or if the list has something other than a category before an "=".
 */
static bool
name_from_list(int category, const char *list, char *buffer)
{
	const char *equals;
	bool		found = false;

	while ((equals = strchr(list, '=')) != NULL)
	{
		size_t		length = strcspn(equals + 1, ";");
		int			key = 0;

		while (key < NUM_CATEGORIES &&
			   (key == LC_ALL || strlen(category_names[key]) != equals - list ||
				strncmp(category_names[key], list, equals - list) != 0))
			key++;
		if (key == NUM_CATEGORIES)
			return false;

		if (key == category && (found = (length < LIBC_LOCALE_NAME_SIZE)))
			strlcpy(buffer, equals + 1, length + 1);

		list = equals + 1 + length;
		if (*list == ';')
			list++;
	}
	return found;
}

/*
 * Make a draft of a locale refer to one category of another locale.  Only
 * duplocale() may be given the draft; it copies the names and counts the uses.
 *
 * The layout is part of glibc's ABI, since libstdc++ and the macros of <ctype.h>
 * look inside.
 */
static void
borrow_category(struct __locale_struct *draft, int category, locale_t from)
{
	draft->__locales[category] = from->__locales[category];
	draft->__names[category] = from->__names[category];
	if (category == LC_CTYPE)
	{
		draft->__ctype_b = from->__ctype_b;
		draft->__ctype_tolower = from->__ctype_tolower;
		draft->__ctype_toupper = from->__ctype_toupper;
	}
}

/*
 * The C library's newlocale(), with this thread's meaning of the empty name.
 */
locale_t
newlocale(int category_mask, const char *locale, locale_t base)
{
	struct __locale_struct draft;
	locale_t	result;

	if (category_mask == 1 << LC_ALL)
		category_mask = LC_ALL_MASK;

	/* glibc looks for no locale in these cases. */
	if (!IsThreadedServer || locale == NULL || (category_mask & ~LC_ALL_MASK) != 0 ||
		(strcmp(locale, "C") == 0 && base == (locale_t) 0))
		return __newlocale(category_mask, locale, base);

	draft = *(base ? base : __newlocale(LC_ALL_MASK, "C", (locale_t) 0));
	for (int category = 0; category < NUM_CATEGORIES; category++)
	{
		char		buffer[LIBC_LOCALE_NAME_SIZE];
		locale_t	found;
		const char *name = locale;

		if ((category_mask & (1 << category)) == 0)
			continue;

		if (strchr(locale, ';') != NULL)
			name = name_from_list(category, locale, buffer) ? buffer : NULL;
		if (name != NULL && name[0] == '\0')
			name = name_from_environment(category, buffer);
		if (name == NULL || strlen(name) >= LIBC_LOCALE_NAME_SIZE)
		{
			errno = EINVAL;
			return (locale_t) 0;
		}

		if ((found = FindLocale(category, category_names[category], name)) == (locale_t) 0)
			return (locale_t) 0;
		borrow_category(&draft, category, found);
	}

	if ((result = duplocale(&draft)) != (locale_t) 0 && base)
		freelocale(base);
	return result;
}

/*
 * Return the name of this thread's locale for a category.
 */
static char *
current_name(int category)
{
	char	   *name = nl_langinfo(NL_LOCALE_NAME(category));

	/* Perl may have changed the locale since we noted the spelling. */
	if (spellings[category] != NULL && strcmp(spellings[category], name) == 0)
		return spellings[category] + strlen(name) + 1;
	return name;
}

/*
 * Change one category of this thread's locale.  Returns false on failure, with
 * the locale as it was.
 */
static bool
change_locale(int category, const char *name)
{
	locale_t	found = FindLocale(category, category_names[category], name);
	const char *resolved;
	char	   *spelling = NULL;
	locale_t	copy;
	locale_t	changed;

	if (found == (locale_t) 0)
		return false;
	resolved = nl_langinfo_l(NL_LOCALE_NAME(category), found);
	if (strcmp(name, resolved) != 0)
	{
		spelling = session_malloc(strlen(resolved) + strlen(name) + 2);
		if (spelling == NULL)
			return false;
		strcpy(stpcpy(spelling, resolved) + 1, name);
	}

	/* The locale in use may be LC_GLOBAL_LOCALE, which is no pointer. */
	changed = copy = duplocale(uselocale((locale_t) 0));
	if (copy)
	{
		struct __locale_struct draft = *copy;

		borrow_category(&draft, category, found);
		changed = duplocale(&draft);
		freelocale(copy);
	}
	if (changed == (locale_t) 0)
	{
		session_free(spelling);
		return false;
	}

	if (uselocale(changed) == thread_locale)
		freelocale(thread_locale);
	thread_locale = changed;
	session_free(spellings[category]);
	spellings[category] = spelling;
	return true;
}

/*
 * setenv() of a category's variable, for this thread alone or, in the
 * postmaster, for those to come too.  Returns false if out of memory.
 */
bool
SetThreadLocaleVariable(int category, const char *name)
{
	char	   *copy = session_strdup(name);

	Assert(IsThreadedServer && category_names[category] != NULL);
	if (copy == NULL)
		return false;
	session_free(variables[category]);
	variables[category] = copy;

	if (!IsUnderPostmaster && category == LC_MESSAGES)
	{
		pthread_mutex_lock(&messages_lock);
		strlcpy(postmaster_messages, copy, sizeof(postmaster_messages));
		pthread_mutex_unlock(&messages_lock);
	}
	return true;
}

/*
 * Go back to the process's locale and environment, at the end of a thread.
 */
void
ReleaseThreadLocale(void)
{
	if (uselocale(LC_GLOBAL_LOCALE) == thread_locale)
		freelocale(thread_locale);
	thread_locale = (locale_t) 0;

	/* The memory goes with the rest of the thread's. */
	memset(variables, 0, sizeof(variables));
	memset(spellings, 0, sizeof(spellings));
}

#endif							/* USE_THREADED_SERVER */

/*
 * setlocale() for the calling backend alone, one category at a time.
 */
char *
pg_setlocale(int category, const char *locale)
{
#ifdef USE_THREADED_SERVER
	if (IsThreadedServer)
	{
		char		buffer[LIBC_LOCALE_NAME_SIZE];

		Assert(category != LC_ALL);
		if (category < 0 || category >= NUM_CATEGORIES)
		{
			errno = EINVAL;
			return NULL;
		}

		if (locale != NULL && locale[0] == '\0')
			locale = name_from_environment(category, buffer);
		if (locale != NULL && strcmp(locale, current_name(category)) != 0 &&
			!change_locale(category, locale))
			return NULL;
		return current_name(category);
	}
#endif
	return setlocale(category, locale);
}
