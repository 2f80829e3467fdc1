/*-------------------------------------------------------------------------
 *
 * session_process.h
 *	  What a session has in place of the state of a process.
 *
 * 	session_process.c	the state, and how long it lives
 * 	session_environ.c	the environment
 * 	session_children.c	the processes that the session has started
 * 	command_group.c		the process group that they are in
 *
 * None of these functions raises an error or uses a memory context, so any
 * thread may call them.  They exist only with USE_THREADED_SERVER.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/session_process.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_PROCESS_H
#define SESSION_PROCESS_H

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "port/atomics.h"

/* LC_COLLATE, LC_CTYPE and LC_MESSAGES */
#define NUM_EXPORTED_LOCALES	3

typedef struct SessionProcess
{
	pg_atomic_uint32 num_threads;	/* that have this as MySessionProcess */

	/* Protects the rest.  Take it before the lock on the list of children. */
	pthread_mutex_t lock;

	/* session_environ.c */
	char	  **variables;		/* like environ, and all malloc'd */
	char	   *exported_locales[NUM_EXPORTED_LOCALES];

	/* session_children.c */
	int			num_launches;	/* that have begun and not ended */

	/* command_group.c; signal handlers read the first two without the lock */
	pg_atomic_uint32 group_id;	/* 0 if there is no group */
	struct CommandGroup *volatile group;
	pid_t		anchor;
} SessionProcess;

/* The starting of one child process; lives on the caller's stack */
typedef struct ChildLaunch
{
	pid_t		group_id;		/* the process group that the child must join */
	char	  **envp;			/* the session's environment */
	struct SessionChild *child; /* private */
} ChildLaunch;

/* in session_process.c */
extern PGDLLIMPORT session_local SessionProcess *MySessionProcess;

extern bool ThreadHasSession(void);
extern SessionProcess *LockSessionProcess(void);
extern void UnlockSessionProcess(void);
extern void ReleaseSessionProcess(void);

/* in session_environ.c */
extern char *session_getenv(const char *name);
extern int	session_setenv(const char *name, const char *value, int overwrite);
extern int	session_unsetenv(const char *name);
extern int	session_clearenv(void);
extern char **CopySessionEnvironment(void);

extern bool UpdateSessionEnvironment(SessionProcess *process);
extern void FreeSessionEnvironment(SessionProcess *process);

/* in session_children.c */
extern bool BeginChildLaunch(ChildLaunch *launch);
extern void EndChildLaunch(ChildLaunch *launch, pid_t pid);
extern pid_t session_wait4(pid_t pid, int *status, int options, struct rusage *usage);
extern pid_t session_waitpid(pid_t pid, int *status, int options);
extern int	session_waitid(idtype_t type, id_t id, siginfo_t * info, int options);

extern void OrphanSessionChildren(SessionProcess *process);

/* in command_group.c */
extern bool EnsureCommandGroup(SessionProcess *process);
extern void CountAwaitedCommands(int change);
extern void DropCommandGroup(SessionProcess *process, bool only_if_empty);

#endif							/* USE_THREADED_SERVER */

#endif							/* SESSION_PROCESS_H */
