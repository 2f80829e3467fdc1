/*-------------------------------------------------------------------------
 *
 * sentinel.h
 *	  A process whose exit tells outsiders that all sessions have ended.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/sentinel.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SENTINEL_H
#define SENTINEL_H

extern void StartSentinel(void);
extern void DeferToSentinel(void);
extern void ReleaseSentinel(void);

#endif							/* SENTINEL_H */
