/*-------------------------------------------------------------------------
 *
 * session_environ.c
 *	  An environment for each session.
 *
 * The process's environment must not change, since other threads read it without
 * a lock.  A session changes a copy, which the programs that it starts inherit.
 *
 * A function whose name starts with "session_" does for the caller's session what
 * its namesake in libc does for a process.  A thread that has no session gets the
 * namesake.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/session_environ.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <locale.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "utils/thread_libc.h"

/* The categories that pg_perm_setlocale() exports, and that sessions change */
static const struct
{
	int			category;
	const char *name;
}			exported[NUM_EXPORTED_LOCALES] = {

	{LC_COLLATE, "LC_COLLATE"},
	{LC_CTYPE, "LC_CTYPE"},
	{LC_MESSAGES, "LC_MESSAGES"},
};

/*
 * Return a variable's place in the array, or else that of the final NULL.
 */
static char **
find_variable(char **variables, const char *name)
{
	size_t		length = strlen(name);

	while (*variables &&
		   (strncmp(*variables, name, length) != 0 || (*variables)[length] != '='))
		variables++;
	return variables;
}

static int
count_variables(char **variables)
{
	int			count = 0;

	while (variables[count])
		count++;
	return count;
}

static void
remove_all_variables(char **variables)
{
	for (int i = 0; variables[i]; i++)
		free(variables[i]);
	variables[0] = NULL;
}

/*
 * Add or replace a variable.  Returns false with errno set if out of memory.
 */
static bool
set_variable(SessionProcess *process, const char *name, const char *value)
{
	size_t		position = find_variable(process->variables, name) - process->variables;
	char	   *entry = malloc(strlen(name) + strlen(value) + sizeof("="));

	if (entry == NULL)
		return false;
	sprintf(entry, "%s=%s", name, value);

	if (process->variables[position] == NULL)
	{
		char	  **grown = realloc(process->variables, (position + 2) * sizeof(char *));

		if (grown == NULL)
		{
			free(entry);
			return false;
		}
		grown[position + 1] = NULL;
		process->variables = grown;
	}
	free(process->variables[position]);
	process->variables[position] = entry;
	return true;
}

static bool
inherit_environment(SessionProcess *process)
{
	int			count = count_variables(environ);
	char	  **variables = calloc(count + 1, sizeof(char *));

	if (variables == NULL)
		return false;

	for (int i = 0; i < count; i++)
	{
		variables[i] = strdup(environ[i]);
		if (variables[i] == NULL)
		{
			remove_all_variables(variables);
			free(variables);
			return false;
		}
	}
	process->variables = variables;
	return true;
}

/*
 * Bring the environment to what it would be in a process, which exports its
 * locale whenever that changes.  The caller holds the lock.  Returns false with
 * errno set if out of memory.
 */
bool
UpdateSessionEnvironment(SessionProcess *process)
{
	if (process->variables == NULL && !inherit_environment(process))
		return false;

	/* Only the session's own thread has its locale. */
	for (int i = 0; MyProcPid != 0 && i < NUM_EXPORTED_LOCALES; i++)
	{
		char		buffer[LIBC_LOCALE_NAME_SIZE];
		const char *locale = GetThreadLocaleVariable(exported[i].category, buffer);
		char	  **previous = &process->exported_locales[i];

		if (*previous && strcmp(*previous, locale) == 0)
			continue;
		free(*previous);
		*previous = NULL;
		if (!set_variable(process, exported[i].name, locale) ||
			(*previous = strdup(locale)) == NULL)
			return false;
	}
	return true;
}

/*
 * Free the environment of a session that has no threads left.
 */
void
FreeSessionEnvironment(SessionProcess *process)
{
	if (process->variables)
		remove_all_variables(process->variables);
	free(process->variables);
	for (int i = 0; i < NUM_EXPORTED_LOCALES; i++)
		free(process->exported_locales[i]);
}

/*
 * Return the session's counterpart of "environ", in one block for the caller to
 * free().  Returns NULL with errno set if out of memory.
 */
char	  **
CopySessionEnvironment(void)
{
	SessionProcess *process = LockSessionProcess();
	int			count;
	size_t		size;
	char	  **copy;

	if (process == NULL)
		return NULL;

	count = count_variables(process->variables);
	size = (count + 1) * sizeof(char *);
	for (int i = 0; i < count; i++)
		size += strlen(process->variables[i]) + 1;

	copy = malloc(size);
	if (copy)
	{
		char	   *entry = (char *) (copy + count + 1);

		for (int i = 0; i < count; i++)
		{
			copy[i] = entry;
			entry = stpcpy(entry, process->variables[i]) + 1;
		}
		copy[count] = NULL;
	}
	UnlockSessionProcess();
	return copy;
}

/*
 * The result is valid until the session changes that variable.
 */
char *
session_getenv(const char *name)
{
	SessionProcess *process = MySessionProcess;
	char	   *entry;

	/* Without a copy nothing has been changed, and this must not fail. */
	if (process == NULL || !ThreadHasSession())
		return getenv(name);

	pthread_mutex_lock(&process->lock);
	(void) UpdateSessionEnvironment(process);
	entry = *find_variable(process->variables ? process->variables : environ, name);
	pthread_mutex_unlock(&process->lock);

	return entry ? entry + strlen(name) + 1 : NULL;
}

static bool
check_name(const char *name)
{
	if (name != NULL && name[0] != '\0' && strchr(name, '=') == NULL)
		return true;
	errno = EINVAL;
	return false;
}

int
session_setenv(const char *name, const char *value, int overwrite)
{
	SessionProcess *process;
	bool		ok = true;

	if (!ThreadHasSession())
		return setenv(name, value, overwrite);
	if (!check_name(name) || (process = LockSessionProcess()) == NULL)
		return -1;

	if (overwrite || *find_variable(process->variables, name) == NULL)
		ok = set_variable(process, name, value);
	UnlockSessionProcess();
	return ok ? 0 : -1;
}

int
session_unsetenv(const char *name)
{
	SessionProcess *process;
	char	  **place;

	if (!ThreadHasSession())
		return unsetenv(name);
	if (!check_name(name) || (process = LockSessionProcess()) == NULL)
		return -1;

	/* The server may have been started with a name twice. */
	while (*(place = find_variable(process->variables, name)) != NULL)
	{
		free(*place);
		memmove(place, place + 1, (count_variables(place + 1) + 1) * sizeof(char *));
	}
	UnlockSessionProcess();
	return 0;
}

int
session_clearenv(void)
{
	SessionProcess *process;

	if (!ThreadHasSession())
		return clearenv();
	if ((process = LockSessionProcess()) == NULL)
		return -1;

	remove_all_variables(process->variables);
	UnlockSessionProcess();
	return 0;
}

#endif							/* USE_THREADED_SERVER */
