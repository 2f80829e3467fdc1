/*-------------------------------------------------------------------------
 *
 * interpreter_imports.h
 *	  Binding the C library's functions to a session, for an interpreter.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/interpreter_imports.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef INTERPRETER_IMPORTS_H
#define INTERPRETER_IMPORTS_H

/* A function to call in place of an imported one.  A null name ends a list. */
typedef struct ImportBinding
{
	const char *name;
	void	   *function;
} ImportBinding;

extern bool BindInterpreterImports(const void *address, const ImportBinding *extra);
extern void *OpenInterpreterModule(const char *path, int flags, const ImportBinding *extra);

#endif							/* INTERPRETER_IMPORTS_H */
