/*-------------------------------------------------------------------------
 *
 * test_threads.c
 *	  What the tests of the threaded server cannot do in SQL.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

/* The tests are skipped in a build without threads. */
#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <float.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "libpq/libpq.h"
#include "miscadmin.h"
#include "postmaster/shell_command.h"
#include "replication/walreceiver.h"
#include "storage/fd.h"
#include "storage/fdcache.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procsignal.h"
#include "storage/session_fd.h"
#include "utils/block_pool.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/heap_usage.h"
#include "utils/memutils.h"
#include "utils/session_malloc.h"

/* Too small for malloc() to give it a mapping of its own */
#define BLOCK_SIZE	65536

static const struct config_enum_entry colors[] = {
	{"red", 0, false},
	{"green", 1, false},
	{NULL, 0, false}
};

static session_local bool bool_variable;
static session_local int int_variable;
static session_local double real_variable;
static session_local char *string_variable;
static session_local int enum_variable;
static session_local int backend_variable;
static session_local int sighup_variable;
static session_local int postmaster_variable;

void
_PG_init(void)
{
	DefineCustomBoolVariable("test_threads.bool", "A Boolean.", NULL,
							 &bool_variable, false,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.int", "An integer.", NULL,
							&int_variable, 0, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomRealVariable("test_threads.real", "A real number.", NULL,
							 &real_variable, 0, 0, DBL_MAX,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("test_threads.string", "A string.", NULL,
							   &string_variable, "boot",
							   PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("test_threads.enum", "A color.", NULL,
							 &enum_variable, 0, colors,
							 PGC_SUSET, 0, NULL, NULL, NULL);

	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomIntVariable("test_threads.backend", "Fixed for a session.", NULL,
							&backend_variable, 0, 0, INT_MAX,
							PGC_BACKEND, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.sighup", "Set by reload.", NULL,
							&sighup_variable, 0, 0, INT_MAX,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("test_threads.postmaster", "Set at start.", NULL,
							&postmaster_variable, 0, 0, INT_MAX,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("test_threads");
}

/*
 * Show our variables as the library sees them, not by way of the GUC records.
 */
PG_FUNCTION_INFO_V1(test_threads_variables);
Datum
test_threads_variables(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%d %d %.15g %s %d %d %d %d",
											  bool_variable, int_variable,
											  real_variable, string_variable,
											  enum_variable, backend_variable,
											  sighup_variable, postmaster_variable)));
}

/*
 * Acquire things that nothing but the end of the backend releases.
 */
PG_FUNCTION_INFO_V1(test_threads_hold_resources);
Datum
test_threads_hold_resources(PG_FUNCTION_ARGS)
{
	(void) MemoryContextAlloc(TopMemoryContext, BLOCK_SIZE);
	if (session_malloc(BLOCK_SIZE) == NULL ||
		BasicOpenFile("PG_VERSION", O_RDONLY) < 0 ||
		PathNameOpenFile("PG_VERSION", O_RDONLY) < 0)
		elog(ERROR, "could not acquire resources: %m");
	PG_RETURN_VOID();
}

/*
 * Have every backend close the files of relations.
 */
PG_FUNCTION_INFO_V1(test_threads_release_files);
Datum
test_threads_release_files(PG_FUNCTION_ARGS)
{
	WaitForProcSignalBarrier(EmitProcSignalBarrier(PROCSIGNAL_BARRIER_SMGRRELEASE));
	while (UseFdCache && FdCacheEvict())
		CHECK_FOR_INTERRUPTS();
	PG_RETURN_VOID();
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern size_t __sanitizer_get_current_allocated_bytes(void);

#define malloc_bytes_in_use() __sanitizer_get_current_allocated_bytes()
#else
static size_t
malloc_bytes_in_use(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}
#endif

/*
 * How many bytes has the whole process got from malloc() and not freed?
 */
PG_FUNCTION_INFO_V1(test_threads_heap_in_use);
Datum
test_threads_heap_in_use(PG_FUNCTION_ARGS)
{
	/* Blocks that wait for a trim are no leak. */
	TrimHeap();
	PG_RETURN_INT64((int64) (malloc_bytes_in_use() + BlockPoolBytesInUse()));
}

/*
 * Leak one of everything, to show that the tests would notice.
 */
PG_FUNCTION_INFO_V1(test_threads_leak);
Datum
test_threads_leak(PG_FUNCTION_ARGS)
{
	static session_local void *volatile block;
	struct sigevent event = {.sigev_notify = SIGEV_NONE};
	timer_t		timer;

	block = malloc(BLOCK_SIZE);
	if (block == NULL ||
		dup(STDERR_FILENO) < 0 ||
		timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
		mmap(NULL, BLOCK_SIZE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		elog(ERROR, "could not leak: %m");
	PG_RETURN_VOID();
}

/*
 * Send any signal to one thread.
 */
PG_FUNCTION_INFO_V1(test_threads_signal);
Datum
test_threads_signal(PG_FUNCTION_ARGS)
{
	if (pg_kill(PG_GETARG_INT32(0), PG_GETARG_INT32(1)) != 0)
		elog(ERROR, "could not send signal: %m");
	PG_RETURN_VOID();
}

/*
 * Recurse without check_stack_depth(), further than any stack allows.
 */
static int
overflow_stack(int depth)
{
	volatile int frame[256] = {depth};

	return depth == INT_MAX ? 0 : overflow_stack(depth + 1) + frame[0];
}

PG_FUNCTION_INFO_V1(test_threads_crash);
Datum
test_threads_crash(PG_FUNCTION_ARGS)
{
	char	   *how = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (strcmp(how, "bad pointer") == 0)
		*(volatile char *) mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
	else if (strcmp(how, "stack overflow") == 0)
		PG_RETURN_INT32(overflow_stack(0));
	else if (strcmp(how, "panic") == 0)
		elog(PANIC, "as requested");
	else if (strcmp(how, "exit") == 0)
		exit(0);
	else if (strcmp(how, "proc_exit") == 0)
		proc_exit(7);

	elog(ERROR, "could not crash by \"%s\"", how);
}

/*
 * Take this many bytes, or all there are, from the block pool or from malloc().
 * They come as a list of small blocks, which are not unmapped when freed.
 */
static void *
hog(size_t bytes, bool pool)
{
	void	   *blocks = NULL;

	for (; bytes >= ALLOCSET_SMALL_INITSIZE; bytes -= ALLOCSET_SMALL_INITSIZE)
	{
		void	  **block = pool ? block_alloc(ALLOCSET_SMALL_INITSIZE) : malloc(ALLOCSET_SMALL_INITSIZE);

		if (block == NULL)
			break;
		*block = blocks;
		blocks = block;
	}
	return blocks;
}

static void
unhog(void *blocks, bool pool)
{
	while (blocks != NULL)
	{
		void	   *next = *(void **) blocks;

		if (pool)
			block_free(blocks, ALLOCSET_SMALL_INITSIZE);
		else
			free(blocks);
		blocks = next;
	}
}

/*
 * Use up the memory of the process, but for the given number of bytes.  Then
 * send a notice, and keep it so until the client sends something.
 */
PG_FUNCTION_INFO_V1(test_threads_hog_memory);
Datum
test_threads_hog_memory(PG_FUNCTION_ARGS)
{
	void	   *spare = hog(PG_GETARG_INT32(0), false);
	void	   *spare_in_pool = hog(PG_GETARG_INT32(0), true);
	void	   *pool;
	void	   *blocks = NULL;
	void	  **block;
	struct rlimit saved;
	struct rlimit limit;
	struct pollfd client = {.fd = MyProcPort->sock,.events = POLLIN};

	if (getrlimit(RLIMIT_DATA, &saved) != 0)
		elog(ERROR, "getrlimit failed: %m");

	/* Nothing more can be mapped; zero would be taken for no limit. */
	limit = saved;
	limit.rlim_cur = 1;
	if (setrlimit(RLIMIT_DATA, &limit) != 0)
		elog(ERROR, "could not limit memory: %m");

	for (size_t size = BLOCK_SIZE; size >= sizeof(void *); size /= 2)
	{
		while ((block = session_malloc(size)) != NULL)
		{
			*block = blocks;
			blocks = block;
		}
	}
	pool = hog(SIZE_MAX, true);
	unhog(spare, false);
	unhog(spare_in_pool, true);

	elog(NOTICE, "hogging");
	while (poll(&client, 1, -1) < 0 && errno == EINTR)
		;

	(void) setrlimit(RLIMIT_DATA, &saved);
	unhog(pool, true);
	while ((block = blocks) != NULL)
	{
		blocks = *block;
		session_free(block);
	}
	PG_RETURN_VOID();
}

/*
 * Open files until one has the given number, and keep them for the session.
 */
PG_FUNCTION_INFO_V1(test_threads_open_files);
Datum
test_threads_open_files(PG_FUNCTION_ARGS)
{
	for (int fd = 0; fd < PG_GETARG_INT32(0);)
	{
		/* BasicOpenFile() would leave the low numbers free. */
		fd = open("PG_VERSION", O_RDONLY);
		if (fd < 0 || (IsChildThread && !AdoptThreadDescriptor(fd)))
			elog(ERROR, "could not open file: %m");
	}
	PG_RETURN_VOID();
}

/*
 * Write to a command, and leave the stream open.  What is written stays in the
 * stream's buffer.
 */
PG_FUNCTION_INFO_V1(test_threads_popen);
Datum
test_threads_popen(PG_FUNCTION_ARGS)
{
	char	   *input = text_to_cstring(PG_GETARG_TEXT_PP(1));
	size_t		size = strlen(input) + BUFSIZ;
	FILE	   *stream = pg_popen(text_to_cstring(PG_GETARG_TEXT_PP(0)), "w");

	if (stream == NULL ||
		setvbuf(stream, MemoryContextAlloc(TopMemoryContext, size), _IOFBF, size) != 0 ||
		fputs(input, stream) < 0)
		elog(ERROR, "could not write to command: %m");
	PG_RETURN_BOOL(IsCommandStream(stream) && !IsCommandStream(stdout));
}

/*
 * Do what ShutdownWalRcv() does before it sends a signal, and wake the WAL
 * receiver.
 */
PG_FUNCTION_INFO_V1(test_threads_stop_walreceiver);
Datum
test_threads_stop_walreceiver(PG_FUNCTION_ARGS)
{
	ProcNumber	receiver;

	SpinLockAcquire(&WalRcv->mutex);
	receiver = WalRcv->procno;
	if (receiver != INVALID_PROC_NUMBER)
		WalRcv->walRcvState = WALRCV_STOPPING;
	SpinLockRelease(&WalRcv->mutex);

	if (receiver == INVALID_PROC_NUMBER)
		elog(ERROR, "there is no WAL receiver");
	SetLatch(&GetPGProcByNumber(receiver)->procLatch);
	PG_RETURN_VOID();
}

#endif							/* USE_THREADED_SERVER */
