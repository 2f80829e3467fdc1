/*-------------------------------------------------------------------------
 *
 * high_fd.h
 *	  Leaving the descriptors below FD_SETSIZE to libraries.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/high_fd.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HIGH_FD_H
#define HIGH_FD_H

extern int	LowDescriptorsSetAside(void);
extern int	MoveDescriptorHigh(int fd, int margin);
extern void MoveStreamHigh(FILE *stream);
extern void BeginHighDescriptors(int count);
extern void EndHighDescriptors(void);

#endif							/* HIGH_FD_H */
