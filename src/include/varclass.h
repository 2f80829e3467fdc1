/*-------------------------------------------------------------------------
 *
 * varclass.h
 *	  Classes of variables with static storage duration.
 *
 * When the postmaster's children are threads, each writable global or static
 * variable either exists once per thread or is shared by all of them.  Its
 * class says which, and is written after any storage class:
 *
 *		static session_local int nesting_level = 0;
 *		extern PGDLLIMPORT static_singleton PROC_HDR *ProcGlobal;
 *
 * src/tools/varclass can add the classes to a source tree, and checks that
 * no variable lacks one.
 *
 * Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/varclass.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef VARCLASS_H
#define VARCLASS_H

/* IWYU pragma: private, include "c.h" */

/*
 * Can the server run its children as threads on this platform?  Since 2.34,
 * glibc needs no flags for threads, and can close descriptors when spawning.
 */
#if defined(__linux__) && defined(__GLIBC__) && \
	(__GLIBC__ > 2 || __GLIBC_MINOR__ >= 34) && \
	!defined(EXEC_BACKEND) && !defined(FRONTEND)
#define USE_THREADED_SERVER 1
#endif

/*
 * session_local: one per thread, as fork() gives one per process.  Unlike a
 * forked process, a new thread starts with the variable's initializer, not
 * with the postmaster's value.  The variable's address is not a constant, so
 * it cannot appear in a static initializer.
 *
 * core_variable follows session_local in the server's own header files.  It
 * tells a loadable module that the variable lives in the executable, at a
 * fixed offset from the thread pointer, which saves a function call on each
 * access.  A module must not use it for its own variables: glibc has only a
 * small reserve of such storage for libraries that are loaded at run time.
 *
 * We use __thread because it means the same in C and C++, whereas C++'s
 * thread_local checks for a constructor on each access.
 */
#ifndef USE_THREADED_SERVER
#define session_local
#define core_variable
#elif !defined(__PIC__) || defined(__PIE__)
#define session_local __thread __attribute__((tls_model("local-exec")))
#define core_variable
#else
#define session_local __thread
#define core_variable __attribute__((tls_model("initial-exec")))
#endif

/*
 * The shared classes only record why sharing is safe.
 *
 * pg_global: written while threads run, under a lock or other protection that
 * a comment should name.
 *
 * static_singleton: never written, or set before any thread that reads it is
 * started.  Pointers into shared memory are of this class.
 *
 * postmaster_guc: the value of a built-in PGC_POSTMASTER parameter, or
 * something that its assign hook derives.
 */
#define pg_global
#define static_singleton
#define postmaster_guc

/*
 * Does every variable have its class?  Threads must not run unless it does.
 * src/tools/varclass/annotate.pl makes this true.
 */
#define VARIABLES_ANNOTATED false

#endif							/* VARCLASS_H */
