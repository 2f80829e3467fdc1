/*-------------------------------------------------------------------------
 *
 * hot_memory.c
 *	  Prefetching the memory that a session is about to use.
 *
 * A short query touches some 400 cache lines of its session's own memory.  If
 * many sessions take turns, those have left the processor's cache by the next
 * turn, and the query waits for them one by one as it follows pointers.  The
 * processor fetches them several times as fast if it is asked for all at once.
 *
 * A session's turns resemble each other.  So in one turn out of many, hooks in
 * hash tables, caches and memory contexts note which lines are used.  Each later
 * turn starts by prefetching them.  A line that is not needed costs about a fifth
 * of what one that is needed saves, so hooks should not note much more than is used.
 *
 * Noted addresses are never dereferenced, and a prefetch cannot fault.  It does
 * no harm if the memory has since been freed or unmapped.  Nothing here is shared.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/hot_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/hot_memory.h"

#ifdef USE_THREADED_SERVER

#include "access/amapi.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "postmaster/launch_thread.h"
#include "storage/aio_internal.h"
#include "storage/proc.h"
#include "storage/smgr.h"
#include "utils/backend_status.h"
#include "utils/memory_account.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/rel.h"

/* PG_CACHE_LINE_SIZE is for padding, and is twice the usual size of a line. */
#define LINE_SIZE		64
#define SPAN_SIZE		(64 * LINE_SIZE)

/* With fewer threads than this, a session's memory stays in the cache. */
#define MIN_THREADS		40

/* The first turn to be noted comes after those that fill caches and try plans. */
#define FIRST_NOTED		12
#define NOTE_INTERVAL	128

/* These bound the cost of a wrong guess, and of noting a long query. */
#define MAX_SPANS		48
#define MAX_LINES		384
#define MAX_NOTES		512

/* The frames of a simple query, from those of the wait for the client down */
#define STACK_DEPTH		3584

typedef struct HotSpan
{
	uintptr_t	start;
	uint64		lines;			/* a bit for each line that was noted */
} HotSpan;

session_local int HotNotesLeft = 0;

static session_local HotSpan spans[MAX_SPANS];
static session_local int num_spans;
static session_local int num_lines;
static session_local uint32 num_turns;

/*
 * Note that this turn uses some memory.  "start" may be NULL, for none.
 */
void
NoteHotMemory(const void *start, size_t size)
{
	uintptr_t	end = (uintptr_t) start + size;
	HotSpan    *span = NULL;

	if (start == NULL || HotNotesLeft == 0)
		return;
	HotNotesLeft--;

	for (uintptr_t line = TYPEALIGN_DOWN(LINE_SIZE, start); line < end; line += LINE_SIZE)
	{
		uintptr_t	span_start = TYPEALIGN_DOWN(SPAN_SIZE, line);
		uint64		bit = UINT64CONST(1) << ((line - span_start) / LINE_SIZE);

		if (span == NULL || span->start != span_start)
		{
			span = spans;
			while (span < spans + num_spans && span->start != span_start)
				span++;
			if (span == spans + MAX_SPANS)
				return;
			if (span == spans + num_spans)
			{
				span->start = span_start;
				span->lines = 0;
				num_spans++;
			}
		}
		if ((span->lines & bit) == 0 && num_lines < MAX_LINES)
		{
			span->lines |= bit;
			num_lines++;
		}
	}
}

/*
 * Note the parts of a relcache entry that a scan reads.
 */
void
NoteHotRelation(Relation rel)
{
	NoteHotMemory(rel, sizeof(RelationData));
	NoteHotMemory(rel->rd_rel, CLASS_TUPLE_SIZE);
	NoteHotMemory(rel->rd_att, sizeof(TupleDescData) + sizeof(CompactAttribute));
	NoteHotMemory(rel->rd_smgr, sizeof(RelFileLocatorBackend));
	if (rel->rd_index != NULL)
	{
		NoteHotMemory(rel->rd_index, sizeof(FormData_pg_index));
		NoteHotMemory(rel->rd_indam, sizeof(IndexAmRoutine));
		NoteHotMemory(rel->rd_opfamily, sizeof(Oid));
		NoteHotMemory(rel->rd_supportinfo, sizeof(FmgrInfo));
		NoteHotMemory(rel->rd_indoption, sizeof(int16));
		NoteHotMemory(rel->rd_amcache, 1);
	}
}

/*
 * Forget what was noted, and if it is worth it, have this turn noted instead.
 */
static pg_noinline void
start_noting(void)
{
	num_spans = 0;
	num_lines = 0;
	if (MyBEEntry == NULL || CountChildThreads() < MIN_THREADS)
		return;
	HotNotesLeft = MAX_NOTES;

	/* Every transaction uses these. */
	NoteHotMemory(MyBEEntry, offsetof(PgBackendStatus, st_clientaddr));
	NoteHotMemory(&MyBEEntry->st_state, sizeof(BackendState));
	NoteHotMemory(&MyBEEntry->st_query_id, sizeof(int64));
	NoteHotMemory(MyBEEntry->st_activity_raw, 1);
	NoteHotMemory(MyProc, offsetof(PGPROC, subxids));
	NoteHotMemory(&MyProc->fpInfoLock, sizeof(PGPROC) - offsetof(PGPROC, fpInfoLock));
	NoteHotMemory(MyMemoryAccount, sizeof(MemoryAccount));
	NoteHotMemory(pgaio_my_backend, offsetof(PgAioBackend, staged_ios));
	NoteHotMemory(&pgStatLocal.snapshot, offsetof(PgStat_Snapshot, archiver));
	NoteHotMemory(&pgStatLocal.snapshot.context, sizeof(MemoryContext));
	NoteHotMemory(TopMemoryContext, 2 * sizeof(MemoryContextData));
}

static inline void
prefetch_range(uintptr_t start, size_t size)
{
	for (uintptr_t line = TYPEALIGN_DOWN(LINE_SIZE, start); line < start + size; line += LINE_SIZE)
		__builtin_prefetch((void *) line);
}

/*
 * Called by a thread at the start of a turn, when its client has sent something.
 */
void
PrefetchHotMemory(void)
{
	HotNotesLeft = 0;

	if (num_spans > 0)
	{
		prefetch_range((uintptr_t) __builtin_frame_address(0) - STACK_DEPTH, STACK_DEPTH);
		for (int i = 0; i < num_spans; i++)
		{
			for (uint64 lines = spans[i].lines; lines != 0; lines &= lines - 1)
				__builtin_prefetch((char *) spans[i].start + pg_rightmost_one_pos64(lines) * LINE_SIZE);
		}
	}

	if (++num_turns % NOTE_INTERVAL == FIRST_NOTED)
		start_noting();
}

#endif							/* USE_THREADED_SERVER */
