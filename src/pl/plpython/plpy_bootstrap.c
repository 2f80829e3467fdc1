/*-------------------------------------------------------------------------
 *
 * plpy_bootstrap.c
 *	  Starting an interpreter in such a way that a failure is only an error.
 *
 * Python does not recover from a failure to make an interpreter.  Before 3.12 it
 * ends the process for any such failure in a subinterpreter, and later versions
 * still do for some.  A main interpreter is left half made.
 *
 * So we leave Python nothing to fail at.  plpy_reserve.c provides the memory.
 * The rest of the risk is in the modules that Python imports as it starts, which
 * need files and descriptors, and can run the administrator's code.  For those
 * it gets stand-ins, which are just good enough to finish.  We import the real
 * ones afterwards, into a whole interpreter, where a failure is an exception and
 * the interpreter can be ended or the import tried again.
 *
 * The first such module is "encodings".  We register a built-in module of that
 * name, which takes precedence, and so get control in the new interpreter.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_bootstrap.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#define PLPY_NEED_FULL_API

#include "plpy_internal_system.h"
#include "plpy_thread.h"

#ifdef PLPY_USE_THREADS

/*
 * The body of "encodings" while an interpreter starts.  Python asks for the
 * codec's name, and makes the standard streams with it, but converts nothing.
 */
static const char stand_in_source[] =
"import sys, _codecs, _io\n"
"class Codec(tuple):\n"
"    name = 'utf-8'\n"
"    def ignore(self, argument): return self\n"
"    incrementaldecoder = incrementalencoder = setstate = ignore\n"
"def search(name): return Codec([None] * 4)\n"
"def withdraw():\n"
"    _codecs.unregister(search)\n"
"    for name in 'encodings', 'io', 'site', 'warnings': del sys.modules[name]\n"
"_codecs.register(search)\n"
"sys.modules['io'] = _io\n"
"sys.modules['site'] = sys.modules['warnings'] = sys.modules[__name__]\n";

/* Its body at any other time, which puts the real module in its place */
static const char forward_source[] =
"import sys, _frozen_importlib, _frozen_importlib_external\n"
"spec = _frozen_importlib_external.PathFinder.find_spec(__name__)\n"
"if spec is None: raise ModuleNotFoundError(f'No module named {__name__!r}')\n"
"module = sys.modules[__name__] = _frozen_importlib.module_from_spec(spec)\n"
"spec.loader.exec_module(module)\n";

static const char library_source[] =
"import sys\n"
"import encodings.utf_8, io\n"
"for stream in sys.stdin, sys.stdout, sys.stderr:\n"
"    if stream: stream.reconfigure(encoding='utf-8', errors=stream.errors)\n";

static const char site_source[] =
"import sys\n"
"if sys.warnoptions: import warnings\n"
"import site\n";

/* Is this thread inside Python's code for making an interpreter? */
static session_local bool starting;

/*
 * Run statements in the given namespace, or in a new one if that is NULL.
 * Returns false with an exception set if they fail.
 */
static bool
run_source(const char *source, PyObject *globals)
{
	PyObject   *names = globals ? Py_NewRef(globals) : PyDict_New();
	PyObject   *code = NULL;
	PyObject   *result = NULL;
	bool		ok;

	if (names && PyDict_SetItemString(names, "__builtins__", PyEval_GetBuiltins()) == 0)
		code = Py_CompileString(source, "<plpython>", Py_file_input);
	if (code)
		result = PLy_eval(code, names, names);
	ok = (result != NULL);

	Py_XDECREF(result);
	Py_XDECREF(code);
	Py_XDECREF(names);
	return ok;
}

static int
exec_encodings(PyObject *module)
{
	return run_source(starting ? stand_in_source : forward_source,
					  PyModule_GetDict(module)) ? 0 : -1;
}

static PyObject *
init_encodings(void)
{
	static static_singleton PyModuleDef_Slot slots[] = {
		{Py_mod_exec, exec_encodings},
#if PY_VERSION_HEX >= 0x030C0000
		/* Python code can make interpreters too, and of any kind. */
		{Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
		{0, NULL}
	};

	/* Python writes to this when the main interpreter first imports it. */
	static static_singleton PyModuleDef def = {
		PyModuleDef_HEAD_INIT,
		.m_name = "encodings",
		.m_slots = slots
	};

	return PyModuleDef_Init(&def);
}

/*
 * Remove the stand-ins from the current interpreter, which has just started.
 * This needs nothing but memory, for which the caller has a reserve.
 */
static void
withdraw_stand_ins(void)
{
	PyObject   *module = PyImport_ImportModule("encodings");

	Py_XDECREF(module ? PyObject_CallMethod(module, "withdraw", NULL) : NULL);
	Py_XDECREF(module);
	Assert(!PyErr_Occurred());
}

/*
 * Raise an error if Python could not make its standard streams, for which
 * there can be no stand-ins.
 */
void
PLy_check_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
	{
		struct stat st;

		if (fstat(fd, &st) == 0 && S_ISDIR(st.st_mode))
			ereport(ERROR,
					errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
					errmsg("could not initialize Python: %s",
						   _("a standard stream of the server is a directory")));
	}

#if PY_VERSION_HEX < 0x030B0000
	{
		/* 3.10 takes a stream for closed, for good, if it cannot dup() it. */
		int			copy = dup(STDERR_FILENO);

		if (copy >= 0)
			close(copy);
		else if (errno != EBADF)
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_RESOURCES),
					errmsg("could not initialize Python: %m"));
	}
#endif
}

/*
 * Python's fopen().  A subinterpreter looks for files such as pyvenv.cfg once
 * more, and gives up if it cannot tell whether they exist.  It can do without
 * them, since it has a copy of the main interpreter's paths.
 */
FILE *
PLy_fopen(const char *path, const char *mode)
{
	FILE	   *file = fopen(path, mode);

	if (file == NULL && starting && PyInterpreterState_Get() != PyInterpreterState_Main())
		errno = ENOENT;
	return file;
}

/*
 * Register our "encodings".  Call this once, before Python is initialized.
 * Returns false if out of memory.
 */
bool
PLy_register_stand_ins(void)
{
	return PyImport_AppendInittab("encodings", init_encodings) == 0;
}

/*
 * Make the main interpreter, without its library.  The caller must be using a
 * reserve.  On success this thread has the GIL.
 *
 * This can still fail, since Python reads files such as pyvenv.cfg to work out
 * its paths, and some builds read /dev/urandom.  But that comes before anything
 * that it could not do twice, so the same thread may try again.
 */
PyStatus
PLy_make_main_interpreter(const PyConfig *config)
{
	static session_local bool secret_is_missing = false;
	PyStatus	status;

	/* Python tries only once to get the key of its hashes, and leaves zeros. */
	if (secret_is_missing && !pg_strong_random(&_Py_HashSecret, sizeof(_Py_HashSecret)))
		return PyStatus_Error("could not generate random values");

	starting = true;
	status = Py_InitializeFromConfig(config);
	starting = false;

	secret_is_missing = status.func && strcmp(status.func, "_Py_HashRandomization_Init") == 0;
	if (!PyStatus_Exception(status))
		withdraw_stand_ins();
	return status;
}

/*
 * Make a subinterpreter, without its library, and switch to it.  The caller
 * must have the GIL, and be using a reserve.  We know of no reason for this to
 * fail, but if Python reports one, it returns NULL without switching.
 */
PyThreadState *
PLy_make_subinterpreter(void)
{
	PyThreadState *tstate = NULL;
	PyThreadState *outer;

#if PY_VERSION_HEX >= 0x030C0000
	/* The kind that Py_NewInterpreter() makes, which exits if it cannot */
	const PyInterpreterConfig config = {
		.use_main_obmalloc = 1,
		.allow_fork = 1,
		.allow_exec = 1,
		.allow_threads = 1,
		.allow_daemon_threads = 1,
		.check_multi_interp_extensions = 0,
		.gil = PyInterpreterConfig_SHARED_GIL
	};
#endif

	starting = true;
	PLy_begin_sharing_strings();

	/*
	 * With a thread state, the audit hooks that sessions have added to the
	 * shared interpreter could refuse, which 3.14 does not survive.
	 */
	outer = PyThreadState_Swap(NULL);
#if PY_VERSION_HEX >= 0x030C0000
	(void) Py_NewInterpreterFromConfig(&tstate, &config);
#else
	tstate = Py_NewInterpreter();
#endif
	if (tstate == NULL)
		PyThreadState_Swap(outer);

	PLy_finish_sharing_strings(tstate);
	starting = false;

	if (tstate)
		withdraw_stand_ins();
	return tstate;
}

/*
 * These two complete the current interpreter, in this order.  They return false
 * with an exception set if they fail, and can then be called again.  The second
 * runs the administrator's code, such as sitecustomize.
 */
bool
PLy_import_library(void)
{
	return run_source(library_source, NULL);
}

bool
PLy_import_site(void)
{
	return run_source(site_source, NULL);
}

/*
 * Clear the current exception, and describe it in ASCII, which is valid in any
 * database.  The buffer has PLY_FAILURE_SIZE bytes.
 */
void
PLy_describe_failure(char *buffer)
{
	PyObject   *type;
	PyObject   *value;
	PyObject   *traceback;
	PyObject   *text;
	PyObject   *bytes;

	Assert(PyErr_Occurred());
	PyErr_Fetch(&type, &value, &traceback);
	PyErr_NormalizeException(&type, &value, &traceback);
	text = PyObject_Str(value);
	bytes = text ? PyUnicode_AsEncodedString(text, "ascii", "backslashreplace") : NULL;

	PyErr_Clear();

	snprintf(buffer, PLY_FAILURE_SIZE, "%s%s%s", PyExceptionClass_Name(type),
			 bytes && PyBytes_Size(bytes) > 0 ? ": " : "",
			 bytes ? PyBytes_AsString(bytes) : "");

	/* The name of a class need not be ASCII either. */
	for (char *c = buffer; *c; c++)
	{
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	}

	Py_XDECREF(bytes);
	Py_XDECREF(text);
	Py_XDECREF(traceback);
	Py_XDECREF(value);
	Py_XDECREF(type);
}

#endif							/* PLPY_USE_THREADS */
