/*-------------------------------------------------------------------------
 *
 * test_fdcache.c
 *	  Operate on shared files one step at a time.
 *
 * A file from open_file() stays open across transactions and gets no
 * invalidation messages, so that nothing but the cache keeps it up to date.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_fdcache/test_fdcache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/relation.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/aio.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/fdcache.h"
#include "storage/size_estimate.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"
#include "utils/rel.h"
#include "utils/wait_event.h"

PG_MODULE_MAGIC_REENTRANT;

#define WORKER_POINT	"aio-worker-after-reopen"
#define SYNC_POINT		"fdcache-synced"

extern PGDLLEXPORT void test_fdcache_callback(const char *name, const void *private_data, void *arg);

/* Each of these takes effect once. */
static session_local char pause_point[64];
static session_local bool sync_must_fail;
static pg_global pg_atomic_uint32 worker_must_pause;
static pg_global pg_atomic_uint32 pid_to_resume;

/* The injection_points module would let interrupts in while it waits. */
static void
wait_for_resume(void)
{
	pgstat_report_wait_start(PG_WAIT_EXTENSION);
	for (;;)
	{
		uint32		expected = MyProcPid;

		if (pg_atomic_compare_exchange_u32(&pid_to_resume, &expected, 0))
			break;
		pg_usleep(1000);
	}
	pgstat_report_wait_end();
}

void
test_fdcache_callback(const char *name, const void *private_data, void *arg)
{
	if (strcmp(name, SYNC_POINT) == 0 && sync_must_fail)
	{
		sync_must_fail = false;
		*(int *) arg = EIO;
	}

	if (strcmp(name, pause_point) == 0)
	{
		pause_point[0] = '\0';
		wait_for_resume();
	}
	else if (strcmp(name, WORKER_POINT) == 0 &&
			 pg_atomic_exchange_u32(&worker_must_pause, 0))
		wait_for_resume();
}

static void
attach(const char *point)
{
	(void) InjectionPointDetach(point);
	InjectionPointAttach(point, "test_fdcache", "test_fdcache_callback", NULL, 0);
	InjectionPointLoad(point);
}

static void
check(bool ok)
{
	if (!ok)
		elog(ERROR, "file operation failed: %m");
}

/* Make this session wait at an injection point, until resume(). */
PG_FUNCTION_INFO_V1(test_fdcache_pause_at);
Datum
test_fdcache_pause_at(PG_FUNCTION_ARGS)
{
	char	   *point = text_to_cstring(PG_GETARG_TEXT_PP(0));

	attach(point);
	strlcpy(pause_point, point, sizeof(pause_point));
	PG_RETURN_VOID();
}

/* Make an I/O worker wait between finding its descriptor and reading. */
PG_FUNCTION_INFO_V1(test_fdcache_pause_io_worker);
Datum
test_fdcache_pause_io_worker(PG_FUNCTION_ARGS)
{
	attach(WORKER_POINT);
	pg_atomic_write_u32(&worker_must_pause, 1);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_resume);
Datum
test_fdcache_resume(PG_FUNCTION_ARGS)
{
	pg_atomic_write_u32(&pid_to_resume, PG_GETARG_INT32(0));
	while (pg_atomic_read_u32(&pid_to_resume) != 0)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
	PG_RETURN_VOID();
}

/* As in the kernel, only one call gets the error. */
PG_FUNCTION_INFO_V1(test_fdcache_fail_next_sync);
Datum
test_fdcache_fail_next_sync(PG_FUNCTION_ARGS)
{
	attach(SYNC_POINT);
	sync_must_fail = true;
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_open_file);
Datum
test_fdcache_open_file(PG_FUNCTION_ARGS)
{
	File		file = PathNameOpenSharedFile(text_to_cstring(PG_GETARG_TEXT_PP(0)),
											  O_RDWR | (PG_GETARG_BOOL(1) ? O_CREAT | O_EXCL : 0));

	check(file >= 0);
	PG_RETURN_INT32(file);
}

PG_FUNCTION_INFO_V1(test_fdcache_close_file);
Datum
test_fdcache_close_file(PG_FUNCTION_ARGS)
{
	FileClose(PG_GETARG_INT32(0));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_read_file);
Datum
test_fdcache_read_file(PG_FUNCTION_ARGS)
{
	char		contents[64];
	ssize_t		length = FileRead(PG_GETARG_INT32(0), contents, sizeof(contents), 0,
								  WAIT_EVENT_DATA_FILE_READ);

	check(length >= 0);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(contents, (int) length));
}

PG_FUNCTION_INFO_V1(test_fdcache_write_file);
Datum
test_fdcache_write_file(PG_FUNCTION_ARGS)
{
	char	   *contents = text_to_cstring(PG_GETARG_TEXT_PP(2));

	check(FileWrite(PG_GETARG_INT32(0), contents, strlen(contents), PG_GETARG_INT64(1),
					WAIT_EVENT_DATA_FILE_WRITE) == (ssize_t) strlen(contents));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_size_of_file);
Datum
test_fdcache_size_of_file(PG_FUNCTION_ARGS)
{
	off_t		size = FileSize(PG_GETARG_INT32(0));

	check(size >= 0);
	PG_RETURN_INT64(size);
}

/* Returns the outcome, like a caller that has yet to reach its PANIC. */
PG_FUNCTION_INFO_V1(test_fdcache_sync_file);
Datum
test_fdcache_sync_file(PG_FUNCTION_ARGS)
{
	if (FileSync(PG_GETARG_INT32(0), WAIT_EVENT_DATA_FILE_SYNC) == 0)
		PG_RETURN_TEXT_P(cstring_to_text("ok"));
	PG_RETURN_TEXT_P(cstring_to_text(errno == EIO ? "EIO" : psprintf("%m")));
}

PG_FUNCTION_INFO_V1(test_fdcache_unlink_file);
Datum
test_fdcache_unlink_file(PG_FUNCTION_ARGS)
{
	char	   *path = text_to_cstring(PG_GETARG_TEXT_PP(0));

	check(unlink(path) == 0);
	if (UseFdCache)
		FdCacheForgetFile(path);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_forget_file);
Datum
test_fdcache_forget_file(PG_FUNCTION_ARGS)
{
	if (UseFdCache)
		FdCacheForgetFile(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_evict_files);
Datum
test_fdcache_evict_files(PG_FUNCTION_ARGS)
{
	while (UseFdCache && FdCacheEvict())
		CHECK_FOR_INTERRUPTS();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_fdcache_count_blocks);
Datum
test_fdcache_count_blocks(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	BlockNumber nblocks = RelationGetNumberOfBlocks(rel);

	relation_close(rel, AccessShareLock);
	PG_RETURN_INT64(nblocks);
}

PG_FUNCTION_INFO_V1(test_fdcache_estimate_blocks);
Datum
test_fdcache_estimate_blocks(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	BlockNumber nblocks = RelationEstimateNumberOfBlocks(rel);

	relation_close(rel, AccessShareLock);
	PG_RETURN_INT64(nblocks);
}

PG_FUNCTION_INFO_V1(test_fdcache_sync_relation);
Datum
test_fdcache_sync_relation(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);

	smgrimmedsync(RelationGetSmgr(rel), MAIN_FORKNUM);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

/*
 * Read a block asynchronously, and return how many tuples it has.  With
 * "pause", wait for resume() while the I/O is staged but not submitted.
 */
PG_FUNCTION_INFO_V1(test_fdcache_read_first_block);
Datum
test_fdcache_read_first_block(PG_FUNCTION_ARGS)
{
	Relation	rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	ReadBuffersOperation operation = {
		.rel = rel,
		.smgr = RelationGetSmgr(rel),
		.persistence = rel->rd_rel->relpersistence,
		.forknum = MAIN_FORKNUM
	};
	Buffer		buffer;
	int			tuples;

	pgaio_enter_batchmode();
	if (!StartReadBuffer(&operation, &buffer, 0, 0))
		elog(ERROR, "the block is already in a buffer");
	if (PG_GETARG_BOOL(1))
		wait_for_resume();
	pgaio_exit_batchmode();
	WaitReadBuffers(&operation);

	tuples = PageGetMaxOffsetNumber(BufferGetPage(buffer));
	ReleaseBuffer(buffer);
	relation_close(rel, AccessShareLock);
	PG_RETURN_INT32(tuples);
}
