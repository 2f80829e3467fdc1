/*-------------------------------------------------------------------------
 *
 * memory_pressure.c
 *	  Keeping a threaded server under total_memory_limit.
 *
 * Asking the kernel takes a lock and a system call, so it is done only when the
 * answer may have changed.  Each measurement leaves half of the room that it found
 * as headroom.  Threads take their growth out of that, in steps so large that a
 * server with memory to spare seldom sees one, and whoever uses it up measures again.
 *
 * That misses memory that is touched long after it was allocated, and what libraries
 * take.  So the postmaster measures too, more often as the room gets less.
 *
 * Past the limit, the pool gives back what is spare, and if that is not enough, the
 * largest session is stopped.  The others go on into the margin meanwhile, and wait
 * once they have used half of it, or if they ask for a large block.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/mmgr/memory_pressure.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "postmaster/thread_stack.h"
#include "utils/block_pool.h"
#include "utils/memory_account.h"
#include "utils/memory_limit.h"
#include "utils/timestamp.h"

/* All threads' unannounced growth is at most this fraction of the room. */
#define STEP_DIVISOR		4
#define MIN_STEP			((int64) 64 * 1024)
#define MAX_STEP			((int64) 64 * 1024 * 1024)

/* A request for more than this fraction of the headroom is measured for. */
#define REQUEST_DIVISOR		8

/* How many bytes a thread may touch in a millisecond, at least and at most */
#define SLOW_FILL_RATE		((int64) 256 * 1024)
#define FAST_FILL_RATE		((int64) 4 * 1024 * 1024)

/* A block is taken to be filled within this long, and more by its size. */
#define LANDING_MS			1000

/* How often the postmaster measures, and looks at the accounts */
#define MIN_WATCH_MS		5
#define MAX_WATCH_MS		1000
#define AUDIT_MS			1000

/*
 * While memory is short, the pool and the accounts are left alone for this long, or
 * as long as they took.  With no relief in sight, the pause is so many times longer.
 */
#define PAUSE_MS			10
#define LONG_PAUSE_FACTOR	10

/*
 * The longest waits for room.  A session's covers both of the largest one's
 * deadlines.  One that is to end may need the postmaster.
 */
#define SESSION_WAIT_MS		(MemoryGraceMs * 5 / 2)
#define POSTMASTER_WAIT_MS	500
#define POLL_MS				5

/* The postmaster's total_memory_limit, in bytes, or 0 if there is no limit at all */
static pg_global pg_atomic_uint64 setting;

static pg_global pg_atomic_uint64 step;

/* No account has a block that is landing after this time. */
static pg_global pg_atomic_uint64 all_landed_by;

/* Signed.  It has a cache line to itself, since "step" is read often. */
static pg_global union
{
	pg_atomic_uint64 bytes;
	char		pad[PG_CACHE_LINE_SIZE];
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE) headroom;

/*
 * This protects memory_gauge.c and what follows.  It is taken before the accounts'
 * lock, and its holder may neither allocate nor raise an error.
 */
static pg_global pthread_mutex_t gauge_lock = PTHREAD_MUTEX_INITIALIZER;
static pg_global int64 pause_ends;
static pg_global MemoryRelief last_relief;
static pg_global int64 ceilings_read_at;
static pg_global int64 landing_bytes;	/* at the last measurement */
static pg_global int64 next_turn;	/* see take_turn() */

/* How much of this thread's memory the headroom has paid for */
static session_local int64 announced;

/* In the postmaster */
static session_local TimestampTz seen_reload_time;
static session_local int64 next_watch;
static session_local int64 next_audit;

static const MemoryRequest no_request = {0};

/*
 * Take up the postmaster's configuration.
 */
static void
load_setting(void)
{
	seen_reload_time = PgReloadTime;
	pg_atomic_write_u64(&setting, total_memory_limit < 0 ? NO_MEMORY_LIMIT : (int64) total_memory_limit * 1024 * 1024);
	next_watch = 0;
}

/*
 * Called in a new server process, before there are threads.
 */
void
InitMemoryPressure(void)
{
	pg_atomic_init_u64(&setting, 0);
	pg_atomic_init_u64(&step, MIN_STEP);
	pg_atomic_init_u64(&all_landed_by, 0);
	pg_atomic_init_u64(&headroom.bytes, 0);
	InitMemoryGauge();
	load_setting();
}

/*
 * The kernel does not count a block until it is touched, so several sessions could
 * be granted the last of the room.  A large block is therefore "landing" until its
 * owner comes back for more, or has had ample time to fill it.
 */
static void
begin_landing(const MemoryRequest *request)
{
	int64		landed_by;

	if (request->touched < MEMORY_SLACK)
		return;
	landed_by = MemoryClock() + LANDING_MS + request->touched / SLOW_FILL_RATE;
	pg_atomic_write_u64(&MyMemoryAccount->landed_by, landed_by);
	pg_atomic_write_u64(&MyMemoryAccount->landing, request->touched);
	(void) pg_atomic_monotonic_advance_u64(&all_landed_by, landed_by);
}

/*
 * Add up those blocks.  What has been touched of them is counted twice, so the sum
 * is only ever a reason to wait.
 */
static int64
count_landing_bytes(void)
{
	int64		now = MemoryClock();
	int64		bytes = 0;
	dlist_head *accounts;
	dlist_iter	iter;

	if (now >= (int64) pg_atomic_read_u64(&all_landed_by))
		return 0;

	accounts = LockMemoryAccounts();
	dlist_foreach(iter, accounts)
	{
		MemoryAccount *account = dlist_container(MemoryAccount, link, iter.cur);

		if (now < (int64) pg_atomic_read_u64(&account->landed_by))
			bytes += (int64) pg_atomic_read_u64(&account->landing);
	}
	UnlockMemoryAccounts();
	return bytes;
}

/*
 * Take a reading, and set the headroom and the step by it.  The lock is held.
 */
static MemoryReading
measure(const MemoryRequest *request)
{
	int64		limit = (int64) pg_atomic_read_u64(&setting);
	MemoryReading reading;
	int64		room;
	uint64		new_step;

	/* In this order, a block that lands meanwhile is not missed. */
	landing_bytes = count_landing_bytes();
	reading = ReadMemoryGauge(request, limit > 0 ? limit : NO_MEMORY_LIMIT, AllSharedBytesHeld());
	room = Min(reading.room, reading.resident_room - landing_bytes);
	new_step = pg_prevpower2_64(Min(Max(room / STEP_DIVISOR / MaxBackends, MIN_STEP), MAX_STEP));

	pg_atomic_write_u64(&headroom.bytes, room / 2);
	if (new_step != pg_atomic_read_u64(&step))
		pg_atomic_write_u64(&step, new_step);
	return reading;
}

/*
 * Measure, and do what can be done at once if a request does not fit.  The lock is
 * held.  "refusable" says that the caller is a session that could do without, and
 * "polling" that it has been here before with this request.
 */
static MemoryRelief
relieve(const MemoryRequest *request, bool refusable, bool polling, MemoryReading *reading)
{
	int64		start;
	int64		end;
	pid_t		largest;
	MemoryRelief relief;

	*reading = measure(request);
	if (reading->room >= 0)
		return RELIEF_NOT_NEEDED;

	/*
	 * A caller that may be the one to stop cannot go by the last result,
	 * unless its request was known by then.
	 */
	start = MemoryClock();
	if (start < pause_ends && !(refusable && !polling && MyBytesHeld() + request->size >= SMALL_SESSION_BYTES))
		return last_relief;

	/* A container can be enlarged while it runs. */
	if (start - ceilings_read_at >= MAX_WATCH_MS)
	{
		ReadMemoryCeilings();
		ceilings_read_at = start;
	}

	largest = LargestMemoryAccount();
	ReleaseRetiredStacks();
	ReleasePooledMemory();
	*reading = measure(request);
	if (reading->room >= 0)
		return RELIEF_NOT_NEEDED;

	/* A small request is granted, and the error comes at a safer point. */
	relief = StopLargestSession(largest, reading, refusable && (request->size > MEMORY_SLACK || reading->urgent));

	end = MemoryClock();
	pause_ends = end + Max(PAUSE_MS, end - start) * (relief == RELIEF_NONE ? LONG_PAUSE_FACTOR : 1);
	last_relief = (relief == RELIEF_NONE) ? RELIEF_NONE : RELIEF_COMING;
	return relief;
}

/*
 * Does this thread's session have a verdict to act on?  Others wait for that, so it
 * must not wait for them.
 */
static bool
must_give_way(void)
{
	uint32		verdict = MyMemoryAccount ? pg_atomic_read_u32(&MyMemoryAccount->leader->verdict) : VERDICT_NONE;

	return verdict == VERDICT_CANCEL || verdict == VERDICT_TERMINATE;
}

/*
 * Sessions that have waited in vain for blocks to land must not all go on at once.
 * Each leaves the one before it time to fill its block.  The lock is held.
 */
static bool
take_turn(const MemoryRequest *request)
{
	int64		now = MemoryClock();

	if (now < next_turn)
		return false;
	next_turn = now + request->touched / SLOW_FILL_RATE;
	return true;
}

/*
 * Relieve the pressure, and wait for another session to give way if need be.
 */
static MemoryRelief
make_room(const MemoryRequest *request, bool refusable, int max_wait_ms, MemoryReading *reading)
{
	int			save_errno = errno;
	MemoryRelief relief;

	/* By the clock, a pause of the whole server would use up the wait. */
	for (int waited_ms = 0;; waited_ms += POLL_MS)
	{
		bool		overdue = waited_ms >= max_wait_ms;
		bool		wait = false;

		pthread_mutex_lock(&gauge_lock);
		relief = relieve(request, refusable, waited_ms > 0, reading);
		if (relief == RELIEF_COMING && must_give_way())
			relief = RELIEF_FROM_CALLER;

		if (relief == RELIEF_COMING && (reading->urgent || request->touched > MEMORY_SLACK))
		{
			if (overdue)
				relief = RELIEF_NONE;
			else
				wait = true;
		}

		/* A block that is granted from the margin has to land too. */
		if (relief == RELIEF_NOT_NEEDED || (relief == RELIEF_NONE && !reading->urgent))
		{
			wait = request->touched >= MEMORY_SLACK && landing_bytes > Max(reading->resident_room, 0) &&
				!(overdue && take_turn(request));
			if (!wait)
				begin_landing(request);
		}
		pthread_mutex_unlock(&gauge_lock);

		if (!wait)
			break;
		pg_usleep(POLL_MS * 1000L);
	}
	errno = save_errno;
	return relief;
}

/*
 * Take growth out of the headroom.  Returns false if it is time to measure.
 */
static bool
spend_headroom(int64 growth, int64 request)
{
	int64		left = (int64) pg_atomic_sub_fetch_u64(&headroom.bytes, growth);

	return left / REQUEST_DIVISOR > request || pg_atomic_read_u64(&setting) == 0;
}

/*
 * May this session, which holds so much, have a request?  If not, fills in *reason.
 * It may be given a verdict in either case.
 */
bool
AdmitUnderTotalLimit(const MemoryRequest *request, int64 held, MemoryReading *reason)
{
	int64		growth;
	bool		admit;

	announced = Min(announced, held);
	growth = held + request->size - announced;
	if (likely(growth < (int64) pg_atomic_read_u64(&step)))
		return true;

	if (spend_headroom(growth, request->size))
	{
		begin_landing(request);
		admit = true;
	}
	else
	{
		MemoryRelief relief = make_room(request, true, SESSION_WAIT_MS, reason);

		if (relief == RELIEF_FROM_CALLER)
			admit = !reason->urgent && request->size <= MEMORY_SLACK;
		else if (relief == RELIEF_NONE)
			admit = !reason->urgent || held + request->size < SMALL_SESSION_BYTES;
		else
			admit = true;
	}

	if (admit)
		announced += growth;
	return admit;
}

/*
 * A session can fill the blocks that it has without asking for more.  When memory is
 * very short, large ones are interrupted to call this.
 */
void
WaitForMemoryRelief(void)
{
	MemoryReading reading;

	if ((int64) pg_atomic_read_u64(&headroom.bytes) < 0 && pg_atomic_read_u64(&setting) != 0)
		(void) make_room(&no_request, false, SESSION_WAIT_MS, &reading);
}

/*
 * May someone who is not a superuser log in?  If not, fills in *reason.  When the
 * server is full of sessions too small to stop, this leaves the margin to superusers.
 */
bool
AdmitLoginUnderTotalLimit(MemoryReading *reason)
{
	return (int64) pg_atomic_read_u64(&headroom.bytes) >= 0 || pg_atomic_read_u64(&setting) == 0 ||
		make_room(&no_request, false, SESSION_WAIT_MS, reason) != RELIEF_NONE;
}

/*
 * Called by the postmaster before it maps a stack, which the rlimits count in full.
 */
void
MakeRoomForStack(size_t size)
{
	MemoryRequest request = {.size = (int64) size};
	MemoryReading reading;

	if (!spend_headroom(request.size, request.size))
		(void) make_room(&request, false, POSTMASTER_WAIT_MS, &reading);
}

/*
 * The postmaster calls this before it sleeps for so many milliseconds.  Returns how
 * long it may.
 */
int
WatchMemory(int timeout)
{
	int64		now = MemoryClock();

	if (seen_reload_time != PgReloadTime)
	{
		pthread_mutex_lock(&gauge_lock);
		ReadMemoryCeilings();
		load_setting();
		pthread_mutex_unlock(&gauge_lock);
	}

	if (now >= next_watch)
	{
		int64		interval = MAX_WATCH_MS;

		if (now >= next_audit)
		{
			AuditMemoryAccounts();
			next_audit = now + AUDIT_MS;
		}

		if (total_memory_limit != 0)
		{
			MemoryReading reading;

			if (make_room(&no_request, false, 0, &reading) != RELIEF_NOT_NEEDED && reading.urgent)
				AlertLargeSessions();
			interval = Min(Max(reading.room / FAST_FILL_RATE, MIN_WATCH_MS), MAX_WATCH_MS);
		}
		next_watch = now + interval;
	}
	return (int) Min(timeout, next_watch - now);
}

#endif							/* USE_THREADED_SERVER */
