/*-------------------------------------------------------------------------
 *
 * test_instances.c
 *	  A library that knows nothing of threads.
 *
 * The tests also compile this against vanilla's headers.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_instances/test_instances.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

static int	counter = 100;
static int *volatile counter_address = &counter;
static int	setting;
static int	queries;
static int	work_mem_at_load;
static pg_atomic_uint32 *shared_counter;
static bool announce_exit;

static ExecutorEnd_hook_type next_executor_end;
static shmem_startup_hook_type next_shmem_startup;

__attribute__((constructor))
static void
construct(void)
{
	work_mem_at_load = work_mem;
}

static void
announce(void *what)
{
	if (announce_exit)
		fprintf(stderr, "%d ran its %s\n", (int) getpid(), (char *) what);
}

__attribute__((destructor))
static void
destruct(void)
{
	announce("destructor");
}

static void
exit_handler(void)
{
	announce("exit handler");
}

static void
count_query(QueryDesc *query)
{
	queries++;
	if (next_executor_end)
		next_executor_end(query);
	else
		standard_ExecutorEnd(query);
}

static void
attach_shmem(void)
{
	bool		found;

	if (next_shmem_startup)
		next_shmem_startup();
	shared_counter = ShmemInitStruct("test_instances", sizeof(pg_atomic_uint32), &found);
	if (!found)
		pg_atomic_init_u32(shared_counter, 0);
}

void
_PG_init(void)
{
	DefineCustomIntVariable("test_instances.setting", "A number.", NULL, &setting,
							7, 0, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);

	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = count_query;

	if (process_shared_preload_libraries_in_progress)
	{
		next_shmem_startup = shmem_startup_hook;
		shmem_startup_hook = attach_shmem;
	}
}

/* Take memory and files, and give back only some. */
static int
leak(void)
{
	static void *volatile blocks[1000];
	char		name[] = "leakXXXXXX";
	size_t		size = 1;
	char	   *line = malloc(size);

	for (int i = 0; i < lengthof(blocks); i++)
		blocks[i] = i % 2 ? malloc(1000) : calloc(10, 100);
	for (int i = 0; i < lengthof(blocks); i += 3)
		free(blocks[i]);
	for (int i = 1; i < lengthof(blocks); i += 3)
		blocks[i] = realloc(blocks[i], 5000);

	/* this one is libc's */
	free(realpath(".", NULL));

	return fclose(fopen("PG_VERSION", "r")) == 0 &&
		getdelim(&line, &size, '\0', fopen("postgresql.conf", "r")) > 0 &&
		freopen("PG_VERSION", "r", fopen("PG_VERSION", "r")) != NULL &&
		mkstemp(name) >= 0 && unlink(name) == 0 &&
		open("PG_VERSION", O_RDONLY) >= 0;
}

/* Leave something to each kind of exit callback, and to stdio's buffer. */
static int
prepare_exit(void)
{
	pthread_key_t key;

	announce_exit = true;
	return fputs("unflushed", fopen("unflushed", "w")) >= 0 &&
		atexit(exit_handler) == 0 &&
		pthread_key_create(&key, announce) == 0 &&
		pthread_setspecific(key, "key destructor") == 0;
}

/* Leave a stream, with something to write, whose descriptor is closed. */
static int
abandon_stream(void)
{
	int			fd = OpenTransientFile("abandoned", O_WRONLY | O_CREAT);

	fputs("stray", fdopen(fd, "w"));
	CloseTransientFile(fd);
	return fd;
}

/* Give a file a certain free number, as another session might. */
static int
occupy_descriptor(void)
{
	return fcntl(open("occupied", O_WRONLY | O_CREAT, 0600), F_DUPFD, setting);
}

/* What a library may do to the standard streams of its own process */
static int
close_standard_streams(void)
{
	return fputs("a stream of its own\n", fdopen(STDERR_FILENO, "w")) >= 0 &&
		fclose(fdopen(STDERR_FILENO, "w")) == 0 &&
		fclose(stderr) == 0 &&
		close(STDERR_FILENO) == 0;
}

static int
next_token(bool first)
{
	static char tokens[16];

	if (first)
		snprintf(tokens, sizeof(tokens), "1 %d", setting);
	return atoi(strtok(first ? tokens : NULL, " "));
}

/*
 * Do or fetch the thing that the argument names.
 */
PG_FUNCTION_INFO_V1(probe);
Datum
probe(PG_FUNCTION_ARGS)
{
	const char *what = text_to_cstring(PG_GETARG_TEXT_PP(0));

#define CASE(name, expression) \
	if (strcmp(what, name) == 0) \
		PG_RETURN_INT32(expression)

	CASE("count", ++*counter_address);
	CASE("setting", setting);
	CASE("queries", queries);
	CASE("shared count", pg_atomic_add_fetch_u32(shared_counter, 1));
	CASE("work_mem", work_mem);
	CASE("work_mem at load", work_mem_at_load);
	CASE("getpid", getpid());
	CASE("getppid", getppid());
	CASE("cancel", kill(getpid(), SIGINT));
	CASE("system", WEXITSTATUS(system("exit 3")));
	CASE("srand", (srand(1), rand()));
	CASE("rand", rand());
	CASE("first token", next_token(true));
	CASE("next token", next_token(false));
	CASE("setlocale", setlocale(LC_NUMERIC, "de_DE.UTF-8") != NULL);
	CASE("decimal point", localeconv()->decimal_point[0]);
	CASE("leak", leak());
	CASE("abandon stream", abandon_stream());
	CASE("occupy", occupy_descriptor());
	CASE("close stderr", close_standard_streams());
	CASE("dup2", dup2(STDIN_FILENO, STDERR_FILENO));
	CASE("freopen", freopen("/dev/null", "w", stderr) != NULL);
	CASE("prepare exit", prepare_exit());
	CASE("exit", (exit(1), 0));
	CASE("crash", *(volatile int *) shared_counter);

	elog(ERROR, "unknown probe \"%s\"", what);
}
