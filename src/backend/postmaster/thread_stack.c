/*-------------------------------------------------------------------------
 *
 * thread_stack.c
 *	  Stacks for child threads.
 *
 * glibc keeps few stacks of our size, and empties each as its thread ends.  That
 * interrupts every core, and the next thread faults the pages in again.  We keep
 * the stacks of the last few threads, and clear their usual frames in place.
 *
 * A stack is free only when its thread has been joined.  The postmaster must
 * not wait for that, so it takes only stacks whose threads are gone, and a
 * surplus stack is freed by the thread whose end makes it one.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_stack.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "postmaster/thread_crash.h"
#include "postmaster/thread_stack.h"
#include "utils/clear_memory.h"
#include "utils/memory_limit.h"

#define MAX_RETIRED		16

/* Few threads go deeper than this.  The first frame holds the crash stack. */
#define USUAL_DEPTH		(CRASH_STACK_SIZE + (size_t) 64 * 1024)

typedef struct RetiredStack
{
	pthread_t	thread;			/* has ended or is about to; not yet joined */
	char	   *stack;
	size_t		size;
	char	   *first_frame;
} RetiredStack;

static pg_global pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global RetiredStack retired[MAX_RETIRED]; /* oldest first */
static pg_global int nretired;

static RetiredStack
remove_retired(int i)
{
	RetiredStack result = retired[i];

	nretired--;
	memmove(&retired[i], &retired[i + 1], (nretired - i) * sizeof(RetiredStack));
	return result;
}

/*
 * Take the newest stack whose thread is gone, if any.
 */
static bool
take_retired(RetiredStack *result)
{
	int			i;

	pthread_mutex_lock(&retired_lock);
	i = nretired - 1;
	while (i >= 0 && pthread_tryjoin_np(retired[i].thread, NULL) != 0)
		i--;
	if (i >= 0)
		*result = remove_retired(i);
	pthread_mutex_unlock(&retired_lock);
	return i >= 0;
}

/*
 * Leave nothing of a joined thread in its frames.  Above them are its variables,
 * which glibc will initialize.  Returns false on failure.
 */
static bool
clear_frames(const RetiredStack *old)
{
	size_t		page_size = getpagesize();

	/*
	 * The extra page covers glibc's own frames, from which it calls
	 * destructors.
	 */
	char	   *end = (char *) TYPEALIGN(page_size, old->first_frame) + page_size;
	char	   *start = (char *) TYPEALIGN_DOWN(page_size, old->first_frame - USUAL_DEPTH);

	Assert(old->stack < start && end <= old->stack + old->size);
	ClearMemory(start, end - start);

	/* Where no page is mapped, this interrupts no other core. */
	return madvise(old->stack, start - old->stack, MADV_DONTNEED) == 0;
}

/*
 * Return the lowest address of a clear stack that has a guard below it, or NULL
 * with errno set.  Unless "reuse" is true, none of it is resident.
 */
char *
GetThreadStack(size_t size, bool reuse)
{
	RetiredStack old;
	char	   *guard;

	if (take_retired(&old))
	{
		if (old.size == size &&
			(reuse ? clear_frames(&old) : madvise(old.stack, size, MADV_DONTNEED) == 0))
			return old.stack;
		FreeThreadStack(old.stack, old.size);
	}

	MakeRoomForStack(STACK_GUARD_SIZE + size);
	guard = mmap(NULL, STACK_GUARD_SIZE + size, PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (guard == MAP_FAILED)
		return NULL;
	if (mprotect(guard + STACK_GUARD_SIZE, size, PROT_READ | PROT_WRITE) != 0)
	{
		FreeThreadStack(guard + STACK_GUARD_SIZE, size);
		return NULL;
	}

	/* Before Linux 6.7, MAP_STACK does not keep a stack off huge pages. */
	(void) madvise(guard + STACK_GUARD_SIZE, size, MADV_NOHUGEPAGE);
	return guard + STACK_GUARD_SIZE;
}

/*
 * Free a stack that no thread is on.  Preserves errno.
 */
void
FreeThreadStack(char *stack, size_t size)
{
	int			save_errno = errno;

	(void) munmap(stack - STACK_GUARD_SIZE, STACK_GUARD_SIZE + size);
	errno = save_errno;
}

/*
 * Free the stacks that are being kept for reuse.  Any thread can call this.
 */
void
ReleaseRetiredStacks(void)
{
	RetiredStack old;

	while (take_retired(&old))
		FreeThreadStack(old.stack, old.size);
}

/*
 * The last thing that a thread does, with the stack that it is on and the frame
 * of the function that it started in.
 */
void
RetireThreadStack(char *stack, size_t size, void *first_frame)
{
	RetiredStack surplus = {0};

	pthread_mutex_lock(&retired_lock);
	if (nretired == MAX_RETIRED)
		surplus = remove_retired(0);
	retired[nretired].thread = pthread_self();
	retired[nretired].stack = stack;
	retired[nretired].size = size;
	retired[nretired].first_frame = first_frame;
	nretired++;
	pthread_mutex_unlock(&retired_lock);

	if (surplus.stack != NULL && pthread_join(surplus.thread, NULL) == 0)
		FreeThreadStack(surplus.stack, surplus.size);
}

#endif							/* USE_THREADED_SERVER */
