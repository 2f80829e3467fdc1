/*-------------------------------------------------------------------------
 *
 * memory_gauge.h
 *	  How near the server process is to the limits on its memory.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/memory_gauge.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef MEMORY_GAUGE_H
#define MEMORY_GAUGE_H

/* The value of a limit that does not exist.  Two can be added. */
#define NO_MEMORY_LIMIT		(PG_INT64_MAX / 4)

/* What a limit follows from */
typedef enum MemoryBound
{
	MEMORY_BOUND_SETTING,
	MEMORY_BOUND_MACHINE,
	MEMORY_BOUND_CGROUP,
	MEMORY_BOUND_DATA,			/* RLIMIT_DATA */
	MEMORY_BOUND_ADDRESSES,		/* RLIMIT_AS */
} MemoryBound;

/* Memory that someone is about to take */
typedef struct MemoryRequest
{
	int64		size;
	int64		touched;		/* how much of it will be resident at once */
	bool		shared;			/* is it dynamic shared memory? */
} MemoryRequest;

/* The limit that would be nearest after a request, in bytes */
typedef struct MemoryReading
{
	MemoryBound bound;
	int64		limit;
	int64		room;			/* what would be left; negative past the limit */
	int64		resident_room;	/* the same, but leaving out the rlimits */
	bool		urgent;			/* would half of any margin be used up too? */
} MemoryReading;

/* A control group's limits, in bytes */
typedef struct CgroupMemoryLimits
{
	int64		memory;
	int64		swap;
	int64		both;
	bool		incomplete;		/* did we fail to read a file? */
} CgroupMemoryLimits;

/* memory_cgroup.c */
extern char *FindMemoryCgroup(const char *cgroup_file, const char *mountinfo_file, int *mount_length);
extern CgroupMemoryLimits ReadCgroupMemoryLimits(const char *directory, int mount_length);

/* memory_gauge.c */
extern void InitMemoryGauge(void);
extern void ReadMemoryCeilings(void);
extern MemoryReading ReadMemoryGauge(const MemoryRequest *request, int64 setting, int64 dynamic_shared);

#endif							/* MEMORY_GAUGE_H */
