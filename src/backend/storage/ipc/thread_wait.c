/*-------------------------------------------------------------------------
 *
 * thread_wait.c
 *	  Latches and wait event sets for threads.
 *
 * A process is woken by SIGURG, which it reads from a signalfd.  All
 * signalfds of one process share a wait queue, so with threads every wakeup
 * would visit every sleeper.  Each thread has an eventfd instead.
 *
 * SetLatch() takes no lock, so it may be about to write to an eventfd whose
 * thread has just ended.  Were the descriptor closed, that write could land
 * in a data file.  Eventfds therefore belong to slots, which are reused but
 * never destroyed, and a latch names a slot.  The worst that a late or torn
 * read of the latch can cause is a needless wakeup.
 *
 * Threads wait with poll().  Their sets are small, and two epoll descriptors
 * per connection would double its share of the limit on open files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/ipc/thread_wait.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "portability/instr_time.h"
#include "postmaster/thread_limits.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/thread_wait.h"
#include "tcop/tcopprot.h"
#include "utils/sanitizer.h"
#include "utils/wait_event.h"

/* Room for MAX_BACKENDS and as many that have yet to authenticate, twice */
#define MAX_THREAD_SLOTS	(1 << 20)

/* Sets up to this size are polled without allocating memory. */
#define SMALL_WAIT_SET		8

typedef struct ThreadSlot
{
	int			wakeup_fd;		/* never changes once the slot exists */
	volatile pid_t tid;			/* set by the occupant; 0 if there is none */
	int			next_free;		/* used by the postmaster alone */
} ThreadSlot;

/*
 * The array is reserved whole, so that it never moves.  Only the postmaster
 * adds slots; it has slot 0, which also ends the free list.
 */
static static_singleton ThreadSlot *slots;
static pg_global pg_atomic_uint32 slot_count;
static static_singleton Latch *postmaster_latch;

static session_local int first_free_slot;
static session_local int my_slot = -1;
static session_local volatile sig_atomic_t die_at_next_wait;

session_local thread_sleep_hook_type thread_sleep_hook = NULL;

/*
 * Set up the slots, with the calling thread as the postmaster.
 */
void
InitThreadSlots(void)
{
	slots = calloc(MAX_THREAD_SLOTS, sizeof(ThreadSlot));
	pg_atomic_init_u32(&slot_count, 0);
	if (slots == NULL || AllocateThreadSlot() != 0)
		elog(FATAL, "could not set up thread wakeups: %m");

	OccupyThreadSlot(0);
	postmaster_latch = MyLatch;
	BindLatchToThread(MyLatch);

	/* Others set it without a lock, as they do latches in shared memory. */
	SanitizerIgnoreRaces(postmaster_latch, sizeof(Latch));

	/* The slots are published with barriers, which the sanitizer misses. */
	SanitizerIgnoreRaces(slots, MAX_THREAD_SLOTS * sizeof(ThreadSlot));
}

/*
 * Get a slot for a new thread.  Returns -1 with errno set on failure.
 */
int
AllocateThreadSlot(void)
{
	int			slotno = first_free_slot;

	if (slotno != 0)
	{
		first_free_slot = slots[slotno].next_free;
		return slotno;
	}

	slotno = (int) pg_atomic_read_u32(&slot_count);
	if (slotno == MAX_THREAD_SLOTS)
	{
		errno = EAGAIN;
		return -1;
	}
	slots[slotno].wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (slots[slotno].wakeup_fd < 0)
		return -1;
	slots[slotno].wakeup_fd = MakeRoomForThreadDescriptor(slots[slotno].wakeup_fd);
	pg_atomic_write_membarrier_u32(&slot_count, slotno + 1);
	return slotno;
}

void
FreeThreadSlot(int slotno)
{
	Assert(slotno > 0 && slots[slotno].tid == 0);
	slots[slotno].next_free = first_free_slot;
	first_free_slot = slotno;
}

void
OccupyThreadSlot(int slotno)
{
	my_slot = slotno;
	slots[slotno].tid = gettid();
}

/*
 * Declare that this thread needs no more signals.  Async-signal-safe.
 */
void
VacateThreadSlot(void)
{
	/* a thread that a library has started has no slot */
	if (my_slot >= 0)
		slots[my_slot].tid = 0;
}

void
BindLatchToThread(Latch *latch)
{
	Assert(my_slot >= 0);
	for (int i = 0; i < lengthof(latch->thread_slot); i++)
		latch->thread_slot[i] = (uint8) (my_slot >> (i * BITS_PER_BYTE));
}

/*
 * How many slots are there?  Their descriptors can be read afterwards.
 */
static uint32
count_slots(void)
{
	uint32		count = pg_atomic_read_u32(&slot_count);

	pg_read_barrier();
	return count;
}

static void
wake_slot(uint32 slotno)
{
	/* This fails only if the counter is full, and then a wakeup is due. */
	(void) eventfd_write(slots[slotno].wakeup_fd, 1);
}

void
WakeLatchOwner(const Latch *latch)
{
	uint32		slotno = 0;

	/* The owner bound the latch before it set maybe_sleeping. */
	pg_read_barrier();
	for (int i = 0; i < lengthof(latch->thread_slot); i++)
		slotno |= (uint32) latch->thread_slot[i] << (i * BITS_PER_BYTE);

	if (slotno < count_slots())
		wake_slot(slotno);
}

/*
 * Interrupt the wait of one thread.  This is slow; use a latch if possible.
 */
void
WakeThread(pid_t pid)
{
	for (uint32 i = count_slots(); i-- > 0;)
	{
		if (slots[i].tid == pid || (i == 0 && pid == PostmasterPid))
			wake_slot(i);
	}
}

void
WakeAllThreads(void)
{
	for (uint32 i = count_slots(); i-- > 0;)
		wake_slot(i);
}

void
WakePostmaster(void)
{
	SetLatch(postmaster_latch);
}

/*
 * Signal every other thread that occupies a slot, and return their number.
 */
int
SignalOtherThreads(int signo)
{
	uint32		count = count_slots();
	int			signaled = 0;

	for (uint32 i = 0; i < count; i++)
	{
		pid_t		tid = slots[i].tid;

		if (tid != 0 && i != my_slot &&
			tgkill(ThreadedServerPid, tid, signo) == 0)
			signaled++;
	}
	return signaled;
}

/*
 * Like die(), for code that counts on its handler to exit, and so may wait in
 * a loop that never checks for interrupts.
 */
void
DieAtNextWait(SIGNAL_ARGS)
{
	die_at_next_wait = true;
	die(postgres_signal_arg);
}

static void
set_pollfd(struct pollfd *entry, int fd, short conditions)
{
	entry->fd = fd;
	entry->events = conditions;
	entry->revents = 0;
}

/*
 * The poll() conditions that wait for the given socket events
 */
static short
poll_conditions(uint32 events)
{
	return (short) (((events & WL_SOCKET_READABLE) ? POLLIN : 0) |
					((events & WL_SOCKET_WRITEABLE) ? POLLOUT : 0) |
					((events & WL_SOCKET_CLOSED) ? POLLRDHUP : 0));
}

/*
 * Which of the given socket events does a result of poll() amount to?
 */
static uint32
socket_events(uint32 events, short revents)
{
	if (revents & (POLLERR | POLLHUP | POLLNVAL))
		return events & WL_SOCKET_MASK;

	return events & (((revents & POLLIN) ? WL_SOCKET_READABLE : 0) |
					 ((revents & POLLOUT) ? WL_SOCKET_WRITEABLE : 0) |
					 ((revents & POLLRDHUP) ? WL_SOCKET_CLOSED : 0));
}

/*
 * The threaded counterpart of WaitEventSetWaitBlock(), for a set of "count"
 * events.  Returns -1 on timeout, or else the number of events stored in
 * "occurred", which may be zero.
 *
 * No descriptor stands for the postmaster's death, since all threads would
 * contend for its wait queue.  The thread that learns of it sets
 * postmaster_possibly_dead and wakes the others.
 */
int
ThreadWaitBlock(const WaitEvent *events, int count, Latch *latch,
				bool exit_on_postmaster_death, int timeout,
				WaitEvent *occurred, int max_occurred)
{
	struct pollfd small_set[SMALL_WAIT_SET];
	struct pollfd *fds = small_set;
	int			nfds = 1;
	int			noccurred = 0;
	int			rc;

	if (die_at_next_wait && ProcDiePending && INTERRUPTS_CAN_BE_PROCESSED())
	{
		/* exit callbacks may wait too */
		if (latch)
			latch->maybe_sleeping = false;
		ProcessInterrupts();
	}

	if (count >= SMALL_WAIT_SET)
		fds = palloc_array(struct pollfd, count + 1);

	set_pollfd(&fds[0], slots[my_slot].wakeup_fd, POLLIN);
	for (int i = 0; i < count; i++)
	{
		if (events[i].events & WL_SOCKET_MASK)
			set_pollfd(&fds[nfds++], events[i].fd, poll_conditions(events[i].events));
		else if (events[i].events == WL_POSTMASTER_DEATH && !PostmasterIsAlive())
			timeout = 0;
	}

	if (unlikely(thread_sleep_hook))
		thread_sleep_hook(false);
	rc = poll(fds, nfds, timeout);
	if (unlikely(thread_sleep_hook))
	{
		int			save_errno = errno;

		thread_sleep_hook(true);
		errno = save_errno;
	}
	if (rc < 0 && errno != EINTR)
		ereport(ERROR,
				errcode_for_socket_access(),
				errmsg("%s() failed: %m", "poll"));

	if (fds[0].revents)
	{
		eventfd_t	wakeups;

		(void) eventfd_read(fds[0].fd, &wakeups);
	}

	nfds = 1;
	for (int i = 0; i < count && noccurred < max_occurred; i++)
	{
		WaitEvent	event = events[i];

		if (event.events & WL_SOCKET_MASK)
			event.events = socket_events(event.events, fds[nfds++].revents);
		else
		{
			event.fd = PGINVALID_SOCKET;
			if (event.events == WL_LATCH_SET)
			{
				if (!latch || !latch->maybe_sleeping || !latch->is_set)
					continue;
			}
			else if (PostmasterIsAlive())
				continue;
			else if (exit_on_postmaster_death)
				proc_exit(1);
		}

		if (event.events != 0)
			occurred[noccurred++] = event;
	}

	if (fds != small_set)
		pfree(fds);

	return (noccurred == 0 && rc == 0) ? -1 : noccurred;
}

/*
 * Sleep until the client's socket, if one is given, is readable, or MyLatch is set,
 * or so many nanoseconds have passed, unless that is -1.  Returns false in the last
 * case.  This may also return early, and unlike WaitEventSetWait() never raises an
 * error or exits, so the caller must go on to a wait that does.
 */
bool
SleepOnClient(pgsocket sock, int64 timeout)
{
	struct timespec limit = {.tv_sec = timeout / NS_PER_S,.tv_nsec = timeout % NS_PER_S};
	struct pollfd fds[2];
	int			rc = 1;

	set_pollfd(&fds[0], slots[my_slot].wakeup_fd, POLLIN);
	set_pollfd(&fds[1], sock, POLLIN);

	MyLatch->maybe_sleeping = true;
	pg_memory_barrier();
	if (!MyLatch->is_set && PostmasterIsAlive())
	{
		pgstat_report_wait_start(WAIT_EVENT_CLIENT_READ);
		if (unlikely(thread_sleep_hook))
			thread_sleep_hook(false);
		rc = ppoll(fds, lengthof(fds), timeout >= 0 ? &limit : NULL, NULL);
		if (unlikely(thread_sleep_hook))
			thread_sleep_hook(true);
		pgstat_report_wait_end();
	}
	MyLatch->maybe_sleeping = false;

	if (fds[0].revents)
	{
		eventfd_t	wakeups;

		(void) eventfd_read(fds[0].fd, &wakeups);
	}
	return rc != 0;
}

#endif							/* USE_THREADED_SERVER */
