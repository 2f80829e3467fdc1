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
#include "utils/thread_libc.h"

#ifdef PLPY_USE_THREADS

#include <langinfo.h>
#include <spawn.h>
#include <sys/wait.h>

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
 * Another thread may be reading the environment.  os.environ has its own copy.
 */
static PyObject *
keep_environment(PyObject *original, PyObject *args, PyObject *kw)
{
	if (getpid() != ThreadedServerPid)
		return PyObject_Call(original, args, kw);
	Py_RETURN_NONE;
}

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

	if (category == LC_ALL && (name == NULL || name[0] == '\0' || set_all_categories(name)))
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
 * While system() runs, the whole process ignores SIGINT and SIGQUIT, so no
 * query could be canceled.
 */
static PyObject *
run_shell(PyObject *original, PyObject *args, PyObject *kw)
{
	char	   *keywords[] = {"command", NULL};
	char	   *argv[] = {"sh", "-c", NULL, NULL};
	PyObject   *command;
	PyThreadState *tstate;
	pid_t		pid;
	int			status = -1;

	if (!PyArg_ParseTupleAndKeywords(args, kw, "O&:system", keywords,
									 PyUnicode_FSConverter, &command))
		return NULL;
	argv[2] = PyBytes_AsString(command);

	tstate = PyEval_SaveThread();
	if (posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ) == 0)
	{
		while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
			continue;
	}
	PyEval_RestoreThread(tstate);

	Py_DECREF(command);
	return PyLong_FromLong(status);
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
 * The same goes for subprocess's preexec_fn, whose position varies.
 */
static PyObject *
refuse_preexec(PyObject *original, PyObject *args, PyObject *kw)
{
	for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++)
	{
		if (PyCallable_Check(PyTuple_GetItem(args, i)))
			return refuse_fork(original, args, kw);
	}
	return PyObject_Call(original, args, kw);
}

#define REPLACEMENT(name, function) \
	{name, (PyCFunction) (pg_funcptr_t) (function), METH_VARARGS | METH_KEYWORDS, NULL}

static static_singleton PyMethodDef os_functions[] = {
	REPLACEMENT("putenv", keep_environment),
	REPLACEMENT("unsetenv", keep_environment),
	REPLACEMENT("chdir", unshare_directory),
	REPLACEMENT("chroot", unshare_directory),
	REPLACEMENT("fchdir", unshare_directory),
	REPLACEMENT("umask", unshare_directory),
	REPLACEMENT("system", run_shell),
	REPLACEMENT("fork", refuse_fork),
	REPLACEMENT("forkpty", refuse_fork),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef locale_functions[] = {
	REPLACEMENT("setlocale", set_thread_locale),
	{NULL, NULL, 0, NULL}
};

static static_singleton PyMethodDef subprocess_functions[] = {
	REPLACEMENT("fork_exec", refuse_preexec),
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

		ok = replacement && PyObject_SetAttrString(module, def->ml_name, replacement) == 0;
		Py_XDECREF(replacement);
		Py_XDECREF(original);
	}
	Py_XDECREF(module);
	return ok;
}

/*
 * These act on the current interpreter, and return false with an exception set
 * if they fail.
 */
bool
PLy_confine_process_state(void)
{
	/* "os" has copied the functions of "posix" */
	return replace_functions("os", os_functions) &&
		replace_functions("posix", os_functions) &&
		replace_functions("_locale", locale_functions) &&
		replace_functions("_posixsubprocess", subprocess_functions);
}

bool
PLy_confine_imports(void)
{
	return replace_functions("_imp", import_functions);
}

#endif							/* PLPY_USE_THREADS */
