/*-------------------------------------------------------------------------
 *
 * sanitizer.h
 *	  What GCC's sanitizers must be told about a threaded server.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/sanitizer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SANITIZER_H
#define SANITIZER_H

/*
 * Exempt shared memory from ThreadSanitizer, which cannot see the assembly
 * code that our locks are made of.  Teaching it would do harm: backends take
 * those locks so often that they would seem to order all other accesses, and
 * hide a variable that is shared by mistake.
 */
#ifdef __SANITIZE_THREAD__
extern void AnnotateBenignRaceSized(const char *file, int line,
									const volatile void *start, size_t size,
									const char *description);

#define SanitizerIgnoreRaces(start, size) \
	AnnotateBenignRaceSized(__FILE__, __LINE__, start, size, "shared memory")
#else
#define SanitizerIgnoreRaces(start, size) ((void) 0)
#endif

/*
 * Tell ThreadSanitizer, which does not see barriers, that what we do next comes
 * after all that others did before their last exchange of this atomic variable.
 */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>

#define SanitizerAcquire(variable) __tsan_acquire(variable)
#else
#define SanitizerAcquire(variable) ((void) 0)
#endif

/* Report leaked memory, which LeakSanitizer would not do at _exit(). */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

#define SanitizerCheckLeaks() __lsan_do_leak_check()
#else
#define SanitizerCheckLeaks() ((void) 0)
#endif

#endif							/* SANITIZER_H */
