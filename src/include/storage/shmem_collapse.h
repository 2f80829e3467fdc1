/*-------------------------------------------------------------------------
 *
 * shmem_collapse.h
 *	  Huge pages for shared memory where none were reserved.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/shmem_collapse.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SHMEM_COLLAPSE_H
#define SHMEM_COLLAPSE_H

#ifdef USE_THREADED_SERVER
extern void *PrepareToCollapse(void *start, Size size, bool wanted);
extern bool CollapseSharedMemory(void);
#else
#define PrepareToCollapse(start, size, wanted) ((void) (wanted), (start))
#define CollapseSharedMemory() false
#endif

#endif							/* SHMEM_COLLAPSE_H */
