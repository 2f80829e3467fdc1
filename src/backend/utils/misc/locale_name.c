/*-------------------------------------------------------------------------
 *
 * locale_name.c
 *	  Finding the locale that a name stands for, without asking glibc.
 *
 * glibc remembers every name of a locale that it has looked up, found or not,
 * until the process ends.  Any role can have a name looked up, and there is no
 * end to the spellings even of a locale that exists: "de_DE.u-t-f-8" is one,
 * and so is "C.utf8@anything".  A threaded server therefore does the search
 * itself, and gives glibc only a plain name of what it has found.
 *
 * To accept the same names, we search as glibc does:
 *
 *	1. Unless LOCPATH is set, look for the name in the locale archive, with its
 *	   codeset normalized.
 *	2. If the name is an alias, replace it, and look there again.
 *	3. Look for a directory, leaving out more and more of the name's parts.  Its
 *	   locale must have the codeset that the name asks for, if any.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/locale_name.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

/* Without NLS, c.h has macros that would garble <libintl.h>. */
#ifndef ENABLE_NLS
#undef gettext
#undef dgettext
#undef ngettext
#undef dngettext
#endif

#include <iconv.h>
#include <langinfo.h>
#include <libintl.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "utils/locale_name.h"
#include "utils/thread_libc.h"

/* Where a glibc that is installed in /usr keeps its files */
#define LOCALE_DIRECTORY	"/usr/lib/locale"
#define ARCHIVE_FILE		LOCALE_DIRECTORY "/locale-archive"
#define MESSAGE_DIRECTORY	"/usr/share/locale"
#define ALIAS_FILE			MESSAGE_DIRECTORY "/locale.alias"

#define ARCHIVE_MAGIC		0xde020109

/* The start of the archive.  Its names lie end to end, each with its '\0'. */
typedef struct LocaleArchiveHeader
{
	uint32		magic;
	uint32		unused[4];
	uint32		names_offset;
	uint32		names_size;
} LocaleArchiveHeader;

/* The parts that may be left out of a name; a search keeps the highest longest */
#define PART_NORMALIZED		0x01
#define PART_CODESET		0x02
#define PART_TERRITORY		0x04
#define PART_MODIFIER		0x08

/* A normalized codeset can gain "iso". */
#define PART_SIZE			(LIBC_LOCALE_NAME_SIZE + 3)

/* A name of the form language[_territory][.codeset][@modifier] */
typedef struct LocaleNameParts
{
	int			present;		/* the PART_ flags of those that are not empty */
	bool		has_dot;		/* is there a codeset, even an empty one? */
	char		language[PART_SIZE];
	char		territory[PART_SIZE];
	char		codeset[PART_SIZE];
	char		normalized[PART_SIZE];
	char		modifier[PART_SIZE];
} LocaleNameParts;

typedef enum LocaleSearchResult
{
	LOCALE_FOUND,
	LOCALE_ABSENT,
	LOCALE_TROUBLE,				/* a passing failure, which errno names */
} LocaleSearchResult;

/*
 * What glibc has made of a name.  It is asked only once, since each call of its
 * newlocale() loses some memory if LOCPATH is set.
 */
typedef struct LoadedLocale
{
	struct LoadedLocale *next;
	locale_t	locale;			/* null if glibc has refused the name */
	int			category;
	char		name[FLEXIBLE_ARRAY_MEMBER];
} LoadedLocale;

/* Protected by loaded_lock.  Entries and their locales are never freed. */
static pg_global LoadedLocale *loaded_locales;
static pg_global pthread_mutex_t loaded_lock = PTHREAD_MUTEX_INITIALIZER;

/* A search that has succeeded */
typedef struct KnownLocale
{
	locale_t	locale;			/* null in an entry that is not in use */
	int			category;
	char		name[LIBC_LOCALE_NAME_SIZE];
} KnownLocale;

/* A name can take an entry for each of the twelve categories. */
#define NUM_KNOWN_LOCALES	128

/* Protected by known_lock.  A new entry replaces the one with the same hash. */
static pg_global KnownLocale known_locales[NUM_KNOWN_LOCALES];
static pg_global pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

/* The classes of <ctype.h> would depend on the thread's locale. */
#define DIGITS		"0123456789"
#define LETTERS		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define SPACES		" \t\n\v\f\r"

/*
 * Is this a name that glibc would look for?  It must not be long, nor lead out
 * of the directories that are searched.
 */
static bool
is_valid_name(const char *name)
{
	char		path[LIBC_LOCALE_NAME_SIZE + 2];

	if (strlen(name) >= LIBC_LOCALE_NAME_SIZE || (name[0] != '/' && strchr(name, '/')))
		return false;
	snprintf(path, sizeof(path), "/%s/", name);
	return strstr(path, "/../") == NULL;
}

/*
 * Copy text up to any of the given characters, and return what remains.
 */
static const char *
take_part(char *part, const char *from, const char *stops)
{
	size_t		length = strcspn(from, stops);

	Assert(length < PART_SIZE);
	strlcpy(part, from, length + 1);
	return from + length;
}

/*
 * Divide a valid name into its parts.
 */
static void
split_name(const char *name, LocaleNameParts *parts)
{
	char	   *out = parts->normalized;

	memset(parts, 0, sizeof(*parts));

	/* A name that does not start with a language is all one part. */
	name = take_part(parts->language, name, strcspn(name, "_.@") > 0 ? "_.@" : "");
	if (*name == '_')
		name = take_part(parts->territory, name + 1, ".@");
	parts->has_dot = (*name == '.');
	if (parts->has_dot)
		name = take_part(parts->codeset, name + 1, "@");
	if (*name == '@')
		take_part(parts->modifier, name + 1, "");

	/* "UTF-8" is normalized to "utf8", and "8859-1" to "iso88591". */
	if (parts->codeset[0] != '\0' && strpbrk(parts->codeset, LETTERS) == NULL)
		out = stpcpy(out, "iso");
	for (const char *c = parts->codeset; *c; c++)
	{
		if (strchr(LETTERS DIGITS, *c))
			*out++ = pg_ascii_tolower(*c);
	}

	parts->present = (parts->normalized[0] ? PART_NORMALIZED : 0) |
		(parts->codeset[0] ? PART_CODESET : 0) |
		(parts->territory[0] ? PART_TERRITORY : 0) |
		(parts->modifier[0] ? PART_MODIFIER : 0);
}

/*
 * Make a name of the language and the wanted parts, which include at most one
 * form of the codeset.  Returns false if the name is too long.
 */
static bool
join_name(const LocaleNameParts *parts, int wanted, char *name)
{
	return snprintf(name, LIBC_LOCALE_NAME_SIZE, "%s%s%s%s%s%s%s%s",
					parts->language,
					wanted & PART_TERRITORY ? "_" : "",
					wanted & PART_TERRITORY ? parts->territory : "",
					wanted & (PART_CODESET | PART_NORMALIZED) ? "." : "",
					wanted & PART_CODESET ? parts->codeset : "",
					wanted & PART_NORMALIZED ? parts->normalized : "",
					wanted & PART_MODIFIER ? "@" : "",
					wanted & PART_MODIFIER ? parts->modifier : "") < LIBC_LOCALE_NAME_SIZE;
}

/*
 * Reduce a codeset, in place, to what counts when glibc compares it with
 * another.  Returns false if it can be no codeset's name.
 */
static bool
tidy_codeset(char *codeset)
{
	char	   *out = codeset;
	int			slashes = 0;

	/* Names are registered as "UTF-8//" or "ISO-10646/UTF8/". */
	for (const char *c = codeset; *c && (*c != '/' || ++slashes < 3); c++)
	{
		if (strchr(LETTERS DIGITS "_-.,:/", *c) == NULL)
			continue;
		if (*c == ',' || (slashes == 2 && *c != '/'))
			return false;
		*out++ = pg_ascii_toupper(*c);
	}
	while (out > codeset && out[-1] == '/')
		out--;
	*out = '\0';
	return out > codeset;
}

/*
 * Is a tidy codeset among the limited number of names that iconv knows?
 */
static bool
is_known_codeset(const char *codeset)
{
	iconv_t		converter = iconv_open("UTF-8", codeset);

	if ((intptr_t) converter == -1)
		return false;
	iconv_close(converter);
	return true;
}

/*
 * Return a locale that has one category from a name that glibc may see, and that
 * lasts as long as the process.  Returns null with errno set on failure.
 */
static locale_t
load_locale(int category, const char *name)
{
	LoadedLocale *entry;

	pthread_mutex_lock(&loaded_lock);
	entry = loaded_locales;
	while (entry != NULL && (entry->category != category || strcmp(entry->name, name) != 0))
		entry = entry->next;

	if (entry == NULL && (entry = malloc(offsetof(LoadedLocale, name) + strlen(name) + 1)) != NULL)
	{
		errno = 0;
		entry->locale = __newlocale(1 << category, name, (locale_t) 0);
		entry->category = category;
		strcpy(entry->name, name);
		entry->next = loaded_locales;

		/* glibc too remembers any other failure. */
		if (entry->locale || errno != ENOMEM)
			loaded_locales = entry;
		else
		{
			free(entry);
			entry = NULL;
		}
	}
	pthread_mutex_unlock(&loaded_lock);

	if (entry != NULL && entry->locale)
		return entry->locale;
	errno = entry ? ENOENT : ENOMEM;
	return (locale_t) 0;
}

/*
 * Is a tidy codeset what the locale of a directory calls its own?
 */
static bool
is_own_codeset(const char *codeset, const char *directory)
{
	locale_t	locale = load_locale(LC_CTYPE, directory);

	return locale && strcmp(nl_langinfo_l(CODESET, locale), codeset) == 0;
}

/*
 * Say what it means that a file could not be opened.
 */
static LocaleSearchResult
classify_failure(void)
{
	return (errno == EMFILE || errno == ENFILE || errno == ENOMEM) ?
		LOCALE_TROUBLE : LOCALE_ABSENT;
}

/*
 * Look for a valid name in the archive, and store the name to give to glibc.
 */
static LocaleSearchResult
search_archive(const char *name, char *resolved)
{
	LocaleNameParts parts;
	LocaleArchiveHeader header;
	char		codeset[PART_SIZE];
	size_t		prefix = strcspn(name, ".");
	FILE	   *file;
	bool		found = false;

	/* Only the codeset is normalized here; an empty part stays. */
	split_name(name, &parts);
	if (parts.present & PART_CODESET)
		snprintf(resolved, LIBC_LOCALE_NAME_SIZE, "%.*s.%s%s", (int) prefix, name,
				 parts.normalized, name + prefix + 1 + strlen(parts.codeset));
	else
		strcpy(resolved, name);

	if ((file = fopen(ARCHIVE_FILE, "re")) == NULL)
		return classify_failure();
	if (fread(&header, sizeof(header), 1, file) == 1 && header.magic == ARCHIVE_MAGIC &&
		fseeko(file, header.names_offset, SEEK_SET) == 0)
	{
		/* What the archive's current name has yet to match, or NULL */
		const char *rest = resolved;
		int			c;

		while (!found && header.names_size-- > 0 && (c = getc_unlocked(file)) != EOF)
		{
			if (c == '\0')
			{
				found = (rest != NULL && *rest == '\0');
				rest = resolved;
			}
			else if (rest != NULL)
				rest = ((unsigned char) *rest == c) ? rest + 1 : NULL;
		}
	}
	fclose(file);
	if (!found)
		return LOCALE_ABSENT;

	/*
	 * Libraries can see glibc's name, so keep a usual one such as
	 * "de_DE.UTF-8".
	 */
	strcpy(codeset, parts.codeset);
	if (tidy_codeset(codeset) && strcmp(codeset, parts.codeset) == 0 && is_known_codeset(codeset))
		strcpy(resolved, name);
	return LOCALE_FOUND;
}

/*
 * Look for a name among the aliases, and store the valid name that it stands for.
 */
static LocaleSearchResult
search_aliases(const char *name, char *value)
{
	FILE	   *file = fopen(ALIAS_FILE, "re");
	char	   *line = NULL;
	size_t		size = 0;
	bool		found = false;

	if (file == NULL)
		return classify_failure();
	while (!found && getline(&line, &size, file) > 0)
	{
		char	   *rest;
		char	   *alias = strtok_r(line, SPACES, &rest);
		char	   *meaning = strtok_r(NULL, SPACES, &rest);

		found = meaning != NULL && alias[0] != '#' &&
			pg_strcasecmp(alias, name) == 0 && is_valid_name(meaning);
		if (found)
			strcpy(value, meaning);
	}
	free(line);
	fclose(file);
	return found ? LOCALE_FOUND : LOCALE_ABSENT;
}

/*
 * Is there a directory of this name, with the category in it, in any of a list
 * of directories that are separated by colons?
 */
static bool
has_directory(const char *places, const char *name, const char *category_name)
{
	while (*(places += strspn(places, ":")) != '\0')
	{
		int			length = strcspn(places, ":");
		char		path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s/%s/%s", length, places, name, category_name);
		if (access(path, R_OK) == 0)
			return true;
		places += length;
	}
	return false;
}

/*
 * Remove what a path can have any amount of: "/" before "/", and "/." likewise.
 */
static void
squeeze_path(char *path)
{
	char	   *out = path;

	for (const char *c = path; *c; c++)
	{
		if (strncmp(c, "/./", 3) == 0)
			c++;
		else if (strncmp(c, "//", 2) != 0)
			*out++ = *c;
	}
	*out = '\0';
}

/*
 * Find the first directory that a name's parts lead to, and store its name.
 * Returns the parts that it has, or -1 if there is none.
 */
static int
find_directory(const char *locpath, const LocaleNameParts *parts, const char *category_name,
			   char *directory)
{
	const int	both_codesets = PART_CODESET | PART_NORMALIZED;

	for (int wanted = parts->present; wanted >= 0; wanted--)
	{
		if ((wanted & ~parts->present) == 0 && (wanted & both_codesets) != both_codesets &&
			join_name(parts, wanted, directory) &&
			(has_directory(locpath, directory, category_name) ||
			 has_directory(LOCALE_DIRECTORY, directory, category_name)))
		{
			squeeze_path(directory);
			return wanted;
		}
	}
	return -1;
}

/*
 * Is glibc sure to take a valid name for this directory, and for nothing else?
 */
static bool
leads_to_directory(const char *locpath, const char *name, const char *category_name,
				   const char *directory)
{
	char		found[LIBC_LOCALE_NAME_SIZE];
	LocaleNameParts parts;

	split_name(name, &parts);
	return (locpath[0] != '\0' || search_archive(name, found) == LOCALE_ABSENT) &&
		search_aliases(name, found) == LOCALE_ABSENT &&
		find_directory(locpath, &parts, category_name, found) >= 0 &&
		strcmp(found + (found[0] == '/'), directory + (directory[0] == '/')) == 0;
}

/*
 * Look for the directory of a valid name, and store the name to give to glibc,
 * which will compare the codesets, or the empty one if no plain name will do.
 * Returns false with errno set if there is no directory.
 */
static bool
search_directories(const char *locpath, const char *name, const char *category_name,
				   char *resolved)
{
	char		directory[LIBC_LOCALE_NAME_SIZE];
	char		path[LIBC_LOCALE_NAME_SIZE];
	LocaleNameParts parts;
	int			wanted;

	split_name(name, &parts);
	if ((wanted = find_directory(locpath, &parts, category_name, directory)) < 0)
		return false;
	strcpy(resolved, directory);

	/* Unless the directory spells the codeset in the same way, put it back. */
	if (parts.has_dot && (!(wanted & PART_CODESET) || strchr(parts.codeset, '/')))
	{
		if (!tidy_codeset(parts.codeset) ||
			!(is_own_codeset(parts.codeset, resolved) || is_known_codeset(parts.codeset)))
		{
			errno = ENOENT;
			return false;
		}
		if (!(wanted & PART_CODESET))
		{
			(void) join_name(&parts, (wanted & ~PART_NORMALIZED) | PART_CODESET, resolved);
			squeeze_path(resolved);
		}
	}

	if (strcmp(resolved, name) == 0 ||
		leads_to_directory(locpath, resolved, category_name, directory))
		return true;

	/*
	 * The plain name is another locale's too.  A slash avoids the archive and
	 * the aliases.  Failing that, it is better to have glibc remember the
	 * caller's name than to sort in another order.
	 */
	if (snprintf(path, sizeof(path), "/%s", resolved) < sizeof(path) &&
		leads_to_directory(locpath, path, category_name, directory))
		strcpy(resolved, path);
	else
		resolved[0] = '\0';
	return true;
}

/*
 * Search for a valid name, and store the name to give to glibc, or the empty one
 * if it must have the original.  Returns false with errno set if there is no such
 * locale.
 */
static bool
search_locale(const char *name, const char *category_name, char *resolved)
{
	const char *locpath = getenv("LOCPATH");
	bool		use_archive = (locpath == NULL || locpath[0] == '\0');
	char		alias_value[LIBC_LOCALE_NAME_SIZE];
	const char *messages = bindtextdomain("an unbound domain", NULL);
	LocaleSearchResult result;

	/* If glibc was built with another prefix, only it knows where to look. */
	if (messages == NULL || strcmp(messages, MESSAGE_DIRECTORY) != 0)
	{
		resolved[0] = '\0';
		return true;
	}

	result = use_archive ? search_archive(name, resolved) : LOCALE_ABSENT;
	if (result == LOCALE_ABSENT && (result = search_aliases(name, alias_value)) == LOCALE_FOUND)
	{
		name = alias_value;
		result = use_archive ? search_archive(name, resolved) : LOCALE_ABSENT;
	}
	if (result == LOCALE_ABSENT)
		return search_directories(use_archive ? "" : locpath, name, category_name, resolved);
	return result == LOCALE_FOUND;
}

/*
 * Find the locale that setlocale() would for one category and a name that is not
 * empty.  The result's other categories are "C", its name may be spelled in
 * another way, and it must not be changed or freed.  Returns null with errno set
 * if there is none.
 */
locale_t
FindLocale(int category, const char *category_name, const char *name)
{
	char		resolved[LIBC_LOCALE_NAME_SIZE];
	KnownLocale *known;
	locale_t	locale = (locale_t) 0;

	Assert(category != LC_ALL && name[0] != '\0');

	/* This allocates nothing. */
	if (strcmp(name, "C") == 0 || strcmp(name, "POSIX") == 0)
		return __newlocale(LC_ALL_MASK, "C", (locale_t) 0);
	if (!is_valid_name(name))
	{
		errno = EINVAL;
		return (locale_t) 0;
	}

	known = &known_locales[(hash_bytes((const unsigned char *) name, strlen(name)) + category) %
						   NUM_KNOWN_LOCALES];
	pthread_mutex_lock(&known_lock);
	if (known->category == category && strcmp(known->name, name) == 0)
		locale = known->locale;
	pthread_mutex_unlock(&known_lock);
	if (locale)
		return locale;

	if (!search_locale(name, category_name, resolved) ||
		(locale = load_locale(category, resolved[0] ? resolved : name)) == (locale_t) 0)
		return (locale_t) 0;

	pthread_mutex_lock(&known_lock);
	known->locale = locale;
	known->category = category;
	strcpy(known->name, name);
	pthread_mutex_unlock(&known_lock);
	return locale;
}

#endif							/* USE_THREADED_SERVER */
