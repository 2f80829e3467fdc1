/*-------------------------------------------------------------------------
 *
 * plpy_runtime.c
 *	  Starting Python's main interpreter, once for the whole server.
 *
 * Python takes the thread that initializes it for the main one, and would
 * mistake a later thread with the same ID for that.  So this is done by a thread
 * that never ends.  It works through a list of steps.  If one fails, the session
 * that asked gets an error, and the next session has the thread resume at that
 * step.  No session enters Python until all have succeeded.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_runtime.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define PLPY_NEED_FULL_API

#include "plpy_thread.h"

#ifdef PLPY_USE_THREADS

#include <semaphore.h>
#include <unistd.h>

/*
 * A session holds startup_mutex throughout an attempt.  That protects all of
 * these, but the session lends the last three to the main thread from posting
 * "asked" until it has got "answered".
 */
static pg_global pthread_mutex_t startup_mutex = PTHREAD_MUTEX_INITIALIZER;
static pg_global bool main_thread_exists;
static pg_global sem_t asked;
static pg_global sem_t answered;
static pg_global PLyReserve *reserve;
static pg_global bool python_is_ready;
static pg_global char failure[PLY_FAILURE_SIZE];

/* Set before python_is_ready */
static static_singleton PyModuleDef *socket_module;

/*
 * Each step returns true, or else false with an exception set or a message in
 * "failure".  One that has failed must be fit to run again.
 */

static bool
check_status(PyStatus status)
{
	if (!PyStatus_Exception(status))
		return true;
	strlcpy(failure, status.err_msg ? status.err_msg : "Python asked to exit", sizeof(failure));
	return false;
}

static bool
preinitialize(void)
{
	PyPreConfig preconfig;

	/* It would be too late to change the allocators or the built-in modules. */
	if (Py_IsInitialized())
		return check_status(PyStatus_Error("another library has initialized it"));

	/* The locale is the server's. */
	PyPreConfig_InitPythonConfig(&preconfig);
	preconfig.configure_locale = 0;
	preconfig.utf8_mode = 0;
	if (!check_status(Py_PreInitialize(&preconfig)))
		return false;
	if (!PLy_register_stand_ins())
		return check_status(PyStatus_NoMemory());

	PLy_install_allocators();
	PLy_prepare_sharing_strings();
	return true;
}

static bool
initialize(void)
{
	PyConfig	config;
	PyStatus	status;

	PLy_use_reserve(reserve);

	/* So are the signals and stdio. */
	PyConfig_InitPythonConfig(&config);
	config.install_signal_handlers = 0;
	config.configure_c_stdio = 0;
	config.parse_argv = 0;

	/* A process takes these from its database, but we serve them all. */
	status = PyConfig_SetString(&config, &config.filesystem_encoding, L"utf-8");
	if (!PyStatus_Exception(status))
		status = PyConfig_SetString(&config, &config.stdio_encoding, L"utf-8");
	if (!PyStatus_Exception(status))
		status = PLy_make_main_interpreter(&config);
	PyConfig_Clear(&config);

	PLy_use_reserve(NULL);
	return check_status(status);
}

/*
 * Before 3.12, interpreters get a copy of this module as the first one made it.
 * So that had better be the one that stays.
 */
static bool
import_socket(void)
{
	PyObject   *module = PyImport_ImportModule("_socket");

	if (module)
		socket_module = PyModule_GetDef(module);
	return module != NULL;
}

typedef bool (*PLyStartupStep) (void);

static const PLyStartupStep steps[] = {
	preinitialize,
	initialize,
	PLy_import_library,
	import_socket,
	PLy_confine_process_state,
	PLy_watch_collector,
	PLy_import_site
};

/*
 * Python remembers which directories were missing, and what the others held.
 */
static void
forget_directories(void)
{
	PyObject   *cache = PySys_GetObject("path_importer_cache");

	if (cache)
		PyDict_Clear(cache);
}

static void
wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		Assert(errno == EINTR);
}

pg_noreturn static void *
main_thread(void *arg)
{
	wait_for(&asked);
	for (int i = 0; i < lengthof(steps); i++)
	{
		while (!steps[i] ())
		{
			/* Once there is a thread state, we have the GIL. */
			bool		have_gil = (PyGILState_GetThisThreadState() != NULL);

			if (have_gil && PyErr_Occurred())
				PLy_describe_failure(failure);
			sem_post(&answered);

			wait_for(&asked);
			if (have_gil && Py_IsInitialized())
				forget_directories();
		}
	}

	PyEval_SaveThread();
	python_is_ready = true;
	sem_post(&answered);
	for (;;)
		pause();
}

/*
 * Make sure that the main interpreter is ready, or raise an error.  The GIL is
 * not held before or after.
 */
void
PLy_start_runtime(void)
{
	PLyReserve *mine;
	char		message[PLY_FAILURE_SIZE];
	bool		ready;
	int			err = 0;

	pthread_mutex_lock(&startup_mutex);
	ready = python_is_ready;
	pthread_mutex_unlock(&startup_mutex);
	if (ready)
		return;

	mine = PLy_make_reserve();

	pthread_mutex_lock(&startup_mutex);
	if (!main_thread_exists)
	{
		pthread_t	thread;

		sem_init(&asked, 0, 0);
		sem_init(&answered, 0, 0);
		err = PLy_start_helper(main_thread, NULL, &thread);
		main_thread_exists = (err == 0);
	}
	if (main_thread_exists && !python_is_ready)
	{
		reserve = mine;
		sem_post(&asked);
		wait_for(&answered);
		reserve = NULL;
	}
	ready = python_is_ready;
	strlcpy(message, failure, sizeof(message));
	pthread_mutex_unlock(&startup_mutex);

	PLy_drop_reserve(mine);

	if (err != 0)
	{
		errno = err;
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread for Python: %m"));
	}
	if (!ready)
		ereport(ERROR,
				errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("could not initialize Python: %s", message));
}

/*
 * Keep the end of the current subinterpreter from discarding the original of
 * its copy of _socket.
 */
void
PLy_spare_socket_module(void)
{
	if (socket_module->m_slots == NULL && PyState_FindModule(socket_module))
		PyState_RemoveModule(socket_module);
}

#endif							/* PLPY_USE_THREADS */
