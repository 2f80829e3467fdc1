/*-------------------------------------------------------------------------
 *
 * standin_libc.c
 *	  Stand-ins for libc functions that take a session to be a process.
 *
 * Each does for the calling thread what the original does for its process.  The
 * postmaster's instances call them too, first in the supervisor.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_libc.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"

#ifdef USE_LIBRARY_LOADER

#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/shell_command.h"
#include "postmaster/thread_fault.h"
#include "postmaster/thread_signal.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/session_malloc.h"
#include "utils/thread_libc.h"

/* in libc, as required by the C++ ABI */
extern int	__cxa_atexit(void (*function) (void *), void *arg, void *dso);

/* The server's own value for the last argument, from the compiler's runtime */
extern static_singleton void *__dso_handle;

/* The minimum that POSIX allows */
#define MAX_KEYS	128

typedef struct InstanceKey
{
	bool		in_use;
	bool		has_callback;
	void		(*destructor) (void *);
	void	   *value;
} InstanceKey;

/* What libc keeps in static variables */
typedef struct LibcState
{
	char	   *strtok_rest;
	struct tm	tm;
	char		time_text[64];
	struct lconv lconv;
	char		locale_names[1024];
	struct random_data random;
	char		random_state[128];
	struct drand48_data drand48;
	InstanceKey keys[MAX_KEYS];
} LibcState;

static session_local LibcState *my_state;

static pg_global pthread_mutex_t localeconv_lock = PTHREAD_MUTEX_INITIALIZER;

/* Most of the originals have no way to fail, so neither does this. */
static LibcState *
libc_state(void)
{
	if (my_state == NULL)
	{
		my_state = session_calloc(1, sizeof(LibcState));
		if (my_state == NULL)
			ereport(FATAL,
					errcode(ERRCODE_OUT_OF_MEMORY),
					errmsg("out of memory"));

		/* InitProcessGlobals() gives each process a seed of its own. */
		initstate_r(random(), my_state->random_state,
					sizeof(my_state->random_state), &my_state->random);
	}
	return my_state;
}

/*
 * __cxa_atexit(), which is behind atexit() and C++'s static objects.
 */
int
AtInstanceExit(void (*function) (void *), void *arg, void *dso)
{
	if (!IsChildThread)
		return __cxa_atexit(function, arg, &__dso_handle);
	on_thread_exit(function, arg);
	return 0;
}

static void
call_exit_handler(void *function)
{
	((void (*) (void)) function) ();
}

/* glibc links this into each library, but a sanitizer's runtime exports it. */
static int
standin_atexit(void (*function) (void))
{
	return AtInstanceExit(call_exit_handler, (void *) function, NULL);
}

/* An instance never forks. */
static int
standin_register_atfork(void *prepare, void *parent, void *child, void *dso)
{
	return 0;
}

static void *
standin_dlopen(const char *path, int flags)
{
	ereport(WARNING,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a session's library may not load \"%s\"", path ? path : ""),
			errhint("Start the server with \"multithreaded = off\"."));

	/* Fail on the flags, so that dlerror() has something to say. */
	return dlopen(path, 0);
}

/* The handle may be a prototype's, from load_external_function(). */
static void *
standin_dlsym(void *handle, const char *name)
{
	void	   *address = (handle == RTLD_DEFAULT) ? FindInstanceSymbol(name) : NULL;

	return address ? address : LibrarySymbol(handle, name);
}

static pid_t
standin_getppid(void)
{
	return IsChildThread && PostmasterIsAlive() ? PostmasterPid : getppid();
}

static int
standin_kill(pid_t pid, int signo)
{
	if (pg_kill(pid, signo) == 0)
		return 0;

	/* It is not one of our threads, but may be some other process. */
	return errno == ESRCH ? kill(pid, signo) : -1;
}

static pqsigfunc
standin_signal(int signo, pqsigfunc handler)
{
	pqsigfunc	previous;

	if (signo <= 0 || signo >= NSIG)
	{
		errno = EINVAL;
		return SIG_ERR;
	}
	previous = pqsignal_get_handler(signo);
	pqsignal(signo, handler);
	return previous;
}

/* A fault's handler that expects to be called only once must not be again. */
static pqsigfunc
standin_sysv_signal(int signo, pqsigfunc handler)
{
	if (IsThreadedServer && IsFaultSignal(signo))
		return __sysv_signal(signo, handler);
	return standin_signal(signo, handler);
}

static int
standin_getrusage(int who, struct rusage *usage)
{
	return getrusage(who == RUSAGE_SELF ? PG_RUSAGE_BACKEND : who, usage);
}

static clock_t
standin_clock(void)
{
	struct timespec now;

	if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) != 0)
		return -1;
	return now.tv_sec * CLOCKS_PER_SEC + now.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}

static int
standin_system(const char *command)
{
	return command == NULL ? 1 : pg_system(command, NULL);
}

static int
standin_fflush(FILE *stream)
{
	return stream == NULL ? FlushSessionStreams() : fflush(stream);
}

/* For LC_ALL, the name is a list of the categories' names, in this order. */
static char *
standin_setlocale(int category, const char *locale)
{
	static const int all[] = {
		LC_CTYPE, LC_NUMERIC, LC_TIME, LC_COLLATE, LC_MONETARY, LC_MESSAGES
	};
	char		names[sizeof(my_state->locale_names)];
	char	   *rest = names;
	char	   *name = NULL;
	char	   *result;

	if (category != LC_ALL || !IsThreadedServer)
		return pg_setlocale(category, locale);

	strlcpy(names, locale ? locale : "", sizeof(names));
	result = libc_state()->locale_names;
	result[0] = '\0';

	for (int i = 0; i < lengthof(all); i++)
	{
		const char *current;

		if (rest)
			name = strsep(&rest, ";");
		if ((current = pg_setlocale(all[i], name)) == NULL)
			return NULL;
		if (i > 0)
			strlcat(result, ";", sizeof(names));
		strlcat(result, current, sizeof(names));
	}
	return result;
}

/* glibc consults the thread's locale, but fills in one static struct. */
static struct lconv *
standin_localeconv(void)
{
	struct lconv *result = &libc_state()->lconv;

	pthread_mutex_lock(&localeconv_lock);
	*result = *localeconv();
	pthread_mutex_unlock(&localeconv_lock);
	return result;
}

static char *
standin_strtok(char *string, const char *separators)
{
	return strtok_r(string, separators, &libc_state()->strtok_rest);
}

static struct tm *
standin_gmtime(const time_t *time)
{
	return gmtime_r(time, &libc_state()->tm);
}

static struct tm *
standin_localtime(const time_t *time)
{
	return localtime_r(time, &libc_state()->tm);
}

static char *
standin_asctime(const struct tm *tm)
{
	return asctime_r(tm, libc_state()->time_text);
}

static char *
standin_ctime(const time_t *time)
{
	return ctime_r(time, libc_state()->time_text);
}

/* In glibc, rand() is random(). */
static long
standin_random(void)
{
	int32_t		result;

	random_r(&libc_state()->random, &result);
	return result;
}

static void
standin_srandom(unsigned int seed)
{
	srandom_r(seed, &libc_state()->random);
}

static double
standin_drand48(void)
{
	double		result;

	drand48_r(&libc_state()->drand48, &result);
	return result;
}

static long
standin_lrand48(void)
{
	long		result;

	lrand48_r(&libc_state()->drand48, &result);
	return result;
}

static long
standin_mrand48(void)
{
	long		result;

	mrand48_r(&libc_state()->drand48, &result);
	return result;
}

static void
standin_srand48(long seed)
{
	srand48_r(seed, &libc_state()->drand48);
}

static void
destroy_key_value(void *arg)
{
	InstanceKey *key = arg;
	void	   *value = key->value;

	key->value = NULL;
	if (key->in_use && key->destructor && value)
		key->destructor(value);
}

/*
 * A process has only 1,024 real keys, and their destructors would run after
 * the instance is gone.  An instance has one thread, so a key is a variable.
 */
static int
standin_key_create(pthread_key_t *result, void (*destructor) (void *))
{
	InstanceKey *keys = libc_state()->keys;

	for (int i = 0; i < MAX_KEYS; i++)
	{
		if (keys[i].in_use)
			continue;
		if (!keys[i].has_callback)
			on_thread_exit(destroy_key_value, &keys[i]);
		keys[i] = (InstanceKey)
		{
			.in_use = true,.has_callback = true,.destructor = destructor
		};
		*result = i;
		return 0;
	}
	return EAGAIN;
}

static InstanceKey *
find_key(pthread_key_t key)
{
	return my_state && key < MAX_KEYS && my_state->keys[key].in_use ?
		&my_state->keys[key] : NULL;
}

static int
standin_key_delete(pthread_key_t key)
{
	InstanceKey *entry = find_key(key);

	if (entry == NULL)
		return EINVAL;
	entry->in_use = false;
	return 0;
}

static void *
standin_getspecific(pthread_key_t key)
{
	InstanceKey *entry = find_key(key);

	return entry ? entry->value : NULL;
}

static int
standin_setspecific(pthread_key_t key, void *value)
{
	InstanceKey *entry = find_key(key);

	if (entry == NULL)
		return EINVAL;
	entry->value = value;
	return 0;
}

const StandIn LibcStandIns[] = {
	{"getpid", pg_getpid},
	{"getppid", standin_getppid},
	{"kill", standin_kill},
	{"signal", standin_signal},
	{"__sysv_signal", standin_sysv_signal},
	{"raise", pg_raise},
	{"abort", pg_abort},
	{"__assert_fail", pg_assert_fail},
	{"getrusage", standin_getrusage},
	{"clock", standin_clock},

	{"exit", proc_exit},
	{"_exit", pg_quick_exit},
	{"_Exit", pg_quick_exit},
	{"atexit", standin_atexit},
	{"__cxa_atexit", AtInstanceExit},
	{"__cxa_thread_atexit", AtInstanceExit},
	{"__cxa_thread_atexit_impl", AtInstanceExit},
	{"__register_atfork", standin_register_atfork},
	{"dlopen", standin_dlopen},
	{"dlsym", standin_dlsym},

	{"system", standin_system},
	{"popen", pg_popen},
	{"pclose", pg_pclose},
	{"fflush", standin_fflush},

	{"setlocale", standin_setlocale},
	{"localeconv", standin_localeconv},
	{"strtok", standin_strtok},
	{"gmtime", standin_gmtime},
	{"localtime", standin_localtime},
	{"asctime", standin_asctime},
	{"ctime", standin_ctime},
	{"rand", standin_random},
	{"random", standin_random},
	{"srand", standin_srandom},
	{"srandom", standin_srandom},
	{"drand48", standin_drand48},
	{"lrand48", standin_lrand48},
	{"mrand48", standin_mrand48},
	{"srand48", standin_srand48},

	{"pthread_key_create", standin_key_create},
	{"pthread_key_delete", standin_key_delete},
	{"pthread_getspecific", standin_getspecific},
	{"pthread_setspecific", standin_setspecific},
	{NULL}
};

#endif							/* USE_LIBRARY_LOADER */
