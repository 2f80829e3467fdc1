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

#include <semaphore.h>

/* How long a session waits for the threads that it has started to end */
#define THREAD_EXIT_WAIT_MS		1000
#define THREAD_EXIT_POLL_MS		10

/* The main interpreter; these are set once, under startup_mutex */
static pg_global pthread_mutex_t startup_mutex = PTHREAD_MUTEX_INITIALIZER;
static pg_global bool main_thread_exists;
static pg_global const char *startup_failure;
static pg_global PyModuleDef *socket_module;

/* The shared interpreter's plpy and its exceptions; protected by the GIL */
static pg_global PyObject *shared_plpy;
static pg_global PyObject *shared_exceptions;

static session_local bool session_started = false;
static session_local bool interp_is_private;

/*
 * Initialize Python.  Returns NULL, with the GIL released, or else a message.
 */
static const char *
init_main_interpreter(void)
{
	PyPreConfig preconfig;
	PyConfig	config;
	PyStatus	status;
	PyObject   *module;

	/* The locale, the signals and stdio are the server's. */
	PyPreConfig_InitPythonConfig(&preconfig);
	preconfig.configure_locale = 0;
	preconfig.utf8_mode = 0;
	status = Py_PreInitialize(&preconfig);

	PyConfig_InitPythonConfig(&config);
	config.install_signal_handlers = 0;
	config.configure_c_stdio = 0;
	config.parse_argv = 0;

	/* A process takes these from its database, but we serve them all. */
	if (!PyStatus_Exception(status))
		status = PyConfig_SetString(&config, &config.filesystem_encoding, L"utf-8");
	if (!PyStatus_Exception(status))
		status = PyConfig_SetString(&config, &config.stdio_encoding, L"utf-8");
	if (!PyStatus_Exception(status))
		status = Py_InitializeFromConfig(&config);
	PyConfig_Clear(&config);
	if (PyStatus_Exception(status))
		return status.err_msg ? status.err_msg : "Python asked to exit";

	/*
	 * Before 3.12, interpreters get a copy of this module as the first one
	 * made it.  So that had better be the one that stays.
	 */
	module = PyImport_ImportModule("_socket");
	if (module == NULL || !PLy_confine_process_state() || !PLy_watch_collector())
		return "could not import the standard library";
	socket_module = PyModule_GetDef(module);

	PyEval_SaveThread();
	return NULL;
}

/*
 * Python takes the thread that initializes it for the main one, and would
 * mistake a later thread with the same ID for that.  So this one never ends.
 */
pg_noreturn static void *
main_thread(void *done)
{
	startup_failure = init_main_interpreter();
	sem_post(done);
	for (;;)
		pause();
}

static void
start_python(void)
{
	int			err = 0;

	pthread_mutex_lock(&startup_mutex);
	if (!main_thread_exists)
	{
		pthread_t	thread;
		sem_t		done;

		sem_init(&done, 0, 0);
		err = PLy_start_helper(main_thread, &done, &thread);
		main_thread_exists = (err == 0);
		while (main_thread_exists && sem_wait(&done) != 0)
			Assert(errno == EINTR);
		sem_destroy(&done);
	}
	pthread_mutex_unlock(&startup_mutex);

	if (err != 0)
	{
		errno = err;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread for Python: %m"));
	}
	if (startup_failure)
		ereport(ERROR,
				errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not initialize Python: %s", startup_failure),
				errhint("Correct the Python installation, and restart the server."));
}

static void
delete_thread_state(PyThreadState *tstate)
{
	PyThreadState_Clear(tstate);
	PyThreadState_Delete(tstate);
}

/*
 * Make the session's thread state, and its interpreter if that is private.
 * Returns true with the GIL held, or false if out of memory.
 */
static bool
enter_interpreter(void)
{
	PyThreadState *in_main = PyThreadState_New(PyInterpreterState_Main());
	PyThreadState *first;
	PyThreadState *second;

	if (in_main == NULL)
		return false;
	PyEval_RestoreThread(in_main);
	if (!interp_is_private)
		return true;

	first = Py_NewInterpreter();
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
	second = PyThreadState_New(PyThreadState_GetInterpreter(first));
	if (second)
	{
		PyThreadState_Swap(second);
		delete_thread_state(first);
	}
	return true;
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
	PyThreadState *in_main = NULL;

	/* A process does not run these either, and they might start a thread. */
	if (atexit)
		Py_XDECREF(PyObject_CallMethod(atexit, "_clear", NULL));
	Py_XDECREF(atexit);
	PyErr_Clear();

	if (stop_other_threads())
		in_main = PyThreadState_New(PyInterpreterState_Main());
	if (in_main == NULL)
	{
		PyEval_SaveThread();
		ereport(LOG,
				errmsg("could not free the Python interpreter of a session"),
				errdetail("A thread that the session started has not ended."));
		return;
	}

	/* Or else the original of our copy would be discarded with it. */
	if (socket_module->m_slots == NULL && PyState_FindModule(socket_module))
		PyState_RemoveModule(socket_module);

	Py_EndInterpreter(PyThreadState_Get());

	/* Only a thread state can release the GIL. */
	PyThreadState_Swap(in_main);
	PyThreadState_Clear(in_main);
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
 * before or after.
 */
void
PLy_start_session(void)
{
	int			err;

	if (session_started)
		return;

	start_python();
	on_thread_exit(end_session, NULL);

	interp_is_private = !PLy_shared_interpreter;
	if (!enter_interpreter())
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	if (interp_is_private &&
		!(PLy_confine_process_state() && PLy_confine_imports()))
	{
		PyErr_Clear();
		leave_interpreter();
		ereport(ERROR,
				errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not initialize Python: %s",
					   "could not import the standard library"));
	}

	err = PLy_attach_gil(interp_is_private);
	if (err != 0)
	{
		leave_interpreter();
		errno = err;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread for Python: %m"));
	}

	session_started = true;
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
