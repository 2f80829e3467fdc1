/*-------------------------------------------------------------------------
 *
 * shell_command.h
 *	  Running shell commands from a backend that may be a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/shell_command.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SHELL_COMMAND_H
#define SHELL_COMMAND_H

#include <signal.h>

extern int	pg_system(const char *command, const volatile sig_atomic_t *abandon);
extern FILE *pg_popen(const char *command, const char *mode);
extern int	pg_pclose(FILE *stream);
extern bool IsCommandStream(FILE *stream);
extern int	FlushCommandStreams(void);
extern void ReleaseShellCommands(void);

extern void *StartHelperCommand(const char *command, int sock);
extern void EndHelperCommand(void *helper);

/* in command_group.c */
extern void InitShellCommands(void);
extern void SignalMyShellCommands(int signo);
extern void KillOrphanedShellCommands(void);

/* in session_children.c */
extern int	ReapOrphanedCommands(int timeout);

#endif							/* SHELL_COMMAND_H */
