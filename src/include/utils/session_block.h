/*-------------------------------------------------------------------------
 *
 * session_block.h
 *	  The block of memory that holds a thread's session_local variables.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/session_block.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_BLOCK_H
#define SESSION_BLOCK_H

#ifdef USE_THREADED_SERVER
extern void LocateSessionBlock(void);
extern ssize_t SessionBlockOffset(const void *address);
extern char *SessionBlockStart(void);
extern void DiscardZeroedSessionPages(void);
#else
#define LocateSessionBlock()			((void) 0)
#define SessionBlockOffset(address)		(-1)
#define SessionBlockStart()				((char *) NULL)
#endif

#endif							/* SESSION_BLOCK_H */
