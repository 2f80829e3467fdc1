/*-------------------------------------------------------------------------
 *
 * plpy_reserve.c
 *	  Memory for the steps in which Python cannot survive a lack of it.
 *
 * If an allocation fails while Python makes an interpreter or a thread state,
 * it aborts or crashes.  So a session maps a reserve before such a step, and
 * raises an error if it cannot.  Should other sessions then take all the memory
 * that is left, Python's allocators borrow from the reserve.
 *
 * Nearly always the reserve is unmapped untouched.  If not, the part that was
 * lent stays for good: some of what an interpreter allocates outlives it, and
 * Python does not say what.  Freeing such a block does nothing.  Therefore no
 * code of the user's, which might allocate without bound, runs on a reserve.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_reserve.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define PLPY_NEED_FULL_API

#include "plpy_thread.h"

#ifdef PLPY_USE_THREADS

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "port/atomics.h"
#include "utils/injection_point.h"

/* Several times what any version takes to make its main interpreter */
#define RESERVE_SIZE	((size_t) 16 * 1024 * 1024)

/*
 * This much more must be free, for what the C library allocates: a helper's
 * stack, and libpython's thread-local variables.
 */
#define HEADROOM		((size_t) 4 * 1024 * 1024)

/* The alignment of malloc().  A lent block's size is this far before it. */
#define BLOCK_ALIGN		16

/* This is at the start of the mapping that it describes. */
struct PLyReserve
{
	/* These belong to the one thread that is using the reserve. */
	size_t		used;			/* offset of the first byte never lent */
	bool		has_lent;		/* is it in "lenders"? */
	bool		starve;			/* for tests: act as if malloc() failed */

	/* Any thread may read these, once the reserve is in "lenders". */
	PLyReserve *next;			/* never changes after that */
	pg_atomic_uint64 size;		/* shrinks before the rest is unmapped */
};

/* A list of the reserves that have lent something.  It only ever grows. */
static pg_global pg_atomic_uint64 lenders;

/* Set before Python is initialized */
static static_singleton PyObjectArenaAllocator arena_allocator;

static session_local PLyReserve *current_reserve;

static bool
starving(void)
{
#ifdef USE_INJECTION_POINTS
	return current_reserve && current_reserve->starve;
#else
	return false;
#endif
}

/*
 * Take a zeroed block from this thread's reserve.  Returns NULL if there is
 * no reserve, or no room in it.
 */
static void *
borrow(size_t size)
{
	PLyReserve *reserve = current_reserve;
	char	   *block;

	if (reserve == NULL || size > RESERVE_SIZE ||
		reserve->used + BLOCK_ALIGN + size > RESERVE_SIZE)
		return NULL;

	if (!reserve->has_lent)
	{
		uint64		head = pg_atomic_read_u64(&lenders);

		do
			reserve->next = (PLyReserve *) (uintptr_t) head;
		while (!pg_atomic_compare_exchange_u64(&lenders, &head, (uintptr_t) reserve));
		reserve->has_lent = true;
	}

	block = (char *) reserve + reserve->used + BLOCK_ALIGN;
	*(size_t *) (block - BLOCK_ALIGN) = size;
	reserve->used += BLOCK_ALIGN + TYPEALIGN(BLOCK_ALIGN, size);
	return block;
}

/*
 * Did this block come from any thread's reserve?
 */
static bool
is_borrowed(void *block)
{
	PLyReserve *reserve = (PLyReserve *) (uintptr_t) pg_atomic_read_u64(&lenders);

	pg_read_barrier();
	for (; reserve; reserve = reserve->next)
	{
		if ((uintptr_t) block - (uintptr_t) reserve < pg_atomic_read_u64(&reserve->size))
			return true;
	}
	return false;
}

/*
 * Python's "raw" allocator.  It is called with or without the GIL, and must
 * return a distinct block for a size of zero.
 */
static void *
raw_malloc(void *context, size_t size)
{
	void	   *block = starving() ? NULL : malloc(Max(size, 1));

	return block ? block : borrow(Max(size, 1));
}

static void *
raw_calloc(void *context, size_t count, size_t each)
{
	/* Python has checked for overflow. */
	size_t		size = Max(count * each, 1);
	void	   *block = starving() ? NULL : calloc(1, size);

	return block ? block : borrow(size);
}

static void
raw_free(void *context, void *block)
{
	if (!is_borrowed(block))
		free(block);
}

static void *
raw_realloc(void *context, void *old, size_t size)
{
	size_t		old_size;
	void	   *block;

	if (old == NULL)
		return raw_malloc(context, size);

	if (is_borrowed(old))
		old_size = *(size_t *) ((char *) old - BLOCK_ALIGN);
	else
	{
		block = starving() ? NULL : realloc(old, Max(size, 1));
		if (block)
			return block;
		old_size = malloc_usable_size(old);
	}

	block = raw_malloc(context, size);
	if (block)
	{
		memcpy(block, old, Min(size, old_size));
		raw_free(context, old);
	}
	return block;
}

/*
 * Python's allocator for the arenas of small objects, and for stacks of frames
 */
static void *
arena_alloc(void *context, size_t size)
{
	void	   *block = starving() ? NULL : arena_allocator.alloc(context, size);

	return block ? block : borrow(size);
}

static void
arena_free(void *context, void *block, size_t size)
{
	if (!is_borrowed(block))
		arena_allocator.free(context, block, size);
}

/*
 * Have Python use the allocators above.  Call this once, after it has been
 * preinitialized and before it has allocated anything.
 */
void
PLy_install_allocators(void)
{
	PyMemAllocatorEx raw = {NULL, raw_malloc, raw_calloc, raw_realloc, raw_free};
	PyObjectArenaAllocator arena;

	pg_atomic_init_u64(&lenders, 0);
	PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &raw);

	PyObject_GetArenaAllocator(&arena_allocator);
	arena.ctx = arena_allocator.ctx;
	arena.alloc = arena_alloc;
	arena.free = arena_free;
	PyObject_SetArenaAllocator(&arena);
}

/*
 * Map a reserve, or raise an error.  The caller must see to it that
 * PLy_drop_reserve() follows.
 */
PLyReserve *
PLy_make_reserve(void)
{
	bool		starve = IS_INJECTION_POINT_ATTACHED("plpython-starve");
	PLyReserve *reserve = mmap(NULL, RESERVE_SIZE + HEADROOM, PROT_READ | PROT_WRITE,
							   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (reserve == MAP_FAILED)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"),
				errdetail("Failed to set aside %zu bytes for starting Python.",
						  RESERVE_SIZE + HEADROOM));
	munmap((char *) reserve + RESERVE_SIZE, HEADROOM);

	/* Or else writing the header might make the kernel clear a huge page. */
	madvise(reserve, RESERVE_SIZE, MADV_NOHUGEPAGE);

	reserve->used = TYPEALIGN(BLOCK_ALIGN, sizeof(PLyReserve));
	reserve->starve = starve;
	pg_atomic_init_u64(&reserve->size, RESERVE_SIZE);
	return reserve;
}

/*
 * Let this thread borrow from a reserve, or stop that if given NULL.  Two
 * threads can use the same one only while one of them waits for the other.
 */
void
PLy_use_reserve(PLyReserve *reserve)
{
	Assert((reserve == NULL) != (current_reserve == NULL));
	current_reserve = reserve;
}

/*
 * Give back what has not been lent.  No thread may be using the reserve.
 */
void
PLy_drop_reserve(PLyReserve *reserve)
{
	size_t		keep = 0;

	Assert(current_reserve == NULL);
	if (reserve->has_lent)
	{
		keep = TYPEALIGN(sysconf(_SC_PAGESIZE), reserve->used);
		pg_atomic_write_membarrier_u64(&reserve->size, keep);
	}
	if (keep < RESERVE_SIZE)
		munmap((char *) reserve + keep, RESERVE_SIZE - keep);
}

#endif							/* PLPY_USE_THREADS */
