/*-------------------------------------------------------------------------
 *
 * block_piece.c
 *	  Blocks that are smaller than a page.
 *
 * Most of what a session keeps, such as plans and relcache entries, is in contexts
 * with very small blocks.  The kernel can only take back whole pages, so sessions
 * must not share them, or the few that stay would pin the memory of a crowd that
 * has left.  Each thread therefore cuts its pieces from pages of its own.
 *
 * A freed piece goes on a list for its size.  When the lists have grown enough, a
 * sweep joins neighbors and gives back whole pages.  Nothing here is shared.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/block_piece.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/block_pool.h"

#ifdef USE_BLOCK_POOL

#include "utils/block_internal.h"
#include "utils/block_sanitizer.h"

#define PAGE_GRANULES	(BLOCK_PAGE / BLOCK_GRANULE)

/* What the lists may gain between sweeps: enough for a simple query's contexts */
#define MIN_SWEEP_BYTES	KILOBYTES(16)

typedef struct SparePiece
{
	struct SparePiece *next;
	size_t		size;			/* valid only during a sweep */
} SparePiece;

/* By length in granules, with a bit for each list that is not empty */
static session_local SparePiece *spare_pieces[PAGE_GRANULES];
static session_local uint32 spare_lengths;

static session_local size_t page_bytes;
static session_local size_t spare_bytes;
static session_local size_t sweep_above = MIN_SWEEP_BYTES;

pg_attribute_unsanitized()
static inline void
push_piece(SparePiece *piece, size_t size)
{
	size_t		length = size / BLOCK_GRANULE;

	Assert(length > 0 && (uintptr_t) piece % BLOCK_PAGE + size <= BLOCK_PAGE);
	Assert(length < PAGE_GRANULES && piece != spare_pieces[length]);
	piece->next = spare_pieces[length];
	spare_pieces[length] = piece;
	spare_lengths |= 1U << length;
	spare_bytes += size;
}

/*
 * Get a piece, or NULL.  It is cut from the smallest spare one that will do.
 */
pg_attribute_unsanitized()
void *
AllocPiece(size_t size)
{
	uint32		candidates = spare_lengths & (~0U << (size / BLOCK_GRANULE));
	SparePiece *piece;
	size_t		found;

	if (likely(candidates != 0))
	{
		int			length = pg_rightmost_one_pos32(candidates);

		piece = spare_pieces[length];
		spare_pieces[length] = piece->next;
		if (piece->next == NULL)
			spare_lengths &= ~(1U << length);
		found = length * BLOCK_GRANULE;
		spare_bytes -= found;
	}
	else
	{
		found = BLOCK_PAGE;
		if ((piece = AllocStackedBlock(0, found, false)) == NULL)
			return NULL;
		page_bytes += found;
	}

	if (found > size)
		push_piece((SparePiece *) ((char *) piece + size), found - size);
	return piece;
}

/*
 * Free a piece that this thread has allocated with this size.
 */
void
FreePiece(void *piece, size_t size)
{
	push_piece(piece, size);
	if (unlikely(spare_bytes > sweep_above))
		SweepPieces();
}

/*
 * How many bytes are on this thread's lists?
 */
size_t
MySparePieceBytes(void)
{
	return spare_bytes;
}

/*
 * Merge two lists that are in order of address.
 */
pg_attribute_unsanitized()
static SparePiece *
merge_pieces(SparePiece *a, SparePiece *b)
{
	SparePiece *head;
	SparePiece **tail = &head;

	while (a != NULL && b != NULL)
	{
		SparePiece **lower = (uintptr_t) a < (uintptr_t) b ? &a : &b;

		*tail = *lower;
		tail = &(*lower)->next;
		*lower = *tail;
	}
	*tail = a != NULL ? a : b;
	return head;
}

/*
 * Empty the lists, and return their pieces in order of address.
 */
pg_attribute_unsanitized()
static SparePiece *
sort_pieces(void)
{
	/* Each of these is empty or has 2^i pieces. */
	SparePiece *runs[sizeof(size_t) * BITS_PER_BYTE];
	SparePiece *sorted = NULL;
	int			nruns = 0;

	for (size_t length = 1; length < PAGE_GRANULES; length++)
	{
		while (spare_pieces[length] != NULL)
		{
			SparePiece *run = spare_pieces[length];
			int			i;

			spare_pieces[length] = run->next;
			run->next = NULL;
			run->size = length * BLOCK_GRANULE;
			for (i = 0; i < nruns && runs[i] != NULL; i++)
			{
				run = merge_pieces(run, runs[i]);
				runs[i] = NULL;
			}
			runs[i] = run;
			nruns = Max(nruns, i + 1);
		}
	}
	spare_lengths = 0;
	spare_bytes = 0;

	for (int i = 0; i < nruns; i++)
		sorted = merge_pieces(sorted, runs[i]);
	return sorted;
}

/*
 * Join this thread's spare pieces, and give back the pages that are all free.
 */
pg_attribute_unsanitized()
void
SweepPieces(void)
{
	SparePiece *next = sort_pieces();

	while (next != NULL)
	{
		SparePiece *piece = next;
		char	   *end = (char *) piece;
		size_t		size;

		do
		{
			end += next->size;
			next = next->next;
			Assert(next == NULL || (uintptr_t) next >= (uintptr_t) end);
		} while ((char *) next == end && (uintptr_t) end % BLOCK_PAGE != 0);

		size = end - (char *) piece;
		if (size < BLOCK_PAGE)
			push_piece(piece, size);
		else
		{
			page_bytes -= size;
			FreeStackedBlock(piece, 0, size);
		}
	}

	/*
	 * Wait in proportion to what the next sweep must sort again, so that a
	 * piece costs little on average.  But do not wait for more than is in
	 * use.
	 */
	Assert(spare_bytes <= page_bytes);
	sweep_above = spare_bytes + MIN_SWEEP_BYTES + Min(spare_bytes, page_bytes - spare_bytes) / 4;
}

#endif							/* USE_BLOCK_POOL */
