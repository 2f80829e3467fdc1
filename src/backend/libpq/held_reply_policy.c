/*-------------------------------------------------------------------------
 *
 * held_reply_policy.c
 *	  Deciding when replies are held.
 *
 * Holding replies pays only while a client that polls many connections competes with
 * the server for CPUs.  Otherwise it adds latency, and can leave CPUs idle.  Nothing
 * tells how a client waits, so the server tries, and counts replies.
 *
 * Time is cut into slices.  Unless the machine was busy in the last one, and many
 * local sessions were active, no reply is held and nothing is tried.  Otherwise the
 * choice that is not in force gets a slice now and then, and its rate is compared
 * with that of the slices around it.  Two wins in a row put it in force.  Each loss
 * doubles the time to the next trial, until the load changes.  A brief lull is no
 * change, or a machine that is busy by fits would be tried at each of them.
 *
 * Sessions count in a cache line of their CPU.  The one that finds a slice to be over
 * judges it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/libpq/held_reply_policy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq/client_turn.h"

/* GUC variables */
session_local bool hold_replies = true;
session_local int debug_hold_replies = 0;

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"
#include "utils/sanitizer.h"

#define SLICE_NS			(50 * NS_PER_MS)

/* While no replies are held, one in so many on a CPU looks at the clock. */
#define CLOCK_INTERVAL		32

/*
 * Even a client that polls tends to block while it connects and prepares, and then
 * serves no other connection.  So a session's first replies are never held.
 */
#define SETUP_REPLIES		4

/* What makes a slice crowded */
#define MIN_SESSIONS_PER_CPU	4
#define MAX_IDLE_FRACTION		0.25

/* Holding must beat sending at once by this factor. */
#define MARGIN				1.08

/* After the rate has changed by this factor, a verdict counts for little. */
#define LOAD_CHANGE			2.5

#define WINS_NEEDED			2
#define MIN_PAUSE_SLICES	8
#define MAX_PAUSE_SLICES	256

/* After so many slices in a row that are not crowded, losses are forgotten. */
#define MAX_LULL_SLICES		20

/*
 * A batch is held for this fraction of the time between a session's replies, so
 * that the other sessions keep the CPUs busy.  Holding shortens that time, so the
 * first slice with it takes less.
 */
#define CYCLE_FRACTION			0.55
#define FIRST_CYCLE_FRACTION	0.4
#define MAX_DELAY_NS			(16 * NS_PER_MS)

typedef struct ReplyCounts
{
	pg_atomic_uint32 replies;
	pg_atomic_uint32 sessions;	/* that have had their first of a slice */
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
ReplyCounts;

/* Each reply reads this, and only the judge writes it. */
typedef struct ReplySlice
{
	pg_atomic_uint64 end;
	pg_atomic_uint32 number;
	pg_atomic_uint32 delay;		/* in nanoseconds, or 0 */
}			pg_attribute_aligned(PG_CACHE_LINE_SIZE)
ReplySlice;

/* The lock protects the rest.  No one waits for it. */
typedef struct ReplyJudge
{
	pg_atomic_flag lock;
	int64		start;			/* of this slice */
	double		idle_seconds;	/* of the machine at that time, or -1 */
	ReplyTrials trials;
} ReplyJudge;

static static_singleton ReplyCounts *counts;	/* by CPU */
static static_singleton unsigned int ncounts;
static static_singleton int online_cpus;
static pg_global ReplySlice slice;
static pg_global ReplyJudge judge;

static session_local uint32 my_last_slice;
static session_local int my_setup_replies;

/*
 * Called once, before there are threads.
 */
void
InitReplyPolicy(void)
{
	ncounts = get_nprocs_conf();
	online_cpus = get_nprocs();
	counts = MemoryContextAllocAligned(TopMemoryContext, ncounts * sizeof(ReplyCounts), PG_CACHE_LINE_SIZE, 0);
	for (unsigned int i = 0; i < ncounts; i++)
	{
		pg_atomic_init_u32(&counts[i].replies, 0);
		pg_atomic_init_u32(&counts[i].sessions, 0);
	}
	pg_atomic_init_u64(&slice.end, 0);
	pg_atomic_init_u32(&slice.number, 1);
	pg_atomic_init_u32(&slice.delay, 0);
	pg_atomic_init_flag(&judge.lock);
	judge.idle_seconds = -1;

	SanitizerIgnoreRaces(counts, ncounts * sizeof(ReplyCounts));
	SanitizerIgnoreRaces(&slice, sizeof(slice));
	SanitizerIgnoreRaces(&judge, sizeof(judge));
}

/*
 * For how long have the machine's CPUs been idle, all told?  -1 if unknown.
 *
 * /proc/uptime would be cheaper, but it counts a CPU as busy while a task that ran
 * there waits for I/O.
 */
static double
read_idle_seconds(void)
{
	char		line[128] = "";
	uint64		idle;
	uint64		iowait;
	int			fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
	bool		found;

	if (fd < 0)
		return -1;
	found = read(fd, line, sizeof(line) - 1) > 0 &&
		sscanf(line, "cpu %*s %*s %*s %" SCNu64 " %" SCNu64, &idle, &iowait) == 2;
	close(fd);
	return found ? (double) (idle + iowait) / sysconf(_SC_CLK_TCK) : -1;
}

static void
lose_trial(ReplyTrials *trials)
{
	trials->wins = 0;
	trials->pause = Min(Max(2 * trials->pause, MIN_PAUSE_SLICES), MAX_PAUSE_SLICES);
	trials->pause_left = trials->pause;
}

/*
 * Take note of a slice that was not crowded.  No replies are held in the next.
 */
void
SuspendReplyTrials(ReplyTrials *trials)
{
	if (trials->holding || ++trials->lull == MAX_LULL_SLICES)
		memset(trials, 0, sizeof(*trials));
	else if (trials->trying || trials->trial_rate > 0)
	{
		trials->trying = false;
		trials->trial_rate = 0;
		trials->judged_rate = trials->usual_rate;
		lose_trial(trials);
	}
}

/*
 * Take note of a crowded slice's rate of replies, and say whether they are to be
 * held in the next.  *trials starts as zeros.
 */
bool
AdvanceReplyTrials(ReplyTrials *trials, double rate)
{
	trials->lull = 0;
	if (trials->trying)
	{
		trials->trying = false;
		trials->trial_rate = rate;
		return trials->holding;
	}

	if (trials->trial_rate > 0)
	{
		double		ratio = trials->trial_rate / ((trials->usual_rate + rate) / 2);

		trials->trial_rate = 0;
		trials->judged_rate = rate;
		if (trials->holding ? ratio < 1 / MARGIN : ratio < MARGIN)
			lose_trial(trials);
		else if (++trials->wins == WINS_NEEDED)
		{
			trials->holding = !trials->holding;
			trials->wins = 0;
			trials->pause_left = trials->pause = MIN_PAUSE_SLICES;
		}
	}
	else if (rate > LOAD_CHANGE * trials->judged_rate || rate < trials->judged_rate / LOAD_CHANGE)
		trials->pause_left = trials->pause = 0;

	trials->usual_rate = rate;
	if (trials->pause_left > 0)
		trials->pause_left--;
	else
		trials->trying = true;
	return trials->holding != trials->trying;
}

/*
 * Judge the slice that has ended, and begin the next.
 */
static pg_noinline void
end_slice(int64 now)
{
	double		elapsed;
	double		replies = 0;
	double		sessions = 0;
	double		idle_before;
	double		delay = 0;

	if (!pg_atomic_test_set_flag(&judge.lock))
		return;
	if (now < (int64) pg_atomic_read_u64(&slice.end))
	{
		pg_atomic_clear_flag(&judge.lock);
		return;
	}
	pg_atomic_write_u64(&slice.end, now + SLICE_NS);
	pg_atomic_fetch_add_u32(&slice.number, 1);

	for (unsigned int i = 0; i < ncounts; i++)
	{
		replies += pg_atomic_exchange_u32(&counts[i].replies, 0);
		sessions += pg_atomic_exchange_u32(&counts[i].sessions, 0);
	}
	elapsed = (double) (now - judge.start);
	idle_before = judge.idle_seconds;
	judge.start = now;
	judge.idle_seconds = sessions >= MIN_SESSIONS_PER_CPU * online_cpus ? read_idle_seconds() : -1;

	/* The idle time of a trial is its own doing, and shows in its rate. */
	if (elapsed > 4 * SLICE_NS)
		memset(&judge.trials, 0, sizeof(judge.trials));
	else if (replies == 0 || idle_before < 0 || judge.idle_seconds < 0 ||
			 (!judge.trials.trying &&
			  (judge.idle_seconds - idle_before) * NS_PER_S > MAX_IDLE_FRACTION * online_cpus * elapsed))
		SuspendReplyTrials(&judge.trials);
	else if (AdvanceReplyTrials(&judge.trials, replies / elapsed))
	{
		double		fraction = pg_atomic_read_u32(&slice.delay) > 0 ? CYCLE_FRACTION : FIRST_CYCLE_FRACTION;

		delay = Min(fraction * elapsed * sessions / replies, MAX_DELAY_NS);
	}

	pg_atomic_write_u32(&slice.delay, (uint32) delay);
	pg_atomic_clear_flag(&judge.lock);
}

/*
 * Is the client on this machine?  It then has the address that it has connected to,
 * unless it has gone out of its way.
 */
static inline bool
client_is_local(const Port *port)
{
	const struct sockaddr_storage *ours = &port->laddr.addr;
	const struct sockaddr_storage *theirs = &port->raddr.addr;

	if (ours->ss_family == AF_INET)
		return ((const struct sockaddr_in *) ours)->sin_addr.s_addr ==
			((const struct sockaddr_in *) theirs)->sin_addr.s_addr;
	if (ours->ss_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *) ours)->sin6_addr,
								  &((const struct sockaddr_in6 *) theirs)->sin6_addr);
	return true;
}

static inline int64
read_clock(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

/*
 * Count a reply that could be held, and return for how long it may be.  If that is
 * not 0, the time is stored in *now.
 */
int64
ChooseReplyDelay(int64 *now)
{
	ReplyCounts *mine;
	uint32		number;

	if (!hold_replies)
		return 0;
	if (unlikely(debug_hold_replies > 0))
	{
		*now = read_clock();
		return debug_hold_replies * NS_PER_US;
	}
	if (!client_is_local(MyProcPort))
		return 0;
	if (my_setup_replies < SETUP_REPLIES)
	{
		my_setup_replies++;
		return 0;
	}

	mine = &counts[(unsigned int) sched_getcpu() % ncounts];
	if ((number = pg_atomic_read_u32(&slice.number)) != my_last_slice)
	{
		my_last_slice = number;
		pg_atomic_fetch_add_u32(&mine->sessions, 1);
	}
	if (pg_atomic_add_fetch_u32(&mine->replies, 1) % CLOCK_INTERVAL != 0 && pg_atomic_read_u32(&slice.delay) == 0)
		return 0;

	if ((*now = read_clock()) >= (int64) pg_atomic_read_u64(&slice.end))
		end_slice(*now);
	return pg_atomic_read_u32(&slice.delay);
}

#endif							/* USE_THREADED_SERVER */
