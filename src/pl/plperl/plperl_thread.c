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
#ifdef USE_THREADED_SERVER
#include <dlfcn.h>
#endif

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/process_once.h"
#include "utils/thread_libc.h"

#undef TEXTDOMAIN
#define TEXTDOMAIN PG_TEXTDOMAIN("plperl")

#define PG_NEED_PERL_XSUB_H
#include "plperl_thread.h"

#ifdef PLPERL_USE_THREADS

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
static session_local bool freeing_interps = false;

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
 * Perl is about to call exit(), which would end all sessions.  Besides the
 * operator, running out of memory leads here, as does "die" outside any call.
 * Trusted code can bring about both.
 */
static void
intercept_exit(pTHX_ void *unused)
{
	/*
	 * A forked child must not run the session's exit callbacks, nor write out
	 * its copy of every session's stdio buffers.
	 */
	if (getpid() != ThreadedServerPid)
	{
		(void) PerlIO_flush(NULL);
		pg_quick_exit(STATUS_EXIT);
	}

	if (!freeing_interps)
		plperl_exit_session((int) STATUS_EXIT);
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
 * Refuse a user-defined Unicode property, as in \p{IsMine}.
 *
 * Perl keeps their definitions by name in one table for the process, so any
 * user of trusted Perl could decide what the patterns of all others match.
 * Adding the session to the keys would not do: Perl also reads the table
 * without its mutex, when it leaves the scope in which it has made an entry.
 *
 * This is the table's hook for keys.  Perl comes here, holding the mutex, when
 * it has found the property's subroutine and looks for an earlier result.
 */
static I32
refuse_property(pTHX_ IV action, SV *table)
{
	MAGIC	   *magic = mg_find(table, PERL_MAGIC_uvar);
	SV		   *key = magic->mg_obj;

	magic->mg_obj = NULL;
	USER_PROP_MUTEX_UNLOCK;

	/* The key's first character tells whether case is ignored. */
	Perl_croak(aTHX_ "user-defined property \"%s\" would affect all sessions",
			   SvPV_nolen(key) + 1);
	return 0;					/* keep compiler quiet */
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
	struct ufuncs property_hook = {.uf_val = refuse_property};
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

	/* Or else a child could inherit a mutex that another session has locked. */
	PTHREAD_ATFORK(Perl_atfork_lock, Perl_atfork_unlock, Perl_atfork_unlock);

	sv_magic((SV *) PL_user_def_props, NULL, PERL_MAGIC_uvar,
			 (char *) &property_hook, sizeof(property_hook));

	memcpy(original_pp, PL_ppaddr, sizeof(original_pp));
	PL_ppaddr[OP_REQUIRE] = safe_require_to_set;
	PL_ppaddr[OP_DOFILE] = safe_require_to_set;
	PL_ppaddr[OP_CHDIR] = pp_unshared;
	PL_ppaddr[OP_CHROOT] = pp_unshared;
	PL_ppaddr[OP_UMASK] = pp_unshared;
	PL_ppaddr[OP_EXEC] = pp_exec_in_child;
	wrap_op_checker(OP_REQUIRE, check_require, &original_check[OP_REQUIRE]);
	wrap_op_checker(OP_DOFILE, check_require, &original_check[OP_DOFILE]);
}

/*
 * perl_construct() replaces the process's table of user-defined Unicode
 * properties.  Keep the one that init_process() made.
 */
static void
construct_interp(pTHX)
{
	HV		   *properties;
	PerlInterpreter *owner;

	pthread_mutex_lock(&PL_user_prop_mutex);
	properties = PL_user_def_props;
	owner = PL_user_def_props_aTHX;
	perl_construct(my_perl);
	PL_user_def_props = properties;
	PL_user_def_props_aTHX = owner;
	pthread_mutex_unlock(&PL_user_prop_mutex);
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
	plperl_bind_imports();

	llast(interps) = my_perl = perl_alloc();
	if (!my_perl)
		elog(ERROR, "could not allocate Perl interpreter");
	PERL_SET_CONTEXT(my_perl);
	construct_interp(aTHX);
	plperl_watch_signals(aTHX);

	for (int i = 0; i < lengthof(locale_categories); i++)
	{
		if (Perl_setlocale(locale_categories[i], locales[i]) == NULL)
			elog(FATAL, "could not restore locale \"%s\"", locales[i]);
		pfree(locales[i]);
	}
	return my_perl;
}

static void
refuse_call(pTHX_ CV *cv)
{
	Perl_croak(aTHX_ "%s can only be used by the session's own thread",
			   GvNAME(CvGV(cv)));
}

/*
 * Perl calls this in the interpreter that it has cloned for one of its own
 * threads.  That has none of the session's variables, so take away the
 * functions that this library has defined, and the handler that calls elog().
 */
static void
detach_clone(pTHX_ CV *cv)
{
	dXSARGS;
	Dl_info		ours;
	HE		   *entry;

	PERL_UNUSED_VAR(items);
	if (!dladdr(original_pp, &ours))
		Perl_croak(aTHX_ "could not identify PL/Perl's library");

	hv_iterinit(PL_defstash);
	while ((entry = hv_iternext(PL_defstash)) != NULL)
	{
		CV		   *sub = isGV_with_GP(HeVAL(entry)) ? GvCV((GV *) HeVAL(entry)) : NULL;
		Dl_info		info;

		if (sub && CvISXSUB(sub) && dladdr((void *) CvXSUB(sub), &info) &&
			info.dli_fbase == ours.dli_fbase)
			CvXSUB(sub) = refuse_call;
	}

	SvREFCNT_dec(PL_warnhook);
	PL_warnhook = NULL;
	XSRETURN_EMPTY;
}

/*
 * Finish setting up an interpreter, once perl_run() has returned.  Until then
 * Perl catches its own exits.
 */
void
plperl_thread_finish_interp(pTHX)
{
	newXS("PostgreSQL::InServer::CLONE", detach_clone, __FILE__);

	/*
	 * Perl leaves all scopes before it exits, so the hook goes in one that
	 * nothing else leaves.  The new scope is for plperl_destroy_interp().
	 */
	SAVEDESTRUCTOR_X(intercept_exit, NULL);
	ENTER;
}

/*
 * Make code that is compiled from now on unable to load files, and to use up
 * the descriptors that all sessions draw on.  PL_op_mask must be set.
 */
void
plperl_thread_restrict(pTHX)
{
	(void) hv_store(PL_modglobal, RESTRICTED_KEY, strlen(RESTRICTED_KEY),
					newSViv(1), 0);
	PL_op_mask[OP_PIPE_OP] = 1;
	PL_op_mask[OP_SOCKPAIR] = 1;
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
	freeing_interps = true;
	plperl_ignore_signals();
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
			errmsg("PL/Perl needs Perl 5.32 or later, built with thread support"),
			errhint("Start the server with \"multithreaded = off\"."));
	return NULL;				/* keep compiler quiet */
}

/* With no interpreter, these have nothing to act on. */
void
plperl_thread_finish_interp(pTHX)
{
}

void
plperl_thread_restrict(pTHX)
{
}

void
plperl_thread_free_interps(void)
{
}

#endif
