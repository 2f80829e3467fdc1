/*-------------------------------------------------------------------------
 *
 * plpy_intern.c
 *	  Sharing interned strings among interpreters, where Python does not.
 *
 * Python "interns" every identifier: it keeps one copy, in a dictionary.  Since
 * 3.12 it never frees these strings, and before 3.12.8 and 3.13.1 it also gives
 * each interpreter a dictionary of its own.  Each session would leave behind a
 * copy of every name in the modules that it had imported.
 *
 * We cannot free them, since Python's static variables point to some.  Instead
 * we have each subinterpreter use the dictionary of the main one, as later
 * releases do by themselves.  That is safe because they have one GIL and one
 * heap.
 *
 * Python has no interface for this, so we set a field of its internal struct.
 * That must happen before the new interpreter's first string, when the only code
 * of ours that Python calls is an allocator.  And it must be undone before Python
 * empties the dictionary, but after the last string.  The destructor of an object
 * in the interpreter's own dictionary runs between those two.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plpython/plpy_intern.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#define PLPY_NEED_FULL_API

#include "plpy_internal_system.h"
#include "plpy_thread.h"

#ifdef PLPY_USE_THREADS
#ifdef PLPY_SHARE_STRINGS

/* Set before Python is initialized */
static static_singleton PyMemAllocatorEx object_allocator;

/* How many threads are "waiting", which is slower to read.  Under the GIL. */
static pg_global volatile int waiters;

/* Is this thread making an interpreter that has no dictionary yet? */
static session_local bool waiting;

/* The dictionary that Python made for that interpreter, if we displaced it */
static session_local PyObject *displaced;

static void
stop_waiting(void)
{
	if (waiting)
		waiters--;
	waiting = false;
}

static void *
watch_malloc(void *context, size_t size)
{
	if (unlikely(waiters > 0) && waiting)
	{
		PyInterpreterState *interp = PyInterpreterState_Get();
		PyInterpreterState *main_interp = PyInterpreterState_Main();
		PyObject  **strings = &interp->cached_objects.interned_strings;

		if (interp != main_interp && *strings != NULL)
		{
			displaced = *strings;
			*strings = main_interp->cached_objects.interned_strings;
			stop_waiting();
		}
	}
	return object_allocator.malloc(context, size);
}

static void
restore_dictionary(PyObject *capsule)
{
	PyInterpreterState *interp = PyCapsule_GetPointer(capsule, NULL);

#if PY_VERSION_HEX >= 0x030C0700

	/*
	 * These releases do free some strings, and then expect to find them in
	 * the dictionary.  We cannot tell which ones this interpreter has yet to
	 * drop.
	 */
	Py_ssize_t	position = 0;
	PyObject   *string;

	while (PyDict_Next(interp->cached_objects.interned_strings, &position, &string, NULL))
	{
		if (PyUnicode_CHECK_INTERNED(string) == SSTATE_INTERNED_MORTAL)
			_PyUnicode_InternImmortal(interp, &string);
	}
#endif

	Assert(displaced != NULL);
	interp->cached_objects.interned_strings = displaced;
	displaced = NULL;
}

/*
 * Call this once, between preinitializing and initializing Python.
 */
void
PLy_prepare_sharing_strings(void)
{
	PyMemAllocatorEx watcher;

	/* Another release may lay the struct out differently. */
	if (Py_Version != PY_VERSION_HEX)
		return;

	PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &object_allocator);
	watcher = object_allocator;
	watcher.malloc = watch_malloc;
	PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &watcher);
}

/*
 * Call these two around the making of a subinterpreter, with the GIL and a
 * reserve.  "tstate" is the result, which may be NULL.  The same thread must
 * end the interpreter, before it makes another.
 */
void
PLy_begin_sharing_strings(void)
{
	Assert(!waiting);
	displaced = NULL;
	waiting = true;
	waiters++;
}

void
PLy_finish_sharing_strings(PyThreadState *tstate)
{
	PyObject   *capsule;
	PyObject   *dict;

	stop_waiting();
	if (tstate == NULL || displaced == NULL)
		return;

	/* If this fails after all, the dictionary is restored at once. */
	capsule = PyCapsule_New(tstate->interp, NULL, restore_dictionary);
	if (capsule == NULL)
		tstate->interp->cached_objects.interned_strings = displaced;
	else if ((dict = PyInterpreterState_GetDict(tstate->interp)) != NULL)
		PyDict_SetItemString(dict, "plpython.strings", capsule);
	Py_XDECREF(capsule);
	PyErr_Clear();
}

#else							/* other releases need none of this */

void
PLy_prepare_sharing_strings(void)
{
}

void
PLy_begin_sharing_strings(void)
{
}

void
PLy_finish_sharing_strings(PyThreadState *tstate)
{
}

#endif
#endif							/* PLPY_USE_THREADS */
