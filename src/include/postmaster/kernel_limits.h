/*-------------------------------------------------------------------------
 *
 * kernel_limits.h
 *	  The kernel's limits on memory and tasks, and how much of each is in use.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/kernel_limits.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef KERNEL_LIMITS_H
#define KERNEL_LIMITS_H

typedef enum KernelLimit
{
	/* in kB */
	KERNEL_LIMIT_ADDRESS_SPACE,
	KERNEL_LIMIT_DATA,
	KERNEL_LIMIT_COMMIT,

	/* in mappings */
	KERNEL_LIMIT_MAPPINGS,

	/* in processes and threads */
	KERNEL_LIMIT_CGROUP_TASKS,
	KERNEL_LIMIT_SYSTEM_TASKS,
	KERNEL_LIMIT_PIDS,
	KERNEL_LIMIT_USER_TASKS,
} KernelLimit;

#define NUM_KERNEL_LIMITS	(KERNEL_LIMIT_USER_TASKS + 1)

typedef struct LimitUsage
{
	KernelLimit kind;
	int64		limit;
	int64		used;
} LimitUsage;

extern bool MeasureKernelLimit(KernelLimit kind, LimitUsage *usage);
extern bool FindMemoryLimit(size_t request, LimitUsage *usage);
extern bool FindTaskLimit(LimitUsage *usage);

extern const char *KernelLimitName(KernelLimit kind);
extern const char *KernelLimitRemedy(KernelLimit kind);
extern void DescribeKernelLimit(const LimitUsage *usage, char *buf, size_t size);

#endif							/* KERNEL_LIMITS_H */
