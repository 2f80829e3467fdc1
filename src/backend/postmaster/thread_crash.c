/*-------------------------------------------------------------------------
 *
 * thread_crash.c
 *	  Stopping every thread at once, and telling the supervisor why.
 *
 * A thread that stops without cleaning up may hold any lock, including those
 * of malloc() and stdio, so the process cannot go on, and nothing in the
 * server process's part of this file may take a lock or allocate.
 *
 * After SIGSEGV and its kin, the memory of any thread may be damaged, and the
 * process dies at once.  In an orderly case, such as an immediate shutdown,
 * all threads get SIGQUIT first, so that they can warn their clients.  Each
 * then parks where a process would have exited, and the thread that began it
 * ends the process.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_crash.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>
#ifdef USE_THREADED_SERVER
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#endif

#include "postmaster/thread_crash.h"
#include "postmaster/thread_fault.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/thread_wait.h"
#include "utils/library_loader.h"

#ifdef USE_THREADED_SERVER

/* How long threads get to warn their clients, and how often we look */
#define QUIT_TIMEOUT_MS		4000
#define QUIT_POLL_MS		5

#define BACKTRACE_TIMEOUT_S		1
#define MAX_BACKTRACE_FRAMES	64
#define MAX_BACKTRACE_BYTES		16384

static static_singleton CrashRecord *crash_record;

/*
 * Carries the culprit's backtrace to the supervisor, which reads it only once
 * the writer is dead.  Neither end blocks, so what does not fit is lost.
 */
static static_singleton int backtrace_pipe[2] = {-1, -1};

static session_local BackendType my_type = B_INVALID;

/*
 * Set up what server processes report their crashes in, in the supervisor.
 */
void
InitCrashRecord(void)
{
	void	   *frame;

	crash_record = mmap(NULL, sizeof(CrashRecord), PROT_READ | PROT_WRITE,
						MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (crash_record == MAP_FAILED ||
		pipe2(backtrace_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
		elog(FATAL, "could not set up crash reporting: %m");

	/* The first call loads the unwinder, which a signal handler could not. */
	(void) backtrace(&frame, 1);
}

/*
 * Copy out and clear the record of a server process that is gone.  Returns
 * the backtrace as a palloc'd string, or NULL if there is none.
 */
char *
TakeCrashRecord(CrashRecord *record)
{
	char	   *trace = palloc(MAX_BACKTRACE_BYTES);
	ssize_t		length = read(backtrace_pipe[0], trace, MAX_BACKTRACE_BYTES);
	char		excess[1024];

	memcpy(record, crash_record, sizeof(CrashRecord));
	record->bgw_type[BGW_MAXLEN - 1] = '\0';

	memset(crash_record, 0, sizeof(CrashRecord));
	while (read(backtrace_pipe[0], excess, sizeof(excess)) > 0)
		;

	if (length <= 0)
	{
		pfree(trace);
		return NULL;
	}
	trace[length - 1] = '\0';	/* in place of the last newline */
	return trace;
}

/*
 * Name this thread as the culprit, unless there is one already.
 */
static bool
take_blame(int status, bool deliberate)
{
	uint32		nobody = 0;

	if (!pg_atomic_compare_exchange_u32(&crash_record->pid, &nobody, gettid()))
		return false;

	crash_record->status = status;
	crash_record->deliberate = deliberate;
	crash_record->type = my_type;
	if (MyBgworkerEntry)
		memcpy(crash_record->bgw_type, MyBgworkerEntry->bgw_type, BGW_MAXLEN);
	return true;
}

bool
ThreadsAreQuitting(void)
{
	return pg_atomic_read_u32(&crash_record->pid) != 0;
}

static void
block_all_signals(void)
{
	sigset_t	all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
}

/*
 * Do nothing more until the process ends.
 */
pg_noreturn static void
park_thread(void)
{
	VacateThreadSlot();
	for (;;)
		pause();
}

/*
 * Have all other threads park, and end the process.
 */
pg_noreturn static void
quit_process(void)
{
	/* Repeating the signal catches threads that were just being started. */
	for (int ms = 0; ms < QUIT_TIMEOUT_MS; ms += QUIT_POLL_MS)
	{
		if (SignalOtherThreads(SIGQUIT) == 0)
			break;
		pg_usleep(QUIT_POLL_MS * 1000L);
	}
	_exit(2);
}

/*
 * The postmaster's way to send all children SIGQUIT, SIGABRT or SIGKILL.
 */
void
QuitAllThreads(int signo)
{
	block_all_signals();
	if (!take_blame(0, true))
		park_thread();
	if (signo != SIGQUIT)
		CrashOnSignal(signo);
	quit_process();
}

/*
 * Record that this thread got a deadly signal, and die of it.
 */
void
CrashOnSignal(int signo)
{
	sigset_t	this_signal;

	block_all_signals();

	/* We may be in a process that a thread has forked. */
	if (getpid() == ThreadedServerPid)
	{
		if (take_blame(W_EXITCODE(0, signo), false))
		{
			void	   *frames[MAX_BACKTRACE_FRAMES];
			struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,.sigev_signo = SIGKILL};
			struct itimerspec deadline = {.it_value.tv_sec = BACKTRACE_TIMEOUT_S};
			timer_t		timer;

			/* Unwinding may wait for a lock that will never be released. */
			if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
			{
				int			count;

				(void) timer_settime(timer, 0, &deadline, NULL);
				count = backtrace(frames, lengthof(frames));
				TranslateBacktrace(frames, count);
				backtrace_symbols_fd(frames, count, backtrace_pipe[1]);
				(void) timer_delete(timer); /* a core dump may take longer */
			}
		}
		else if (pg_atomic_read_u32(&crash_record->pid) != gettid())
		{
			/* Let the culprit finish its backtrace, and end the process. */
			pg_usleep(BACKTRACE_TIMEOUT_S * 1000000L);
		}
	}

	RemoveFaultHandler(signo);
	sigemptyset(&this_signal);
	sigaddset(&this_signal, signo);
	sigprocmask(SIG_UNBLOCK, &this_signal, NULL);
	(void) raise(signo);
	_exit(2);
}

/*
 * Say what this thread is, and give it CRASH_STACK_SIZE bytes on which to
 * report an overflow of its stack.  A null pointer takes them back.
 */
void
SetCrashIdentity(BackendType type, void *stack)
{
	stack_t		ss = {.ss_sp = stack,.ss_size = CRASH_STACK_SIZE};

	my_type = type;
	if (stack == NULL)
		ss.ss_flags = SS_DISABLE;
	(void) sigaltstack(&ss, NULL);
}

#endif							/* USE_THREADED_SERVER */

/*
 * _exit() for a backend: stop without any cleanup, which the postmaster takes
 * for a crash.  Async-signal-safe.
 */
void
pg_quick_exit(int code)
{
#ifdef USE_THREADED_SERVER
	if (getpid() == ThreadedServerPid)
	{
		block_all_signals();
		if (!take_blame(W_EXITCODE(code & 0xFF, 0), false))
			park_thread();
		SetQuitSignalReason(PMQUIT_FOR_CRASH);
		quit_process();
	}
#endif
	_exit(code);
}
