/*-------------------------------------------------------------------------
 *
 * test_threads_faults.c
 *	  A library that handles SIGSEGV and its kin, and causes them.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_faults.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

#ifdef USE_THREADED_SERVER

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"

static session_local sigjmp_buf escape;
static session_local volatile sig_atomic_t caught;

/* The page that is about to be touched */
static session_local char *volatile page;

static void
do_nothing(SIGNAL_ARGS)
{
	caught = postgres_signal_arg;
}

static void
jump_out(SIGNAL_ARGS)
{
	stack_t		stack;

	caught = postgres_signal_arg;

	/* A handler that did not ask for it must not be on the small stack. */
	if (sigaltstack(NULL, &stack) != 0 || (stack.ss_flags & SS_ONSTACK))
		caught = -1;
	siglongjmp(escape, 1);
}

static void
raise_again(SIGNAL_ARGS)
{
	pqsignal(postgres_signal_arg, SIG_DFL);
	(void) pg_kill(pg_getpid(), postgres_signal_arg);
}

static void
do_nothing_with_info(int signo, siginfo_t * info, void *context)
{
	caught = signo;
}

static void
raise_again_with_info(int signo, siginfo_t * info, void *context)
{
	raise_again(signo);
}

static void
repair_page(int signo, siginfo_t * info, void *context)
{
	caught = signo;
	if (info->si_addr == page)
		(void) mprotect(page, 1, PROT_READ | PROT_WRITE);
}

/*
 * If preloaded, set a handler once for the server, as a language runtime would.
 */
void
_PG_init(void)
{
	struct sigaction action = {.sa_sigaction = repair_page,.sa_flags = SA_SIGINFO};

	if (process_shared_preload_libraries_in_progress && !IsUnderPostmaster)
		(void) sigaction(SIGSEGV, &action, NULL);
}

/*
 * Set the named action for a signal, by way of the named function.
 */
PG_FUNCTION_INFO_V1(set_action);
Datum
set_action(PG_FUNCTION_ARGS)
{
	char	   *function = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int			signo = PG_GETARG_INT32(1);
	char	   *name = text_to_cstring(PG_GETARG_TEXT_PP(2));
	struct sigaction action = {.sa_handler = SIG_DFL};

	if (strcmp(name, "ignore") == 0)
		action.sa_handler = SIG_IGN;
	else if (strcmp(name, "return") == 0)
		action.sa_handler = do_nothing;
	else if (strcmp(name, "jump") == 0)
		action.sa_handler = jump_out;
	else if (strcmp(name, "raise") == 0)
		action.sa_handler = raise_again;
	else if (strcmp(name, "return with info") == 0)
		action.sa_sigaction = do_nothing_with_info;
	else if (strcmp(name, "raise with info") == 0)
		action.sa_sigaction = raise_again_with_info;
	else if (strcmp(name, "repair") == 0)
		action.sa_sigaction = repair_page;
	else if (strcmp(name, "default") != 0)
		elog(ERROR, "unknown action \"%s\"", name);

	if (strstr(name, "with info") || action.sa_sigaction == repair_page)
		action.sa_flags = SA_SIGINFO;

	if (strcmp(function, "pqsignal") == 0)
		pqsignal(signo, action.sa_handler);
	else if (strcmp(function, "signal") == 0)
		(void) signal(signo, action.sa_handler);
	else if (strcmp(function, "sysv_signal") == 0)
		(void) __sysv_signal(signo, action.sa_handler);
	else if (strcmp(function, "sigaction") == 0)
		(void) sigaction(signo, &action, NULL);
	else if (strcmp(function, "sigaction and back") == 0)
	{
		struct sigaction old_action;

		(void) sigaction(signo, &action, &old_action);
		(void) sigaction(signo, &old_action, NULL);
	}
	else
		elog(ERROR, "unknown function \"%s\"", function);
	PG_RETURN_VOID();
}

static void
cause_signal(const char *how)
{
	if (strcmp(how, "bad pointer") == 0 || strcmp(how, "bad pointer in libc") == 0)
	{
		page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (strstr(how, "libc"))
			caught = atoi(page);
		else
			*(volatile char *) page = 0;
	}
	else if (strcmp(how, "end of file") == 0)
	{
		page = mmap(NULL, 1, PROT_READ, MAP_SHARED,
					BasicOpenFile("empty", O_RDONLY | O_CREAT), 0);
		caught = atoi(page);
	}
	else if (strcmp(how, "trap") == 0)
		__builtin_trap();
	else if (strcmp(how, "abort") == 0)
		abort();
	else if (strcmp(how, "broken pipe") == 0)
	{
		int			fds[2];

		if (pipe(fds) != 0 || close(fds[0]) != 0 || write(fds[1], "", 1) >= 0)
			elog(ERROR, "could not break a pipe: %m");
		close(fds[1]);
	}
	else if (pg_kill(pg_getpid(), atoi(how)) != 0)
		elog(ERROR, "could not send signal: %m");
}

/*
 * Cause a signal, by name of a fault or by number.  Return the signal that a
 * handler has got, or 0.
 */
PG_FUNCTION_INFO_V1(provoke);
Datum
provoke(PG_FUNCTION_ARGS)
{
	caught = 0;
	if (sigsetjmp(escape, 1) == 0)
		cause_signal(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_INT32(caught);
}

#endif							/* USE_THREADED_SERVER */
