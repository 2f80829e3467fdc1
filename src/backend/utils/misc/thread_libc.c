/*-------------------------------------------------------------------------
 *
 * thread_libc.c
 *	  Thread-safe stand-ins for libc facilities with process-wide state.
 *
 * Unless noted, these work in a process as well as in a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/thread_libc.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef USE_THREADED_SERVER
#include <pthread.h>
#include <sched.h>
#include <syslog.h>
#endif

#include "common/file_perm.h"
#include "miscadmin.h"
#include "pg_getopt.h"
#include "storage/fd.h"
#include "utils/thread_libc.h"

#ifdef USE_THREADED_SERVER
static pg_global pthread_mutex_t getopt_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global pthread_mutex_t syslog_lock = PTHREAD_MUTEX_INITIALIZER;
#endif

/*
 * Run getopt() over a command line, up to the first error.
 *
 * Returns a palloc'd array whose last entry has the flag -1 or '?'.  Acting on
 * an option can fail, so it cannot be done while holding the lock.
 */
ParsedOption *
pg_parse_options(int argc, char *argv[], const char *optstring)
{
	ParsedOption *options;
	ParsedOption *option;
	size_t		capacity = 1;

	/* every option takes up at least a character */
	for (int i = 0; i < argc; i++)
		capacity += strlen(argv[i]);
	option = options = palloc_array(ParsedOption, capacity);

#ifdef USE_THREADED_SERVER
	pthread_mutex_lock(&getopt_lock);
	optind = 0;					/* glibc's way to forget an unfinished scan */
#else
	optind = 1;
#endif
#ifdef HAVE_INT_OPTRESET
	optreset = 1;
#endif
#ifdef HAVE_INT_OPTERR
	opterr = 0;					/* the caller reports errors */
#endif

	for (;; option++)
	{
		option->flag = getopt(argc, argv, optstring);
		option->arg = optarg;
		option->next_index = optind;
		if (option->flag == -1 || option->flag == '?')
			break;
	}

#ifdef USE_THREADED_SERVER
	pthread_mutex_unlock(&getopt_lock);
#endif
	return options;
}

/*
 * fflush(NULL), but only for streams that this backend may have written to.
 *
 * Flushing a stream takes its lock, which another thread holds for as long as
 * it waits for a program's output.
 */
void
pg_fflush_all(void)
{
	if (IsThreadedServer)
	{
		fflush(stdout);
		fflush(stderr);
	}
	else
		fflush(NULL);
}

/*
 * If a file that is about to be written for the user does not exist, create
 * it as if the umask were 022.  Errors are left for the writer to find.
 *
 * The umask itself must not be changed, however briefly, as it applies to the
 * data files that other threads create.
 */
void
PrepareExportFile(const char *path, mode_t mode)
{
#ifndef WIN32
	const mode_t all_rw = S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
	struct stat st;
	int			fd;

	/* O_EXCL would not follow a symbolic link to a file yet to be made */
	if (stat(path, &st) == 0 || errno != ENOENT)
		return;
	fd = BasicOpenFilePerm(path, O_CREAT | O_WRONLY | PG_BINARY, mode);
	if (fd < 0)
		return;

	/* If a default ACL has overridden the umask, so be it. */
	if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_size == 0 &&
		(st.st_mode & all_rw) == (mode & ~pg_mode_mask))
		(void) fchmod(fd, mode & ~(S_IWGRP | S_IWOTH));
	close(fd);
#endif
}

#ifdef USE_THREADED_SERVER

/*
 * Give this thread a working directory and a umask of its own, so that code
 * which is about to change them cannot disturb the files of other sessions.
 * Returns false with errno set if the kernel refuses, as a sandbox may make it.
 */
bool
UnshareWorkingDirectory(void)
{
	return unshare(CLONE_FS) == 0;
}

/*
 * syslog() for a thread.  LOG_PID would give every session the same number,
 * so we put the thread's into the tag, in the same format.
 */
void
thread_syslog(const char *ident, int facility, int level, const char *fmt,...)
{
	/* openlog() keeps a pointer to this */
	static pg_global char tag[256];
	va_list		args;

	pthread_mutex_lock(&syslog_lock);
	snprintf(tag, sizeof(tag), "%.200s[%d]", ident, MyProcPid);
	openlog(tag, LOG_NDELAY | LOG_NOWAIT, facility);
	va_start(args, fmt);
	vsyslog(level, fmt, args);
	va_end(args);
	pthread_mutex_unlock(&syslog_lock);
}

#endif							/* USE_THREADED_SERVER */
