/*-------------------------------------------------------------------------
 *
 * plpy_session.c
 *	  Making and freeing a session's Python interpreter.
 *
 * A session normally has a subinterpreter, and so its own copy of every module
 * that is written in Python.  Most C modules outside the standard library cannot
 * live with that.  For their sake, plpython.shared_interpreter makes the session
 * a thread of the main interpreter, where only the functions' globals, GD and SD
 * are its own.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_session.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define PLPY_NEED_FULL_API

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "plpy_elog.h"
#include "plpy_main.h"
#include "plpy_plpymodule.h"
#include "plpy_spi.h"
#include "plpy_thread.h"
#include "utils/interpreter.h"
#include "utils/memutils.h"

/* GUC parameter */
session_local bool PLy_shared_interpreter = false;

/* References that the session holds until it ends */
static session_local List *references = NIL;

/*
 * Drop the caller's reference to an object when this thread ends.
 */
void
PLy_release_at_exit(PyObject *ob)
{
	MemoryContext oldcontext;

	if (!IsThreadedServer || ob == NULL)
		return;

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	references = lappend(references, ob);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Undo PLy_release_at_exit(), for a caller that drops the reference itself.
 */
void
PLy_cancel_release(PyObject *ob)
{
	for (int i = list_length(references) - 1; i >= 0; i--)
	{
		if (list_nth(references, i) == ob)
		{
			references = list_delete_nth_cell(references, i);
			break;
		}
	}
}

#ifdef PLPY_USE_THREADS

/* How long a session waits for the threads that it has started to end */
#define THREAD_EXIT_WAIT_MS		1000
#define THREAD_EXIT_POLL_MS		10

/* The shared interpreter's plpy and its exceptions; protected by the GIL */
static pg_global PyObject *shared_plpy;
static pg_global PyObject *shared_exceptions;

static session_local bool session_started = false;
static session_local bool interp_is_private;

/*
 * A private interpreter can only be ended with the help of a thread state in
 * another.  This is made at the start, since there may be no memory at the end.
 */
static session_local PyThreadState *exit_tstate;

static void
delete_thread_state(PyThreadState *tstate)
{
	PyThreadState_Clear(tstate);
	PyThreadState_Delete(tstate);
}

/*
 * Make the session's thread state, and its interpreter if that is private.  The
 * caller must be using a reserve, so this does not run out of memory.  Returns
 * true with the GIL held, or false if Python has failed all the same.
 */
static bool
enter_interpreter(void)
{
	PyThreadState *in_main = PyThreadState_New(PyInterpreterState_Main());
	PyThreadState *first;

	PyEval_RestoreThread(in_main);
	if (!interp_is_private)
		return true;

	first = PLy_make_subinterpreter();
	if (first == NULL)
	{
		PyThreadState_Clear(in_main);
		PyThreadState_DeleteCurrent();
		return false;
	}

	/*
	 * A callback from C code, as from SQLite, finds its thread state by way
	 * of the thread.  That has to be one made while the thread had no other.
	 */
	delete_thread_state(in_main);
	PyThreadState_Swap(PyThreadState_New(PyThreadState_GetInterpreter(first)));
	delete_thread_state(first);

	exit_tstate = PyThreadState_New(PyInterpreterState_Main());
	return true;
}

/*
 * Make the interpreter that the session has entered fit for use.  Returns false
 * with an exception set if that fails.
 */
static bool
complete_interpreter(void)
{
	if (!interp_is_private)
		return PLy_adopt_environment();

	return PLy_import_library() && PLy_confine_process_state() &&
		PLy_confine_imports() && PLy_import_site();
}

/*
 * Ask the other threads of the current interpreter to exit, as they would with
 * a process.  Returns false if some are still there after a while.
 */
static bool
stop_other_threads(void)
{
	PyThreadState *mine = PyThreadState_Get();

	for (int waited = 0;; waited += THREAD_EXIT_POLL_MS)
	{
		PyThreadState *other = PyInterpreterState_ThreadHead(PyInterpreterState_Get());

		if (other == mine && PyThreadState_Next(mine) == NULL)
			return true;
		if (waited >= THREAD_EXIT_WAIT_MS)
			return false;

		for (; other; other = PyThreadState_Next(other))
		{
			if (other != mine && other->async_exc == NULL)
				PyThreadState_SetAsyncExc(other->thread_id, PyExc_SystemExit);
		}

		PyEval_SaveThread();
		pg_usleep(THREAD_EXIT_POLL_MS * 1000L);
		PyEval_RestoreThread(mine);
	}
}

/*
 * Free the current interpreter, if that is safe, and release the GIL.
 */
static void
end_private_interpreter(void)
{
	PyObject   *atexit = PyImport_ImportModule("atexit");

	/* A process does not run these either, and they might start a thread. */
	if (atexit)
		Py_XDECREF(PyObject_CallMethod(atexit, "_clear", NULL));
	Py_XDECREF(atexit);
	PyErr_Clear();

	if (!stop_other_threads())
	{
		delete_thread_state(exit_tstate);
		PyEval_SaveThread();
		ereport(LOG,
				errmsg("could not free the Python interpreter of a session"),
				errdetail("A thread that the session started has not ended."));
		return;
	}

	PLy_spare_socket_module();
	Py_EndInterpreter(PyThreadState_Get());

	/* Only a thread state can release the GIL. */
	PyThreadState_Swap(exit_tstate);
	PyThreadState_Clear(exit_tstate);
	PyThreadState_DeleteCurrent();
}

/*
 * Undo enter_interpreter(), and release the GIL.
 */
static void
leave_interpreter(void)
{
	if (interp_is_private)
		end_private_interpreter();
	else
	{
		PyThreadState_Clear(PyThreadState_Get());
		PyThreadState_DeleteCurrent();
	}
}

static void
end_session(void *arg)
{
	if (!session_started)
		return;
	session_started = false;

	PLy_detach_gil();
	if (!InterpretersAreIntact())
	{
		if (interp_is_private)
			delete_thread_state(exit_tstate);
		PyEval_SaveThread();
		return;
	}

	PyErr_Clear();
	foreach_ptr(PyObject, ob, references)
	{
		/* Do not leave GD and SD for some later garbage collection. */
		if (!interp_is_private && PyDict_Check(ob))
			PyDict_Clear(ob);
		Py_DECREF(ob);
	}
	references = NIL;

	leave_interpreter();
}

/*
 * Give this session an interpreter, unless it has one.  The GIL is not held
 * before or after.  An error leaves nothing behind, and the next call starts
 * afresh.
 */
void
PLy_start_session(void)
{
	static session_local bool callback_is_set = false;
	char		failure[PLY_FAILURE_SIZE] = "could not make an interpreter";
	PLyReserve *reserve;
	bool		ok;
	int			err = 0;

	if (session_started)
		return;

	if (!callback_is_set)
		on_thread_exit(end_session, NULL);
	callback_is_set = true;

	PLy_check_streams();
	PLy_start_runtime();
	interp_is_private = !PLy_shared_interpreter;

	reserve = PLy_make_reserve();
	PLy_use_reserve(reserve);
	ok = enter_interpreter();
	if (ok)
		err = PLy_attach_gil(interp_is_private, reserve);
	PLy_use_reserve(NULL);
	PLy_drop_reserve(reserve);

	if (err != 0)
	{
		leave_interpreter();
		errno = err;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread for Python: %m"));
	}

	/* What "site" runs is confined like any other code, and may end in FATAL. */
	session_started = ok;
	if (ok && !complete_interpreter())
	{
		ok = session_started = false;
		PLy_describe_failure(failure);
		PLy_detach_gil();
		leave_interpreter();
	}
	if (!ok)
		ereport(ERROR,
				errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not initialize Python: %s", failure));

	PLy_release_gil();
}

bool
PLy_session_is_shared(void)
{
	return IsThreadedServer && !interp_is_private;
}

/*
 * Keep the module that this session has just made, and its exceptions, for all
 * users of the shared interpreter.  Modules that import it must be able to
 * catch the errors of any session.
 */
static void
publish_plpy(PyObject *plpy)
{
	PyObject   *exceptions;
	HASH_SEQ_STATUS status;
	PLyExceptionEntry *entry;

	exceptions = Py_BuildValue("{sOsOsO}", "error", PLy_exc_error,
							   "fatal", PLy_exc_fatal, "spi", PLy_exc_spi_error);
	if (exceptions == NULL)
		PLy_elog(ERROR, NULL);

	hash_seq_init(&status, PLy_spi_exceptions);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		PyObject   *key = PyLong_FromLong(entry->sqlstate);

		if (key == NULL || PyDict_SetItem(exceptions, key, entry->exc) != 0)
			PLy_elog(ERROR, NULL);
		Py_DECREF(key);
	}

	/* Making objects may have let another session get here first. */
	if (shared_plpy)
		Py_DECREF(exceptions);
	else
	{
		Py_INCREF(plpy);
		shared_plpy = plpy;
		shared_exceptions = exceptions;
	}
}

/*
 * Have this session raise the exceptions of the published module.
 */
static void
adopt_plpy(void)
{
	HASHCTL		hash_ctl = {.keysize = sizeof(int),.entrysize = sizeof(PLyExceptionEntry)};
	Py_ssize_t	position = 0;
	PyObject   *key;
	PyObject   *exc;

	PLy_exc_error = PyDict_GetItemString(shared_exceptions, "error");
	PLy_exc_fatal = PyDict_GetItemString(shared_exceptions, "fatal");
	PLy_exc_spi_error = PyDict_GetItemString(shared_exceptions, "spi");

	if (PLy_spi_exceptions == NULL)
		PLy_spi_exceptions = hash_create("PL/Python SPI exceptions", 256,
										 &hash_ctl, HASH_ELEM | HASH_BLOBS);

	while (PyDict_Next(shared_exceptions, &position, &key, &exc))
	{
		if (PyLong_Check(key))
		{
			int			sqlstate = (int) PyLong_AsLong(key);
			PLyExceptionEntry *entry;

			entry = hash_search(PLy_spi_exceptions, &sqlstate, HASH_ENTER, NULL);
			entry->exc = exc;
		}
	}
}

/*
 * Put plpy among the interpreter's modules.  Importing it as a built-in one
 * would give every interpreter the objects of the first.
 */
void
PLy_install_plpy(void)
{
	PyObject   *plpy = interp_is_private ? NULL : shared_plpy;

	if (plpy == NULL)
	{
		plpy = PyInit_plpy();
		if (plpy == NULL)
			PLy_elog(ERROR, "could not import \"plpy\" module");
		PLy_release_at_exit(plpy);
	}

	if (!interp_is_private)
	{
		if (shared_plpy == NULL)
			publish_plpy(plpy);
		adopt_plpy();
		plpy = shared_plpy;
	}

	if (PyDict_SetItemString(PyImport_GetModuleDict(), "plpy", plpy) != 0)
		PLy_elog(ERROR, "could not import \"plpy\" module");
}

#else							/* !PLPY_USE_THREADS */

void
PLy_start_session(void)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("PL/Python needs Python 3.10 or later to run in threads"),
			errhint("Start the server with \"multithreaded = off\"."));
}

bool
PLy_session_is_shared(void)
{
	return false;
}

void
PLy_install_plpy(void)
{
	elog(ERROR, "session has no Python interpreter");
}

#endif							/* PLPY_USE_THREADS */
