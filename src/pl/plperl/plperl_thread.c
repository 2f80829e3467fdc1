/*-------------------------------------------------------------------------
 *
 * plperl_thread.c
 *	  What PL/Perl needs when backends are threads.
 *
 * Perl's interpreters can run in parallel, but share the table of opcodes and a
 * few other things, which this file sets up once.  It also destroys them, which
 * a process has no need to do.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plperl/plperl_thread.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>
#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/process_once.h"
#include "utils/thread_libc.h"

#undef TEXTDOMAIN
#define TEXTDOMAIN PG_TEXTDOMAIN("plperl")

#include "plperl_thread.h"

/* Before 5.28, Perl sets the locale of the whole process. */
#if defined(USE_THREADED_SERVER) && defined(USE_ITHREADS) && \
	defined(USE_THREAD_SAFE_LOCALE) && !defined(MYMALLOC)

/* The key in PL_modglobal that marks an interpreter as locked down */
#define RESTRICTED_KEY "PostgreSQL::InServer::restricted"

static const int locale_categories[] = {
	LC_COLLATE, LC_CTYPE, LC_MESSAGES, LC_MONETARY, LC_NUMERIC, LC_TIME
};

/* Perl's own routines; set once, by init_process() */
static pg_global Perl_ppaddr_t original_pp[MAXO];
static pg_global Perl_check_t original_check[MAXO];

/* The argument of init_process() */
static session_local Perl_ppaddr_t safe_require_to_set;

/* Every interpreter of this thread, even those that failed to start */
static session_local List *interps = NIL;

/*
 * Compile "require" and "do FILE".
 *
 * An op takes its routine from PL_ppaddr when it is compiled.  A process
 * changes that table as it switches interpreters, but threads share it.  So
 * there it always has the safe routine, and an op gets the real one here if
 * its interpreter is not locked down.
 */
static OP  *
check_require(pTHX_ OP *op)
{
	op = original_check[op->op_type] (aTHX_ op);

	if ((op->op_type == OP_REQUIRE || op->op_type == OP_DOFILE) &&
		!hv_exists(PL_modglobal, RESTRICTED_KEY, strlen(RESTRICTED_KEY)))
		op->op_ppaddr = original_pp[op->op_type];
	return op;
}

/*
 * Run "chdir", "chroot" or "umask" for this thread alone.
 */
static OP  *
pp_unshared(pTHX)
{
	if (getpid() == ThreadedServerPid && !UnshareWorkingDirectory())
		Perl_croak(aTHX_ "%s would affect all sessions", OP_NAME(PL_op));
	return original_pp[PL_op->op_type] (aTHX);
}

/*
 * "exit" ends the session, as it does in a process.
 */
static OP  *
pp_exit_session(pTHX)
{
	dSP;

	/* Perl's own forks and threads are not sessions. */
	if (getpid() != ThreadedServerPid || !IsChildThread)
		return original_pp[OP_EXIT] (aTHX);

	proc_exit(MAXARG > 0 && TOPs ? (int) SvIV(TOPs) : 0);
}

/*
 * "exec" would replace the server, with all of its sessions.
 */
static OP  *
pp_exec_in_child(pTHX)
{
	if (getpid() == ThreadedServerPid)
		Perl_croak(aTHX_ "exec would affect all sessions");
	return original_pp[OP_EXEC] (aTHX);
}

/*
 * Perl lets only the first interpreter of a process change the environment
 * and signal actions, and keeps shared data in it.  Make one that runs no code
 * and is never freed.
 */
static void
init_process(void)
{
	int			argc = 0;
	char	   *nothing[] = {NULL};
	char	  **argv = nothing;
	char	  **env = nothing;
	struct sigaction fpe_action;
	PerlInterpreter *my_perl;

	/* This would have SIGFPE ignored. */
	sigaction(SIGFPE, NULL, &fpe_action);
	PERL_SYS_INIT3(&argc, &argv, &env);
	sigaction(SIGFPE, &fpe_action, NULL);

	my_perl = perl_alloc();
	PERL_SET_CONTEXT(my_perl);
	perl_construct(my_perl);

	/* Its handles keep other interpreters from closing descriptors 0 to 2. */
	(void) PerlIO_stderr();

	memcpy(original_pp, PL_ppaddr, sizeof(original_pp));
	PL_ppaddr[OP_REQUIRE] = safe_require_to_set;
	PL_ppaddr[OP_DOFILE] = safe_require_to_set;
	PL_ppaddr[OP_CHDIR] = pp_unshared;
	PL_ppaddr[OP_CHROOT] = pp_unshared;
	PL_ppaddr[OP_UMASK] = pp_unshared;
	PL_ppaddr[OP_EXIT] = pp_exit_session;
	PL_ppaddr[OP_EXEC] = pp_exec_in_child;
	wrap_op_checker(OP_REQUIRE, check_require, &original_check[OP_REQUIRE]);
	wrap_op_checker(OP_DOFILE, check_require, &original_check[OP_DOFILE]);
}

/*
 * perl_construct() moves the process's table of user-defined Unicode
 * properties into the new interpreter, where it would not outlive the session.
 * Keep the one that init_process() made.
 */
static void
construct_interp(pTHX)
{
#if PERL_VERSION_GE(5, 30, 0)
	HV		   *properties;
	PerlInterpreter *owner;

	pthread_mutex_lock(&PL_user_prop_mutex);
	properties = PL_user_def_props;
	owner = PL_user_def_props_aTHX;
	perl_construct(my_perl);
	PL_user_def_props = properties;
	PL_user_def_props_aTHX = owner;
	pthread_mutex_unlock(&PL_user_prop_mutex);
#else
	perl_construct(my_perl);
#endif
}

/*
 * Allocate and construct an interpreter, and make it the current one.
 */
PerlInterpreter *
plperl_thread_new_interp(Perl_ppaddr_t safe_require)
{
	static pg_global ProcessOnce once = PROCESS_ONCE_INIT;
	char	   *locales[lengthof(locale_categories)];
	MemoryContext oldcontext;
	PerlInterpreter *my_perl;

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	interps = lappend(interps, NULL);
	MemoryContextSwitchTo(oldcontext);

	/*
	 * Perl installs the locale that the environment names.  In a process that
	 * is the session's, but here we have to tell it.
	 */
	for (int i = 0; i < lengthof(locale_categories); i++)
		locales[i] = pstrdup(pg_setlocale(locale_categories[i], NULL));

	safe_require_to_set = safe_require;
	CallOncePerProcess(&once, init_process);

	llast(interps) = my_perl = perl_alloc();
	if (!my_perl)
		elog(ERROR, "could not allocate Perl interpreter");
	PERL_SET_CONTEXT(my_perl);
	construct_interp(aTHX);

	for (int i = 0; i < lengthof(locale_categories); i++)
	{
		if (Perl_setlocale(locale_categories[i], locales[i]) == NULL)
			elog(FATAL, "could not restore locale \"%s\"", locales[i]);
		pfree(locales[i]);
	}
	return my_perl;
}

/*
 * Make code that is compiled from now on unable to load files.
 */
void
plperl_thread_restrict_require(pTHX)
{
	(void) hv_store(PL_modglobal, RESTRICTED_KEY, strlen(RESTRICTED_KEY),
					newSViv(1), 0);
}

/*
 * Free the current interpreter, which may be in the middle of a call.
 */
static void
free_interp(pTHX)
{
	dJMPENV;
	int			jumped;

	/* We will not return to any caller.  If a destructor dies, give up. */
	PL_top_env = &PL_start_env;
	JMPENV_PUSH(jumped);
	if (!jumped)
	{
		POPSTACK_TO(PL_mainstack);
		dounwind(-1);
		while (PL_scopestack_ix > 0)
			LEAVE;
		PL_in_eval = EVAL_NULL;
		PL_curcop = &PL_compiling;
		PL_curpm = NULL;

		/* perl_destruct() leaves one scope, and would free our static mask */
		ENTER;
		PL_op_mask = NULL;

		/* END blocks have run by now, if they are to run */
		PL_exit_flags &= ~PERL_EXIT_DESTRUCT_END;
		PL_perl_destruct_level = 1;
		perl_destruct(my_perl);
	}
	JMPENV_POP;

	if (!jumped)
		perl_free(my_perl);
}

/*
 * Free this thread's interpreters, and close their files.
 */
void
plperl_thread_free_interps(void)
{
	foreach_ptr(PerlInterpreter, my_perl, interps)
	{
		if (my_perl)
		{
			PERL_SET_CONTEXT(my_perl);
			free_interp(aTHX);
		}
	}
	interps = NIL;
}

#else

PerlInterpreter *
plperl_thread_new_interp(Perl_ppaddr_t safe_require)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("PL/Perl needs Perl 5.28 or later, built with thread support"),
			errhint("Start the server with \"multithreaded = off\"."));
	return NULL;				/* keep compiler quiet */
}

/* With no interpreter, these have nothing to act on. */
void
plperl_thread_restrict_require(pTHX)
{
}

void
plperl_thread_free_interps(void)
{
}

#endif
