/*-------------------------------------------------------------------------
 *
 * interpreter_imports.c
 *	  Binding the C library's functions to a session, for an interpreter.
 *
 * An interpreter's library takes its session for a process.  It calls libc to
 * change the environment or the time zone, to start programs and to wait for them.
 * Each language has many ways to get there, and its C modules add more.  But all of
 * them go through words that the dynamic linker has filled in, and so we store the
 * addresses of stand-ins there.
 *
 * The library is loaded once for all sessions, so a stand-in goes by the thread
 * that calls it.  See postmaster/session_process.h.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/interpreter_imports.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <dlfcn.h>
#include <link.h>
#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "utils/interpreter_imports.h"

/*
 * On these processors, relocations have addends, and the word for an imported
 * function is just its address.
 */
#if defined(__LP64__) && \
	(defined(__x86_64__) || defined(__aarch64__) || defined(__loongarch__) || \
	 defined(__riscv) || defined(__s390x__) || (defined(_CALL_ELF) && _CALL_ELF == 2))

/* What we need to know of a library that the linker has loaded */
typedef struct LoadedLibrary
{
	const char *address;		/* any within it */
	bool		is_module;		/* or else it is the interpreter */
	char	   *base;
	const Elf64_Phdr *segments;
	int			num_segments;
} LoadedLibrary;

/* Held while changing a library, part of which is made writable meanwhile */
static pg_global pthread_mutex_t binding_lock = PTHREAD_MUTEX_INITIALIZER;

/* The values that standin_getenv() has copied, and the lock that protects them */
static pg_global void *kept_values;
static pg_global pthread_mutex_t kept_values_lock = PTHREAD_MUTEX_INITIALIZER;

static int
compare_values(const void *a, const void *b)
{
	return strcmp(a, b);
}

/*
 * glibc never frees a variable, so a library may keep the result for good, and
 * use it in other sessions.  Return the server's string if that is the same, or
 * else a lasting copy, memory permitting.
 */
static char *
standin_getenv(const char *name)
{
	char	   *value = session_getenv(name);
	char	   *servers = getenv(name);
	char	   *copy;
	char	  **kept;

	if (value == NULL || value == servers)
		return value;
	if (servers && strcmp(value, servers) == 0)
		return servers;
	if ((copy = strdup(value)) == NULL)
		return value;

	pthread_mutex_lock(&kept_values_lock);
	if ((kept = tsearch(copy, &kept_values, compare_values)) != NULL)
		value = *kept;
	pthread_mutex_unlock(&kept_values_lock);

	if (value != copy)
		free(copy);
	return value;
}

static pid_t
standin_wait(int *status)
{
	return session_wait4(-1, status, 0, NULL);
}

static pid_t
standin_wait3(int *status, int options, struct rusage *usage)
{
	return session_wait4(-1, status, options, usage);
}

/* Unlike the original, this copies the string. */
static int
standin_putenv(char *entry)
{
	const char *equals = strchr(entry, '=');
	char	   *name;
	int			result;

	if (equals == NULL)
		return session_unsetenv(entry);
	if ((name = strndup(entry, equals - entry)) == NULL)
		return -1;
	result = session_setenv(name, equals + 1, true);
	free(name);
	return result;
}

/*
 * A signal's action is that of all sessions, so keep those that the server
 * counts on.  Some modules cannot be loaded if they are told of a failure.
 */
static bool
must_keep_action(int signo)
{
	static const int signals[] = {
		SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGPWR, SIGQUIT, SIGTERM,
		SIGUSR1, SIGUSR2, SIGXFSZ
	};

	for (int i = 0; i < lengthof(signals); i++)
	{
		if (signals[i] == signo)
			return getpid() == ThreadedServerPid;
	}
	return false;
}

static int
standin_sigaction(int signo, const struct sigaction *action, struct sigaction *previous)
{
	return sigaction(signo, must_keep_action(signo) ? NULL : action, previous);
}

static pqsigfunc
standin_signal(int signo, pqsigfunc handler)
{
	return must_keep_action(signo) ? SIG_IGN : signal(signo, handler);
}

/* Limits hold for all sessions.  Setting one to the value it has does no harm. */
static int
standin_prlimit(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *previous)
{
	struct rlimit current;

	if (limit == NULL || !ThreadHasSession() ||
		(pid != 0 && tgkill(ThreadedServerPid, pid, 0) != 0))
		return prlimit(pid, resource, limit, previous);

	if (getrlimit(resource, &current) != 0)
		return -1;
	if (limit->rlim_cur != current.rlim_cur || limit->rlim_max != current.rlim_max)
	{
		errno = ENOTSUP;
		return -1;
	}
	if (previous)
		*previous = current;
	return 0;
}

static int
standin_setrlimit(int resource, const struct rlimit *limit)
{
	return standin_prlimit(0, resource, limit, NULL);
}

static const ImportBinding common_bindings[] = {
	{"getenv", standin_getenv},
	{"setenv", session_setenv},
	{"putenv", standin_putenv},
	{"unsetenv", session_unsetenv},
	{"clearenv", session_clearenv},

	/* No function can call vfork() for another, as the child must not return. */
	{"vfork", session_fork},
	{"fork", session_fork},
	{"posix_spawn", session_posix_spawn},
	{"posix_spawnp", session_posix_spawnp},
	{"system", session_system},
	{"wait", standin_wait},
	{"wait3", standin_wait3},
	{"wait4", session_wait4},
	{"waitid", session_waitid},
	{"waitpid", session_waitpid},
	{"pthread_create", session_pthread_create},

	{"tzset", session_tzset},
	{"localtime", session_localtime},
	{"localtime_r", session_localtime_r},
	{"ctime_r", session_ctime_r},
	{"mktime", session_mktime},
	{"strftime", session_strftime},
	{"strftime_l", session_strftime_l},
	{"wcsftime", session_wcsftime},

	{"sigaction", standin_sigaction},
	{"signal", standin_signal},
	{"prlimit", standin_prlimit},
	{"prlimit64", standin_prlimit},
	{"setrlimit", standin_setrlimit},
	{"setrlimit64", standin_setrlimit},
	{NULL}
};

static void *
find_binding(const ImportBinding *bindings, const char *name)
{
	while (bindings->name && strcmp(bindings->name, name) != 0)
		bindings++;
	return bindings->function;
}

/*
 * Return the library's segment of the given type, or NULL.  If "address" is not
 * NULL, the segment must contain it.
 */
static const Elf64_Phdr *
find_segment(const LoadedLibrary *library, Elf64_Word type, const char *address)
{
	for (int i = 0; i < library->num_segments; i++)
	{
		const Elf64_Phdr *segment = &library->segments[i];
		const char *start = library->base + segment->p_vaddr;

		if (segment->p_type == type &&
			(address == NULL || (address >= start && address < start + segment->p_memsz)))
			return segment;
	}
	return NULL;
}

/* For dl_iterate_phdr(): stop at the library that contains the address. */
static int
match_library(struct dl_phdr_info *info, size_t size, void *arg)
{
	LoadedLibrary *library = arg;

	/* The server itself, which has no name, calls what it means to. */
	library->base = (char *) info->dlpi_addr;
	library->segments = info->dlpi_phdr;
	library->num_segments = info->dlpi_name[0] ? info->dlpi_phnum : 0;
	return find_segment(library, PT_LOAD, library->address) != NULL;
}

/*
 * Return the value of an entry of the dynamic section, or 0 if there is none.
 */
static size_t
dynamic_value(const LoadedLibrary *library, Elf64_Sxword tag)
{
	const Elf64_Dyn *entry;

	entry = (Elf64_Dyn *) (library->base + find_segment(library, PT_DYNAMIC, NULL)->p_vaddr);
	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/*
 * Likewise for an address, which the linker relocates only on some processors.
 */
static const void *
dynamic_address(const LoadedLibrary *library, Elf64_Sxword tag)
{
	size_t		value = dynamic_value(library, tag);

	return value < (size_t) library->base ? library->base + value : (char *) value;
}

/*
 * Set the protection of the pages that the linker has made read-only after
 * relocating them.  It rounds both ends down.
 */
static bool
protect_relocated(const LoadedLibrary *library, int protection)
{
	const Elf64_Phdr *segment = find_segment(library, PT_GNU_RELRO, NULL);
	size_t		start;
	size_t		end;

	if (segment == NULL)
		return true;
	start = TYPEALIGN_DOWN(getpagesize(), library->base + segment->p_vaddr);
	end = TYPEALIGN_DOWN(getpagesize(), library->base + segment->p_vaddr + segment->p_memsz);
	return mprotect((void *) start, end - start, protection) == 0;
}

/*
 * Bind the imports that one table of relocations refers to.  The caller holds
 * binding_lock.  Returns false with errno set on failure.
 */
static bool
bind_table(const LoadedLibrary *library, Elf64_Sxword tag, Elf64_Sxword size_tag,
		   const ImportBinding *extra)
{
	const Elf64_Sym *symbols = dynamic_address(library, DT_SYMTAB);
	const char *names = dynamic_address(library, DT_STRTAB);
	const Elf64_Rela *table = dynamic_address(library, tag);
	size_t		count = dynamic_value(library, size_tag) / sizeof(Elf64_Rela);
	bool		unprotected = false;

	for (const Elf64_Rela *r = table; r < table + count; r++)
	{
		const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(r->r_info)];
		char	   *word = library->base + r->r_offset;
		const Elf64_Phdr *segment;
		void	   *function;

		if (symbol == symbols || symbol->st_shndx != SHN_UNDEF)
			continue;
		if ((function = find_binding(extra, names + symbol->st_name)) == NULL &&
			(function = find_binding(common_bindings, names + symbol->st_name)) == NULL)
			continue;

		/*
		 * What a module loads is no module, and is found by the caller's
		 * path.
		 */
		if (library->is_module && strcmp(names + symbol->st_name, "dlopen") == 0)
			continue;

		/* Other sessions may be using a module that has been bound before. */
		if (memcmp(word, &function, sizeof(function)) == 0)
			continue;

		segment = find_segment(library, PT_LOAD, word);
		if (segment == NULL || !(segment->p_flags & PF_W))
			continue;
		if (!unprotected && !protect_relocated(library, PROT_READ | PROT_WRITE))
			return false;
		unprotected = true;
		memcpy(word, &function, sizeof(function));
	}
	return !unprotected || protect_relocated(library, PROT_READ);
}

/*
 * Bind the library that contains the given address.  Returns false with errno
 * set on failure.
 */
static bool
bind_library(const void *address, bool is_module, const ImportBinding *extra)
{
	LoadedLibrary library = {.address = address,.is_module = is_module};
	bool		ok;

	if (!dl_iterate_phdr(match_library, &library))
		return true;

	pthread_mutex_lock(&binding_lock);
	ok = bind_table(&library, DT_JMPREL, DT_PLTRELSZ, extra) &&
		bind_table(&library, DT_RELA, DT_RELASZ, extra);
	pthread_mutex_unlock(&binding_lock);
	return ok;
}

#else

static bool
bind_library(const void *address, bool is_module, const ImportBinding *extra)
{
	errno = ENOSYS;
	return false;
}

#endif

/*
 * Have the interpreter whose library contains the given address call the
 * stand-ins.  Those in "extra" take precedence over the common ones, and should
 * include a dlopen() that calls OpenInterpreterModule().  Any thread of the
 * server may call this, and more than once.  Returns false with errno set on
 * failure.
 */
bool
BindInterpreterImports(const void *address, const ImportBinding *extra)
{
	return bind_library(address, false, extra);
}

/*
 * dlopen() for an interpreter, which binds the module as the interpreter itself
 * has been.  The libraries that the module needs are left alone: the server may
 * use them too, and they may keep what one session tells them for all.
 */
void *
OpenInterpreterModule(const char *path, int flags, const ImportBinding *extra)
{
	void	   *handle = dlopen(path, flags);
	struct link_map *map;

	/* A forked child needs no stand-ins, and may have inherited a held lock. */
	if (handle == NULL || getpid() != ThreadedServerPid)
		return handle;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 &&
		bind_library(map->l_ld, true, extra))
		return handle;

	/* Fail on the flags, so that dlerror() has something to say. */
	dlclose(handle);
	return dlopen(path, 0);
}

#endif							/* USE_THREADED_SERVER */
