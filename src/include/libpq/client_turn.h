/*-------------------------------------------------------------------------
 *
 * client_turn.h
 *	  What a thread does between a reply and its client's next message.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/libpq/client_turn.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CLIENT_TURN_H
#define CLIENT_TURN_H

/* GUC variables */
extern PGDLLIMPORT session_local bool hold_replies;
extern PGDLLIMPORT session_local int debug_hold_replies;

/* The state of the trials of holding replies; see held_reply_policy.c */
typedef struct ReplyTrials
{
	bool		holding;		/* the choice in force */
	bool		trying;			/* does this slice have the other? */
	int			wins;			/* of the other, in a row */
	int			pause;			/* slices between trials */
	int			pause_left;
	int			lull;			/* slices since the last crowded one */
	double		usual_rate;		/* in the last slice that was no trial */
	double		judged_rate;	/* the same, at the last verdict */
	double		trial_rate;		/* 0 unless it has yet to be judged */
} ReplyTrials;

/* client_turn.c */
extern void ReadyForQueryAndWait(void);

/* held_reply.c; times are in nanoseconds of CLOCK_MONOTONIC */
extern void InitHeldReplies(void);
extern bool HoldReply(int64 now, int64 delay);
extern bool RecallHeldReply(void);

/* held_reply_policy.c */
extern void InitReplyPolicy(void);
extern bool AdvanceReplyTrials(ReplyTrials *trials, double rate);
extern void SuspendReplyTrials(ReplyTrials *trials);
extern int64 ChooseReplyDelay(int64 *now);

/* pqcomm.c */
extern bool pq_peek_output(const char **start, const char **end);
extern void pq_skip_output(const char *unsent);

#endif							/* CLIENT_TURN_H */
