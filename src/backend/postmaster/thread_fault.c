/*-------------------------------------------------------------------------
 *
 * thread_fault.c
 *	  Deciding whether SIGSEGV and its kin go to a handler or end the server.
 *
 * A handler that one session sets must not take the crash of another, which
 * would then repeat its fault forever, or jump into a foreign stack.  So the
 * kernel's action for these signals is always handle_fault().  To keep it so,
 * the server defines sigaction() and signal() itself, for all loaded code, and
 * only makes a note of what they are given:
 *
 * - A plain handler, SIG_IGN and SIG_DFL hold for the calling thread, as they
 *	 would for a backend process.  So does whatever is given to pqsignal().
 *
 * - A handler with SA_SIGINFO is shared by the threads that have none of their
 *	 own.  Language runtimes set such a handler once for the process, need it in
 *	 every thread that runs their code, and tell by the address whether a fault
 *	 is theirs.  If it keeps returning from another thread's fault, to no
 *	 effect, that is a crash.  It lasts until another such handler is set, or
 *	 its thread goes back to SIG_DFL or to the handler that it had before.
 *
 * No handler gets a signal by which the C library may be showing that the heap
 * is damaged; see may_survive().
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/thread_fault.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "postmaster/thread_crash.h"
#include "postmaster/thread_fault.h"
#include "postmaster/thread_signal.h"
#include "utils/sanitizer.h"

/* in libc, as required by the Linux Standard Base */
pg_noreturn extern void __assert_fail(const char *assertion, const char *file,
									  unsigned int line, const char *function);

/*
 * How often in a row a fault may recur with the same registers.  A handler may
 * be waiting for another thread, so this allows it some tenths of a second.
 */
#define MAX_FUTILE_FAULTS	100000

static const int fault_signals[] = {
	SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP
};

/* A thread's dealings with a signal's shared handler; SIG_DFL for none */
typedef struct FaultSharing
{
	pqsigfunc	offered;		/* the last one that this thread brought in */
	pqsigfunc	displaced;		/* the thread's own handler before that */
	pqsigfunc	declined;		/* another's, over which it has set SIG_DFL */
} FaultSharing;

typedef struct LoadedRange
{
	uintptr_t	start;
	uintptr_t	end;
} LoadedRange;

typedef enum AbortCause
{
	ABORT_UNKNOWN,
	ABORT_RAISED,				/* by pg_raise() */
	ABORT_CALLED,				/* by pg_abort() or pg_assert_fail() */
} AbortCause;

/* Protected by shared_lock, which is held only with all signals blocked */
static pg_global struct sigaction shared_actions[lengthof(fault_signals)];
static pg_global pg_atomic_flag shared_lock;

/* Where the C library, the dynamic linker and the allocator are */
static static_singleton LoadedRange runtime_ranges[3];

/* The functions that we replace.  The first use comes before any thread. */
static static_singleton int (*libc_sigaction) (int, const struct sigaction *,
											   struct sigaction *);
static static_singleton pqsigfunc (*libc_signal) (int, pqsigfunc);
static static_singleton pqsigfunc (*libc_sysv_signal) (int, pqsigfunc);

static session_local volatile pqsigfunc my_handlers[lengthof(fault_signals)];
static session_local volatile int my_flags[lengthof(fault_signals)];
static session_local FaultSharing my_sharing[lengthof(fault_signals)];
static session_local volatile AbortCause abort_cause;

/* The alternate signal stack, while this thread does without it */
static session_local stack_t withdrawn_stack;

/*
 * Return a signal's place in fault_signals[], or -1.
 */
static int
fault_index(int signo)
{
	for (int i = 0; i < lengthof(fault_signals); i++)
	{
		if (fault_signals[i] == signo)
			return i;
	}
	return -1;
}

bool
IsFaultSignal(int signo)
{
	return fault_index(signo) >= 0;
}

/*
 * Take shared_lock.  Unlike a spinlock or a mutex, it is safe in a handler.
 */
static void
lock_shared_actions(sigset_t *save_mask)
{
	sigset_t	all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, save_mask);
	while (!pg_atomic_test_set_flag(&shared_lock))
		sched_yield();
}

static void
unlock_shared_actions(const sigset_t *save_mask)
{
	pg_atomic_clear_flag(&shared_lock);
	sigprocmask(SIG_SETMASK, save_mask, NULL);
}

/*
 * Set this thread's handler for a fault signal.  Of the flags, SA_NODEFER,
 * SA_ONSTACK and SA_RESETHAND have an effect.  Async-signal-safe.
 */
static void
set_own_handler(int signo, pqsigfunc handler, int flags)
{
	int			i = fault_index(signo);
	bool		on_own_stack;

	Assert(i >= 0 && (flags & SA_SIGINFO) == 0);

	my_flags[i] = flags;
	my_handlers[i] = handler;
	if (signo != SIGSEGV)
		return;

	/*
	 * SIGSEGV arrives on the alternate stack, which is too small for a
	 * handler that does not expect it, and may run a whole proc_exit().
	 */
	on_own_stack = (handler != SIG_DFL && handler != SIG_IGN && !(flags & SA_ONSTACK));
	if (on_own_stack && withdrawn_stack.ss_sp == NULL)
	{
		stack_t		none = {.ss_flags = SS_DISABLE};

		(void) sigaltstack(&none, &withdrawn_stack);
	}
	else if (!on_own_stack && withdrawn_stack.ss_sp != NULL)
	{
		(void) sigaltstack(&withdrawn_stack, NULL);
		withdrawn_stack.ss_sp = NULL;
	}
}

pqsigfunc
GetFaultHandler(int signo)
{
	Assert(IsFaultSignal(signo));
	return my_handlers[fault_index(signo)];
}

/*
 * Find the action that holds for this thread.  Returns true if this thread has
 * set it.
 */
static bool
get_action(int signo, struct sigaction *action)
{
	int			i = fault_index(signo);
	sigset_t	save_mask;

	if (my_handlers[i] == SIG_DFL)
	{
		lock_shared_actions(&save_mask);
		*action = shared_actions[i];
		unlock_shared_actions(&save_mask);

		if (action->sa_handler != my_sharing[i].declined)
			return action->sa_handler == my_sharing[i].offered;
	}

	memset(action, 0, sizeof(struct sigaction));
	action->sa_handler = my_handlers[i];
	action->sa_flags = my_flags[i];
	return true;
}

/*
 * Make a note of an action, by the rules at the top of this file.
 */
static void
set_action(int signo, struct sigaction action)
{
	int			i = fault_index(signo);
	struct sigaction *shared = &shared_actions[i];
	FaultSharing *sharing = &my_sharing[i];
	pqsigfunc	handler = action.sa_handler;
	bool		share = ((action.sa_flags & SA_SIGINFO) &&
						 handler != SIG_DFL && handler != SIG_IGN);
	sigset_t	save_mask;

	lock_shared_actions(&save_mask);
	if (share)
	{
		/* A thread that only puts back what it found gains no say over it. */
		if (handler != shared->sa_handler)
		{
			sharing->offered = handler;
			sharing->displaced = my_handlers[i];
		}
		sharing->declined = SIG_DFL;
		*shared = action;
	}
	else if (my_handlers[i] == SIG_DFL)
	{
		if (shared->sa_handler == sharing->offered &&
			(handler == SIG_DFL || handler == sharing->displaced))
		{
			memset(shared, 0, sizeof(struct sigaction));
			sharing->offered = SIG_DFL;
		}
		else if (handler == SIG_DFL)
			sharing->declined = shared->sa_handler;
	}
	unlock_shared_actions(&save_mask);

	set_own_handler(signo, share ? SIG_DFL : handler, action.sa_flags & ~SA_SIGINFO);
}

/*
 * pqsignal() for a fault signal.  Async-signal-safe.
 */
void
SetFaultHandler(int signo, pqsigfunc handler)
{
	struct sigaction action = {.sa_handler = handler,.sa_flags = SA_RESTART};

	set_action(signo, action);
}

static bool
is_in_runtime(uintptr_t address)
{
	for (int i = 0; i < lengthof(runtime_ranges); i++)
	{
		if (address >= runtime_ranges[i].start && address < runtime_ranges[i].end)
			return true;
	}
	return false;
}

/*
 * Was the thread in the C runtime, as far as we can tell?
 */
static bool
interrupted_runtime(const ucontext_t * context)
{
#if defined(__x86_64__)
	return is_in_runtime(context->uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
	return is_in_runtime(context->uc_mcontext.pc);
#else
	return true;
#endif
}

/*
 * Could the other threads go on, if a handler got this one past its signal?
 *
 * Not after a bad address in the C library, or an abort() that may be its own.
 * That is how damage to the heap shows, which all threads share, and a jump out
 * of the handler would leave malloc()'s lock held.
 */
static bool
may_survive(const siginfo_t * info, const ucontext_t * context)
{
	if (info->si_signo == SIGABRT)
		return abort_cause != ABORT_UNKNOWN;
	if (info->si_signo == SIGSEGV && info->si_code > 0)
		return !interrupted_runtime(context);
	return true;
}

/*
 * Given the state to which a handler returns, tell whether the thread is stuck.
 */
static bool
fault_keeps_recurring(const ucontext_t * context)
{
	static session_local uint32 last_state;
	static session_local int repeats;
	uint32		state = hash_bytes((const unsigned char *) &context->uc_mcontext,
								   sizeof(mcontext_t));

	repeats = (state == last_state) ? repeats + 1 : 0;
	last_state = state;
	return repeats >= MAX_FUTILE_FAULTS;
}

/*
 * Call a handler as the kernel would have.
 */
static void
call_handler(const struct sigaction *action, siginfo_t * info, ucontext_t * context)
{
	int			signo = info->si_signo;
	sigset_t	mask;

	if (action->sa_flags & SA_RESETHAND)
		SetFaultHandler(signo, SIG_DFL);

	sigorset(&mask, &context->uc_sigmask, &action->sa_mask);
	if (!(action->sa_flags & SA_NODEFER))
		sigaddset(&mask, signo);
	sigprocmask(SIG_SETMASK, &mask, NULL);

	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(signo, info, context);
	else
		action->sa_handler(signo);
}

/*
 * The kernel's action for each fault signal.  All signals are blocked.
 */
static void
handle_fault(int signo, siginfo_t * info, void *context)
{
	int			save_errno = errno;
	bool		is_fault = (info->si_code > 0); /* and not sent by a program */
	bool		aborting = (signo == SIGABRT && abort_cause == ABORT_CALLED);
	struct sigaction action;
	bool		mine;

	/* As in wrapper_handler(): a forked process must not act as a backend. */
	if (getpid() != ThreadedServerPid)
		CrashOnSignal(signo);

	/* Whose handler was meant?  Only SIGFPE is not deadly to most backends. */
	if (SignalIsForProcess(info))
	{
		if (signo != SIGFPE)
			CrashOnSignal(signo);
		IgnoreSignalForProcess(info);
		errno = save_errno;
		return;
	}

	mine = get_action(signo, &action);
	if (action.sa_handler == SIG_DFL ||
		(action.sa_handler == SIG_IGN && is_fault) ||
		!may_survive(info, context))
		CrashOnSignal(signo);

	abort_cause = ABORT_UNKNOWN;
	if (action.sa_handler != SIG_IGN)
		call_handler(&action, info, context);

	/* abort() would end the process too, but without naming this thread. */
	if (aborting || (is_fault && !mine && fault_keeps_recurring(context)))
		CrashOnSignal(signo);
	errno = save_errno;
}

/*
 * Callback of dl_iterate_phdr().  Widen a range that is one address to the
 * object that holds it.
 */
static int
widen_to_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	LoadedRange *range = arg;
	LoadedRange whole = {.start = UINTPTR_MAX};

	for (int i = 0; i < object->dlpi_phnum; i++)
	{
		uintptr_t	start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;

		if (object->dlpi_phdr[i].p_type != PT_LOAD)
			continue;
		whole.start = Min(whole.start, start);
		whole.end = Max(whole.end, start + object->dlpi_phdr[i].p_memsz);
	}

	if (range->start < whole.start || range->start >= whole.end)
		return 0;
	*range = whole;
	return 1;
}

static void
find_libc_functions(void)
{
	if (libc_sigaction != NULL)
		return;
	libc_signal = dlsym(RTLD_NEXT, "signal");
	libc_sysv_signal = dlsym(RTLD_NEXT, "__sysv_signal");
	libc_sigaction = dlsym(RTLD_NEXT, "sigaction");
}

/*
 * Take over the fault signals of a new server process, before it has threads.
 */
void
InstallFaultHandlers(void)
{
	struct sigaction action = {.sa_sigaction = handle_fault};

	find_libc_functions();
	pg_atomic_init_flag(&shared_lock);

	/* The sanitizer does not see that lock. */
	SanitizerIgnoreRaces(shared_actions, sizeof(shared_actions));

	runtime_ranges[0].start = (uintptr_t) gnu_get_libc_version();
	runtime_ranges[1].start = getauxval(AT_BASE);
	runtime_ranges[2].start = (uintptr_t) dlsym(RTLD_NEXT, "malloc");
	for (int i = 0; i < lengthof(runtime_ranges); i++)
		(void) dl_iterate_phdr(widen_to_object, &runtime_ranges[i]);

	sigfillset(&action.sa_mask);
	for (int i = 0; i < lengthof(fault_signals); i++)
	{
		struct sigaction inherited;

		/* Only an overflow of the stack needs the alternate one. */
		action.sa_flags = SA_SIGINFO | SA_RESTART |
			(fault_signals[i] == SIGSEGV ? SA_ONSTACK : 0);
		if (libc_sigaction(fault_signals[i], &action, &inherited) != 0)
			elog(FATAL, "could not handle signal %d: %m", fault_signals[i]);

		/* Keep a preloaded library's shared handler, but not a sanitizer's. */
		if ((inherited.sa_flags & SA_SIGINFO) &&
			!is_in_runtime((uintptr_t) inherited.sa_handler))
			shared_actions[i] = inherited;
	}
}

/*
 * Let a signal end the process, whatever handlers threads have set.
 */
void
RemoveFaultHandler(int signo)
{
	struct sigaction none = {.sa_handler = SIG_DFL};

	/* Not libc_signal(): ThreadSanitizer's would call our sigaction(). */
	(void) libc_sigaction(signo, &none, NULL);
}

/*
 * Is the action for this signal ours to keep?  In a forked process it is not,
 * and after vfork() our variables are still those of the parent.
 */
static bool
is_kept_here(int signo)
{
	find_libc_functions();
	return IsThreadedServer && IsFaultSignal(signo) && getpid() == ThreadedServerPid;
}

/*
 * This, signal() and __sysv_signal() replace the C library's functions, for
 * loaded libraries too.
 */
int
sigaction(int signo, const struct sigaction *action, struct sigaction *old_action)
{
	struct sigaction previous;

	if (!is_kept_here(signo))
		return libc_sigaction(signo, action, old_action);

	(void) get_action(signo, &previous);
	if (action != NULL)
		set_action(signo, *action);
	if (old_action != NULL)
		*old_action = previous;
	return 0;
}

/* What the two kinds of signal() have in common */
static pqsigfunc
swap_handler(int signo, pqsigfunc handler, int flags)
{
	struct sigaction action = {.sa_handler = handler,.sa_flags = flags};
	pqsigfunc	previous = GetFaultHandler(signo);

	set_action(signo, action);
	return previous;
}

pqsigfunc
signal(int signo, pqsigfunc handler)
{
	if (!is_kept_here(signo))
		return libc_signal(signo, handler);
	return swap_handler(signo, handler, SA_RESTART);
}

/* This is what signal() stands for in code compiled as strict ISO C. */
pqsigfunc
__sysv_signal(int signo, pqsigfunc handler)
{
	if (!is_kept_here(signo))
		return libc_sysv_signal(signo, handler);
	return swap_handler(signo, handler, SA_RESETHAND | SA_NODEFER);
}

/*
 * raise(), abort() and the failure of assert(), for callers outside the C
 * library.  They hold none of its locks, so a handler may get their SIGABRT.
 */
int
pg_raise(int signo)
{
	int			result;

	abort_cause = (signo == SIGABRT) ? ABORT_RAISED : ABORT_UNKNOWN;
	result = raise(signo);
	abort_cause = ABORT_UNKNOWN;
	return result;
}

void
pg_abort(void)
{
	abort_cause = ABORT_CALLED;
	abort();
}

void
pg_assert_fail(const char *assertion, const char *file,
			   unsigned int line, const char *function)
{
	abort_cause = ABORT_CALLED;
	__assert_fail(assertion, file, line, function);
}

#endif							/* USE_THREADED_SERVER */
