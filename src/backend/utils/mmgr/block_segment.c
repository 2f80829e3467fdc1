/*-------------------------------------------------------------------------
 *
 * block_segment.c
 *	  Carving blocks of moderate size out of larger mappings.
 *
 * A segment is a mapping with the size and alignment of a huge page, shared by
 * all threads.  Its header has a bitmap of the free granules.  A block takes the
 * first run that holds it, in the segment that has the least room for one, so that
 * emptier segments get the chance to drain.  An empty segment is unmapped at once,
 * and the free pages of the others are discarded when they have lain unused.
 *
 * segment_lock protects all segments and this file's variables.  It is not held
 * during a system call, and the stacks keep a steady load from coming here at all.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_segment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/ilist.h"
#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"

#define SEGMENT_SIZE		MEGABYTES(2)
#define SEGMENT_GRANULES	((int) (SEGMENT_SIZE / BLOCK_GRANULE))
#define MAP_WORDS			(SEGMENT_GRANULES / 64)

/* Free pages are discarded once they add this fraction to what is in use. */
#define WASTE_DIVISOR		16

/*
 * In a huge page, memory is resident whether it is touched or not.  So those are
 * only for blocks that are small, or likely to be filled.
 */
typedef enum SegmentKind
{
	SEGMENT_PAGES,				/* contexts' first few blocks, in whole pages */
	SEGMENT_BULK,				/* for sessions that are filling megabytes */
	SEGMENT_PLAIN,				/* all others, with no huge page */
} SegmentKind;

#define NUM_SEGMENT_KINDS	(SEGMENT_PLAIN + 1)

#define MAX_PAGES_BLOCK		KILOBYTES(32)
#define MAX_BULK_BLOCK		KILOBYTES(64)

typedef struct PoolSegment
{
	dlist_node	room_link;		/* in with_room, unless max_class is -1 */
	dlist_node	trim_link;		/* in to_trim, or detached */
	SegmentKind kind;
	int			max_class;		/* no larger class fits, and this one may not */
	int			nfree;			/* free granules */
	int			ndirty;			/* at most so many of those are resident */
	bool		active;			/* has it given a block since the last trim? */
	bool		sparse;			/* has the kernel been told not to fill it? */
	bool		trimming;		/* if so, it gives no blocks and is on no list */
	uint64		free_map[MAP_WORDS];

#ifdef USE_ASSERT_CHECKING
	/* For the first granule of a block, its length */
	uint16		length[SEGMENT_GRANULES];
#endif
} PoolSegment;

#define HEADER_GRANULES		((int) (TYPEALIGN(BLOCK_PAGE, sizeof(PoolSegment)) / BLOCK_GRANULE))
#define USABLE_GRANULES		(SEGMENT_GRANULES - HEADER_GRANULES)

static pg_global pthread_mutex_t segment_lock = PTHREAD_MUTEX_INITIALIZER;
static session_local bool have_segment_lock PG_USED_FOR_ASSERTS_ONLY;

/* The segments that have room, by kind and max_class */
static pg_global dlist_head with_room[NUM_SEGMENT_KINDS][NUM_BLOCK_CLASSES];

/* The segments that a trim may have something to do for */
static pg_global dclist_head to_trim;

/* In blocks that have not been released */
static pg_global size_t acquired_bytes;

static inline PoolSegment *
segment_of(void *address)
{
	return (PoolSegment *) TYPEALIGN_DOWN(SEGMENT_SIZE, address);
}

static inline int
granule_of(void *address)
{
	return (int) ((uintptr_t) address % SEGMENT_SIZE / BLOCK_GRANULE);
}

static inline void *
address_of(PoolSegment *segment, int granule)
{
	return (char *) segment + granule * BLOCK_GRANULE;
}

static void
lock_segments(void)
{
	Assert(!have_segment_lock);
	pthread_mutex_lock(&segment_lock);
	have_segment_lock = true;
}

static void
unlock_segments(void)
{
	Assert(have_segment_lock);
	have_segment_lock = false;
	pthread_mutex_unlock(&segment_lock);
}

/*
 * A child that an extension forks may call palloc(), as it may call malloc().
 */
void
InitBlockSegments(void)
{
	(void) pthread_atfork(lock_segments, unlock_segments, unlock_segments);
}

/*
 * Find the first granule from this one on that is free, or that is not.  Returns
 * SEGMENT_GRANULES if there is none.
 */
static int
next_granule(const uint64 *map, int granule, bool is_free)
{
	for (uint64 mask = PG_UINT64_MAX << (granule % 64); granule < SEGMENT_GRANULES; mask = PG_UINT64_MAX)
	{
		uint64		word = (is_free ? map[granule / 64] : ~map[granule / 64]) & mask;

		granule -= granule % 64;
		if (word != 0)
			return granule + pg_rightmost_one_pos64(word);
		granule += 64;
	}
	return SEGMENT_GRANULES;
}

/*
 * Find the start of the run that this free granule is in.  The header is never
 * free, so there is one.
 */
static int
run_start(const uint64 *map, int granule)
{
	int			i = granule / 64;
	uint64		used = ~map[i] & ~(PG_UINT64_MAX << (granule % 64));

	while (used == 0)
		used = ~map[--i];
	return i * 64 + pg_leftmost_one_pos64(used) + 1;
}

/*
 * Mark granules as free or as used, which none of them is yet.
 */
static void
mark_granules(PoolSegment *segment, int granule, int count, bool is_free)
{
	Assert(have_segment_lock);
	Assert(granule >= HEADER_GRANULES && granule + count <= SEGMENT_GRANULES);
	Assert(next_granule(segment->free_map, granule, is_free) >= granule + count);

	segment->nfree += is_free ? count : -count;
	while (count > 0)
	{
		int			bits = Min(count, 64 - granule % 64);

		segment->free_map[granule / 64] ^= (PG_UINT64_MAX >> (64 - bits)) << (granule % 64);
		granule += bits;
		count -= bits;
	}
}

/*
 * What is the largest class that fits in so many granules?  -1 if none does.
 */
static int
class_within(int granules)
{
	size_t		room = Min(granules * BLOCK_GRANULE, MAX_SEGMENT_BLOCK);
	size_t		size = room;
	int			class = BlockClassFor(&size);

	return size == room ? class : class - 1;
}

/*
 * File a segment under the largest class that it may have room for.
 */
static void
set_max_class(PoolSegment *segment, int class)
{
	Assert(have_segment_lock);
	if (segment->max_class >= 0)
		dlist_delete(&segment->room_link);
	segment->max_class = class;
	if (class >= 0)
		dlist_push_head(&with_room[segment->kind][class], &segment->room_link);
}

/*
 * Does a segment keep enough memory resident for nothing?
 */
static bool
is_wasteful(const PoolSegment *segment)
{
	return segment->ndirty * WASTE_DIVISOR >= USABLE_GRANULES - segment->nfree &&
		segment->ndirty * BLOCK_GRANULE >= BLOCK_PAGE;
}

/*
 * Has a segment that lost its huge page filled up again?
 */
static bool
is_refilled(const PoolSegment *segment)
{
	return segment->sparse && segment->kind != SEGMENT_PLAIN &&
		segment->nfree < USABLE_GRANULES / (2 * WASTE_DIVISOR);
}

/*
 * Put a segment on to_trim if it has come to need that, and say so.
 */
static bool
consider_trim(PoolSegment *segment)
{
	Assert(have_segment_lock && !segment->trimming);
	if (!dlist_node_is_detached(&segment->trim_link) || !(is_wasteful(segment) || is_refilled(segment)))
		return false;
	dclist_push_tail(&to_trim, &segment->trim_link);
	return true;
}

/*
 * Take a block from a segment.  If it has no room, return NULL, and file it under
 * a smaller class.
 */
static void *
take_from_segment(PoolSegment *segment, int class)
{
	int			count = (int) (BlockClassSize(class) / BLOCK_GRANULE);
	int			longest = 0;
	int			start;
	int			end = 0;

	Assert(have_segment_lock && !segment->trimming);
	do
	{
		if ((start = next_granule(segment->free_map, end, true)) == SEGMENT_GRANULES)
		{
			set_max_class(segment, class_within(longest));
			Assert(segment->max_class < class);
			return NULL;
		}
		end = next_granule(segment->free_map, start, false);
		longest = Max(longest, end - start);
	} while (end - start < count);

	mark_granules(segment, start, count, false);
#ifdef USE_ASSERT_CHECKING
	segment->length[start] = count;
#endif
	segment->ndirty = Min(segment->ndirty, segment->nfree);
	segment->active = true;
	(void) consider_trim(segment);
	acquired_bytes += count * BLOCK_GRANULE;
	return address_of(segment, start);
}

/*
 * Take a block from any segment of this kind, or return NULL.
 */
static void *
take_block(SegmentKind kind, int class)
{
	for (int i = class; i < NUM_BLOCK_CLASSES; i++)
	{
		dlist_head *list = &with_room[kind][i];

		while (!dlist_is_empty(list))
		{
			void	   *block = take_from_segment(dlist_head_element(PoolSegment, room_link, list), class);

			if (block != NULL)
				return block;
		}
	}
	return NULL;
}

/*
 * Which kind of segment suits a block of this thread?
 */
static SegmentKind
kind_for(size_t size, bool growing)
{
	/* block_piece.c counts on a page being aligned, as it is among these. */
	if (size <= MAX_PAGES_BLOCK && (size & (size - 1)) == 0)
		return SEGMENT_PAGES;
	if (size <= MAX_BULK_BLOCK && !growing && ContextBytesHeld >= SEGMENT_SIZE)
		return SEGMENT_BULK;
	return SEGMENT_PLAIN;
}

/*
 * Map a segment that has no free granules yet, or return NULL.
 */
static PoolSegment *
map_segment(SegmentKind kind)
{
	PoolSegment *segment = MapBlockMemory(SEGMENT_SIZE, SEGMENT_SIZE);

	if (segment == NULL)
		return NULL;
	if (kind != SEGMENT_PLAIN)
		AdviseHugePages(segment, SEGMENT_SIZE);
	SanitizerForbid(segment + 1, SEGMENT_SIZE - sizeof(PoolSegment));

	/* This takes the page fault before the lock. */
	segment->kind = kind;
	segment->max_class = -1;
	segment->ndirty = USABLE_GRANULES;
	return segment;
}

/*
 * Get a cleared block, or NULL.  A segment is added only if "extend" is set.
 */
void *
AcquireBlock(int class, bool growing, bool extend)
{
	SegmentKind kind = kind_for(BlockClassSize(class), growing);
	PoolSegment *segment;
	void	   *block;

	lock_segments();
	block = take_block(kind, class);
	unlock_segments();
	if (block != NULL || !extend || (segment = map_segment(kind)) == NULL)
		return block;

	lock_segments();

	/* Many threads may have found the pool empty; one segment is enough. */
	block = take_block(kind, class);
	if (block == NULL)
	{
		mark_granules(segment, HEADER_GRANULES, USABLE_GRANULES, true);
		set_max_class(segment, NUM_BLOCK_CLASSES - 1);
		block = take_from_segment(segment, class);
		segment = NULL;
	}
	unlock_segments();

	if (segment != NULL)
		TruncateBlockMemory(segment, SEGMENT_SIZE, 0);
	return block;
}

/*
 * Note that a segment may have room for this class now, or unmap it if it is
 * empty.  Releases the lock.
 */
static void
file_and_unlock(PoolSegment *segment, int class)
{
	Assert(have_segment_lock && !segment->trimming);
	if (segment->nfree == USABLE_GRANULES)
	{
		set_max_class(segment, -1);
		if (!dlist_node_is_detached(&segment->trim_link))
			dclist_delete_from(&to_trim, &segment->trim_link);
		unlock_segments();
		TruncateBlockMemory(segment, SEGMENT_SIZE, 0);
	}
	else
	{
		bool		needs_trim = consider_trim(segment);

		if (class > segment->max_class)
			set_max_class(segment, class);
		unlock_segments();
		if (needs_trim)
			RequestPoolTrim();
	}
}

/*
 * Give a block back to its segment.
 */
void
ReleaseBlock(void *block, size_t size)
{
	PoolSegment *segment = segment_of(block);
	int			granule = granule_of(block);
	int			count = (int) (size / BLOCK_GRANULE);

	Assert(BlockHasSize(block, size));
	lock_segments();
#ifdef USE_ASSERT_CHECKING
	segment->length[granule] = 0;
#endif
	mark_granules(segment, granule, count, true);
	segment->ndirty += count;
	acquired_bytes -= size;

	if (segment->trimming)
		unlock_segments();
	else
		file_and_unlock(segment, class_within(next_granule(segment->free_map, granule, false) -
											  run_start(segment->free_map, granule)));
}

/*
 * How many bytes are in blocks that have not been released?
 */
size_t
AcquiredBlockBytes(void)
{
	size_t		bytes;

	lock_segments();
	bytes = acquired_bytes;
	unlock_segments();
	return bytes;
}

/*
 * Give the kernel the pages that are all free in this copy of a segment's map.
 */
static void
discard_free_pages(PoolSegment *segment, const uint64 *map)
{
	size_t		page_size = getpagesize();
	int			start;
	int			end = 0;

	while ((start = next_granule(map, end, true)) < SEGMENT_GRANULES)
	{
		char	   *first = (char *) TYPEALIGN(page_size, address_of(segment, start));
		char	   *last;

		end = next_granule(map, start, false);
		last = (char *) TYPEALIGN_DOWN(page_size, address_of(segment, end));
		if (first < last)
			(void) madvise(first, last - first, MADV_DONTNEED);
	}
}

/*
 * Discard a segment's free pages, or let it have a huge page again.  It gives no
 * blocks meanwhile, so what is free stays free.  Releases the lock.
 */
static void
trim_and_unlock(PoolSegment *segment, bool discard)
{
	uint64		map[MAP_WORDS];
	bool		was_sparse = segment->sparse;

	Assert(have_segment_lock && dlist_node_is_detached(&segment->trim_link));
	set_max_class(segment, -1);
	segment->trimming = true;
	segment->sparse = discard;
	if (discard)
		segment->ndirty = 0;
	memcpy(map, segment->free_map, sizeof(map));
	unlock_segments();

	/* Without the advice, khugepaged would fill the holes again. */
	if (discard && !was_sparse)
		(void) madvise(segment, SEGMENT_SIZE, MADV_NOHUGEPAGE);
	if (discard)
		discard_free_pages(segment, map);
	else
		AdviseHugePages(segment, SEGMENT_SIZE);

	lock_segments();
	segment->trimming = false;
	file_and_unlock(segment, class_within(segment->nfree));
}

/*
 * A few blocks can keep many segments alive.  Shrink those that have given no
 * block since the last call, or all.  Returns true if some are left for later.
 */
bool
TrimBlockSegments(bool all)
{
	bool		more;

	lock_segments();
	for (uint32 n = dclist_count(&to_trim); n > 0 && !dclist_is_empty(&to_trim); n--)
	{
		PoolSegment *segment = dclist_head_element(PoolSegment, trim_link, &to_trim);

		dclist_delete_from_thoroughly(&to_trim, &segment->trim_link);
		if (is_refilled(segment))
			trim_and_unlock(segment, false);
		else if (is_wasteful(segment) && (all || !segment->active))
			trim_and_unlock(segment, true);
		else
		{
			segment->active = false;
			(void) consider_trim(segment);
			unlock_segments();
		}
		lock_segments();
	}
	more = !dclist_is_empty(&to_trim);
	unlock_segments();
	return more;
}

#ifdef USE_ASSERT_CHECKING
/*
 * Is this a block that has been acquired with this size?
 */
pg_attribute_unsanitized()
bool
BlockHasSize(void *block, size_t size)
{
	return (uintptr_t) block % BLOCK_GRANULE == 0 &&
		segment_of(block)->length[granule_of(block)] == size / BLOCK_GRANULE;
}
#endif

#endif							/* USE_BLOCK_POOL */
