/*-------------------------------------------------------------------------
 *
 * test_threads_scale.c
 *	  Test code for what threads share or make on first use.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_scale.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <pthread.h>

#include "common/pg_prng.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "utils/block_internal.h"
#include "utils/block_pool.h"
#include "utils/builtins.h"
#include "utils/dsa.h"
#include "utils/guc_tables.h"
#include "utils/hot_memory.h"
#include "utils/hsearch.h"
#include "utils/injection_point.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/session_malloc.h"
#include "utils/syscache.h"

PG_MODULE_MAGIC_REENTRANT;

#define NUM_SLOTS		200
#define SCATTERED_SIZE	((Size) 15 * 1024)

typedef struct TestChunk
{
	uint8	   *chunk;
	Size		size;
	uint8		pattern;
} TestChunk;

static session_local TestChunk *scattered;
static session_local int nscattered;
static session_local int nflushes;

/* Visit one byte in each 256, and the last: enough to show any overlap. */
static void
mark(TestChunk *slot, uint8 pattern)
{
	slot->pattern = pattern;
	for (Size i = 0; i < slot->size; i += 256)
		slot->chunk[i] = pattern;
	slot->chunk[slot->size - 1] = pattern;
}

static void
verify(const TestChunk *slot, Size size)
{
	for (Size i = 0; i < size; i += 256)
	{
		if (slot->chunk[i] != slot->pattern)
			elog(ERROR, "chunk of size %zu was overwritten at %zu", slot->size, i);
	}
	if (size == slot->size && slot->chunk[size - 1] != slot->pattern)
		elog(ERROR, "chunk of size %zu was overwritten at its end", slot->size);
}

PG_FUNCTION_INFO_V1(test_threads_has_pool);
Datum
test_threads_has_pool(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(BlockPoolBytesInUse() > 0);
}

/*
 * Round every size to its class, and return the most that this adds, in percent.
 */
PG_FUNCTION_INFO_V1(test_threads_block_classes);
Datum
test_threads_block_classes(PG_FUNCTION_ARGS)
{
	double		worst = 0;

#ifdef USE_BLOCK_POOL
	for (size_t size = BLOCK_PAGE; size <= MAX_SEGMENT_BLOCK; size++)
	{
		size_t		rounded = size;
		int			class = BlockClassFor(&rounded);

		if (rounded < size || rounded != BlockClassSize(class) ||
			(class > 0 && BlockClassSize(class - 1) >= size))
			elog(ERROR, "size %zu has the wrong class, %d", size, class);
		worst = Max(worst, 100.0 * (double) (rounded - size) / (double) size);
	}
#endif
	PG_RETURN_FLOAT8(worst);
}

#if defined(USE_BLOCK_POOL) && defined(USE_INJECTION_POINTS)

/* How many sessions have come to test_threads_crowd(), and found the pool full? */
static pg_global pg_atomic_uint32 crowd_ready;
static pg_global pg_atomic_uint32 crowd_stopped;

static session_local uint32 crowd_size;
static session_local const char *stopped_at;

extern PGDLLEXPORT void test_threads_pool_full(const char *name, const void *private_data, void *arg);

static void
wait_for_crowd(pg_atomic_uint32 *count)
{
	pg_atomic_fetch_add_u32(count, 1);
	while (pg_atomic_read_u32(count) < crowd_size)
		pg_usleep(1000);
}

/*
 * The injection points' callback, which must not allocate.  No session of the crowd
 * maps a segment until all have chosen whether to do so.
 */
void
test_threads_pool_full(const char *name, const void *private_data, void *arg)
{
	if (crowd_size == 0 || stopped_at != NULL)
		return;
	stopped_at = name;
	if (strcmp(name, "block-pool-extending") == 0)
		wait_for_crowd(&crowd_stopped);
	else
		pg_atomic_fetch_add_u32(&crowd_stopped, 1);
}
#endif

/*
 * As one of so many sessions, take blocks until the pool is full, and return the
 * injection point that this led to.  A server can do this once.
 */
PG_FUNCTION_INFO_V1(test_threads_crowd);
Datum
test_threads_crowd(PG_FUNCTION_ARGS)
{
#if defined(USE_BLOCK_POOL) && defined(USE_INJECTION_POINTS)
	size_t		size = MAX_SEGMENT_BLOCK;
	int			class = BlockClassFor(&size);
	void	   *blocks[NUM_SLOTS];
	int			count = 0;

	INJECTION_POINT_LOAD("block-pool-extending");
	INJECTION_POINT_LOAD("block-pool-waiting");
	crowd_size = PG_GETARG_INT32(0);
	wait_for_crowd(&crowd_ready);

	while (stopped_at == NULL)
	{
		if (count == NUM_SLOTS || (blocks[count++] = AcquireBlock(class, false, true)) == NULL)
			elog(ERROR, "could not fill the pool");
	}
	while (count > 0)
		ReleaseBlock(blocks[--count], size);
	PG_RETURN_TEXT_P(cstring_to_text(stopped_at));
#else
	PG_RETURN_NULL();
#endif
}

PG_FUNCTION_INFO_V1(test_threads_prepare_crowd);
Datum
test_threads_prepare_crowd(PG_FUNCTION_ARGS)
{
	InjectionPointAttach("block-pool-extending", "test_threads_scale", "test_threads_pool_full", NULL, 0);
	InjectionPointAttach("block-pool-waiting", "test_threads_scale", "test_threads_pool_full", NULL, 0);
	PG_RETURN_VOID();
}

/*
 * Keep so many more of the small contexts that plans are in.
 */
PG_FUNCTION_INFO_V1(test_threads_keep_contexts);
Datum
test_threads_keep_contexts(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
	{
		MemoryContext context = AllocSetContextCreate(TopMemoryContext, "kept", ALLOCSET_SMALL_SIZES);

		for (int j = 0; j < 2 + i % 8; j++)
			(void) MemoryContextAllocZero(context, 512);
	}
	PG_RETURN_VOID();
}

/*
 * Allocate, resize and free chunks at random, and return how many were checked.
 */
PG_FUNCTION_INFO_V1(test_threads_churn);
Datum
test_threads_churn(PG_FUNCTION_ARGS)
{
	MemoryContext parent = AllocSetContextCreate(CurrentMemoryContext, "churn",
												 ALLOCSET_SMALL_SIZES);
	MemoryContext generation = GenerationContextCreate(parent, "churn", 0, 3000 * 8, 1024 * 1024);
	TestChunk	slots[NUM_SLOTS] = {0};
	pg_prng_state prng;
	int			checked = 0;

	pg_prng_seed(&prng, PG_GETARG_INT32(0));
	for (int step = 0; step < PG_GETARG_INT32(1); step++)
	{
		TestChunk  *slot = &slots[pg_prng_uint64_range(&prng, 0, NUM_SLOTS - 1)];

		/* A few are too large to be kept. */
		int			bits = step % 500 == 499 ? 27 : (int) pg_prng_uint64_range(&prng, 6, 22);
		Size		size = pg_prng_uint64_range(&prng, 1 << (bits - 2), 1 << bits);

		CHECK_FOR_INTERRUPTS();
		if (slot->chunk == NULL)
			slot->chunk = MemoryContextAlloc(pg_prng_bool(&prng) ? parent : generation, size);
		else
		{
			verify(slot, slot->size);
			checked++;
			if (pg_prng_bool(&prng))
			{
				pfree(slot->chunk);
				slot->chunk = NULL;
				continue;
			}
			slot->chunk = repalloc(slot->chunk, size);
			verify(slot, Min(slot->size, size));
		}
		slot->size = size;
		mark(slot, (uint8) pg_prng_uint32(&prng));
	}
	MemoryContextDelete(parent);
	PG_RETURN_INT32(checked);
}

/*
 * Fill some megabytes with blocks, and keep enough to pin every segment.
 */
PG_FUNCTION_INFO_V1(test_threads_scatter);
Datum
test_threads_scatter(PG_FUNCTION_ARGS)
{
	int			count = PG_GETARG_INT32(0) * 64;

	scattered = MemoryContextAlloc(TopMemoryContext, count * sizeof(TestChunk));
	for (int i = 0; i < count; i++)
	{
		scattered[i].chunk = MemoryContextAlloc(TopMemoryContext, SCATTERED_SIZE);
		scattered[i].size = SCATTERED_SIZE;
		mark(&scattered[i], (uint8) (i | 1));
	}

	nscattered = 0;
	for (int i = 0; i < count; i++)
	{
		if (i % 50 == 0)
			scattered[nscattered++] = scattered[i];
		else
			pfree(scattered[i].chunk);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_threads_verify_scattered);
Datum
test_threads_verify_scattered(PG_FUNCTION_ARGS)
{
	for (int i = 0; i < nscattered; i++)
		verify(&scattered[i], scattered[i].size);
	PG_RETURN_INT32(nscattered);
}

#ifdef USE_BLOCK_POOL
static void
use_pool(void)
{
	void	   *block = BlockPoolAlloc(ALLOCSET_DEFAULT_INITSIZE);

	if (block != NULL)
		BlockPoolFree(block, ALLOCSET_DEFAULT_INITSIZE);
}

/* The block starts with a flag, and the byte in dispute follows that. */
static void *
write_after_other_thread(void *block)
{
	while (pg_atomic_read_u32(block) == 0)
		pg_usleep(1000);
	use_pool();
	((volatile char *) block)[sizeof(int64)] = 2;
	return NULL;
}

/*
 * Have two threads write to a block, with nothing between them but their use
 * of the pool.  That must not count as synchronization.
 */
static void
race_for(void *block)
{
	pthread_t	thread;

	use_pool();
	pg_atomic_init_u32(block, 0);
	if (pthread_create(&thread, NULL, write_after_other_thread, block) != 0)
		elog(ERROR, "could not start a thread");
	((volatile char *) block)[sizeof(int64)] = 1;
	use_pool();
	pg_atomic_write_u32(block, 1);
	pthread_join(thread, NULL);
}
#endif

/*
 * Do something with a block that a sanitizer should report.
 */
PG_FUNCTION_INFO_V1(test_threads_misuse);
Datum
test_threads_misuse(PG_FUNCTION_ARGS)
{
#ifdef USE_BLOCK_POOL
	char	   *how = text_to_cstring(PG_GETARG_TEXT_PP(0));
	size_t		size = ALLOCSET_DEFAULT_INITSIZE;
	char	   *block = BlockPoolAlloc(size);
	volatile char *bytes = block;

	if (block == NULL)
		elog(ERROR, "out of memory");

	if (strcmp(how, "overflow") == 0)
		bytes[size] = 0;
	if (strcmp(how, "race") == 0)
		race_for(block);
	BlockPoolFree(block, size);
	if (strcmp(how, "stale") == 0)
		bytes[size / 2] = 0;
	if (strcmp(how, "orphan") == 0)
		(void) AllocSetContextCreate(NULL, "orphan", ALLOCSET_SMALL_SIZES);
#endif
	PG_RETURN_VOID();
}

/*
 * Fill and empty an area of many segments twice, and return how many of
 * its objects read back right.
 */
PG_FUNCTION_INFO_V1(test_threads_dsa_segments);
Datum
test_threads_dsa_segments(PG_FUNCTION_ARGS)
{
	int			count = PG_GETARG_INT32(0);
	dsa_area   *area = dsa_create_ext(LWTRANCHE_PARALLEL_QUERY_DSA,
									  DSA_MIN_SEGMENT_SIZE, DSA_MIN_SEGMENT_SIZE);
	dsa_pointer *objects = palloc_array(dsa_pointer, count);
	int			right = 0;

	for (int round = 0; round < 2; round++)
	{
		for (int i = 0; i < count; i++)
		{
			objects[i] = dsa_allocate(area, DSA_MIN_SEGMENT_SIZE * 3 / 4);
			*(int *) dsa_get_address(area, objects[i]) = round + i;
		}
		for (int i = 0; i < count; i++)
		{
			right += *(int *) dsa_get_address(area, objects[i]) == round + i;
			dsa_free(area, objects[i]);
		}
	}
	dsa_detach(area);
	PG_RETURN_INT32(right);
}

/*
 * Count the integer parameters, as a library that knows the tables might.
 */
PG_FUNCTION_INFO_V1(test_threads_count_int_gucs);
Datum
test_threads_count_int_gucs(PG_FUNCTION_ARGS)
{
	int			count = 0;

	while (ConfigureNamesInt[count].gen.name != NULL)
		count++;
	PG_RETURN_INT32(count);
}

/*
 * Overfill a small hash table that has its own allocator, and count its entries.
 */
PG_FUNCTION_INFO_V1(test_threads_fill_hash);
Datum
test_threads_fill_hash(PG_FUNCTION_ARGS)
{
	HASHCTL		ctl = {.keysize = sizeof(int),.entrysize = sizeof(int),.alloc = session_malloc};
	HTAB	   *table = hash_create("own allocator", 16, &ctl, HASH_ELEM | HASH_BLOBS | HASH_ALLOC);

	for (int key = 0; key < PG_GETARG_INT32(0); key++)
		hash_search(table, &key, HASH_ENTER, NULL);
	PG_RETURN_INT32(hash_get_num_entries(table));
}

static void
count_flush(Datum arg, int cacheid, uint32 hashvalue)
{
	nflushes += (hashvalue == 0);
}

/*
 * With true, start counting the flushes of a cache that few sessions use.
 */
PG_FUNCTION_INFO_V1(test_threads_cache_flushes);
Datum
test_threads_cache_flushes(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_BOOL(0))
		CacheRegisterSyscacheCallback(TSTEMPLATEOID, count_flush, (Datum) 0);
	PG_RETURN_INT32(nflushes);
}

/*
 * Is this turn being noted?  If so, note more than there is room for, in memory
 * that is not mapped.
 */
PG_FUNCTION_INFO_V1(test_threads_noting);
Datum
test_threads_noting(PG_FUNCTION_ARGS)
{
	if (!NotingHotMemory())
		PG_RETURN_BOOL(false);
	for (uintptr_t address = 1; NotingHotMemory(); address += 4000)
		NoteHotMemory((void *) address, 1000);
	PG_RETURN_BOOL(true);
}
