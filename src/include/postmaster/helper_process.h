/*-------------------------------------------------------------------------
 *
 * helper_process.h
 *	  Having another process call a library for a thread.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/postmaster/helper_process.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HELPER_PROCESS_H
#define HELPER_PROCESS_H

/* One packet.  What the fields mean is up to the two ends. */
typedef struct HelperMessage
{
	int			type;
	int			value;
	char		string[FLEXIBLE_ARRAY_MEMBER];
} HelperMessage;

/* For a backend */
extern bool StartHelperProcess(const char *option);
extern bool HelperProcessIsRunning(void);
extern void StopHelperProcess(void);

/* For a helper */
extern bool AttachToBackend(void);

/* For both */
extern void SendHelperMessage(int type, int value, const char *string);
extern HelperMessage *ReceiveHelperMessage(void);

#endif							/* HELPER_PROCESS_H */
