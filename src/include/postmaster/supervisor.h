/*-------------------------------------------------------------------------
 *
 * supervisor.h
 *	  The process that starts a threaded server, and outlives its crashes.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/supervisor.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SUPERVISOR_H
#define SUPERVISOR_H

/* How far the postmaster in the server process had got */
typedef struct ServerProgress
{
	int			shutdown;		/* postmaster.c's Shutdown */
	bool		recovering;		/* recovery has not ended */
	bool		starting_up;	/* recovery has not reached consistency */
	pid_t		startup_pid;	/* or 0 */
	bool		startup_failed;
} ServerProgress;

typedef enum CrashCulprit
{
	CULPRIT_CHILD,
	CULPRIT_POSTMASTER,			/* or a thread that a library has started */
	CULPRIT_UNKNOWN,			/* as after SIGKILL */
} CrashCulprit;

typedef enum SupervisorEventType
{
	SUPERVISOR_RELOAD,			/* the server has been told to reload */
	SUPERVISOR_SHUTDOWN,		/* the server has been sent "signo" */
	SUPERVISOR_LOGGER_EXIT,		/* "pid" ended with wait status "status" */
	SUPERVISOR_SERVER_EXIT,		/* the postmaster called exit("status") */
	SUPERVISOR_SERVER_CRASH,	/* the server is gone; see below */
	SUPERVISOR_IDLE,			/* a while has passed */
} SupervisorEventType;

typedef struct SupervisorEvent
{
	SupervisorEventType type;
	int			signo;
	pid_t		pid;
	int			status;

	/*
	 * For a crash.  Unless procname is NULL, it has yet to be logged that
	 * "pid" ended with "status".
	 */
	const char *procname;
	CrashCulprit culprit;
	char	   *backtrace;		/* palloc'd, or NULL */
	ServerProgress progress;
} SupervisorEvent;

/* In the supervisor */
extern void InitSupervisor(void);
extern void SetSupervisedLogger(pid_t pid);
extern bool ForkServerProcess(void);
extern void WaitForSupervisorEvent(SupervisorEvent *event);
extern void CallWithoutLogging(void (*function) (void));

/* In the supervisor; see stalled_recovery.c */
extern bool RecoveryIsStalled(const SupervisorEvent *crash);

/* In the postmaster of the server process */
extern void ReportServerProgress(const ServerProgress *progress);
extern void ReportServerSigterm(pid_t sender);
extern void SignalSupervisedLogger(int signo);
extern void NotifyServiceManager(bool ready);
pg_noreturn extern void OutliveSupervisor(void);
pg_noreturn extern void ExitServerProcess(int code);

#endif							/* SUPERVISOR_H */
