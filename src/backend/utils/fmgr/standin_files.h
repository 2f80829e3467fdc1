/*-------------------------------------------------------------------------
 *
 * standin_files.h
 *	  What the stand-ins for descriptors, streams and file locks share.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/fmgr/standin_files.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef STANDIN_FILES_H
#define STANDIN_FILES_H

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct FileIdentity
{
	dev_t		device;
	ino_t		inode;
} FileIdentity;

/* Returns false, with errno set, if the descriptor is not open. */
static inline bool
IdentifyDescriptor(int fd, FileIdentity *identity)
{
	struct stat st;

	if (fstat(fd, &st) != 0)
		return false;
	identity->device = st.st_dev;
	identity->inode = st.st_ino;
	return true;
}

static inline bool
SameFileIdentity(const FileIdentity *a, const FileIdentity *b)
{
	return a->device == b->device && a->inode == b->inode;
}

static inline bool
DescriptorHasIdentity(int fd, const FileIdentity *identity)
{
	FileIdentity present;

	return IdentifyDescriptor(fd, &present) && SameFileIdentity(&present, identity);
}

/*
 * All sessions share these three.  Were one closed, a data file could get its
 * number, and with it the server's log.
 */
static inline bool
IsStandardDescriptor(int fd)
{
	return fd >= 0 && fd <= STDERR_FILENO;
}

/* standin_descriptor.c */
extern int	AdoptInstanceDescriptor(int fd);
extern bool InstanceOwnsDescriptor(int fd);
extern void WatchSessionCloses(void);
extern bool InstanceMayRedirect(int fd);

/* standin_stream.c */
extern void DetachInstanceStreams(int fd, bool still_open);
extern void CloseInstanceStreams(void);

/* standin_lock.c */
extern int	InstanceFileLock(int fd, int command, struct flock *lock);
extern int	InstanceLockf(int fd, int command, off_t length);
extern void ReleaseInstanceLocks(int fd);
extern void ReleaseAllInstanceLocks(void);

#endif							/* STANDIN_FILES_H */
