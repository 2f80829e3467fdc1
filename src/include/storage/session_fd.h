/*-------------------------------------------------------------------------
 *
 * session_fd.h
 *	  File descriptors of a backend that is a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/session_fd.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_FD_H
#define SESSION_FD_H

/* Called before each close() in this thread, whoever makes it */
extern PGDLLIMPORT session_local void (*session_close_hook) (int fd);

extern void RaiseDescriptorLimit(void);
extern uint64 OriginalDescriptorLimit(void);
extern uint64 CurrentDescriptorLimit(void);
extern void CountPermanentDescriptors(int count);
extern void PlanDescriptorUse(void);

extern bool DescriptorIsReserved(int fd);
extern bool DescriptorIsLastResort(int fd);
extern bool NextDescriptorIsLastResort(void);
extern int	LowerDescriptor(int fd);
extern int	MoveDescriptorOutOfReserve(int fd);

extern bool AdoptThreadDescriptor(int fd);
extern bool ThreadOwnsDescriptor(int fd);
extern void CloseThreadDescriptors(void);
extern int	FlushAllocatedFiles(void);	/* in fd.c */

extern void CountCachedDescriptors(int change);
extern bool CachedDescriptorsOverBudget(void);

#endif							/* SESSION_FD_H */
