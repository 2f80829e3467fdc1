/*-------------------------------------------------------------------------
 *
 * session_process.h
 *	  What a session has in place of the state of a process.
 *
 * 	session_process.c	the state, and how long it lives
 * 	session_environ.c	the environment
 * 	session_children.c	the processes that the session has started
 * 	session_spawn.c		libc's ways to start them
 * 	command_group.c		the process group that they are in
 * 	session_tz.c		the time zone, in src/timezone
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
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <wchar.h>

#include "port/atomics.h"

/* LC_COLLATE, LC_CTYPE and LC_MESSAGES */
#define NUM_EXPORTED_LOCALES	3

typedef struct SessionProcess
{
	pg_atomic_uint32 num_threads;	/* that have this as MySessionProcess */

	/* Protects the rest.  Take it before the lock on the list of children. */
	pthread_mutex_t lock;

	/* session_process.c */
	bool		has_ended;		/* has the session's own thread? */
	pthread_t	own_thread;		/* this and its ID are valid until then */
	pid_t		own_pid;
	bool		has_alarm;
	timer_t		alarm;

	/* session_environ.c */
	char	  **variables;		/* like environ, and all malloc'd */
	char	   *exported_locales[NUM_EXPORTED_LOCALES];

	/* session_children.c */
	int			num_launches;	/* that have begun and not ended */

	/* command_group.c; signal handlers read the first two without the lock */
	pg_atomic_uint32 group_id;	/* 0 if there is no group */
	struct CommandGroup *volatile group;
	pid_t		anchor;

	/* session_tz.c */
	struct SessionZone *zones;	/* all that have been loaded */
	struct SessionZone *zone;	/* the one in force, or NULL for the server's */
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
extern int	session_pthread_create(pthread_t *thread, const pthread_attr_t * attr,
								   void *(*function) (void *), void *arg);
extern void SignalSessionThread(int signo, const union sigval *value);
extern int	SetSessionAlarm(int signo, const struct itimerspec *value,
							struct itimerspec *previous);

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

/* in session_spawn.c */
extern void EnterLaunchedChild(const ChildLaunch *launch);
extern pid_t session_fork(void);
extern int	session_posix_spawn(pid_t *pid, const char *path,
								const posix_spawn_file_actions_t * actions,
								const posix_spawnattr_t * attr,
								char *const argv[], char *const envp[]);
extern int	session_posix_spawnp(pid_t *pid, const char *file,
								 const posix_spawn_file_actions_t * actions,
								 const posix_spawnattr_t * attr,
								 char *const argv[], char *const envp[]);

/* in shell_command.c */
extern int	session_system(const char *command);

/* in command_group.c */
extern bool EnsureCommandGroup(SessionProcess *process);
extern void CountAwaitedCommands(int change);
extern void DropCommandGroup(SessionProcess *process, bool only_if_empty);

/* in session_tz.c */
extern void session_tzset(void);
extern const char *SessionZoneName(bool daylight);
extern struct tm *session_localtime_r(const time_t *time, struct tm *tm);
extern struct tm *session_localtime(const time_t *time);
extern char *session_ctime_r(const time_t *time, char *buffer);
extern time_t session_mktime(struct tm *tm);
extern size_t session_strftime(char *buffer, size_t size, const char *format,
							   const struct tm *tm);
extern size_t session_strftime_l(char *buffer, size_t size, const char *format,
								 const struct tm *tm, locale_t locale);
extern size_t session_wcsftime(wchar_t *buffer, size_t size, const wchar_t *format,
							   const struct tm *tm);

extern void FreeSessionZones(SessionProcess *process);

#endif							/* USE_THREADED_SERVER */

#endif							/* SESSION_PROCESS_H */
