/*-------------------------------------------------------------------------
 *
 * plpy_thread.h
 *	  What PL/Python needs when backends are threads.
 *
 * 	plpy_session.c		making and freeing a session's interpreter
 * 	plpy_confine.c		keeping it from what other sessions rely on
 * 	plpy_gil.c			sharing the global interpreter lock
 * 	plpy_call.c			calls between Python and the server
 * 	plpy_runtime.c		starting the main interpreter
 * 	plpy_bootstrap.c	making a failure to start no more than an error
 * 	plpy_reserve.c		memory for the steps that must not lack it
 * 	plpy_intern.c		sharing interned strings, where Python does not
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_thread.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLPY_THREAD_H
#define PLPY_THREAD_H

#include "fmgr.h"
#include "plpython.h"

/* Older versions lack the means to start and confine an interpreter. */
#if defined(USE_THREADED_SERVER) && PY_VERSION_HEX >= 0x030A0000
#define PLPY_USE_THREADS 1
#endif

/* plpy_session.c */
extern session_local bool PLy_shared_interpreter;

extern void PLy_start_session(void);
extern void PLy_install_plpy(void);
extern bool PLy_session_is_shared(void);
extern PGDLLEXPORT void PLy_release_at_exit(PyObject *ob);
extern void PLy_cancel_release(PyObject *ob);

#ifdef PLPY_USE_THREADS

/* plpy_runtime.c */
extern void PLy_start_runtime(void);
extern void PLy_spare_socket_module(void);

/* plpy_bootstrap.c */
#define PLY_FAILURE_SIZE	512

extern void PLy_check_streams(void);
extern FILE *PLy_fopen(const char *path, const char *mode);
extern bool PLy_register_stand_ins(void);
#ifdef PLPY_NEED_FULL_API
extern PyStatus PLy_make_main_interpreter(const PyConfig *config);
#endif
extern PyThreadState *PLy_make_subinterpreter(void);
extern bool PLy_import_library(void);
extern bool PLy_import_site(void);
extern void PLy_describe_failure(char *buffer);

/* plpy_reserve.c */
typedef struct PLyReserve PLyReserve;

extern void PLy_install_allocators(void);
extern PLyReserve *PLy_make_reserve(void);
extern void PLy_use_reserve(PLyReserve *reserve);
extern void PLy_drop_reserve(PLyReserve *reserve);

/* plpy_intern.c */
extern void PLy_prepare_sharing_strings(void);
extern void PLy_begin_sharing_strings(void);
extern void PLy_finish_sharing_strings(PyThreadState *tstate);

#endif							/* PLPY_USE_THREADS */

/* plpy_confine.c */
extern bool PLy_confine_process_state(void);
extern bool PLy_confine_imports(void);
extern bool PLy_adopt_environment(void);

/* plpy_gil.c */
extern bool PLy_lacks_gil(void);
extern void PLy_acquire_gil(void);
extern void PLy_acquire_gil_after_error(void);
extern void PLy_release_gil(void);
extern Datum PLy_call_with_gil(PGFunction handler, FunctionCallInfo fcinfo);

#ifdef PLPY_USE_THREADS
extern int	PLy_start_helper(void *(*function) (void *), void *arg, pthread_t *thread);
extern int	PLy_attach_gil(bool interp_is_private, PLyReserve *reserve);
extern void PLy_detach_gil(void);
#endif

/* Run a statement that uses no Python object, and may take long. */
#define PLy_WITHOUT_GIL(statement) \
	do { \
		PLy_release_gil(); \
		PG_TRY(_gil); \
		{ \
			statement; \
		} \
		PG_CATCH(_gil); \
		{ \
			PLy_acquire_gil_after_error(); \
			PG_RE_THROW(); \
		} \
		PG_END_TRY(_gil); \
		PLy_acquire_gil(); \
	} while (0)

/* plpy_call.c */
extern PyObject *PLy_eval(PyObject *code, PyObject *globals, PyObject *args);
extern PyObject *PLy_iter_next(PyObject *iter);
extern PyObject *PLy_call_server(PyCFunction function, PyObject *self, PyObject *args);
extern PyObject *PLy_call_server_kw(PyCFunctionWithKeywords function,
									PyObject *self, PyObject *args, PyObject *kw);
extern PyObject *PLy_call_server_method(PyCFunction method, PyTypeObject *type,
										PyObject *self, PyObject *args);
extern bool PLy_is_ours(PyObject *ob, PyTypeObject *type);
extern bool PLy_watch_collector(void);

/* Define NAME_entry(), through which Python must call a function of ours. */
#define PLy_FUNCTION_ENTRY(name) \
static PyObject * \
name##_entry(PyObject *self, PyObject *args) \
{ \
	return PLy_call_server(name, self, args); \
} \
extern int no_such_variable

#define PLy_KEYWORD_ENTRY(name) \
static PyObject * \
name##_entry(PyObject *self, PyObject *args, PyObject *kw) \
{ \
	return PLy_call_server_kw(name, self, args, kw); \
} \
extern int no_such_variable

#define PLy_METHOD_ENTRY(name, type) \
static PyObject * \
name##_entry(PyObject *self, PyObject *args) \
{ \
	return PLy_call_server_method(name, type, self, args); \
} \
extern int no_such_variable

#endif							/* PLPY_THREAD_H */
