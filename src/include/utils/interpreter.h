/*-------------------------------------------------------------------------
 *
 * interpreter.h
 *	  Calls between the server and the interpreter of a language.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/interpreter.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef INTERPRETER_H
#define INTERPRETER_H

typedef void (*InterpreterCall) (void *arg);

extern void CallInterpreter(InterpreterCall function, void *arg);
extern bool CallFromInterpreter(InterpreterCall function, void *arg);
extern bool SessionHasEnded(void);
extern bool InterpretersAreIntact(void);

extern void UnwindInterpreters(int code);

#endif							/* INTERPRETER_H */
