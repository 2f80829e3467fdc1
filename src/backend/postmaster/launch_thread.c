/*-------------------------------------------------------------------------
 *
 * launch_thread.c
 *	  Starting and ending the threads that stand in for child processes.
 *
 * The postmaster sees a thread much as it sees a process: launching returns a
 * pid, and reaping returns that pid with a wait status.  Threads are never
 * reused, since a fresh one is the only sure way to reset every variable.
 *
 * A thread that has ended stays until it is reaped, like a zombie.  Otherwise
 * its ID could go to a new thread while the postmaster still knows the old one
 * by it.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/postmaster/launch_thread.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_THREADED_SERVER

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <sys/wait.h>
#include <unistd.h>

#include "access/xlogrecovery.h"
#include "common/pg_prng.h"
#include "lib/ilist.h"
#include "libpq/client_turn.h"
#include "libpq/pqsignal.h"
#include "port/atomics.h"
#include "postmaster/launch_thread.h"
#include "postmaster/pm_snapshot.h"
#include "postmaster/shell_command.h"
#include "postmaster/thread_crash.h"
#include "postmaster/thread_limits.h"
#include "postmaster/thread_signal.h"
#include "postmaster/thread_stack.h"
#include "storage/lock.h"
#include "storage/procsignal.h"
#include "storage/session_fd.h"
#include "storage/thread_wait.h"
#include "tcop/tcopprot.h"
#include "utils/block_pool.h"
#include "utils/injection_point.h"
#include "utils/library_loader.h"
#include "utils/memory_limit.h"
#include "utils/memutils.h"
#include "utils/session_block.h"
#include "utils/session_handle.h"
#include "utils/session_malloc.h"
#include "utils/thread_libc.h"
#include "utils/thread_status.h"

/* The most stack a thread gets unless max_stack_depth calls for more */
#define MAX_DEFAULT_STACK	((ssize_t) 64 * 1024 * 1024)

/* Thread-local variables and the alternate signal stack come out of the stack. */
#define STACK_OVERHEAD		((size_t) 512 * 1024)

/*
 * Until there are this many threads, a new one keeps the unused pages of its
 * stack and variables.  That wastes little, and makes starting cheaper.
 */
#define FEW_THREADS			64

/*
 * The postmaster fills this in and lends it to the thread, which frees it once
 * it has been reaped.
 */
typedef struct ChildThread
{
	BackendType type;
	int			child_slot;
	int			thread_slot;
	ssize_t		stack_limit;
	char	   *stack;
	size_t		stack_size;
	PostmasterSnapshot *snapshot;
	bool		crowded;
	bool		reached_consistency;
	bool		has_client;
	ClientSocket client_sock;

	/* random bytes, of which the first nrandom have not been used */
	uint8		random[sizeof(pg_prng_state) + MAX_CANCEL_KEY_LENGTH];
	size_t		nrandom;

	/* set by the thread, before it joins ended_threads */
	pid_t		tid;
	int			exit_code;
	dlist_node	link;

	sem_t		reaped;

	size_t		startup_data_len;
	uint64		startup_data[FLEXIBLE_ARRAY_MEMBER];
} ChildThread;

/* Threads waiting to be reaped, protected by ended_lock */
static pg_global dlist_head ended_threads;
static pg_global pthread_mutex_t ended_lock = PTHREAD_MUTEX_INITIALIZER;

/* Threads launched and not yet reaped.  Only the postmaster changes this. */
static pg_global pg_atomic_uint32 num_threads;

/* In a child */
static session_local ChildThread *me;
static session_local sigjmp_buf *exit_jump;

/*
 * Do what fork() and the child's half of postmaster_child_launch() would.
 */
static void
run_child(void)
{
	InitSessionLocalVariables();
	MyProcPid = me->tid;
	IsUnderPostmaster = true;
	whereToSendOutput = DestNone;
	reachedConsistency = me->reached_consistency;
	(void) set_stack_base();
	pqinitmask();

	AttachToBlockPool();
	MemoryContextInit();
	InheritPostmasterState(me->snapshot);
	InitPostmasterChild();
	InheritPreloadedLibraries(me->snapshot);

	PostmasterChildMain(me->type, me->child_slot,
						me->startup_data_len ? me->startup_data : NULL,
						me->startup_data_len,
						me->has_client ? &me->client_sock : NULL);
}

static void *
thread_main(void *arg)
{
	char		crash_stack[CRASH_STACK_SIZE];
	sigjmp_buf	jump;
	char	   *stack;
	size_t		stack_size;

	if (((ChildThread *) arg)->crowded)
		DiscardZeroedSessionPages();

	me = arg;
	me->tid = gettid();
	exit_jump = &jump;
	OccupyThreadSlot(me->thread_slot);
	SetCrashIdentity(me->type, crash_stack);
	OpenMemoryAccount(me->child_slot);
	PublishThreadStatus();

	if (sigsetjmp(jump, 0) == 0)
		run_child();

	DetachFromBlockPool();
	WithdrawThreadStatus();
	CloseMemoryAccount();
	SetCrashIdentity(me->type, NULL);
	VacateThreadSlot();

	pthread_mutex_lock(&ended_lock);
	dlist_push_tail(&ended_threads, &me->link);
	pthread_mutex_unlock(&ended_lock);
	WakePostmaster();

	while (sem_wait(&me->reaped) != 0)
		Assert(errno == EINTR);
	sem_destroy(&me->reaped);
	stack = me->stack;
	stack_size = me->stack_size;
	free(me);

	/* Processors differ in which end of a frame has the frame's address. */
	RetireThreadStack(stack, stack_size, __builtin_dwarf_cfa());
	return NULL;
}

/*
 * exit() for a child thread: give back what the kernel would have.
 *
 * If a callback fails we come here again, and go on with the remaining ones.
 */
void
ExitChildThread(int code)
{
	sigset_t	signals = BlockSig;

	me->exit_code = code;

	/* Handlers would use what is about to be freed; crashes stay possible. */
	sigaddset(&signals, SIGQUIT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	DeleteThreadTimer();

	/* A client that waits for this may count on its PGPROC being free. */
	whereToSendOutput = DestNone;
	if (me->has_client)
	{
		me->has_client = false;
		close(me->client_sock.sock);
	}

	ReleaseThreadLocale();
	RunThreadExitCallbacks();
	ReleaseShellCommands();
	ReleaseSessionHandles();
	ReleaseInstanceFiles();
	CloseThreadDescriptors();

	MyBgworkerEntry = NULL;
	ReleaseThreadMemory();
	ReleaseLibraryInstances();

	/* pthread_exit() would unwind through the C++ frames of libraries */
	siglongjmp(*exit_jump, 1);
}

/*
 * How deep this thread's stack may grow; its counterpart of RLIMIT_STACK.
 */
ssize_t
ChildThreadStackLimit(void)
{
	return me->stack_limit;
}

/*
 * pg_strong_random() for the few bytes that every session needs.  OpenSSL would
 * set up a generator for the thread, so the postmaster has drawn them from its.
 */
bool
StartupRandom(void *buf, size_t len)
{
	if (me == NULL || me->nrandom < len)
		return pg_strong_random(buf, len);

	me->nrandom -= len;
	memcpy(buf, me->random + me->nrandom, len);
	explicit_bzero(me->random + me->nrandom, len);
	return true;
}

/*
 * Return the kernel's ID for a thread that has not been reaped.
 *
 * Waiting for the thread to tell would hold up new connections on a busy
 * machine, and glibc has no call for it before 2.42.  But the ID of a thread's
 * CPU clock is part of the kernel's ABI: the complement of the thread ID,
 * above three bits for the kind of clock.
 */
static pid_t
thread_id(pthread_t thread)
{
	clockid_t	clock;

	if (pthread_getcpuclockid(thread, &clock) != 0)
		elog(PANIC, "could not identify new thread");
	return (pid_t) (~(uint32) clock >> 3);
}

static ssize_t
new_stack_limit(void)
{
	return Max(Min(get_stack_depth_rlimit(), MAX_DEFAULT_STACK),
			   max_stack_depth * (ssize_t) 1024 + STACK_DEPTH_SLOP);
}

/*
 * The size of the next thread's stack, without its guard
 */
size_t
ChildThreadStackSize(void)
{
	return TYPEALIGN(getpagesize(), new_stack_limit() + STACK_OVERHEAD);
}

/*
 * Returns 0, or an error number after finding the cause.
 */
static int
start_thread(ChildThread *child, pthread_t *thread)
{
	pthread_attr_t attr;
	sigset_t	save_mask;
	int			err;

	/*
	 * Among many, a thread must not hold the pages that its stack once
	 * needed.
	 */
	if (!IS_INJECTION_POINT_ATTACHED("thread-stack-failure"))
		child->stack = GetThreadStack(child->stack_size, !child->crowded);
	if (child->stack == NULL)
	{
		DiagnoseMemoryFailure(child->stack_size + STACK_GUARD_SIZE);
		return EAGAIN;			/* as pthread_create() would */
	}

	pthread_attr_init(&attr);
	pthread_attr_setstack(&attr, child->stack, child->stack_size);

	/* Signals must wait until the thread has handlers for them. */
	sigprocmask(SIG_SETMASK, &BlockSig, &save_mask);
	err = IS_INJECTION_POINT_ATTACHED("thread-create-failure") ? EAGAIN :
		pthread_create(thread, &attr, thread_main, child);
	sigprocmask(SIG_SETMASK, &save_mask, NULL);

	pthread_attr_destroy(&attr);
	if (err != 0)
	{
		errno = err;
		DiagnoseThreadFailure();
		FreeThreadStack(child->stack, child->stack_size);
	}
	return err;
}

/*
 * Start a child as a thread.  Returns its pid, or -1 with errno set.  On
 * success, the client's socket belongs to the thread.  On failure,
 * ThreadFailureDetail() names the limit.
 */
pid_t
LaunchChildThread(BackendType child_type, int child_slot,
				  const void *startup_data, size_t startup_data_len,
				  const ClientSocket *client_sock)
{
	ChildThread *child;
	pthread_t	thread;
	int			err;

	if (client_sock && !AdmitClientThread(client_sock))
		return -1;

	InitBlockPool();
	InitDeadLockChecking();
	InitHeldReplies();
	LocateSessionBlock();

	child = calloc(1, offsetof(ChildThread, startup_data) + startup_data_len);
	if (child == NULL || (child->thread_slot = AllocateThreadSlot()) < 0)
	{
		DiagnoseThreadFailure();
		free(child);
		return -1;
	}

	child->type = child_type;
	child->child_slot = child_slot;
	child->stack_limit = new_stack_limit();
	child->stack_size = ChildThreadStackSize();
	child->snapshot = PinPostmasterSnapshot();
	child->crowded = (CountChildThreads() >= FEW_THREADS);
	child->reached_consistency = reachedConsistency;
	child->has_client = (client_sock != NULL);
	if (client_sock)
		child->client_sock = *client_sock;
	if (pg_strong_random(child->random, sizeof(child->random)))
		child->nrandom = sizeof(child->random);
	child->startup_data_len = startup_data_len;
	if (startup_data_len > 0)
		memcpy(child->startup_data, startup_data, startup_data_len);
	sem_init(&child->reaped, 0, 0);

	err = start_thread(child, &thread);
	if (err != 0)
	{
		UnpinPostmasterSnapshot(child->snapshot);
		FreeThreadSlot(child->thread_slot);
		sem_destroy(&child->reaped);
		free(child);
		errno = err;
		return -1;
	}

	pg_atomic_fetch_add_u32(&num_threads, 1);
	return thread_id(thread);
}

bool
ChildThreadHasEnded(void)
{
	bool		result;

	pthread_mutex_lock(&ended_lock);
	result = !dlist_is_empty(&ended_threads);
	pthread_mutex_unlock(&ended_lock);
	return result;
}

/*
 * waitpid(-1, exitstatus, WNOHANG) for threads.
 */
pid_t
ReapChildThread(int *exitstatus)
{
	ChildThread *child = NULL;
	pid_t		tid;

	pthread_mutex_lock(&ended_lock);
	if (!dlist_is_empty(&ended_threads))
		child = dlist_container(ChildThread, link, dlist_pop_head_node(&ended_threads));
	pthread_mutex_unlock(&ended_lock);

	if (child == NULL)
		return 0;

	tid = child->tid;
	*exitstatus = W_EXITCODE(child->exit_code & 0xFF, 0);
	FreeThreadSlot(child->thread_slot);
	UnpinPostmasterSnapshot(child->snapshot);
	pg_atomic_fetch_sub_u32(&num_threads, 1);
	sem_post(&child->reaped);
	INJECTION_POINT("reaped-child-thread", NULL);
	return tid;
}

int
CountChildThreads(void)
{
	return (int) pg_atomic_read_u32(&num_threads);
}

#endif							/* USE_THREADED_SERVER */
