/*-------------------------------------------------------------------------
 *
 * clear_memory.h
 *	  Keeping what one session has left in memory from the next.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/clear_memory.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CLEAR_MEMORY_H
#define CLEAR_MEMORY_H

/*
 * Sessions of one login role and database may see each other's stale memory.
 * Any other thread is an owner by itself.
 */
typedef struct MemoryOwner
{
	uint64		thread;			/* a serial number, or 0 for a login */
	uint64		login;			/* the role's OID and the database's, or 0 */
} MemoryOwner;

#ifdef USE_THREADED_SERVER

extern PGDLLIMPORT session_local MemoryOwner MyMemoryOwner;

extern void BecomeSoleMemoryOwner(void);
extern void ShareMemoryWithLogin(Oid role, Oid database);
extern void ClearMemory(void *start, size_t size);

static inline bool
IsMyMemory(const MemoryOwner *owner)
{
	return owner->login == MyMemoryOwner.login && owner->thread == MyMemoryOwner.thread;
}

#else

#define ShareMemoryWithLogin(role, database) ((void) 0)

#endif							/* USE_THREADED_SERVER */

#endif							/* CLEAR_MEMORY_H */
