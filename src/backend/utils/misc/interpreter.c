/*-------------------------------------------------------------------------
 *
 * interpreter.c
 *	  Calls between the server and the interpreter of a language.
 *
 * A thread must free its interpreters when it ends, which Tcl and Python refuse
 * to do while one is running.  But FATAL is often raised in a query that a
 * function has sent, with the frames of the server and of interpreters
 * alternating on the stack.
 *
 * So the languages tell us of each call that crosses the boundary.  Once the
 * thread has left shared memory, we jump back to where an interpreter last
 * called the server, and have that call fail.  When the interpreter has returned
 * we jump to the next such place, and so on outwards.  The server's own frames
 * are never resumed, as they are not in a process.
 *
 * The languages turn most errors into their own exceptions.  One that they miss
 * would jump over the interpreter's frames, and so is held back in the same
 * way until the interpreter has returned.
 *
 * Outside a thread, all of this reduces to plain calls.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/interpreter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/launch_thread.h"
#include "utils/interpreter.h"

/* A call in either direction that has not returned; lives on the stack */
typedef struct Crossing
{
	struct Crossing *outer;
	bool		to_server;
	sigjmp_buf	resume;			/* set only if to_server */
} Crossing;

static session_local Crossing *innermost;

/* Has an error jumped over the frames of an interpreter? */
static session_local bool frames_were_skipped;

/* Is an error waiting for the innermost interpreter to return? */
static session_local bool error_is_pending;

static session_local bool session_has_ended;
static session_local int exit_code;

static void
cross(Crossing *crossing, InterpreterCall function, void *arg)
{
	crossing->outer = innermost;
	innermost = crossing;

	PG_TRY();
	{
		function(arg);
	}
	PG_CATCH();
	{
		if (crossing->to_server && crossing->outer && !crossing->outer->to_server)
			error_is_pending = true;
		else
		{
			innermost = crossing->outer;
			frames_were_skipped = true;
			PG_RE_THROW();
		}
	}
	PG_END_TRY();

	innermost = crossing->outer;
}

/*
 * Jump over the server's innermost frames, if an interpreter has called them.
 */
static void
resume_interpreter(void)
{
	PG_exception_stack = NULL;
	error_context_stack = NULL;
	if (innermost)
		siglongjmp(innermost->resume, 1);
}

/*
 * Call a function that runs code in an interpreter, and does not use the
 * server except through CallFromInterpreter().  If one of those calls returns
 * false, the function returns but this does not.
 */
void
CallInterpreter(InterpreterCall function, void *arg)
{
	Crossing	crossing;

	if (!IsChildThread)
	{
		function(arg);
		return;
	}

	crossing.to_server = false;
	cross(&crossing, function, arg);

	if (session_has_ended)
	{
		resume_interpreter();
		ExitChildThread(exit_code);
	}
	if (error_is_pending)
	{
		error_is_pending = false;
		PG_RE_THROW();
	}
}

/*
 * Call a function that uses the server on behalf of an interpreter.
 *
 * Returns false if the session has ended, before the call or during it, or if
 * an error is on its way out.  The caller must then make the interpreter
 * return, in a way that the user's code cannot prevent, and must not use the
 * server.
 */
bool
CallFromInterpreter(InterpreterCall function, void *arg)
{
	Crossing	crossing;

	if (!IsChildThread)
	{
		function(arg);
		return true;
	}
	if (session_has_ended || error_is_pending)
		return false;

	crossing.to_server = true;
	if (sigsetjmp(crossing.resume, 0) != 0)
	{
		innermost = innermost->outer;
		return false;
	}
	cross(&crossing, function, arg);
	return !error_is_pending;
}

/*
 * Has this thread left the server, so that only its memory remains to be freed?
 */
bool
SessionHasEnded(void)
{
	return session_has_ended;
}

/*
 * Have the interpreters returned from all calls?  If not, an on_thread_exit()
 * callback must leave them alone, and their memory is lost.
 */
bool
InterpretersAreIntact(void)
{
	return innermost == NULL && !frames_were_skipped;
}

/*
 * The last step of proc_exit() in a thread.  If interpreters are running and
 * can be made to return, do that and end the thread.  Otherwise return.
 */
void
UnwindInterpreters(int code)
{
	bool		expect_to_server = true;

	if (session_has_ended)
		return;
	session_has_ended = true;
	exit_code = code;

	/*
	 * Two calls in the same direction have one between them that we did not
	 * see, such as that of a destructor, and so could not stop at.
	 */
	for (Crossing *crossing = innermost; crossing; crossing = crossing->outer)
	{
		if (crossing->to_server != expect_to_server)
			return;
		expect_to_server = !expect_to_server;
	}

	if (expect_to_server && !frames_were_skipped)
		resume_interpreter();
}
