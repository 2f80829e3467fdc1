/*-------------------------------------------------------------------------
 *
 * pltcl_environ.c
 *	  Tying Tcl's array "env" to the session's environment.
 *
 * Tcl itself ties the array to "environ", which it changes without going through
 * libc, while other threads may be reading it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/tcl/pltcl_environ.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pltcl_thread.h"
#include "postmaster/session_process.h"

#ifdef USE_THREADED_SERVER

#define ARRAY_NAME		"::env"

/*
 * Make an element match the variable of that name.
 */
static void
read_variable(Tcl_Interp *interp, const char *name)
{
	Tcl_DString external;
	const char *value = session_getenv(Tcl_UtfToExternalDString(NULL, name, -1, &external));

	Tcl_DStringFree(&external);
	if (value == NULL)
		Tcl_UnsetVar2(interp, ARRAY_NAME, name, 0);
	else
	{
		Tcl_DString internal;

		Tcl_SetVar2(interp, ARRAY_NAME, name,
					Tcl_ExternalToUtfDString(NULL, value, -1, &internal), 0);
		Tcl_DStringFree(&internal);
	}
}

/*
 * Set a variable, or unset it if "value" is NULL.  Returns false if out of memory.
 */
static bool
write_variable(const char *name, const char *value)
{
	Tcl_DString external_name;
	Tcl_DString external_value;
	bool		ok;

	name = Tcl_UtfToExternalDString(NULL, name, -1, &external_name);
	Tcl_UtfToExternalDString(NULL, value ? value : "", -1, &external_value);

	/* Tcl does not complain of a name that the environment cannot have. */
	ok = (value ? session_setenv(name, Tcl_DStringValue(&external_value), true) :
		  session_unsetenv(name)) == 0 || errno == EINVAL;

	/* Tcl calls tzset() only if TZ differs from what any session last had. */
	if (strcmp(name, "TZ") == 0)
		session_tzset();

	Tcl_DStringFree(&external_name);
	Tcl_DStringFree(&external_value);
	return ok;
}

/*
 * Make the array match the environment, which other interpreters of the session
 * may have changed.  Its trace must be absent or running.  Returns false if out
 * of memory.
 */
static bool
read_all_variables(Tcl_Interp *interp)
{
	char	  **variables = CopySessionEnvironment();

	if (variables == NULL)
		return false;

	/* Emptying the array first would end any search of it. */
	if (Tcl_EvalEx(interp, "::array names " ARRAY_NAME, -1, 0) == TCL_OK)
	{
		Tcl_Obj    *names = Tcl_GetObjResult(interp);
		Tcl_Obj    *name;

		Tcl_IncrRefCount(names);
		for (int i = 0; Tcl_ListObjIndex(NULL, names, i, &name) == TCL_OK && name; i++)
			read_variable(interp, Tcl_GetString(name));
		Tcl_DecrRefCount(names);
	}

	for (char **variable = variables; *variable; variable++)
	{
		Tcl_DString name;

		(*variable)[strcspn(*variable, "=")] = '\0';
		read_variable(interp, Tcl_ExternalToUtfDString(NULL, *variable, -1, &name));
		Tcl_DStringFree(&name);
	}
	free(variables);
	Tcl_ResetResult(interp);
	return true;
}

/*
 * As with Tcl's own trace, removing the whole array leaves the environment alone.
 */
static char *
trace_array(ClientData unused, Tcl_Interp *interp,
			const char *array, const char *name, int flags)
{
	bool		ok = true;

	if (flags & TCL_TRACE_ARRAY)
		ok = read_all_variables(interp);
	else if (name == NULL)
		return NULL;
	else if (flags & TCL_TRACE_READS)
		read_variable(interp, name);
	else if (flags & TCL_TRACE_WRITES)
		ok = write_variable(name, Tcl_GetVar2(interp, ARRAY_NAME, name, 0));
	else
		ok = write_variable(name, NULL);

	return ok ? NULL : "out of memory";
}

/*
 * Replace the array of a new interpreter that is not safe.  Returns false, with
 * the reason in its result, if that fails.
 */
bool
pltcl_tie_environment(Tcl_Interp *interp)
{
	Tcl_UnsetVar2(interp, ARRAY_NAME, NULL, 0);
	if (!read_all_variables(interp))
	{
		Tcl_SetObjResult(interp, Tcl_NewStringObj("out of memory", -1));
		return false;
	}
	return Tcl_TraceVar2(interp, ARRAY_NAME, NULL,
						 TCL_TRACE_ARRAY | TCL_TRACE_READS | TCL_TRACE_WRITES | TCL_TRACE_UNSETS,
						 trace_array, NULL) == TCL_OK;
}

#else

bool
pltcl_tie_environment(Tcl_Interp *interp)
{
	return true;
}

#endif							/* USE_THREADED_SERVER */
