/*-------------------------------------------------------------------------
 *
 * thread_signal.c
 *	  Receiving signals in threads, and the timer that sends SIGALRM.
 *
 * The kernel keeps one action per signal for the whole process, but each kind
 * of backend wants its own.  So the action is always dispatch_signal(), which
 * calls what the receiving thread last gave to pqsignal().  Signal masks are
 * per thread already.  SIGSEGV and its kin are left to thread_fault.c.
 *
 * Only a signal that was addressed to a thread is acted on.  kill() with a
 * thread ID addresses the process: the kernel merely prefers that thread, and
 * another that gets the signal cannot tell.  It would cancel the wrong query,
 * or make the checkpointer write a shutdown checkpoint.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_signal.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <signal.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/shell_command.h"
#include "postmaster/supervisor.h"
#include "postmaster/thread_crash.h"
#include "postmaster/thread_fault.h"
#include "postmaster/thread_signal.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/thread_wait.h"

#define SUPERVISOR_DEATH_SIGNAL	SIGPWR

/* Per signal, one more than the pid of its last ignored sender, or 0 */
static pg_global pg_atomic_uint32 ignored_from[NSIG];
static pg_global pg_atomic_uint32 have_ignored_signals;

/* Signals for which dispatch_signal() is installed; racing to do so is fine */
static pg_global pg_atomic_uint32 routed[NSIG];

static session_local timer_t my_timer;
static session_local bool have_timer;

/*
 * The kernel sends the signal in the dead parent's name, before it has given
 * every thread a new one, so getppid() alone could miss it.  The sender alone
 * could too, if the signal was already pending or not yet requested.
 */
static void
check_for_supervisor_death(pid_t sender)
{
	if (sender == PostmasterPid || getppid() != PostmasterPid)
	{
		postmaster_possibly_dead = true;
		pg_memory_barrier();
		WakeAllThreads();
		WakePostmaster();
	}
}

/*
 * Was this signal addressed to the process, and not to the receiving thread?
 */
bool
SignalIsForProcess(const siginfo_t * info)
{
	/* The kernel sends these to the thread that wrote, in our own name. */
	if ((info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) &&
		info->si_pid == ThreadedServerPid)
		return false;

	return info->si_code == SI_USER || info->si_code == SI_QUEUE;
}

/*
 * Have the postmaster log that such a signal was dropped.  Async-signal-safe.
 */
void
IgnoreSignalForProcess(const siginfo_t * info)
{
	pg_atomic_write_membarrier_u32(&ignored_from[info->si_signo], info->si_pid + 1);
	pg_atomic_write_membarrier_u32(&have_ignored_signals, 1);
	WakePostmaster();
}

static void
dispatch_signal(int signo, siginfo_t * info, void *context)
{
	int			save_errno = errno;
	bool		to_process = SignalIsForProcess(info);
	pqsigfunc	handler = pqsignal_get_handler(signo);
	bool		have_handler = (handler != SIG_DFL && handler != SIG_IGN);

	/* As in wrapper_handler(): a forked process must not act as a backend. */
	if (getpid() != ThreadedServerPid)
	{
		(void) signal(signo, SIG_DFL);
		(void) raise(signo);
	}
	else if (signo == SUPERVISOR_DEATH_SIGNAL)
		check_for_supervisor_death(info->si_pid);
	else if (signo == SIGQUIT)
	{
		/* It ends all threads, so it matters little which one gets it. */
		SignalMyShellCommands(signo);
		if (have_handler &&
			(IsUnderPostmaster || !(to_process || ThreadsAreQuitting())))
			handler(signo);
		else
			pg_quick_exit(2);
	}
	else if (to_process)
		IgnoreSignalForProcess(info);
	else
	{
		if (signo == SIGINT || signo == SIGTERM)
			SignalMyShellCommands(signo);

		if (have_handler)
			handler(signo);
	}

	errno = save_errno;
}

/*
 * Make sure that a signal goes to the handlers that threads have set for it.
 */
void
RouteSignalToThreads(int signo)
{
	struct sigaction action = {.sa_sigaction = dispatch_signal,.sa_flags = SA_SIGINFO | SA_RESTART};

	Assert(!IsFaultSignal(signo));

	if (pg_atomic_read_u32(&routed[signo]) == 0)
	{
		sigaction(signo, &action, NULL);
		pg_atomic_write_membarrier_u32(&routed[signo], 1);
	}
}

/*
 * Set up the signal actions of a new server process, with signals blocked.
 */
void
InitThreadSignals(void)
{
	static const int common[] = {
		SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
		SUPERVISOR_DEATH_SIGNAL
	};

	for (int i = 0; i < lengthof(common); i++)
		RouteSignalToThreads(common[i]);
	InstallFaultHandlers();

	/* The only child processes are shells, which their threads wait for. */
	(void) signal(SIGCHLD, SIG_DFL);

	if (prctl(PR_SET_PDEATHSIG, SUPERVISOR_DEATH_SIGNAL) != 0)
		elog(FATAL, "could not request parent death signal: %m");
	check_for_supervisor_death(0);
}

/*
 * Tell the administrator about signals that were sent to the whole process.
 */
void
LogIgnoredSignals(void)
{
	if (pg_atomic_exchange_u32(&have_ignored_signals, 0) == 0)
		return;

	for (int signo = 1; signo < NSIG; signo++)
	{
		uint32		sender = pg_atomic_exchange_u32(&ignored_from[signo], 0);

		if (sender != 0)
			ereport(LOG,
					errmsg("ignored signal %d sent by PID %d", signo, (int) sender - 1),
					errdetail("Backends are threads of one process, and kill(2) cannot single one out."),
					errhint("Use pg_cancel_backend(), pg_terminate_backend() or \"pg_ctl kill\" for a backend, or signal PID %d for the server.",
							(int) PostmasterPid));
		if (sender != 0 && signo == SIGTERM)
			ReportServerSigterm((pid_t) sender - 1);
	}
}

/*
 * setitimer(ITIMER_REAL) for this thread alone, for a single expiry.
 * Async-signal-safe once it has succeeded.
 */
int
SetThreadTimer(const struct itimerval *value)
{
	struct itimerspec spec = {0};

	if (!have_timer)
	{
		struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,.sigev_signo = SIGALRM};

		/* sigevent(3type) calls it sigev_notify_thread_id; glibc does not */
		event._sigev_un._tid = gettid();
		if (timer_create(CLOCK_MONOTONIC, &event, &my_timer) != 0)
			return -1;
		have_timer = true;
	}

	TIMEVAL_TO_TIMESPEC(&value->it_value, &spec.it_value);
	return timer_settime(my_timer, 0, &spec, NULL);
}

/*
 * A timer would outlive its thread.  Call this with signals blocked.
 */
void
DeleteThreadTimer(void)
{
	if (have_timer)
		(void) timer_delete(my_timer);
	have_timer = false;
}

#endif							/* USE_THREADED_SERVER */
