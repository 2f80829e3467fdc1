/*-------------------------------------------------------------------------
 *
 * supervisor.c
 *	  The process that starts a threaded server, and outlives its crashes.
 *
 * A crash in any thread ends the whole process, so another one must restart it.
 * The process that the user starts does all of the postmaster's initialization
 * and becomes the supervisor.  It stays single-threaded, and to outsiders it is
 * the postmaster: it is named in the pid files, takes their signals, holds the
 * listening sockets, is the logger's parent, and gives the exit status.
 *
 * For each lifetime of shared memory it forks a server process, whose main
 * thread runs the postmaster's loop and launches the children.  Being forked, a
 * server process after a crash has what a postmaster would have kept: the
 * sockets, the start time, and the last valid configuration.
 *
 * This file has the mechanics.  The decisions are made by the postmaster's own
 * state machine; see SuperviseServer() in postmaster.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/supervisor.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#endif
#ifdef USE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

#include "libpq/pqsignal.h"
#include "mb/thread_gettext.h"
#include "miscadmin.h"
#include "postmaster/fork_process.h"
#include "postmaster/launch_thread.h"
#include "postmaster/pm_snapshot.h"
#include "postmaster/postmaster.h"
#include "postmaster/sentinel.h"
#include "postmaster/shell_command.h"
#include "postmaster/supervisor.h"
#include "postmaster/syslogger.h"
#include "postmaster/thread_crash.h"
#include "postmaster/thread_signal.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/thread_wait.h"
#include "utils/memory_limit.h"
#include "utils/ps_status.h"
#include "utils/sanitizer.h"
#include "utils/thread_status.h"
#include "utils/timestamp.h"
#include "utils/xml_threads.h"

#ifdef USE_THREADED_SERVER

/* How long an immediate shutdown may take before we kill the server */
#define KILL_SERVER_AFTER_MS	5000

#define IDLE_EVENT_MS			60000

/* SIGTERMs to both processes count as one request if they are this close. */
#define SIGTERM_PAIR_MS			1000

/*
 * Memory that both processes share.  Each field has one writer.  It is apart
 * from the main segment, which a crash may have damaged.
 */
typedef struct SupervisorShared
{
	volatile pid_t logger_pid;	/* by the supervisor; the rest by the server */

	ServerProgress progress;
	volatile bool ready;
	volatile bool stopping;
	bool		exited;			/* by way of ExitServerProcess() */

	/* SIGTERMs that were sent to the server process, and the last sender */
	volatile uint32 sigterm_count;
	volatile pid_t sigterm_sender;
} SupervisorShared;

typedef struct ReceivedSigterm
{
	pid_t		sender;
	TimestampTz time;			/* 0 if there has been none */
} ReceivedSigterm;

static static_singleton SupervisorShared *shared;

/* The signals that the supervisor takes with sigtimedwait() */
static static_singleton sigset_t supervisor_signals;

/* Used by the supervisor alone */
static session_local pid_t server_pid;
static session_local TimestampTz kill_server_at;
static session_local bool told_ready;
static session_local bool told_stopping;

/*
 * Become the supervisor.  From here on, no signal handler runs.
 */
void
InitSupervisor(void)
{
	static const int signals[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};

	sigemptyset(&supervisor_signals);
	for (int i = 0; i < lengthof(signals); i++)
		sigaddset(&supervisor_signals, signals[i]);
	sigprocmask(SIG_BLOCK, &supervisor_signals, NULL);

	shared = mmap(NULL, sizeof(SupervisorShared), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		elog(FATAL, "could not map the supervisor's shared memory: %m");

	InitCrashRecord();
	InitMemoryAccounts();
	InitShellCommands();
}

void
SetSupervisedLogger(pid_t pid)
{
	shared->logger_pid = pid;
}

/*
 * Make a freshly forked process the server.  Signals are blocked.
 */
static void
become_server(void)
{
	static pg_global char crash_stack[CRASH_STACK_SIZE];
	pg_time_t	epoch = 0;

	/* Lock files and shared memory are for the supervisor to remove. */
	on_exit_reset();

	close(postmaster_alive_fds[POSTMASTER_FD_OWN]);
	postmaster_alive_fds[POSTMASTER_FD_OWN] = -1;
	ReleaseExternalFD();
	if (syslogPipe[0] >= 0)
		close(syslogPipe[0]);
	syslogPipe[0] = -1;

	/* Signals from a terminal are for the supervisor, too. */
	if (setsid() < 0)
		elog(FATAL, "setsid() failed: %m");

	/* only children have titles */
	IsUnderPostmaster = true;
	init_ps_display("server");
	IsUnderPostmaster = false;

	/* The first call builds a table, which threads can then share. */
	if (pg_gmtime(&epoch) == NULL)
		elog(FATAL, "out of memory");

	InitGettextForThreads();
	InitXmlForThreads();

	ThreadedServerPid = MyProcPid;
	MyProcPid = PostmasterPid;

	InitThreadSlots();
	InitMemoryPressure();
	PublishThreadStatus();
	SetCrashIdentity(B_INVALID, crash_stack);
	InitThreadSignals();
	PublishPostmasterSnapshot();

	sigprocmask(SIG_SETMASK, &UnBlockSig, NULL);
}

/*
 * Start a server process.  Returns true in it, and false in the supervisor.
 */
bool
ForkServerProcess(void)
{
	shared->ready = shared->stopping = shared->exited = false;
	told_ready = told_stopping = false;
	kill_server_at = 0;

	ResetMemoryAccounts();
	StartSentinel();

	/* Being out of processes or memory is a likely aftermath of a crash. */
	for (int attempts = 1; (server_pid = fork_process()) < 0; attempts++)
	{
		ereport(attempts < 10 ? LOG : FATAL,
				errmsg("could not fork server process: %m"));
		pg_usleep(USECS_PER_SEC);
	}

	if (server_pid == 0)
		become_server();
	else
		ReleaseSentinel();
	return server_pid == 0;
}

/*
 * What the postmaster calls a kind of child when it logs its end
 */
static const char *
describe_culprit(const CrashRecord *record)
{
	static session_local char worker_name[2 * BGW_MAXLEN];

	switch (record->type)
	{
		case B_INVALID:
			return _("server process");
		case B_ARCHIVER:
			return _("archiver process");
		case B_AUTOVAC_LAUNCHER:
			return _("autovacuum launcher process");
		case B_BG_WORKER:
			snprintf(worker_name, sizeof(worker_name),
					 _("background worker \"%s\""), record->bgw_type);
			return worker_name;
		case B_BG_WRITER:
			return _("background writer process");
		case B_CHECKPOINTER:
			return _("checkpointer process");
		case B_SLOTSYNC_WORKER:
			return _("slot sync worker process");
		case B_STARTUP:
			return _("startup process");
		case B_WAL_RECEIVER:
			return _("WAL receiver process");
		case B_WAL_SUMMARIZER:
			return _("WAL summarizer process");
		case B_WAL_WRITER:
			return _("WAL writer process");
		default:
			return _(GetBackendTypeDesc(record->type));
	}
}

/*
 * Work out why the server process ended, given its pid and status in *event.
 */
static void
explain_server_end(SupervisorEvent *event)
{
	CrashRecord record;

	KillOrphanedShellCommands();
	event->backtrace = TakeCrashRecord(&record);
	event->progress = shared->progress;

	if (shared->exited && WIFEXITED(event->status))
	{
		event->type = SUPERVISOR_SERVER_EXIT;
		event->status = WEXITSTATUS(event->status);
		return;
	}

	event->type = SUPERVISOR_SERVER_CRASH;
	event->culprit = CULPRIT_CHILD;
	if (record.deliberate)
		return;

	event->procname = describe_culprit(&record);
	if (pg_atomic_read_u32(&record.pid) == 0)
	{
		event->culprit = CULPRIT_UNKNOWN;
		return;
	}

	event->pid = (pid_t) pg_atomic_read_u32(&record.pid);
	event->status = record.status;
	if (record.type == B_INVALID)
		event->culprit = CULPRIT_POSTMASTER;
	if (record.type == B_STARTUP)
		event->progress.startup_failed = true;
}

/*
 * Reap children until there is something to report.  As PID 1 of a container,
 * we also inherit orphans, which are of no interest.
 */
static bool
reap_children(SupervisorEvent *event)
{
	while ((event->pid = waitpid(-1, &event->status, WNOHANG)) > 0)
	{
		if (event->pid == server_pid)
		{
			explain_server_end(event);
			return true;
		}
		if (event->pid == shared->logger_pid)
		{
			shared->logger_pid = 0;
			event->type = SUPERVISOR_LOGGER_EXIT;
			return true;
		}
	}
	return false;
}

/*
 * Given the signal that we have just got, tell whether someone has now sent
 * SIGTERM to both us and the server process.
 *
 * That is what pkill does, and systemd unless told otherwise.  With processes,
 * it ends every session.  Here the server cannot act on its signal, so a smart
 * shutdown would wait for idle sessions until the sender resorts to SIGKILL.
 */
static bool
sigterm_reached_both(int signo, pid_t sender)
{
	static session_local ReceivedSigterm ours;
	static session_local ReceivedSigterm servers;
	static session_local uint32 seen_count;
	uint32		count = shared->sigterm_count;

	pg_read_barrier();
	if (count != seen_count)
	{
		seen_count = count;
		servers.sender = shared->sigterm_sender;
		servers.time = GetCurrentTimestamp();
	}
	if (signo == SIGTERM)
	{
		ours.sender = sender;
		ours.time = GetCurrentTimestamp();
	}

	if (ours.time == 0 || ours.sender != servers.sender ||
		TimestampDifferenceExceeds(Min(ours.time, servers.time),
								   Max(ours.time, servers.time), SIGTERM_PAIR_MS))
		return false;

	ereport(LOG,
			errmsg("PID %d sent SIGTERM to both the supervisor and the server process",
				   (int) ours.sender),
			errdetail("This is taken as a request to end all sessions."));
	ours.time = servers.time = 0;
	return true;
}

/*
 * Wait for one of our signals, and return it, or 0 if none came in time.
 */
static int
next_signal(void)
{
	long		ms = IDLE_EVENT_MS;
	struct timespec timeout;
	siginfo_t	info;
	int			signo;

	if (kill_server_at != 0)
		ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), kill_server_at);

	if (ms == 0)
	{
		ereport(LOG,
				errmsg("issuing %s to recalcitrant children",
					   send_abort_for_kill ? "SIGABRT" : "SIGKILL"));
		(void) kill(server_pid, send_abort_for_kill ? SIGABRT : SIGKILL);
		kill_server_at = 0;
		return 0;
	}

	timeout.tv_sec = ms / 1000;
	timeout.tv_nsec = ms % 1000 * 1000000;
	signo = sigtimedwait(&supervisor_signals, &info, &timeout);
	if (signo <= 0)
		return 0;

	/* The server wakes us with SIGCHLD; no other signal may be replaced. */
	if ((signo == SIGTERM || signo == SIGCHLD) &&
		sigterm_reached_both(signo, info.si_pid))
		return SIGINT;
	return signo;
}

/*
 * Serve the server until something happens that the caller must deal with.
 */
void
WaitForSupervisorEvent(SupervisorEvent *event)
{
	memset(event, 0, sizeof(SupervisorEvent));

	for (;;)
	{
		if (shared->ready && !told_ready)
		{
			told_ready = true;
			NotifyServiceManager(true);
		}
		if (shared->stopping && !told_stopping)
		{
			told_stopping = true;
			NotifyServiceManager(false);
		}

		if (reap_children(event))
			return;

		event->signo = next_signal();
		if (event->signo != 0 && event->signo != SIGCHLD && event->signo != SIGUSR2)
			(void) tgkill(server_pid, server_pid, event->signo);

		switch (event->signo)
		{
			case 0:
				event->type = SUPERVISOR_IDLE;
				return;
			case SIGHUP:
			case SIGUSR2:		/* see pg_kill() */
				event->type = SUPERVISOR_RELOAD;
				return;
			case SIGINT:
			case SIGQUIT:
			case SIGTERM:
				if (event->signo == SIGQUIT && kill_server_at == 0)
					kill_server_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
																 KILL_SERVER_AFTER_MS);
				event->type = SUPERVISOR_SHUTDOWN;
				return;
			default:
				break;
		}
	}
}

static void
drop_log_message(ErrorData *edata)
{
	if (edata->elevel < ERROR)
		edata->output_to_server = false;
}

/*
 * Do something that the server does too, and that should be logged only once.
 */
void
CallWithoutLogging(void (*function) (void))
{
	emit_log_hook_type save_hook = emit_log_hook;

	emit_log_hook = drop_log_message;
	function();
	emit_log_hook = save_hook;
}

void
ReportServerProgress(const ServerProgress *progress)
{
	shared->progress = *progress;
}

/*
 * Tell the supervisor of a SIGTERM that was sent to the server process.
 */
void
ReportServerSigterm(pid_t sender)
{
	shared->sigterm_sender = sender;
	pg_write_barrier();
	shared->sigterm_count++;
	(void) kill(PostmasterPid, SIGCHLD);
}

void
SignalSupervisedLogger(int signo)
{
	pid_t		pid = shared->logger_pid;

	if (pid > 0)
		(void) kill(pid, signo);
}

/*
 * The supervisor is gone.  Children end when they next wait, and until the
 * last has, the process must stay attached to shared memory, which is what
 * keeps another server out of the data directory.
 */
void
OutliveSupervisor(void)
{
	InitializeLatchWaitSet();

	for (;;)
	{
		int			exitstatus;

		ResetLatch(MyLatch);
		while (ReapChildThread(&exitstatus) > 0)
			;
		if (CountChildThreads() == 0)
			ExitServerProcess(1);
		(void) WaitLatch(MyLatch, WL_LATCH_SET, -1, 0);
	}
}

/*
 * exit() for the postmaster of the server process.  The supervisor then does
 * the cleaning up, and exits with the same code.
 */
void
ExitServerProcess(int code)
{
	shared->exited = true;
	SanitizerCheckLeaks();

	/* exit() would run destructors of libraries that threads may still be in */
	_exit(code);
}

#endif							/* USE_THREADED_SERVER */

/*
 * Tell systemd that we are ready, or else that we are stopping.  It listens
 * only to the process that it has started.
 */
void
NotifyServiceManager(bool ready)
{
#ifdef USE_SYSTEMD
#ifdef USE_THREADED_SERVER
	if (IsThreadedServer)
	{
		*(ready ? &shared->ready : &shared->stopping) = true;
		(void) kill(PostmasterPid, SIGCHLD);
		return;
	}
#endif
	sd_notify(0, ready ? "READY=1" : "STOPPING=1");
#endif
}
