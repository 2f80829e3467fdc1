/*-------------------------------------------------------------------------
 *
 * test_threads_seccomp.c
 *	  Forbids memfd_create(), as a service manager may.
 *
 * Preloaded, this puts the postmaster and all that it starts under a seccomp
 * filter.  The call fails if TEST_THREADS_SECCOMP is "errno", and otherwise
 * kills the process.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_threads/test_threads_seccomp.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_REENTRANT;

#ifdef USE_THREADED_SERVER

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "miscadmin.h"

void
_PG_init(void)
{
	const char *mode = getenv("TEST_THREADS_SECCOMP");
	bool		fail = (mode != NULL && strcmp(mode, "errno") == 0);
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, fail ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {.len = lengthof(filter),.filter = filter};

	if (IsUnderPostmaster)
		return;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
		prctl(PR_SET_SECCOMP, (long) SECCOMP_MODE_FILTER, &program) != 0)
		elog(FATAL, "could not install seccomp filter: %m");
}

/*
 * Make the forbidden call, to show that the filter works.
 */
PG_FUNCTION_INFO_V1(try_memfd);
Datum
try_memfd(PG_FUNCTION_ARGS)
{
	if (syscall(SYS_memfd_create, "test", 0) < 0)
		elog(ERROR, "memfd_create failed: %m");
	PG_RETURN_VOID();
}

#endif							/* USE_THREADED_SERVER */
