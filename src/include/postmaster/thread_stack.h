/*-------------------------------------------------------------------------
 *
 * thread_stack.h
 *	  Stacks for child threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/thread_stack.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef THREAD_STACK_H
#define THREAD_STACK_H

/* Larger than any stack frame, so that an overflow cannot skip over it */
#define STACK_GUARD_SIZE	((size_t) 1024 * 1024)

extern char *GetThreadStack(size_t size, bool reuse);
extern void FreeThreadStack(char *stack, size_t size);
extern void ReleaseRetiredStacks(void);
extern void RetireThreadStack(char *stack, size_t size, void *first_frame);

#endif							/* THREAD_STACK_H */
