/*-------------------------------------------------------------------------
 *
 * plperl_imports.c
 *	  Stand-ins for the functions of libc that Perl needs beyond the common ones.
 *
 * See utils/misc/interpreter_imports.c.  Most are about alarms and exiting.
 *
 * SIGALRM serves the session's timeouts, and lets system calls go on.  An alarm of
 * Perl's has to interrupt them, so it has a timer and a signal of its own, and we
 * tell Perl that SIGALRM has come.  The same signal stops the session's code when
 * one of Perl's own threads has called exit().
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plperl/plperl_imports.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "storage/ipc.h"
#include "utils/interpreter_imports.h"

#undef TEXTDOMAIN
#define TEXTDOMAIN PG_TEXTDOMAIN("plperl")

#define PG_NEED_PERL_XSUB_H
#include "plperl_thread.h"

#ifdef PLPERL_USE_THREADS

/* Valgrind keeps the highest for itself. */
#define PERL_SIGNAL		(SIGRTMAX - 1)

/* What %SIG says of a signal */
typedef enum PerlSignalAction
{
	PERL_ACTION_DEFAULT,
	PERL_ACTION_IGNORE,
	PERL_ACTION_HANDLE,
} PerlSignalAction;

/* These are set only in a session's own thread. */
static session_local volatile sig_atomic_t watching_signals;
static session_local PerlInterpreter *volatile alarm_interp;
static session_local volatile sig_atomic_t alarm_pending;
static session_local volatile sig_atomic_t exit_pending;
static session_local volatile sig_atomic_t exit_status;

/*
 * End the session as Perl's exit() would end its process.  Passing the status on
 * would be taken for a crash, unless that is 0 or 1.
 */
void
plperl_exit_session(int status)
{
	exit_pending = false;
	ereport(FATAL,
			errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
			errmsg("terminating connection because Perl has exited with status %d",
				   status));
}

static PerlSignalAction
signal_action(pTHX_ int signo)
{
	SV		   *handler = PL_psig_ptr ? PL_psig_ptr[signo] : NULL;

	if (handler && (SvROK(handler) || isGV_with_GP(handler)))
		return PERL_ACTION_HANDLE;
	if (!handler || !SvPOK(handler) || SvCUR(handler) == 0 ||
		strcmp(SvPVX(handler), "DEFAULT") == 0)
		return PERL_ACTION_DEFAULT;
	return strcmp(SvPVX(handler), "IGNORE") == 0 ? PERL_ACTION_IGNORE : PERL_ACTION_HANDLE;
}

/*
 * The handler of PERL_SIGNAL.  Like Perl's own, it leaves the work until the
 * interpreter is between two operations.
 */
static void
note_signal(int signo, siginfo_t * info, void *context)
{
	PerlInterpreter *my_perl;

	if (!(info->si_code == SI_TIMER ||
		  (info->si_code == SI_QUEUE && info->si_pid == ThreadedServerPid)) ||
		!watching_signals)
		return;

	my_perl = PERL_GET_CONTEXT;
	if (info->si_code == SI_TIMER)
	{
		if (alarm_interp == NULL)
			alarm_interp = my_perl;
		my_perl = alarm_interp;
		alarm_pending = true;
	}
	else
	{
		exit_status = info->si_value.sival_int;
		exit_pending = true;
	}
	if (my_perl)
		PL_sig_pending = true;
}

/*
 * Perl calls this when it has found PL_sig_pending set.
 */
static void
handle_signals(pTHX)
{
	/* What comes from here on must set it again. */
	PL_sig_pending = false;
	pg_compiler_barrier();

	if (exit_pending && watching_signals)
		plperl_exit_session(exit_status);

	/*
	 * Without a handler in %SIG, a process gets the server's, which is
	 * harmless.
	 */
	if (alarm_pending && my_perl == alarm_interp)
	{
		alarm_pending = false;
		if (signal_action(aTHX_ SIGALRM) == PERL_ACTION_HANDLE)
			PL_psig_pend[SIGALRM]++;
	}

	if (PL_psig_pend)
		Perl_despatch_signals(aTHX);

	if (exit_pending || (alarm_pending && my_perl == alarm_interp))
		PL_sig_pending = watching_signals;
}

/*
 * Let a new interpreter of this session get alarms.
 */
void
plperl_watch_signals(pTHX)
{
	PL_signalhook = handle_signals;
	watching_signals = true;
}

/*
 * Call this before freeing the session's interpreters.
 */
void
plperl_ignore_signals(void)
{
	watching_signals = false;
}

/*
 * setitimer() for the session, or getitimer() if "value" is NULL.  The timers
 * for CPU time would count that of all sessions, and their signals end the server.
 */
static int
standin_setitimer(int which, const struct itimerval *value, struct itimerval *previous)
{
	dTHX;
	struct itimerspec new_spec;
	struct itimerspec old_spec;

	if (!ThreadHasSession())
		return value ? setitimer(which, value, previous) : getitimer(which, previous);

	if (which != ITIMER_REAL)
	{
		if (value && timerisset(&value->it_value) && my_perl)
			Perl_croak(aTHX_ "a timer for CPU time would affect all sessions");
		return previous ? getitimer(which, previous) : 0;
	}

	if (value)
	{
		TIMEVAL_TO_TIMESPEC(&value->it_value, &new_spec.it_value);
		TIMEVAL_TO_TIMESPEC(&value->it_interval, &new_spec.it_interval);
		if (MyProcPid != 0)
			alarm_interp = my_perl;
	}
	if (SetSessionAlarm(PERL_SIGNAL, value ? &new_spec : NULL, &old_spec) != 0)
		return -1;
	if (previous)
	{
		TIMESPEC_TO_TIMEVAL(&previous->it_value, &old_spec.it_value);
		TIMESPEC_TO_TIMEVAL(&previous->it_interval, &old_spec.it_interval);
	}
	return 0;
}

static int
standin_getitimer(int which, struct itimerval *value)
{
	return standin_setitimer(which, NULL, value);
}

static unsigned int
standin_alarm(unsigned int seconds)
{
	dTHX;
	struct itimerval value = {.it_value.tv_sec = seconds};
	struct itimerval previous = {0};

	if (standin_setitimer(ITIMER_REAL, &value, &previous) != 0 && my_perl)
		Perl_croak(aTHX_ "could not set alarm: %s", strerror(errno));

	/* Round to the nearest second, but 0 would say that there was no alarm. */
	if (previous.it_value.tv_sec == 0)
		return previous.it_value.tv_usec > 0;
	return previous.it_value.tv_sec + (previous.it_value.tv_usec >= 500000);
}

/*
 * POSIX::sigaction() has put its handler in %SIG, which is all that an alarm needs.
 */
static int
standin_sigaction(int signo, const struct sigaction *action, struct sigaction *previous)
{
	if (action == NULL || !ThreadHasSession())
		return sigaction(signo, action, previous);
	if (signo == SIGALRM)
		return sigaction(signo, NULL, previous);
	errno = ENOTSUP;
	return -1;
}

/*
 * Perl lets one interpreter set the actions of signals.  In a child, that can be
 * the one that has forked it.
 */
static pid_t
standin_fork(void)
{
	dTHX;
	bool		in_session = ThreadHasSession();
	pid_t		pid = session_fork();

	if (pid != 0 || !in_session || my_perl == NULL)
		return pid;

	PERL_SET_INTERP(my_perl);
	watching_signals = alarm_pending = false;

	for (int signo = 1; signo < Min(NSIG, SIG_SIZE); signo++)
	{
		PerlSignalAction action = signal_action(aTHX_ signo);

		if (action != PERL_ACTION_DEFAULT)
			(void) rsignal(signo, action == PERL_ACTION_HANDLE ?
						   PL_csighandlerp : (Sighandler_t) SIG_IGN);
	}
	return 0;
}

/*
 * POSIX::_exit() comes here, and so does "exit" in one of Perl's own threads, once
 * that has left its code and released its locks.
 */
pg_noreturn static void
standin_exit(int status)
{
	union sigval value = {.sival_int = status};

	/* A child must not write out its copy of every session's stdio buffers. */
	if (!ThreadHasSession())
		pg_quick_exit(status);
	if (MyProcPid != 0)
		plperl_exit_session(status);

	/* The session may be running Perl's code, or the server's, or a program. */
	SignalSessionThread(PERL_SIGNAL, &value);
	SignalSessionThread(SIGTERM, NULL);
	pthread_exit(NULL);
}

static void
return_zone_names(pTHX_ CV *cv)
{
	dXSARGS;

	SP -= items;
	mXPUSHs(newSVpv(SessionZoneName(false), 0));
	mXPUSHs(newSVpv(SessionZoneName(true), 0));
	PUTBACK;
}

/*
 * POSIX::tzname() reads a variable of libc's, for which nothing can stand in.
 * Until tzset() is called, that has the right names.
 */
static void
standin_tzset(void)
{
	dTHX;
	CV		   *sub = my_perl && PL_defstash ? get_cv("POSIX::tzname", 0) : NULL;

	if (sub && CvISXSUB(sub))
		CvXSUB(sub) = return_zone_names;
	session_tzset();
}

static void *open_module(const char *path, int flags);

static const ImportBinding bindings[] = {
	{"alarm", standin_alarm},
	{"getitimer", standin_getitimer},
	{"setitimer", standin_setitimer},
	{"sigaction", standin_sigaction},
	{"fork", standin_fork},
	{"exit", standin_exit},
	{"_exit", standin_exit},
	{"tzset", standin_tzset},
	{"dlopen", open_module},
	{NULL}
};

static void *
open_module(const char *path, int flags)
{
	return OpenInterpreterModule(path, flags, bindings);
}

/*
 * Have Perl call the stand-ins.  Call this before making an interpreter for a
 * session.
 */
void
plperl_bind_imports(void)
{
	struct sigaction action = {.sa_sigaction = note_signal,.sa_flags = SA_SIGINFO};

	if (sigaction(PERL_SIGNAL, &action, NULL) != 0 ||
		!BindInterpreterImports((void *) perl_alloc, bindings))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("could not prepare Perl for threads: %m"),
				errhint("Start the server with \"multithreaded = off\"."));
}

#endif							/* PLPERL_USE_THREADS */
