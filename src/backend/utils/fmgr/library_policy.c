/*-------------------------------------------------------------------------
 *
 * library_policy.c
 *	  Which libraries instances may share, and which are refused.
 *
 * An instance has its own variables, but a process has state that is in no
 * library's variables.  A library that would change such state is refused,
 * unless there is a stand-in for the function that it calls.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/library_policy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "library_internal.h"
#include "utils/varlena.h"

postmaster_guc char *thread_safe_libraries;

bool
check_thread_safe_libraries(char **newval, void **extra, GucSource source)
{
	char	   *copy = pstrdup(*newval);
	List	   *names;
	bool		ok = SplitGUCList(copy, ',', &names);

	if (!ok)
		GUC_check_errdetail("List syntax is invalid.");

	foreach_ptr(char, name, names)
	{
		if (ok && strchr(name, '/') != NULL)
		{
			GUC_check_errdetail("\"%s\" is a path, not the name of a library.", name);
			ok = false;
		}
	}

	list_free(names);
	pfree(copy);
	return ok;
}

#ifdef USE_LIBRARY_LOADER

/* In all of these lists, a final "*" matches anything. */

/* Any number of threads may use these, each with objects of its own. */
static const char *const shared_libraries[] = {
	/* the C and C++ runtimes */
	"ld-linux*", "linux-vdso", "libc", "libdl", "libm", "libmvec", "libpthread",
	"libresolv", "librt", "libutil", "libatomic", "libgcc_s", "libstdc++",
	"libasan", "libtsan", "libubsan",
	/* what the server itself uses in threads */
	"libcrypto", "libssl", "libpq", "libicudata", "libicui18n", "libicuuc",
	"liblz4", "libz", "libzstd", "libbrotli*",
	/* others */
	"libbz2", "libcurl", "libcurl-gnutls", "libdeflate", "libiconv", "libjpeg", "libLerc",
	"liblzma", "libpcre2-8", "libsqlite3", "libwebp",
	NULL
};

/*
 * These are not shared even if the administrator lists them.  The server uses
 * libxml2 at all times, and modules clean up its global state after each call.
 */
static const char *const private_libraries[] = {
	"libxml2",
	NULL
};

/* These can be neither shared nor duplicated. */
static const char *const refused_libraries[] = {
	/* interpreters load further libraries, which expect to find only one */
	"libperl", "libpython*", "libtcl*", "libR", "libjvm",
	/* a security context belongs to the process */
	"libselinux",
	NULL
};

static const char *const process_functions[] = {
	"chdir", "fchdir", "chroot", "umask", "clearenv", "putenv", "setenv", "unsetenv",
	"setuid", "seteuid", "setreuid", "setresuid", "setgid", "setegid", "setregid",
	"setresgid", "setgroups", "setsid", "setpgid", "setrlimit", "setrlimit64",
	"alarm", "ualarm", "setitimer", "timer_create", "sigaction", "sigaltstack",
	"killpg", "wait", "wait3", "openlog", "closelog", "on_exit",
	"execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe", "execveat",
	"fexecve", "fcloseall", "closefrom", "close_range", "initgroups", "prlimit", "prlimit64",
	"bsd_signal", "sysv_signal", "sigset", "sigignore", "siginterrupt", "setlogmask",
	/* these exit without going through a stand-in */
	"err", "errx", "verr", "verrx", "error", "error_at_line", "quick_exit",
	"__cxa_at_quick_exit", "pthread_exit", "thrd_exit",
	"_ZSt13set_terminate*", "_ZSt15set_new_handler*", "_ZNSt6locale6global*",
	"CRYPTO_set_mem_functions", "CRYPTO_get_ex_new_index", "OPENSSL_cleanup",
	"OPENSSL_atexit", "RAND_set_rand_method", "ENGINE_add", "u_cleanup*",
	"curl_global_init_mem", "sqlite3_auto_extension", "sqlite3_shutdown",
	"ERR_load_strings*", "OSSL_PROVIDER_add_builtin", "PQregisterThreadLock",
	"PQsetAuthDataHook", "PQsetSSLKeyPassHook_OpenSSL", "u_setMemoryFunctions*",
	"uloc_setDefault*", "ucal_setDefaultTimeZone*",
	NULL
};

static const char *const spawning_functions[] = {
	"fork", "vfork", "_Fork", "daemon", "forkpty", "clone",
	"pthread_create", "thrd_create", "_ZNSt6thread15_M_start_thread*",
	"getaddrinfo_a", "mq_notify", "aio_read*", "aio_write*", "aio_fsync*", "lio_listio*",
	NULL
};

static const char *const static_result_functions[] = {
	"getopt", "getopt_long", "getopt_long_only", "__posix_getopt",
	"getpwent", "getgrent", "getlogin", "ttyname",
	"hcreate", "hsearch", "ecvt", "fcvt", "initstate", "setstate", "seed48",
	"lcong48", "tss_create", "getspent", "getservent", "getprotoent",
	"gethostent", "getnetent", "getmntent", "getdate", "ptsname",
	"l64a", "qecvt", "qfcvt",
	NULL
};

/* These find nothing of an instance, or load libraries that would be shared. */
static const char *const linker_functions[] = {
	"dlmopen", "dl_iterate_phdr", "_dl_find_object",
	NULL
};

/* With these, memory from malloc() can be released without our seeing it. */
static const char *const ownership_functions[] = {
	"argz_*", "envz_*", "__cxa_demangle",
	"CRYPTO_free", "CRYPTO_realloc", "CRYPTO_clear_*",
	NULL
};

/* These return a descriptor for the caller to close, and have no stand-in. */
static const char *const opening_functions[] = {
	"BIO_accept*", "BIO_get_accept_socket", "BIO_socket", "rresvport*", "rcmd*", "rexec*",
	NULL
};

static bool
in_list(const char *const *list, const char *name)
{
	for (; *list; list++)
	{
		size_t		length = strlen(*list);

		if ((*list)[length - 1] == '*' ?
			strncmp(*list, name, length - 1) == 0 : strcmp(*list, name) == 0)
			return true;
	}
	return false;
}

/* "/lib/libfoo.so.1" becomes "libfoo". */
static char *
library_stem(const char *path)
{
	const char *slash = last_dir_separator(path);
	const char *name = slash ? slash + 1 : path;
	const char *suffix = strstr(name, ".so");

	return suffix ? pnstrdup(name, suffix - name) : pstrdup(name);
}

/*
 * May all instances share this library, and with it those that it links to?
 */
bool
LibraryIsThreadSafe(const char *name)
{
	char	   *stem = library_stem(name);
	List	   *listed;

	if (in_list(shared_libraries, stem))
		return true;
	if (in_list(private_libraries, stem))
		return false;

	(void) SplitGUCList(pstrdup(thread_safe_libraries), ',', &listed);
	foreach_ptr(char, entry, listed)
	{
		if (strcmp(library_stem(entry), stem) == 0)
			return true;
	}
	return false;
}

/*
 * Refuse a module.  "chain" has its path, and then those of the libraries
 * through which it needs the last one, which "detail" is about.
 *
 * The hint does not offer thread_safe_libraries.  Nothing that we can see shows
 * that a library is fit for it, and one that is not brings the server down.
 */
void
RefuseLibrary(const List *chain, const char *detail)
{
	const char *culprit = llast(chain);
	bool		indirect = list_length(chain) > 1;

	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("incompatible library \"%s\": cannot run in a thread",
				   (char *) linitial(chain)),
			indirect ?
			errdetail("It needs \"%s\", which is not known to be thread-safe and cannot be loaded for each session. %s",
					  culprit, detail) :
			errdetail_internal("%s", detail),
			errhint("Start the server with \"multithreaded = off\"."));
}

/*
 * Check a library that the last one in the chain links to, and that is not
 * known to be thread-safe.
 */
void
CheckDependency(const char *name, const List *chain)
{
	if (in_list(refused_libraries, library_stem(name)))
		RefuseLibrary(chain,
					  psprintf(_("It links to \"%s\", which can be neither shared by sessions nor loaded for each."),
							   name));
}

/* Return why a library may not import a symbol, as a format, or NULL. */
static const char *
import_objection(const char *name, bool by_module)
{
	/*
	 * General-purpose libraries often have dlopen() for plugins that are not
	 * used here.  Their calls fail instead.
	 */
	if (in_list(linker_functions, name) || (by_module && strcmp(name, "dlopen") == 0))
		return _("It calls %s(), and the dynamic linker does not know about a session's libraries.");
	if (in_list(process_functions, name))
		return _("It calls %s(), which affects all sessions.");
	if (strcmp(name, "pg_xml_init") == 0)
		return _("It calls %s(), which secures the server's libxml2 but not a session's own.");
	if (in_list(spawning_functions, name))
		return _("It calls %s(), which starts a process or a thread.");
	if (in_list(static_result_functions, name))
		return _("It calls %s(), whose state all sessions would share.");
	return NULL;
}

/*
 * Might CheckImport() refuse a library for this symbol?
 */
bool
ImportIsRefused(const char *name)
{
	return import_objection(name, true) != NULL;
}

/*
 * Check a symbol that the last library in the chain needs, and that no private
 * library provides.
 */
void
CheckImport(const char *name, const List *chain)
{
	const char *format = import_objection(name, list_length(chain) == 1);

	if (format)
		RefuseLibrary(chain, psprintf(format, name));
}

/*
 * Must we let a library with this import close descriptors that we don't know?
 */
bool
ImportHidesOpen(const char *name)
{
	return in_list(opening_functions, name);
}

/*
 * Must we leave alone what a library with this symbol has not released by the
 * end of its session?  A leak is better than a second free().
 */
bool
SymbolHidesRelease(const char *name, bool defined)
{
	/* libstdc++ would delete what a library's own "operator new" returns */
	if (defined)
		return strncmp(name, "_Znwm", 5) == 0 || strncmp(name, "_Znam", 5) == 0;
	return in_list(ownership_functions, name);
}

/*
 * The same for a shared dependency.  We know nothing about those that the
 * administrator has listed.
 */
bool
LibraryMayTakeOwnership(const char *name)
{
	return !in_list(shared_libraries, library_stem(name));
}

#endif							/* USE_LIBRARY_LOADER */
