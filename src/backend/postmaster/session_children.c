/*-------------------------------------------------------------------------
 *
 * session_children.c
 *	  The processes that a session has started.
 *
 * When a process exits, init inherits its children and reaps them.  Those of a
 * thread remain the server's, and would stay zombies.  The postmaster cannot just
 * wait for any child, as it would take the exit statuses that sessions want.  So
 * children are listed with their session, and it reaps those that have none.
 *
 * As in session_environ.c, the functions named "session_" stand in for libc's.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/session_children.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include "lib/ilist.h"
#include "miscadmin.h"
#include "postmaster/session_process.h"
#include "postmaster/shell_command.h"
#include "storage/thread_wait.h"
#include "utils/timestamp.h"

/* How often to look at orphans.  SIGCHLD could interrupt any thread. */
#define ORPHAN_POLL_MS		500

typedef struct SessionChild
{
	dlist_node	link;
	pid_t		pid;
	SessionProcess *parent;		/* NULL for an orphan */
} SessionChild;

/* The children of all sessions, protected by children_lock */
static pg_global dlist_head children;
static pg_global pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;

/* Changed under children_lock, and read by the postmaster without it */
static pg_global pg_atomic_uint32 num_orphans;

static void
forget_child(SessionChild *child)
{
	if (child->parent == NULL)
		pg_atomic_fetch_sub_u32(&num_orphans, 1);
	dlist_delete(&child->link);
	free(child);
}

static bool
has_been_reaped(const SessionChild *child)
{
	siginfo_t	info;

	return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0;
}

/*
 * Forget the given child if it has been reaped, whichever session it belongs to.
 * Then give up this session's group, if it has no more use.  Keeps errno.
 */
static void
tidy_up(pid_t pid)
{
	SessionProcess *process = MySessionProcess;
	int			save_errno = errno;
	bool		have_children = false;
	dlist_mutable_iter iter;

	if (process == NULL)
		return;

	pthread_mutex_lock(&process->lock);
	pthread_mutex_lock(&children_lock);
	dlist_foreach_modify(iter, &children)
	{
		SessionChild *child = dlist_container(SessionChild, link, iter.cur);

		/* A library may have reaped others without telling us. */
		if (child->pid != pid && (child->parent != process || have_children))
			continue;
		if (has_been_reaped(child))
			forget_child(child);
		else if (child->parent == process)
			have_children = true;
	}
	pthread_mutex_unlock(&children_lock);

	if (!have_children && process->num_launches == 0)
		DropCommandGroup(process, true);
	pthread_mutex_unlock(&process->lock);
	errno = save_errno;
}

/*
 * Prepare to start a child of the caller's session.  Returns false with errno
 * set on failure.  Otherwise the caller must go on to EndChildLaunch().
 */
bool
BeginChildLaunch(ChildLaunch *launch)
{
	SessionProcess *process;
	bool		ok = false;

	launch->child = malloc(sizeof(SessionChild));
	launch->envp = CopySessionEnvironment();

	if (launch->child && launch->envp && (process = LockSessionProcess()) != NULL)
	{
		ok = EnsureCommandGroup(process);
		if (ok)
			process->num_launches++;
		launch->group_id = (pid_t) pg_atomic_read_u32(&process->group_id);
		UnlockSessionProcess();
	}

	if (!ok)
	{
		free(launch->child);
		free(launch->envp);
	}
	return ok;
}

/*
 * Record the child that has been started, or with a pid of -1, that none has.
 * Keeps errno.
 */
void
EndChildLaunch(ChildLaunch *launch, pid_t pid)
{
	SessionProcess *process = MySessionProcess;
	int			save_errno = errno;
	dlist_mutable_iter iter;

	pthread_mutex_lock(&process->lock);
	Assert(process->num_launches > 0);
	process->num_launches--;

	if (pid > 0)
	{
		launch->child->pid = pid;
		launch->child->parent = process;

		pthread_mutex_lock(&children_lock);
		dlist_foreach_modify(iter, &children)
		{
			SessionChild *stale = dlist_container(SessionChild, link, iter.cur);

			if (stale->pid == pid)
				forget_child(stale);
		}
		dlist_push_tail(&children, &launch->child->link);
		pthread_mutex_unlock(&children_lock);
	}
	pthread_mutex_unlock(&process->lock);

	free(launch->envp);
	if (pid <= 0)
	{
		free(launch->child);
		tidy_up(-1);
	}
	errno = save_errno;
}

/*
 * A wait for any child, or for any in the caller's group, is one for those that
 * the calling thread has started.
 */
pid_t
session_wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
	if (!ThreadHasSession())
		return wait4(pid, status, options, usage);

	if (pid == -1 || pid == 0)
		pid = wait4(-1, status, options | __WNOTHREAD, usage);
	else
		pid = wait4(pid, status, options, usage);
	if (pid > 0)
		tidy_up(pid);
	return pid;
}

pid_t
session_waitpid(pid_t pid, int *status, int options)
{
	return session_wait4(pid, status, options, NULL);
}

int
session_waitid(idtype_t type, id_t id, siginfo_t * info, int options)
{
	int			result;

	if (!ThreadHasSession())
		return waitid(type, id, info, options);

	if (type == P_ALL || (type == P_PGID && id == 0))
		result = waitid(P_ALL, 0, info, options | __WNOTHREAD);
	else
		result = waitid(type, id, info, options);
	if (result == 0)
		tidy_up(info ? info->si_pid : -1);
	return result;
}

/*
 * Leave the children of a session that has no threads left to the postmaster.
 */
void
OrphanSessionChildren(SessionProcess *process)
{
	bool		found = false;
	dlist_iter	iter;

	pthread_mutex_lock(&children_lock);
	dlist_foreach(iter, &children)
	{
		SessionChild *child = dlist_container(SessionChild, link, iter.cur);

		if (child->parent != process)
			continue;
		child->parent = NULL;
		pg_atomic_fetch_add_u32(&num_orphans, 1);
		found = true;
	}
	pthread_mutex_unlock(&children_lock);

	if (found)
		WakePostmaster();
}

/*
 * Reap the orphans that have exited.  The postmaster calls this with the
 * milliseconds that it would sleep, and sleeps for those returned.
 */
int
ReapOrphanedCommands(int timeout)
{
	static session_local TimestampTz last_time;
	TimestampTz now;
	dlist_mutable_iter iter;

	if (pg_atomic_read_u32(&num_orphans) == 0)
		return timeout;

	now = GetCurrentTimestamp();
	if (now < last_time || TimestampDifferenceExceeds(last_time, now, ORPHAN_POLL_MS))
	{
		last_time = now;

		pthread_mutex_lock(&children_lock);
		dlist_foreach_modify(iter, &children)
		{
			SessionChild *child = dlist_container(SessionChild, link, iter.cur);

			if (child->parent == NULL && waitpid(child->pid, NULL, WNOHANG) != 0)
				forget_child(child);
		}
		pthread_mutex_unlock(&children_lock);
	}
	return Min(timeout, ORPHAN_POLL_MS);
}

#endif							/* USE_THREADED_SERVER */
