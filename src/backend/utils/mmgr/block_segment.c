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
 * Segments come in groups, and a group's lock protects it and its segments.  It is
 * not held during a system call.  The stacks keep most steady loads from coming
 * here at all, but not large hash joins, so each CPU has a group for such blocks.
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
#include "storage/crowd_lock.h"
#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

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
#define MIN_BULK_BLOCK		KILOBYTES(32)
#define MAX_BULK_BLOCK		KILOBYTES(64)

/* From this size, malloc() would leave the end of a growing block untouched. */
#define MIN_LAZY_BLOCK		KILOBYTES(128)

/*
 * A crowd of new sessions can find a group full all at once.  They do not need a
 * segment each.  But one thread among hundreds gets too little CPU time to clear
 * huge pages for all, so there may be one at work for so many that wait.
 */
#define WAITERS_PER_SEGMENT	8

/* An estimate may read the two totals without the lock. */
typedef struct SegmentGroup
{
	CrowdLock	lock;
	int			extending;		/* threads that are mapping a segment */
	int			waiting;		/* threads that wait for one of those */
	pg_atomic_uint32 extensions;	/* advances when one is done */
	size_t		acquired_bytes; /* in blocks that have not been released */
	size_t		dirty_bytes;	/* the sum of the segments' ndirty */

	/* The segments that a trim may have something to do for */
	dclist_head to_trim;

	/* The segments that have room, by kind and max_class */
	dlist_head	with_room[NUM_SEGMENT_KINDS][NUM_BLOCK_CLASSES];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
SegmentGroup;

typedef struct PoolSegment
{
	SegmentGroup *group;		/* never changes */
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

/* One for each CPU's SEGMENT_BULK, and then one for the other kinds */
static static_singleton SegmentGroup *groups;

#define NUM_GROUPS			(BlockPoolCpus + 1)

static session_local SegmentGroup *locked_group PG_USED_FOR_ASSERTS_ONLY;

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
lock_group(SegmentGroup *group)
{
	Assert(locked_group == NULL);
	CrowdLockAcquire(&group->lock);
	locked_group = group;
}

static void
unlock_group(SegmentGroup *group)
{
	Assert(locked_group == group);
	locked_group = NULL;
	CrowdLockRelease(&group->lock);
}

static void
lock_all_groups(void)
{
	for (unsigned int i = 0; i < NUM_GROUPS; i++)
		CrowdLockAcquire(&groups[i].lock);
}

static void
unlock_all_groups(void)
{
	for (unsigned int i = 0; i < NUM_GROUPS; i++)
		CrowdLockRelease(&groups[i].lock);
}

static void
unlock_in_child(void)
{
	for (unsigned int i = 0; i < NUM_GROUPS; i++)
		groups[i].extending = groups[i].waiting = 0;
	unlock_all_groups();
}

/*
 * Called once, before there are threads.
 */
void
InitBlockSegments(void)
{
	groups = MemoryContextAllocAligned(TopMemoryContext, NUM_GROUPS * sizeof(SegmentGroup),
									   PG_CACHE_LINE_SIZE, MCXT_ALLOC_ZERO);
	for (unsigned int i = 0; i < NUM_GROUPS; i++)
	{
		CrowdLockInit(&groups[i].lock);
		pg_atomic_init_u32(&groups[i].extensions, 0);
	}

	/* A child that an extension forks may call palloc(), as it may malloc(). */
	(void) pthread_atfork(lock_all_groups, unlock_all_groups, unlock_in_child);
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
	Assert(locked_group == segment->group);
	Assert(granule >= HEADER_GRANULES && granule + count <= SEGMENT_GRANULES);
	Assert(next_granule(segment->free_map, granule, is_free) >= granule + count);

	segment->nfree += is_free ? count : -count;
	while (count > 0)
	{
		int			bits = Min(count, 64 - granule % 64);

		Assert(bits > 0 && bits <= 64);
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
	Assert(locked_group == segment->group);
	if (segment->max_class >= 0)
		dlist_delete(&segment->room_link);
	segment->max_class = class;
	if (class >= 0)
		dlist_push_head(&segment->group->with_room[segment->kind][class], &segment->room_link);
}

/*
 * Change the estimate of a segment's free granules that are resident.
 */
static void
set_dirty(PoolSegment *segment, int ndirty)
{
	Assert(locked_group == segment->group && ndirty <= segment->nfree);
	segment->group->dirty_bytes += (ndirty - segment->ndirty) * BLOCK_GRANULE;
	segment->ndirty = ndirty;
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
	Assert(locked_group == segment->group && !segment->trimming);
	if (!dlist_node_is_detached(&segment->trim_link) || !(is_wasteful(segment) || is_refilled(segment)))
		return false;
	dclist_push_tail(&segment->group->to_trim, &segment->trim_link);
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

	Assert(locked_group == segment->group && !segment->trimming);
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
	set_dirty(segment, Min(segment->ndirty, segment->nfree));
	segment->active = true;
	(void) consider_trim(segment);
	segment->group->acquired_bytes += count * BLOCK_GRANULE;
	return address_of(segment, start);
}

/*
 * Take a block from any of a group's segments of this kind, or return NULL.
 */
static void *
take_block(SegmentGroup *group, SegmentKind kind, int class)
{
	Assert(locked_group == group);
	for (int i = class; i < NUM_BLOCK_CLASSES; i++)
	{
		dlist_head *list = &group->with_room[kind][i];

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
	if (size >= MIN_BULK_BLOCK && size <= MAX_BULK_BLOCK && !growing && ContextBytesHeld >= SEGMENT_SIZE)
		return SEGMENT_BULK;
	return SEGMENT_PLAIN;
}

/*
 * Map a segment that has no free granules yet, or return NULL.
 */
static PoolSegment *
map_segment(SegmentGroup *group, SegmentKind kind, bool crowded)
{
	PoolSegment *segment = MapBlockMemory(SEGMENT_SIZE, SEGMENT_SIZE, crowded);

	if (segment == NULL)
		return NULL;
	AdviseHugePages(segment, SEGMENT_SIZE, kind != SEGMENT_PLAIN);
	SanitizerForbid(segment + 1, SEGMENT_SIZE - sizeof(PoolSegment));

	/* This takes the page fault before the lock. */
	segment->group = group;
	segment->kind = kind;
	segment->max_class = -1;
	return segment;
}

/*
 * Add a segment to a group, and return a block of it or NULL.  Releases the lock.
 */
static void *
extend_and_unlock(SegmentGroup *group, SegmentKind kind, int class)
{
	PoolSegment *segment;
	void	   *block = NULL;
	bool		crowded = group->extending++ > 0 || group->waiting > 0;
	bool		awaited;

	unlock_group(group);
	INJECTION_POINT_CACHED("block-pool-extending", NULL);
	segment = map_segment(group, kind, crowded);
	lock_group(group);
	group->extending--;

	if (segment != NULL)
	{
		mark_granules(segment, HEADER_GRANULES, USABLE_GRANULES, true);
		set_dirty(segment, kind == SEGMENT_PLAIN ? 0 : USABLE_GRANULES);
		set_max_class(segment, NUM_BLOCK_CLASSES - 1);
		block = take_from_segment(segment, class);
	}
	pg_atomic_fetch_add_u32(&group->extensions, 1);
	awaited = group->waiting > 0;
	unlock_group(group);

	if (awaited)
		WakeAllSleepers(&group->extensions);
	return block;
}

/*
 * Give the kernel the whole pages between two addresses.
 */
static void
discard_pages(void *start, void *end)
{
	char	   *first = (char *) TYPEALIGN(getpagesize(), start);
	char	   *last = (char *) TYPEALIGN_DOWN(getpagesize(), end);

	if (first < last)
		(void) madvise(first, last - first, MADV_DONTNEED);
}

/*
 * Get a cleared block, or NULL.  A segment is added only if "extend" is set.
 */
void *
AcquireBlock(int class, bool growing, bool extend)
{
	size_t		size = BlockClassSize(class);
	SegmentKind kind = kind_for(size, growing);
	SegmentGroup *group = &groups[kind == SEGMENT_BULK ? BlockPoolCpu() : BlockPoolCpus];
	char	   *block;

	lock_group(group);
	while ((block = take_block(group, kind, class)) == NULL && extend &&
		   group->waiting < group->extending * WAITERS_PER_SEGMENT)
	{
		uint32		extensions = pg_atomic_read_u32(&group->extensions);

		group->waiting++;
		unlock_group(group);
		INJECTION_POINT_CACHED("block-pool-waiting", NULL);
		SleepWhileEqual(&group->extensions, extensions);
		lock_group(group);
		group->waiting--;
	}
	if (block == NULL && extend)
		return extend_and_unlock(group, kind, class);
	unlock_group(group);

	/* Buffers that double side by side would each fill two old ones' pages. */
	if (block != NULL && growing && size >= MIN_LAZY_BLOCK && ContextBytesHeld >= SEGMENT_SIZE)
		discard_pages(block + size / 2, block + size);
	return block;
}

/*
 * Note that a segment may have room for this class now, or unmap it if it is
 * empty.  Releases the lock.
 */
static void
file_and_unlock(PoolSegment *segment, int class)
{
	SegmentGroup *group = segment->group;

	Assert(locked_group == group && !segment->trimming);
	if (segment->nfree == USABLE_GRANULES)
	{
		set_max_class(segment, -1);
		set_dirty(segment, 0);
		if (!dlist_node_is_detached(&segment->trim_link))
			dclist_delete_from(&group->to_trim, &segment->trim_link);
		unlock_group(group);
		TruncateBlockMemory(segment, SEGMENT_SIZE, 0);
	}
	else
	{
		bool		needs_trim = consider_trim(segment);

		if (class > segment->max_class)
			set_max_class(segment, class);
		unlock_group(group);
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
	lock_group(segment->group);
#ifdef USE_ASSERT_CHECKING
	segment->length[granule] = 0;
#endif
	mark_granules(segment, granule, count, true);
	set_dirty(segment, segment->ndirty + count);
	segment->group->acquired_bytes -= size;

	if (segment->trimming)
		unlock_group(segment->group);
	else
		file_and_unlock(segment, class_within(next_granule(segment->free_map, granule, false) -
											  run_start(segment->free_map, granule)));
}

/*
 * Estimate the bytes in blocks that have not been released.
 */
pg_attribute_unsanitized()
size_t
AcquiredBlockBytes(void)
{
	size_t		total = 0;

	for (unsigned int i = 0; i < NUM_GROUPS; i++)
		total += *(volatile size_t *) &groups[i].acquired_bytes;
	return total;
}

/*
 * Estimate the free bytes of segments that are resident.  This leaves out the
 * huge pages that are being filled.
 */
pg_attribute_unsanitized()
size_t
DirtySegmentBytes(void)
{
	size_t		total = 0;

	for (unsigned int i = 0; i < NUM_GROUPS; i++)
	{
		size_t		bytes = *(volatile size_t *) &groups[i].dirty_bytes;

		total += Max(bytes, SEGMENT_SIZE) - SEGMENT_SIZE;
	}
	return total;
}

/*
 * Give the kernel the pages that are all free in this copy of a segment's map.
 */
static void
discard_free_pages(PoolSegment *segment, const uint64 *map)
{
	int			start;
	int			end = 0;

	while ((start = next_granule(map, end, true)) < SEGMENT_GRANULES)
	{
		end = next_granule(map, start, false);
		discard_pages(address_of(segment, start), address_of(segment, end));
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
	bool		was_huge = !segment->sparse && segment->kind != SEGMENT_PLAIN;

	Assert(locked_group == segment->group && dlist_node_is_detached(&segment->trim_link));
	set_max_class(segment, -1);
	segment->trimming = true;
	segment->sparse = discard;
	if (discard)
		set_dirty(segment, 0);
	memcpy(map, segment->free_map, sizeof(map));
	unlock_group(segment->group);

	/* Without the advice, khugepaged would fill the holes again. */
	if (!discard || was_huge)
		AdviseHugePages(segment, SEGMENT_SIZE, !discard);
	if (discard)
		discard_free_pages(segment, map);

	lock_group(segment->group);
	segment->trimming = false;
	file_and_unlock(segment, class_within(segment->nfree));
}

/*
 * Does a group seem to have segments for a trim to look at?
 */
pg_attribute_unsanitized()
static bool
seems_untrimmed(SegmentGroup *group)
{
	return *(volatile uint32 *) &group->to_trim.count > 0;
}

/*
 * A few blocks can keep many segments alive.  Discard the free pages of those that
 * have given no block since the last "periodic" call, or else of any, until that
 * has freed so many bytes.  Returns how many it has.
 */
static size_t
trim_segments(size_t bytes, bool periodic)
{
	size_t		released = 0;

	/* The last group's segments are the likeliest to have lasting holes. */
	for (unsigned int i = NUM_GROUPS; i > 0 && released < bytes; i--)
	{
		SegmentGroup *group = &groups[i - 1];

		if (!seems_untrimmed(group))
			continue;

		lock_group(group);
		for (uint32 n = dclist_count(&group->to_trim);
			 n > 0 && !dclist_is_empty(&group->to_trim) && released < bytes; n--)
		{
			PoolSegment *segment = dclist_head_element(PoolSegment, trim_link, &group->to_trim);

			dclist_delete_from_thoroughly(&group->to_trim, &segment->trim_link);
			if (is_refilled(segment))
				trim_and_unlock(segment, false);
			else if (is_wasteful(segment) && !(periodic && segment->active))
			{
				released += segment->ndirty * BLOCK_GRANULE;
				trim_and_unlock(segment, true);
			}
			else
			{
				segment->active = false;
				(void) consider_trim(segment);
				unlock_group(group);
			}
			lock_group(group);
		}
		unlock_group(group);
	}
	return released;
}

/*
 * Try to discard so many bytes of free pages, and return how many were.
 */
size_t
ShrinkBlockSegments(size_t bytes)
{
	return trim_segments(bytes, false);
}

/*
 * Discard the free pages that have not been needed since the last call.  Returns
 * true if some are left for later.
 */
bool
TrimBlockSegments(void)
{
	(void) trim_segments(SIZE_MAX, true);
	for (unsigned int i = 0; i < NUM_GROUPS; i++)
	{
		if (seems_untrimmed(&groups[i]))
			return true;
	}
	return false;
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
