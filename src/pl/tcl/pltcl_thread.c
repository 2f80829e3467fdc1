/*-------------------------------------------------------------------------
 *
 * pltcl_thread.c
 *	  What PL/Tcl needs when backends are threads.
 *
 * Tcl keeps its interpreters and channels per thread already.  What is left to
 * do is to set up the library once, and to free a session's state when it ends,
 * even in the middle of a script; see utils/misc/interpreter.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/tcl/pltcl_thread.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pltcl_thread.h"
#include "utils/interpreter.h"
#include "utils/interpreter_imports.h"
#include "utils/process_once.h"

#undef TEXTDOMAIN
#define TEXTDOMAIN PG_TEXTDOMAIN("pltcl")

typedef struct pltcl_command_call
{
	Tcl_ObjCmdProc *proc;
	Tcl_Interp *interp;
	int			objc;
	Tcl_Obj    *const *objv;
	int			result;
} pltcl_command_call;

typedef struct pltcl_eval_call
{
	Tcl_Interp *interp;
	Tcl_Obj    *script;
	int			flags;
	int			result;
} pltcl_eval_call;

/* Older versions cannot be made to abandon a script. */
#if defined(USE_THREADED_SERVER) && defined(TCL_CANCEL_UNWIND)

static void *load_module(const char *path, int flags);

static const ImportBinding bindings[] = {
	{"dlopen", load_module},
	{NULL}
};

/* The argument and the result of init_process() */
static session_local Tcl_NotifierProcs *notifier_to_set;
static pg_global bool tcl_has_threads;

/*
 * Tcl's "exit" ends the session.  Passing its status on would be taken for a
 * crash, unless that is 0 or 1.
 */
pg_noreturn static void
exit_session(ClientData status)
{
	ereport(FATAL,
			errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
			errmsg("terminating connection because Tcl has exited with status %d",
				   (int) (intptr_t) status));
}

static void *
load_module(const char *path, int flags)
{
	return OpenInterpreterModule(path, flags, bindings);
}

static void
init_process(void)
{
	Tcl_Interp *interp;

	Tcl_SetNotifier(notifier_to_set);

	interp = Tcl_CreateInterp();
	tcl_has_threads = TCL_MAJOR_VERSION >= 9 ||
		Tcl_GetVar2(interp, "tcl_platform", "threaded", TCL_GLOBAL_ONLY) != NULL;
	Tcl_DeleteInterp(interp);

	Tcl_SetExitProc(exit_session);
}
#endif

/*
 * Prepare for this thread's first interpreter.
 */
void
pltcl_init_thread(Tcl_NotifierProcs *notifier)
{
#if defined(USE_THREADED_SERVER) && defined(TCL_CANCEL_UNWIND)
	static pg_global ProcessOnce once = PROCESS_ONCE_INIT;

	notifier_to_set = notifier;
	CallOncePerProcess(&once, init_process);
	if (!BindInterpreterImports((void *) Tcl_CreateInterp, bindings))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("could not prepare Tcl for threads: %m"),
				errhint("Start the server with \"multithreaded = off\"."));
	if (tcl_has_threads)
		return;
#endif

	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("PL/Tcl needs Tcl 8.6 or later, built with thread support"),
			errhint("Start the server with \"multithreaded = off\"."));
}

/*
 * Stands in for the command that "name" describes.
 */
static int
refuse_command(ClientData name, Tcl_Interp *interp, int objc, Tcl_Obj *const objv[])
{
	Tcl_ResetResult(interp);
	Tcl_AppendResult(interp, (char *) name, " would affect all sessions", (char *) NULL);
	return TCL_ERROR;
}

/*
 * Stands in for "interp", since a new interpreter has Tcl's own commands.
 *
 * Trusted code may not create one at all.  By way of a trace it could use the
 * interpreter before we had confined it.
 */
static int
interp_command(ClientData original, Tcl_Interp *interp, int objc, Tcl_Obj *const objv[])
{
	const char *option = objc > 1 ? Tcl_GetString(objv[1]) : "";
	Tcl_Interp *child;

	/* Options can be abbreviated. */
	if (strlen(option) < 2 || strncmp(option, "create", strlen(option)) != 0)
		return ((Tcl_ObjCmdProc *) original) (NULL, interp, objc, objv);

	if (Tcl_IsSafe(interp))
	{
		Tcl_SetObjResult(interp,
						 Tcl_NewStringObj("trusted code cannot create interpreters unless multithreaded = off", -1));
		return TCL_ERROR;
	}

	if (((Tcl_ObjCmdProc *) original) (NULL, interp, objc, objv) != TCL_OK)
		return TCL_ERROR;
	child = Tcl_GetSlave(interp, Tcl_GetStringResult(interp));
	if (child == NULL)
		return TCL_ERROR;
	if (child == interp || pltcl_confine_interp(child))
		return TCL_OK;
	Tcl_SetObjResult(interp, Tcl_GetObjResult(child));
	return TCL_ERROR;
}

/*
 * Keep a new interpreter from changing what all sessions rely on.  Returns
 * false, with the reason in its result, if that fails.
 */
bool
pltcl_confine_interp(Tcl_Interp *interp)
{
	Tcl_CmdInfo info;

	if (Tcl_GetCommandInfo(interp, "interp", &info) && info.objProc != interp_command)
		Tcl_CreateObjCommand(interp, "interp", interp_command,
							 (ClientData) info.objProc, NULL);

	/*
	 * Tcl counts these as safe.  But pipes could use up the descriptors of
	 * the process, and the encoding is that of every session's file names.
	 */
	if (Tcl_IsSafe(interp))
	{
		Tcl_CreateObjCommand(interp, "::tcl::chan::pipe", refuse_command,
							 "chan pipe", NULL);
		Tcl_CreateObjCommand(interp, "::tcl::encoding::system", refuse_command,
							 "encoding system", NULL);
		return true;
	}

	/*
	 * The server opens its files by relative paths.  Tcl remembers one
	 * directory for the process, so giving the thread its own would not do.
	 */
	Tcl_CreateObjCommand(interp, "cd", refuse_command, "cd", NULL);

	return pltcl_tie_environment(interp);
}

/*
 * Free the given interpreter with its subsidiaries, and close their channels.
 */
void
pltcl_end_thread(Tcl_Interp *hold_interp)
{
	if (InterpretersAreIntact())
		Tcl_DeleteInterp(hold_interp);
	Tcl_FinalizeThread();
}

static void
run_command(void *arg)
{
	pltcl_command_call *call = arg;

	call->result = call->proc(NULL, call->interp, call->objc, call->objv);
}

static int
dispatch_command(ClientData proc, Tcl_Interp *interp,
				 int objc, Tcl_Obj *const objv[])
{
	pltcl_command_call call = {(Tcl_ObjCmdProc *) proc, interp, objc, objv};

	if (CallFromInterpreter(run_command, &call))
		return call.result;

#ifdef TCL_CANCEL_UNWIND
	/* Make this an error that "catch" does not stop. */
	Tcl_CancelEval(interp, NULL, NULL, TCL_CANCEL_UNWIND);
	(void) Tcl_AsyncInvoke(interp, TCL_ERROR);
#endif
	return TCL_ERROR;
}

/*
 * Tcl_CreateObjCommand() for a command that uses the server.
 */
void
pltcl_create_command(Tcl_Interp *interp, const char *name, Tcl_ObjCmdProc *proc)
{
	Tcl_CreateObjCommand(interp, name, dispatch_command, (ClientData) proc, NULL);
}

static void
run_script(void *arg)
{
	pltcl_eval_call *call = arg;

	call->result = Tcl_EvalObjEx(call->interp, call->script, call->flags);

	/* The caller of a function will not get to drop its reference. */
	if (SessionHasEnded() && (call->flags & TCL_EVAL_DIRECT))
		Tcl_DecrRefCount(call->script);
}

/*
 * Tcl_EvalObjEx() for the user's code.  With TCL_EVAL_DIRECT the caller owns
 * a reference to the script; otherwise the interpreter does.
 */
int
pltcl_eval(Tcl_Interp *interp, Tcl_Obj *script, int flags)
{
	pltcl_eval_call call = {interp, script, flags};

	CallInterpreter(run_script, &call);
	return call.result;
}
