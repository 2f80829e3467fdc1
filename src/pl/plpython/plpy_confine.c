/*-------------------------------------------------------------------------
 *
 * plpy_confine.c
 *	  Keeping a session's Python from what other sessions rely on.
 *
 * This guards against ordinary code that was written for a process.  It is no
 * sandbox: PL/Python is untrusted.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_confine.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>
#include <unistd.h>

#define PLPY_NEED_FULL_API

#include "miscadmin.h"
#include "plpy_thread.h"
#include "postmaster/session_process.h"
#include "utils/interpreter_imports.h"
#include "utils/thread_libc.h"

#ifdef PLPY_USE_THREADS

#include <langinfo.h>

/*
 * The standard library's C modules that keep objects in static variables.
 * Python has slower code of its own to stand in for the first six.
 */
static const char *const unsafe_modules[] = {
	"_asyncio", "_datetime", "_decimal", "_elementtree", "_pickle", "_zoneinfo",
	"_ctypes", "_curses", "_curses_panel", "_tkinter", "_tracemalloc",
	"ossaudiodev", "readline"
};

#define CATEGORY(name) {name, #name}

static const struct
{
	int			id;
	const char *name;
}			locale_categories[] = {

	CATEGORY(LC_CTYPE), CATEGORY(LC_NUMERIC), CATEGORY(LC_TIME),
	CATEGORY(LC_COLLATE), CATEGORY(LC_MONETARY), CATEGORY(LC_MESSAGES),
	CATEGORY(LC_PAPER), CATEGORY(LC_NAME), CATEGORY(LC_ADDRESS),
	CATEGORY(LC_TELEPHONE), CATEGORY(LC_MEASUREMENT), CATEGORY(LC_IDENTIFICATION)
};

/* What subprocess is starting in this thread, or NULL */
static session_local const ChildLaunch *current_launch;

/*
 * The variables that the main interpreter has changed outside any session, as
 * in sitecustomize.  Names and values are bytes, and a removed variable has
 * None.  This is NULL if there are none.  Protected by the GIL.
 */
static pg_global PyObject *changed_variables;

/*
 * What setlocale(LC_ALL, NULL) would return for this thread
 */
static PyObject *
describe_locale(void)
{
	const char *first = pg_setlocale(locale_categories[0].id, NULL);
	PyObject   *list = PyUnicode_FromString("");
	bool		uniform = true;

	for (int i = 0; list && i < lengthof(locale_categories); i++)
	{
		const char *name = pg_setlocale(locale_categories[i].id, NULL);

		uniform &= (strcmp(name, first) == 0);
		Py_SETREF(list, PyUnicode_FromFormat("%U%s%s=%s", list, i > 0 ? ";" : "",
											 locale_categories[i].name, name));
	}
	if (list && uniform)
		Py_SETREF(list, PyUnicode_FromString(first));
	return list;
}

/*
 * setlocale(LC_ALL, name) for this thread
 */
static bool
set_all_categories(const char *name)
{
	locale_t	locale = newlocale(LC_ALL_MASK, name, (locale_t) 0);
	bool		ok = (locale != (locale_t) 0);

	for (int i = 0; ok && i < lengthof(locale_categories); i++)
	{
		int			id = locale_categories[i].id;

		ok = pg_setlocale(id, nl_langinfo_l(NL_LOCALE_NAME(id), locale)) != NULL;
	}
	if (locale != (locale_t) 0)
		freelocale(locale);
	return ok;
}

/* In the functions that follow, "original" is the one that they replace. */

/*
 * The server opens its files by relative paths, and counts on its umask.
 */
static PyObject *
unshare_directory(PyObject *original, PyObject *args, PyObject *kw)
{
	if (getpid() == ThreadedServerPid && !UnshareWorkingDirectory())
		return PyErr_Format(PyExc_OSError, "%R would affect all sessions", original);
	return PyObject_Call(original, args, kw);
}

/*
 * The process's locale decides how other sessions read and write numbers.
 */
static PyObject *
set_thread_locale(PyObject *original, PyObject *args, PyObject *kw)
{
	int			category;
	const char *name = NULL;
	PyObject   *error;

	if (!PyArg_ParseTuple(args, "i|z:setlocale", &category, &name))
		return NULL;

	if (category == LC_ALL && (name == NULL || set_all_categories(name)))
		return describe_locale();

	for (int i = 0; i < lengthof(locale_categories); i++)
	{
		if (category == locale_categories[i].id && pg_setlocale(category, name))
			return PyUnicode_FromString(pg_setlocale(category, NULL));
	}

	error = PyObject_GetAttrString(PyCFunction_GetSelf(original), "Error");
	if (error)
		PyErr_SetString(error, "unsupported locale setting");
	Py_XDECREF(error);
	return NULL;
}

/*
 * putenv() and unsetenv().  A thread that has no session would change the
 * server's environment, which other threads read without a lock.  Leave it to
 * the sessions that enter the shared interpreter to change theirs.
 */
static PyObject *
change_variable(PyObject *original, PyObject *args, PyObject *kw)
{
	PyObject   *name = NULL;
	PyObject   *value = NULL;
	PyObject   *result = NULL;

	if (ThreadHasSession() || PyInterpreterState_Get() != PyInterpreterState_Main())
		return PyObject_Call(original, args, kw);

	if (!PyArg_ParseTuple(args, "O&|O&", PyUnicode_FSConverter, &name,
						  PyUnicode_FSConverter, &value))
		return NULL;
	if (changed_variables == NULL)
		changed_variables = PyDict_New();

	if (PyBytes_Size(name) == 0 || strchr(PyBytes_AsString(name), '='))
		PyErr_SetString(PyExc_ValueError, "illegal environment variable name");
	else if (changed_variables &&
			 PyDict_SetItem(changed_variables, name, value ? value : Py_None) == 0)
		result = Py_NewRef(Py_None);

	Py_XDECREF(value);
	Py_DECREF(name);
	return result;
}

/*
 * These would replace the server, with all of its sessions.
 */
static PyObject *
refuse_exec(PyObject *original, PyObject *args, PyObject *kw)
{
	if (getpid() != ThreadedServerPid)
		return PyObject_Call(original, args, kw);
	return PyErr_Format(PyExc_RuntimeError, "%R would affect all sessions", original);
}

/*
 * The process has one timer of each kind, and a function cannot handle their
 * signals.  It may still say that it wants none to run.
 */
static PyObject *
refuse_timer(PyObject *original, PyObject *args, PyObject *kw)
{
	/* The seconds are alarm()'s only argument, and setitimer()'s second. */
	PyObject   *seconds = PyTuple_GetItem(args, Min(PyTuple_Size(args), 2) - 1);

	if (seconds && PyObject_IsTrue(seconds) != 0)
		return PyErr_Format(PyExc_RuntimeError, "%R would affect all sessions", original);
	PyErr_Clear();
	return PyObject_Call(original, args, kw);
}

static PyObject *
report_exit(PyObject *status, PyObject *unused)
{
	ereport(FATAL,
			errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
			errmsg("terminating connection because Python has exited with status %d",
				   (int) PyLong_AsLong(status)));
	return NULL;				/* keep compiler quiet */
}

/*
 * os._exit() ends the session.  Another thread can only ask it to end.
 */
static PyObject *
exit_session(PyObject *original, PyObject *args, PyObject *kw)
{
	char	   *keywords[] = {"status", NULL};
	PyObject   *status;

	if (getpid() != ThreadedServerPid)
		return PyObject_Call(original, args, kw);
	if (!PyArg_ParseTupleAndKeywords(args, kw, "O!:_exit", keywords, &PyLong_Type, &status))
		return NULL;
	if (MyProcPid != 0)
		return PLy_call_server(report_exit, status, NULL);

	if (ThreadHasSession())
		SignalSessionThread(SIGTERM, NULL);
	PyErr_SetObject(PyExc_SystemExit, status);
	return NULL;
}

/*
 * A C module's static variables would point into the interpreter that imported
 * it first, even after that has been freed.  There is no way to ask a module
 * whether it has any, short of running it.
 */
static PyObject *
check_c_module(PyObject *original, PyObject *args, PyObject *kw)
{
	PyObject   *standard = PySys_GetObject("stdlib_module_names");
	PyObject   *spec = PyTuple_GetItem(args, 0);
	PyObject   *name = spec ? PyObject_GetAttrString(spec, "name") : NULL;
	bool		safe;

	if (name == NULL)
		return NULL;

	safe = standard && PyUnicode_Check(name) && PySequence_Contains(standard, name) > 0;
	for (int i = 0; safe && i < lengthof(unsafe_modules); i++)
		safe = PyUnicode_CompareWithASCIIString(name, unsafe_modules[i]) != 0;

	if (!safe)
		PyErr_Format(PyExc_ImportError,
					 "C module %R cannot be private to a session; "
					 "set plpython.shared_interpreter = on, or multithreaded = off",
					 name);
	Py_DECREF(name);
	return safe ? PyObject_Call(original, args, kw) : NULL;
}

/*
 * Python cannot go on in the child of a process that has subinterpreters.  It
 * either hangs or calls exit(), which runs the session's exit callbacks on
 * shared memory.
 */
static PyObject *
refuse_fork(PyObject *original, PyObject *args, PyObject *kw)
{
	PyErr_SetString(PyExc_RuntimeError,
					"Python cannot run in a forked process unless multithreaded = off");
	return NULL;
}

/*
 * Make the program that subprocess starts a child of the session.  It uses
 * vfork(), which spares copying the server's page tables, but for which no
 * function can stand in.  So the launch begins here, and the child finishes it
 * when it calls exec.
 */
static PyObject *
launch_program(PyObject *original, PyObject *args, PyObject *kw)
{
	const ChildLaunch *outer = current_launch;
	ChildLaunch launch;
	PyObject   *pid;

	/* preexec_fn, whose position varies, would run Python in the child. */
	for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++)
	{
		if (PyCallable_Check(PyTuple_GetItem(args, i)))
			return refuse_fork(original, args, kw);
	}

	if (!ThreadHasSession())
		return PyObject_Call(original, args, kw);
	if (!BeginChildLaunch(&launch))
		return PyErr_SetFromErrno(PyExc_OSError);

	current_launch = &launch;
	pid = PyObject_Call(original, args, kw);
	current_launch = outer;

	EndChildLaunch(&launch, pid ? (pid_t) PyLong_AsLong(pid) : -1);
	return pid;
}

/* The next three stand in for functions of libc. */

static int
standin_execve(const char *path, char *const argv[], char *const envp[])
{
	if (current_launch)
		EnterLaunchedChild(current_launch);
	return execve(path, argv, envp);
}

static int
standin_execv(const char *path, char *const argv[])
{
	return standin_execve(path, argv, current_launch ? current_launch->envp : environ);
}

static void *load_module(const char *path, int flags);

static const ImportBinding bindings[] = {
	{"vfork", vfork},
	{"execv", standin_execv},
	{"execve", standin_execve},
	{"dlopen", load_module},
	{"fopen64", PLy_fopen},
	{NULL}
};

static void *
load_module(const char *path, int flags)
{
	return OpenInterpreterModule(path, flags, bindings);
}

#define REPLACEMENT(name, function) \
	{name, (PyCFunction) (pg_funcptr_t) (function), METH_VARARGS | METH_KEYWORDS, NULL}

static static_singleton PyMethodDef os_functions[] = {
	REPLACEMENT("chdir", unshare_directory),
	REPLACEMENT("chroot", unshare_directory),
	REPLACEMENT("fchdir", unshare_directory),
	REPLACEMENT("umask", unshare_directory),
	REPLACEMENT("putenv", change_variable),
	REPLACEMENT("unsetenv", change_variable),
	REPLACEMENT("execv", refuse_exec),
	REPLACEMENT("execve", refuse_exec),
	REPLACEMENT("_exit", exit_session),
	REPLACEMENT("fork", refuse_fork),
	REPLACEMENT("forkpty", refuse_fork),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef locale_functions[] = {
	REPLACEMENT("setlocale", set_thread_locale),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef subprocess_functions[] = {
	REPLACEMENT("fork_exec", launch_program),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef signal_functions[] = {
	REPLACEMENT("alarm", refuse_timer),
	REPLACEMENT("setitimer", refuse_timer),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef import_functions[] = {
	REPLACEMENT("create_builtin", check_c_module),
	REPLACEMENT("create_dynamic", check_c_module),
	{NULL, NULL, 0, NULL}
};

static bool
replace_functions(const char *module_name, PyMethodDef *functions)
{
	PyObject   *module = PyImport_ImportModule(module_name);
	bool		ok = (module != NULL);

	for (PyMethodDef *def = functions; ok && def->ml_name; def++)
	{
		PyObject   *original = PyObject_GetAttrString(module, def->ml_name);
		PyObject   *replacement = original ? PyCFunction_New(def, original) : NULL;

		/* The main interpreter comes back here if it has failed part way. */
		ok = (replacement != NULL);
		if (ok && !(PyCFunction_Check(original) && PyCFunction_GetFunction(original) == def->ml_meth))
			ok = PyObject_SetAttrString(module, def->ml_name, replacement) == 0;
		Py_XDECREF(replacement);
		Py_XDECREF(original);
	}
	Py_XDECREF(module);
	return ok;
}

/*
 * Python has filled os.environ from the server's environment.  Give it the
 * session's.  Changes get there by way of setenv().
 */
static bool
load_environment(void)
{
	PyObject   *posix = PyImport_ImportModule("posix");
	PyObject   *dict = posix ? PyObject_GetAttrString(posix, "environ") : NULL;
	char	  **variables = dict ? CopySessionEnvironment() : NULL;
	bool		ok = (variables != NULL);

	if (ok)
		PyDict_Clear(dict);
	else if (dict)
		PyErr_NoMemory();

	for (int i = 0; ok && variables[i]; i++)
	{
		const char *equals = strchr(variables[i], '=');
		PyObject   *name;
		PyObject   *value;

		if (equals == NULL)
			continue;
		name = PyBytes_FromStringAndSize(variables[i], equals - variables[i]);
		value = PyBytes_FromString(equals + 1);
		ok = name && value && PyDict_SetDefault(dict, name, value) != NULL;
		Py_XDECREF(name);
		Py_XDECREF(value);
	}
	free(variables);
	Py_XDECREF(dict);
	Py_XDECREF(posix);
	return ok;
}

/*
 * These act on the current interpreter, and return false with an exception set
 * if they fail.
 */
bool
PLy_confine_process_state(void)
{
	/* The main interpreter comes first, and belongs to no session. */
	if (PyInterpreterState_Get() != PyInterpreterState_Main())
	{
		if (!load_environment())
			return false;
	}
	else if (!BindInterpreterImports((void *) Py_IsInitialized, bindings))
	{
		PyErr_SetFromErrno(PyExc_OSError);
		return false;
	}

	/* "os" has copied the functions of "posix" */
	return replace_functions("os", os_functions) &&
		replace_functions("posix", os_functions) &&
		replace_functions("_locale", locale_functions) &&
		replace_functions("_signal", signal_functions) &&
		replace_functions("_posixsubprocess", subprocess_functions);
}

bool
PLy_confine_imports(void)
{
	return replace_functions("_imp", import_functions);
}

/*
 * Apply changed_variables to a session that has just entered the shared
 * interpreter.  Returns false with an exception set if that fails.
 */
bool
PLy_adopt_environment(void)
{
	Py_ssize_t	position = 0;
	PyObject   *key;
	PyObject   *value;
	bool		new_zone = false;

	while (changed_variables && PyDict_Next(changed_variables, &position, &key, &value))
	{
		const char *name = PyBytes_AsString(key);

		if ((value == Py_None ? session_unsetenv(name) :
			 session_setenv(name, PyBytes_AsString(value), true)) != 0)
		{
			PyErr_SetFromErrno(PyExc_OSError);
			return false;
		}
		new_zone |= (strcmp(name, "TZ") == 0);
	}

	if (new_zone)
	{
		PyObject   *module = PyImport_ImportModule("time");

		Py_XDECREF(module ? PyObject_CallMethod(module, "tzset", NULL) : NULL);
		Py_XDECREF(module);
	}
	return !PyErr_Occurred();
}

#endif							/* PLPY_USE_THREADS */
