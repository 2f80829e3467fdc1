/*-------------------------------------------------------------------------
 *
 * stmt_text.h
 *	  The text of a statement, apart from its literals and comments.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/parser/stmt_text.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef STMT_TEXT_H
#define STMT_TEXT_H

/* Limits that keep a scan short, and an offset within 16 bits */
#define STMT_TEXT_MAX_LENGTH	8192
#define STMT_TEXT_MAX_GAPS		100

/* Literals of one kind get the same type from make_const(), negated or not. */
typedef enum TextGapKind
{
	GAP_COMMENT,
	GAP_INT4,
	GAP_INT8,
	GAP_NUMERIC,
	GAP_STRING,
} TextGapKind;

/* A literal or a comment, with its delimiters but without any sign */
typedef struct TextGap
{
	uint16		start;			/* offset of the first byte */
	uint16		end;			/* offset after the last */
	uint8		kind;			/* a TextGapKind */
} TextGap;

typedef struct StmtText
{
	const char *string;
	int			length;
	uint32		hash;			/* equal for texts that match */

	/*
	 * If rigid, the text matches only one that has the same literals, and
	 * comments of the same lengths.  Every token is then at the same place.
	 */
	bool		rigid;

	int			ngaps;
	TextGap    *gaps;
} StmtText;

extern bool ScanStmtText(StmtText *stext, const char *string, bool rigid,
						 TextGap *gaps);
extern bool StmtTextsMatch(const StmtText *a, const StmtText *b);
extern int	TranslateStmtLocation(const StmtText *from, const StmtText *to,
								  int location);
extern char *StmtTextLiteral(const StmtText *stext, int gapno, bool negated);

#endif							/* STMT_TEXT_H */
