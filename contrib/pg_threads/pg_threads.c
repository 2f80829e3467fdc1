/*-------------------------------------------------------------------------
 *
 * pg_threads.c
 *	  Show what ps and /proc would tell about each backend.
 *
 * CPU time and I/O come from the kernel, which counts them for each thread.
 * A thread's title and memory come from thread_status.c, and those of a
 * process from the kernel too.
 *
 * A backend can exit at any moment, and its pid can go to another user's.  So
 * its owner is looked up both before and after all else is read, and the row
 * is left out unless the two agree.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/pg_threads/pg_threads.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "common/int.h"
#include "common/string.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/thread_status.h"

PG_MODULE_MAGIC_REENTRANT_EXT(
							  .name = "pg_threads",
							  .version = PG_VERSION
);

PG_FUNCTION_INFO_V1(pg_threads);

/* The columns of the view, in order */
enum
{
	COL_PID,
	COL_TITLE,
	COL_USER_TIME,
	COL_SYSTEM_TIME,
	COL_READ_BYTES,
	COL_WRITE_BYTES,
	COL_STORAGE_READ_BYTES,
	COL_STORAGE_WRITE_BYTES,
	COL_MEMORY_BYTES,
	COL_PEAK_MEMORY_BYTES,		/* from version 1.2 of the extension */
	NUM_COLUMNS
};

/* What we want of a file in /proc is within this many bytes of its start. */
#define PROC_FILE_SIZE	4096

typedef struct ThreadsRow
{
	Datum		values[NUM_COLUMNS];
	bool		nulls[NUM_COLUMNS];
} ThreadsRow;

/* Who has an entry of pg_stat_activity */
typedef struct SessionIdentity
{
	int			pid;			/* 0 if the entry is unused */
	ProcNumber	proc_number;
	Oid			userid;
	TimestampTz start;
} SessionIdentity;

/*
 * Read the present state of an entry.  The snapshot that pg_stat_activity uses
 * lasts as long as the transaction, by when a pid can be someone else's.
 */
static SessionIdentity
identify_session(ProcNumber proc_number)
{
	/* the entries are an array, indexed by proc number */
	volatile PgBackendStatus *entry = MyBEEntry - MyProcNumber + proc_number;
	SessionIdentity identity = {.proc_number = proc_number};

	for (;;)
	{
		int			before;
		int			after;

		pgstat_begin_read_activity(entry, before);
		identity.pid = entry->st_procpid;
		identity.userid = entry->st_userid;
		identity.start = entry->st_proc_start_timestamp;
		pgstat_end_read_activity(entry, after);

		if (pgstat_read_activity_complete(before, after))
			return identity;
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
session_is_unchanged(const SessionIdentity *session)
{
	SessionIdentity now = identify_session(session->proc_number);

	return now.pid == session->pid && now.userid == session->userid &&
		now.start == session->start;
}

static int
compare_sessions(const void *a, const void *b)
{
	return pg_cmp_s32(((const SessionIdentity *) a)->pid,
					  ((const SessionIdentity *) b)->pid);
}

/*
 * Return the entries that are in use, sorted by pid.
 */
static SessionIdentity *
list_sessions(int *count)
{
	int			nentries = MaxBackends + NUM_AUXILIARY_PROCS;
	SessionIdentity *sessions = palloc_array(SessionIdentity, nentries);

	*count = 0;
	for (ProcNumber i = 0; i < nentries; i++)
	{
		sessions[*count] = identify_session(i);
		if (sessions[*count].pid > 0)
			(*count)++;
	}
	qsort(sessions, *count, sizeof(SessionIdentity), compare_sessions);
	return sessions;
}

static void
set_column(ThreadsRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = false;
}

/*
 * A title holds names as a client sent them, and may be cut short anywhere, so
 * it need not be valid in our encoding.
 */
static void
set_title(ThreadsRow *row, const char *title)
{
	int			len = (int) strlen(title);

	while (len > 0 && title[len - 1] == ' ')
		len--;
	if (len == 0)
		return;

	title = pnstrdup(title, len);
	if (!pg_verifymbstr(title, len, true))
		title = pg_clean_ascii(title, 0);
	set_column(row, COL_TITLE, CStringGetTextDatum(title));
}

#ifdef __linux__

/*
 * Return the start of one of a backend's files in /proc, as a string.  It is
 * empty if the backend is gone, or if the system lacks or withholds the file.
 */
static char *
read_proc_file(int pid, const char *name)
{
	char	   *contents = palloc(PROC_FILE_SIZE);
	char	   *path;
	ssize_t		length = -1;
	int			fd;

	/* /proc/PID itself would give the totals of all threads */
	if (IsThreadedServer)
		path = psprintf("/proc/self/task/%d/%s", pid, name);
	else
		path = psprintf("/proc/%d/task/%d/%s", pid, pid, name);

	fd = OpenTransientFile(path, O_RDONLY);
	if (fd >= 0)
		length = read(fd, contents, PROC_FILE_SIZE - 1);
	if (length < 0 &&
		errno != ENOENT && errno != ESRCH && errno != EACCES && errno != EPERM)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", path));
	if (fd >= 0)
		CloseTransientFile(fd);

	contents[Max(length, 0)] = '\0';
	return contents;
}

/*
 * Set a column to the number that follows "label", if that is in the text.
 */
static void
set_labeled_number(ThreadsRow *row, int column,
				   const char *contents, const char *label, int unit)
{
	const char *found = strstr(contents, label);

	if (found)
		set_column(row, column,
				   Int64GetDatum(strtoi64(found + strlen(label), NULL, 10) * unit));
}

static void
set_cpu_times(ThreadsRow *row, int pid)
{
	/* The second field is a name in parentheses, which may hold anything. */
	char	   *field = strrchr(read_proc_file(pid, "stat"), ')');
	double		ms_per_tick = 1000.0 / (double) sysconf(_SC_CLK_TCK);

	/* utime and stime are fields 14 and 15; see proc(5) */
	for (int i = 2; i < 14 && field; i++)
		field = strchr(field + 1, ' ');
	if (field == NULL)
		return;

	set_column(row, COL_USER_TIME, Float8GetDatum(strtod(field, &field) * ms_per_tick));
	set_column(row, COL_SYSTEM_TIME, Float8GetDatum(strtod(field, NULL) * ms_per_tick));
}

#endif							/* __linux__ */

/*
 * Fill in all but the pid.  "thread" is NULL if backends are processes.
 */
static void
set_details(ThreadsRow *row, int pid, const ThreadStatus *thread)
{
#ifdef __linux__
	const char *io = read_proc_file(pid, "io");

	set_labeled_number(row, COL_READ_BYTES, io, "rchar:", 1);
	set_labeled_number(row, COL_WRITE_BYTES, io, "\nwchar:", 1);
	set_labeled_number(row, COL_STORAGE_READ_BYTES, io, "\nread_bytes:", 1);
	set_labeled_number(row, COL_STORAGE_WRITE_BYTES, io, "\nwrite_bytes:", 1);
	set_cpu_times(row, pid);

	if (thread == NULL)
	{
		set_title(row, read_proc_file(pid, "cmdline"));
		set_labeled_number(row, COL_MEMORY_BYTES,
						   read_proc_file(pid, "status"), "\nRssAnon:", 1024);
	}
#endif
#ifdef USE_THREADED_SERVER
	if (thread != NULL)
	{
		/* the main thread's title is that of the process */
		set_title(row, pid == ThreadedServerPid ?
				  read_proc_file(pid, "cmdline") : thread->title);
		set_column(row, COL_MEMORY_BYTES, Int64GetDatum((int64) thread->context_bytes));
		if (thread->peak_bytes != 0)
			set_column(row, COL_PEAK_MEMORY_BYTES, Int64GetDatum((int64) thread->peak_bytes));
	}
#endif
}

/*
 * Add the row of one backend.  "session" is NULL for a thread that is not in
 * pg_stat_activity, and must have been read before "thread".
 */
static void
add_row(ReturnSetInfo *rsinfo, int pid,
		const SessionIdentity *session, const ThreadStatus *thread)
{
	ThreadsRow	row = {0};

	memset(row.nulls, true, sizeof(row.nulls));
	set_column(&row, COL_PID, Int32GetDatum(pid));

	/* the rule of pg_stat_get_activity() */
	if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		(session && has_privs_of_role(GetUserId(), session->userid)))
		set_details(&row, pid, thread);
	else
		set_title(&row, "<insufficient privilege>");

	if (session == NULL || session_is_unchanged(session))
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, row.values, row.nulls);
}

/*
 * One row for each thread of the server, or, if there are no threads, for each
 * process in pg_stat_activity.
 */
Datum
pg_threads(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext row_context;
	MemoryContext old_context;
	SessionIdentity *sessions;
	ThreadStatus *threads = NULL;
	int			nsessions;
	int			nrows;

	InitMaterializedSRF(fcinfo, 0);
	if (rsinfo->setDesc->natts != NUM_COLUMNS && rsinfo->setDesc->natts != COL_PEAK_MEMORY_BYTES)
		elog(ERROR, "incorrect number of output arguments");

	sessions = list_sessions(&nsessions);
	nrows = nsessions;
	if (IsThreadedServer)
		threads = CopyThreadStatuses(&nrows);

	row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_threads row",
										ALLOCSET_DEFAULT_SIZES);
	old_context = MemoryContextSwitchTo(row_context);
	for (int i = 0; i < nrows; i++)
	{
		CHECK_FOR_INTERRUPTS();

		if (threads)
		{
			SessionIdentity key = {.pid = threads[i].tid};

			add_row(rsinfo, key.pid,
					bsearch(&key, sessions, nsessions, sizeof(key), compare_sessions),
					&threads[i]);
		}
		else
			add_row(rsinfo, sessions[i].pid, &sessions[i], NULL);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(old_context);
	MemoryContextDelete(row_context);

	return (Datum) 0;
}
