/*-------------------------------------------------------------------------
 *
 * block_segment.c
 *	  Carving blocks out of huge pages, and giving memory back.
 *
 * A segment is a mapping with the size and alignment of a huge page, shared by
 * all threads.  It is divided by the buddy method: a free piece is a power of
 * two in size and aligned to that, and merges with its other half when both
 * are free.  A block takes the front of a piece and leaves the rest free.
 *
 * One mutex protects all segments.  It is not held while mapping or unmapping,
 * and block_pool.c keeps a steady load from coming here at all.
 *
 * Nothing here reports errors, since that takes memory.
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
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/pg_shmem.h"
#include "utils/block_sanitizer.h"
#include "utils/block_segment.h"

/* A piece of order n has 2^n granules. */
#define NUM_ORDERS			11
#define SEGMENT_GRANULES	(1 << NUM_ORDERS)
#define SEGMENT_SIZE		(SEGMENT_GRANULES * BLOCK_GRANULE)

/* A huge page is split to give back this much, and restored below half of it. */
#define SPARSE_GRANULES		(SEGMENT_GRANULES / 4)

typedef struct PoolSegment
{
	dlist_node	link;			/* in segments */
	int			nfree;			/* free granules */
	int			ndirty;			/* how many of those may be resident */
	bool		active;			/* used since the last trim? */
	bool		sparse;			/* has the kernel been given parts back? */

	/* For the first granule of a free piece, its order plus 1; otherwise 0 */
	uint8		free_order[SEGMENT_GRANULES];

#ifdef USE_ASSERT_CHECKING
	/* For the first granule of a block, its length */
	uint16		length[SEGMENT_GRANULES];
#endif
} PoolSegment;

#define HEADER_GRANULES		((int) (TYPEALIGN(BLOCK_GRANULE, sizeof(PoolSegment)) / BLOCK_GRANULE))
#define USABLE_GRANULES		(SEGMENT_GRANULES - HEADER_GRANULES)

static pg_global pthread_mutex_t segment_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global dclist_head segments;

/* How many more calls of TrimBlockSegments() may find something to do */
static pg_global pg_atomic_uint32 trims_due;

/* In blocks of any size that have not been released */
static pg_global size_t acquired_bytes;

/* Free pieces of all segments, linked through their first bytes */
static pg_global dlist_head free_pieces[NUM_ORDERS];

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
	pthread_mutex_lock(&segment_lock);
}

static void
unlock_segments(void)
{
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
 * Ask for transparent huge pages, if their size is what we expect.  With larger
 * base pages, a huge one would commit hundreds of megabytes at a touch.
 */
static void
advise_huge_pages(void *start, size_t size)
{
	if (huge_pages != HUGE_PAGES_OFF && getpagesize() == 4096)
		(void) madvise(start, size, MADV_HUGEPAGE);
}

static char *
map_memory(size_t size)
{
	void	   *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
							 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

/*
 * munmap() fails if it would split a mapping past vm.max_map_count.  The
 * addresses are then lost, but not the memory.
 */
static void
unmap_memory(void *start, size_t size)
{
	if (size > 0 && munmap(start, size) != 0)
		(void) madvise(start, size, MADV_DONTNEED);
}

/* Unmap a segment or a large block. */
static void
unmap_blocks(void *start, size_t size)
{
	SanitizerRemoveMapping(start, size);
	unmap_memory(start, size);
}

static PoolSegment *
map_segment(void)
{
	char	   *room = map_memory(2 * SEGMENT_SIZE);
	char	   *start;

	if (room == NULL)
		return NULL;

	/* Keep the highest fit, which may merge with the previous segment. */
	start = (char *) segment_of(room + SEGMENT_SIZE);
	unmap_memory(room, start - room);
	unmap_memory(start + SEGMENT_SIZE, room + SEGMENT_SIZE - start);

	advise_huge_pages(start, SEGMENT_SIZE);
	SanitizerAddMapping(start, SEGMENT_SIZE);
	SanitizerForbid(start + sizeof(PoolSegment), SEGMENT_SIZE - sizeof(PoolSegment));

	/* Take the page fault before the lock. */
	return memset(start, 0, sizeof(PoolSegment));
}

static void
unlink_piece(PoolSegment *segment, int granule)
{
	segment->free_order[granule] = 0;
	dlist_delete(address_of(segment, granule));
	SanitizerForbid(address_of(segment, granule), sizeof(dlist_node));
}

static void
free_piece(PoolSegment *segment, int granule, int order)
{
	/* The header is never free, so this stops short of the whole segment. */
	while (segment->free_order[granule ^ (1 << order)] == order + 1)
	{
		unlink_piece(segment, granule ^ (1 << order));
		granule &= ~(1 << order);
		order++;
	}
	segment->free_order[granule] = order + 1;
	SanitizerPermit(address_of(segment, granule), sizeof(dlist_node));
	dlist_push_head(&free_pieces[order], address_of(segment, granule));
}

static void
free_granules(PoolSegment *segment, int granule, int count)
{
	pg_atomic_write_u32(&trims_due, 2);
	segment->nfree += count;
	while (count > 0)
	{
		int			order = Min(pg_rightmost_one_pos32(granule),
								pg_leftmost_one_pos32(count));

		free_piece(segment, granule, order);
		granule += 1 << order;
		count -= 1 << order;
	}
}

/*
 * Take a block from the smallest piece that holds it, if there is one.
 */
static void *
take_granules(int count)
{
	for (int order = pg_ceil_log2_32(count); order < NUM_ORDERS; order++)
	{
		void	   *block;
		PoolSegment *segment;

		if (dlist_is_empty(&free_pieces[order]))
			continue;

		block = dlist_head_node(&free_pieces[order]);
		segment = segment_of(block);
		unlink_piece(segment, granule_of(block));
		segment->nfree -= 1 << order;
		free_granules(segment, granule_of(block) + count, (1 << order) - count);
		segment->ndirty = Min(segment->ndirty, segment->nfree);
		segment->active = true;
		acquired_bytes += count * BLOCK_GRANULE;
#ifdef USE_ASSERT_CHECKING
		segment->length[granule_of(block)] = count;
#endif
		return block;
	}
	return NULL;
}

/*
 * Add to the bytes that have been acquired, and return their total.
 */
static size_t
count_acquired(ssize_t change)
{
	size_t		total;

	lock_segments();
	total = (acquired_bytes += change);
	unlock_segments();
	return total;
}

size_t
AcquiredBlockBytes(void)
{
	return count_acquired(0);
}

/*
 * Get a block, or NULL if the kernel has no memory for it.
 */
void *
AcquireBlock(size_t size)
{
	int			count = size / BLOCK_GRANULE;
	PoolSegment *segment;
	void	   *block;

	if (size > MAX_SEGMENT_BLOCK)
	{
		/*
		 * A huge page would add too much to a smaller block that is half
		 * used.
		 */
		block = map_memory(size);
		if (block == NULL)
			return NULL;
		if (size >= 2 * SEGMENT_SIZE)
			advise_huge_pages(block, size);
		SanitizerAddMapping(block, size);
		SanitizerForbid(block, size);
		count_acquired(size);
		return block;
	}

	lock_segments();
	block = take_granules(count);
	unlock_segments();
	if (block != NULL || (segment = map_segment()) == NULL)
		return block;

	lock_segments();

	/* Many threads may have found the pool empty; one segment is enough. */
	block = take_granules(count);
	if (block == NULL)
	{
		dclist_push_tail(&segments, &segment->link);
		segment->ndirty = USABLE_GRANULES;
		free_granules(segment, HEADER_GRANULES, USABLE_GRANULES);
		block = take_granules(count);
		segment = NULL;
	}
	unlock_segments();

	if (segment != NULL)
		unmap_blocks(segment, SEGMENT_SIZE);
	return block;
}

/* Step through a segment's free pieces, starting from granule 0. */
static int
next_piece(PoolSegment *segment, int granule)
{
	do
		granule++;
	while (granule < SEGMENT_GRANULES && segment->free_order[granule] == 0);
	return granule < SEGMENT_GRANULES ? granule : 0;
}

void
ReleaseBlock(void *block, size_t size)
{
	PoolSegment *segment = segment_of(block);
	bool		empty;

	Assert(BlockHasSize(block, size));
	if (size > MAX_SEGMENT_BLOCK)
	{
		unmap_blocks(block, size);
		count_acquired(-size);
		return;
	}

	lock_segments();
#ifdef USE_ASSERT_CHECKING
	segment->length[granule_of(block)] = 0;
#endif
	free_granules(segment, granule_of(block), size / BLOCK_GRANULE);
	segment->ndirty += size / BLOCK_GRANULE;
	acquired_bytes -= size;

	empty = (segment->nfree == USABLE_GRANULES);
	if (empty)
	{
		for (int i = next_piece(segment, 0); i != 0; i = next_piece(segment, i))
			unlink_piece(segment, i);
		dclist_delete_from(&segments, &segment->link);
	}
	unlock_segments();

	if (empty)
		unmap_blocks(segment, SEGMENT_SIZE);
}

/*
 * Give the kernel a segment's free pages, except those that link the pieces.
 * The lock is held, or a thread might be using them by then.
 */
static void
discard_free_pages(PoolSegment *segment)
{
	size_t		page_size = getpagesize();

	/* Otherwise khugepaged would fill the holes again. */
	if (!segment->sparse)
		(void) madvise(segment, SEGMENT_SIZE, MADV_NOHUGEPAGE);
	segment->sparse = true;

	for (int i = next_piece(segment, 0); i != 0; i = next_piece(segment, i))
	{
		size_t		size = BLOCK_GRANULE << (segment->free_order[i] - 1);

		if (size >= 4 * page_size)
			(void) madvise((char *) address_of(segment, i) + page_size,
						   size - page_size, MADV_DONTNEED);
	}
	segment->ndirty = 0;
}

/*
 * An empty segment is unmapped at once, but a few blocks of sessions that
 * stay can keep many segments alive.  Shrink those from which nothing has been
 * taken since the last call.
 */
void
TrimBlockSegments(void)
{
	if (pg_atomic_read_u32(&trims_due) == 0)
		return;

	lock_segments();
	pg_atomic_fetch_sub_u32(&trims_due, 1);
	for (int n = dclist_count(&segments); n > 0 && !dclist_is_empty(&segments); n--)
	{
		/* Rotating the list lets us drop the lock between segments. */
		PoolSegment *segment = dclist_head_element(PoolSegment, link, &segments);

		dclist_move_tail(&segments, &segment->link);

		if (!segment->active && segment->ndirty >= SPARSE_GRANULES)
			discard_free_pages(segment);
		else if (segment->sparse && segment->nfree < SPARSE_GRANULES / 2)
		{
			advise_huge_pages(segment, SEGMENT_SIZE);
			segment->sparse = false;
		}
		segment->active = false;

		unlock_segments();
		lock_segments();
	}
	unlock_segments();
}

#ifdef USE_ASSERT_CHECKING
pg_attribute_unsanitized()
bool
BlockHasSize(void *block, size_t size)
{
	if (size > MAX_SEGMENT_BLOCK)
		return (uintptr_t) block % getpagesize() == 0;
	return (uintptr_t) block % BLOCK_GRANULE == 0 &&
		segment_of(block)->length[granule_of(block)] == size / BLOCK_GRANULE;
}
#endif

#endif							/* USE_BLOCK_POOL */
