/*-------------------------------------------------------------------------
 *
 * plpy_call.c
 *	  Calls between Python and the server.
 *
 * These let utils/misc/interpreter.c stop a function whose session has ended,
 * and keep the server's objects from threads that do not own them.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_call.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define PLPY_NEED_FULL_API

#include "miscadmin.h"
#include "plpy_thread.h"
#include "utils/interpreter.h"

/*
 * When a function has to be stopped, this many more lines may
 * run in the shared interpreter.  Its modules have locks that other sessions
 * need, and that "with" and "finally" must get to release.
 */
#define SHARED_CLEANUP_LINES	1000

typedef struct PLyCall
{
	PyCFunction function;
	PyCFunctionWithKeywords function_kw;	/* if function is NULL */
	PyObject   *self;
	PyObject   *args;
	PyObject   *kw;
	PyObject   *result;
} PLyCall;

typedef struct PLyEvaluation
{
	PyObject   *code;			/* or an iterator, if globals is NULL */
	PyObject   *globals;
	PyObject   *args;
	PyObject   *result;
} PLyEvaluation;

static session_local bool stopping;
static session_local int lines_since_stop;

/* Is this thread collecting the shared interpreter's garbage? */
static session_local bool collecting;

static void
evaluate(void *arg)
{
	PLyEvaluation *eval = arg;

	/* FATAL aborts the transaction, which drops an iterator's reference. */
	Py_INCREF(eval->code);
	if (eval->globals)
		eval->result = PyEval_EvalCode(eval->code, eval->globals, eval->globals);
	else
		eval->result = PyIter_Next(eval->code);
	Py_DECREF(eval->code);

	/* Our caller will not get to drop these. */
	if (stopping)
	{
		PyErr_Clear();
		Py_XDECREF(eval->result);
		if (SessionHasEnded())
			Py_XDECREF(eval->args);

		PyEval_SetTrace(NULL, NULL);
		stopping = false;
		lines_since_stop = 0;
	}
}

/*
 * PyEval_EvalCode() for a function's body.  The caller owns a reference to
 * "args".
 */
PyObject *
PLy_eval(PyObject *code, PyObject *globals, PyObject *args)
{
	PLyEvaluation eval = {code, globals, args};

	CallInterpreter(evaluate, &eval);
	return eval.result;
}

/*
 * PyIter_Next() for the result of a set-returning function.
 */
PyObject *
PLy_iter_next(PyObject *iter)
{
	PLyEvaluation eval = {iter};

	CallInterpreter(evaluate, &eval);
	return eval.result;
}

/*
 * A trace function that raises an exception at each line, so that no handler
 * can keep the code running.
 */
static int
stop_each_line(PyObject *unused, struct _frame *frame, int event, PyObject *arg)
{
	if (event != PyTrace_LINE ||
		(PLy_session_is_shared() && lines_since_stop++ < SHARED_CLEANUP_LINES))
		return 0;

	PyErr_SetString(PyExc_SystemExit, "the server has stopped this function");
	return -1;
}

static PyObject *
note_collection(PyObject *self, PyObject *args)
{
	const char *phase;
	PyObject   *info;

	if (!PyArg_ParseTuple(args, "sO", &phase, &info))
		return NULL;
	collecting = (strcmp(phase, "start") == 0);
	Py_RETURN_NONE;
}

/*
 * Have the current interpreter tell us when it collects garbage.  Returns false
 * with an exception set if that fails.
 */
bool
PLy_watch_collector(void)
{
	static static_singleton PyMethodDef def = {"note_collection", note_collection, METH_VARARGS, NULL};
	PyObject   *gc = PyImport_ImportModule("gc");
	PyObject   *callbacks = gc ? PyObject_GetAttrString(gc, "callbacks") : NULL;
	PyObject   *callback = callbacks ? PyCFunction_New(&def, NULL) : NULL;
	bool		ok = callback && PyList_Append(callbacks, callback) == 0;

	Py_XDECREF(callback);
	Py_XDECREF(callbacks);
	Py_XDECREF(gc);
	return ok;
}

static void
run_call(void *arg)
{
	PLyCall    *call = arg;

	if (call->function)
		call->result = call->function(call->self, call->args);
	else
		call->result = call->function_kw(call->self, call->args, call->kw);
}

static PyObject *
call_server(PLyCall *call)
{
	/* A thread that Python has started has none of the session's variables. */
	if (MyProcPid == 0)
	{
		PyErr_SetString(PyExc_RuntimeError,
						"plpy can only be used by the session's own thread");
		return NULL;
	}

	/*
	 * The garbage may be any session's.  Its __del__ methods and "finally"
	 * clauses must not send queries in our transaction, or as our user.
	 */
	if (collecting)
	{
		PyErr_SetString(PyExc_RuntimeError,
						"plpy cannot be used while the shared interpreter collects garbage");
		return NULL;
	}

	if (CallFromInterpreter(run_call, call))
		return call->result;

	/* If there is a function to stop, we may have jumped out of its query. */
	if (!InterpretersAreIntact())
	{
		if (PLy_lacks_gil())
			PLy_acquire_gil();
		PyErr_Clear();
		PyEval_SetTrace(stop_each_line, NULL);
		stopping = true;
	}
	PyErr_SetString(PyExc_SystemExit, "the server has stopped this function");
	return NULL;
}

PyObject *
PLy_call_server(PyCFunction function, PyObject *self, PyObject *args)
{
	PLyCall		call = {.function = function,.self = self,.args = args};

	return call_server(&call);
}

PyObject *
PLy_call_server_kw(PyCFunctionWithKeywords function,
				   PyObject *self, PyObject *args, PyObject *kw)
{
	PLyCall		call = {.function_kw = function,.self = self,.args = args,.kw = kw};

	return call_server(&call);
}

PyObject *
PLy_call_server_method(PyCFunction method, PyTypeObject *type,
					   PyObject *self, PyObject *args)
{
	if (MyProcPid != 0 && !SessionHasEnded() && !PLy_is_ours(self, type))
	{
		PyErr_SetString(PyExc_RuntimeError, "the object belongs to another session");
		return NULL;
	}
	return PLy_call_server(method, self, args);
}

/*
 * May the calling thread use the server's memory that an object points to?
 *
 * Any thread of the interpreter may come by the object, if only as the one
 * that collects garbage.  But each session makes its own types, and "type" is
 * the caller's, or NULL.  Memory that we must leave goes with its session.
 */
bool
PLy_is_ours(PyObject *ob, PyTypeObject *type)
{
	return type != NULL && !SessionHasEnded() && PyObject_TypeCheck(ob, type);
}
