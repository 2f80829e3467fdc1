/*-------------------------------------------------------------------------
 *
 * stmt_text.c
 *	  The text of a statement, apart from its literals and comments.
 *
 * This file tells whether two statements differ only in their literals and
 * comments, at a small fraction of the cost of parsing them.  If two texts
 * match, and scan.l accepts one, then it accepts the other, says nothing about
 * either, and returns the same tokens but for the values of the literals.
 *
 * To promise that we need not know all of scan.l, only where it starts and ends
 * quotes, comments and numbers.  We give up at any form that takes more than
 * that: strings with a prefix, escapes or a continuation, dollar quotes, nested
 * comments, and numbers that are not plain decimals.
 *
 * The text must be in the server encoding, where no byte of a multibyte
 * character looks like ASCII.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/parser/stmt_text.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn_unstable.h"
#include "common/int.h"
#include "parser/parser.h"
#include "parser/stmt_text.h"

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* scan.l's ident_cont: letters, digits, "_", "$", and bytes that are not ASCII */
static const bool word_bytes[256] = {
	0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
	0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
	0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0,
	0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1,
	0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
};

static inline bool
continues_word(char c)
{
	return word_bytes[(unsigned char) c];
}

/* scan.l's ident_start */
static inline bool
starts_word(char c)
{
	return continues_word(c) && !is_digit(c) && c != '$';
}

/* Could the word be SELECT, UPDATE or DELETE? */
static inline bool
is_wanted_command(const char *word, int length)
{
	char		first = word[0] | 0x20;

	return length == 6 && (first == 's' || first == 'u' || first == 'd');
}

/*
 * The skip functions are given the first byte of a token.  They return the byte
 * after its last, or NULL to give up.
 */

static const char *
skip_block_comment(const char *start)
{
	const char *body = start + 2;

	for (const char *p = body; (p = strchr(p, '*')) != NULL; p++)
	{
		if (p > body && p[-1] == '/')
			return NULL;		/* nested */
		if (p[1] == '/')
			return p + 2;
	}
	return NULL;
}

static const char *
skip_string(const char *start)
{
	const char *p = start;

	do
	{
		p = strchr(p + 1, '\'');
		if (p == NULL)
			return NULL;
	} while (*++p == '\'');

	if (!standard_conforming_strings && memchr(start, '\\', p - start))
		return NULL;
	return p;
}

static const char *
skip_quoted_name(const char *start)
{
	const char *quote = strchr(start + 1, '"');

	/* A name that is too long draws a notice. */
	if (quote == NULL || quote[1] == '"' || quote - (start + 1) >= NAMEDATALEN)
		return NULL;
	return quote + 1;
}

static const char *
skip_number(const char *p, TextGapKind *kind)
{
	uint64		value = 0;

	for (; is_digit(*p); p++)
	{
		if (pg_mul_u64_overflow(value, 10, &value) ||
			pg_add_u64_overflow(value, *p - '0', &value))
			value = PG_UINT64_MAX;
	}

	if (*p == '.' && is_digit(p[1]))
	{
		for (p++; is_digit(*p); p++)
			;
		*kind = GAP_NUMERIC;
	}
	else if (value == (uint64) PG_INT32_MAX + 1 || value == (uint64) PG_INT64_MAX + 1)
		return NULL;			/* the type depends on the sign */
	else if (value <= PG_INT32_MAX)
		*kind = GAP_INT4;
	else if (value <= PG_INT64_MAX)
		*kind = GAP_INT8;
	else
		*kind = GAP_NUMERIC;

	return (continues_word(*p) || *p == '.') ? NULL : p;
}

/* Must the gap have the same bytes in a text that matches? */
static inline bool
gap_is_fixed(const StmtText *stext, const TextGap *gap)
{
	return stext->rigid && gap->kind != GAP_COMMENT;
}

static uint32
hash_text(const StmtText *stext)
{
	uint64		hash = stext->rigid ? stext->length : 0;
	int			from = 0;

	for (int i = 0; i < stext->ngaps; i++)
	{
		const TextGap *gap = &stext->gaps[i];

		if (gap_is_fixed(stext, gap))
			continue;
		hash = fasthash64(stext->string + from, gap->start - from, hash + gap->kind);
		from = gap->end;
	}
	return fasthash32(stext->string + from, stext->length - from, hash);
}

/*
 * Fill *stext, which will point to the string and to gaps, an array of
 * STMT_TEXT_MAX_GAPS elements.
 *
 * Returns false if we give up, or if the string is clearly not a single SELECT,
 * UPDATE or DELETE that tests for equality.  Raises no error.
 */
bool
ScanStmtText(StmtText *stext, const char *string, bool rigid, TextGap *gaps)
{
	const char *p = string;
	int			ngaps = 0;
	char		previous = '\0';	/* first byte of the last token */
	bool		has_equals = false;

	stext->length = strnlen(string, STMT_TEXT_MAX_LENGTH + 1);
	if (stext->length > STMT_TEXT_MAX_LENGTH)
		return false;

	while (*p != '\0')
	{
		const char *start = p;
		char		c = *p;
		TextGapKind kind = GAP_COMMENT;

		if (c == ' ' || (c >= '\t' && c <= '\r'))
		{
			while (*++p == ' ')
				;
			continue;
		}

		if (starts_word(c))
		{
			while (continues_word(*++p))
				;
			if (*p == '\'' || p - start >= NAMEDATALEN || previous == ';' ||
				(previous == '\0' && !is_wanted_command(start, p - start)))
				return false;
			previous = c;
			continue;
		}

		if (c == '-' && p[1] == '-')
			p += strcspn(p, "\n\r");
		else if (c == '/' && p[1] == '*')
			p = skip_block_comment(p);
		else if (previous == '\0' || previous == ';')
			return false;
		else if (is_digit(c))
			p = skip_number(p, &kind);
		else if (c == '\'')
		{
			if (previous == '\'')
				return false;	/* perhaps a continuation */
			p = skip_string(p);
			kind = GAP_STRING;
		}
		else
		{
			/* Any other token is not a gap. */
			p++;
			if (c == '"')
				p = skip_quoted_name(start);
			else if (c == '=')
				has_equals = true;
			else if (c == '$')
			{
				while (is_digit(*p))
					p++;
				if (p == start + 1 || continues_word(*p))
					return false;
			}
			else if (c == '&' || (c == '.' && is_digit(*p)))
				return false;	/* as in U&'x' or .5 */

			if (p == NULL)
				return false;
			previous = c;
			continue;
		}

		if (p == NULL || ngaps == STMT_TEXT_MAX_GAPS)
			return false;
		gaps[ngaps].start = start - string;
		gaps[ngaps].end = p - string;
		gaps[ngaps].kind = kind;
		ngaps++;
		if (kind != GAP_COMMENT)
			previous = c;
	}

	if (!has_equals)
		return false;

	stext->string = string;
	stext->rigid = rigid;
	stext->ngaps = ngaps;
	stext->gaps = gaps;
	stext->hash = hash_text(stext);
	return true;
}

/*
 * Are the texts the same, but for what may differ in their gaps?
 */
bool
StmtTextsMatch(const StmtText *a, const StmtText *b)
{
	int			afrom = 0;
	int			bfrom = 0;

	if (a->ngaps != b->ngaps || a->rigid != b->rigid)
		return false;

	for (int i = 0; i < a->ngaps; i++)
	{
		const TextGap *agap = &a->gaps[i];
		const TextGap *bgap = &b->gaps[i];

		if (agap->kind != bgap->kind ||
			agap->start - afrom != bgap->start - bfrom ||
			(a->rigid && agap->end != bgap->end))
			return false;
		if (memcmp(a->string + afrom, b->string + bfrom,
				   (gap_is_fixed(a, agap) ? agap->end : agap->start) - afrom) != 0)
			return false;
		afrom = agap->end;
		bfrom = bgap->end;
	}

	return a->length - afrom == b->length - bfrom &&
		memcmp(a->string + afrom, b->string + bfrom, a->length - afrom) == 0;
}

/*
 * Given the location of a token in one text, find it in a text that matches.
 */
int
TranslateStmtLocation(const StmtText *from, const StmtText *to, int location)
{
	int			shift = 0;

	for (int i = 0; i < from->ngaps && from->gaps[i].end <= location; i++)
		shift = to->gaps[i].end - from->gaps[i].end;
	return location + shift;
}

/*
 * Return a literal as a palloc'd string, in the form that an input function
 * takes.  If negated, it is a number, and the byte before it is a minus sign.
 */
char *
StmtTextLiteral(const StmtText *stext, int gapno, bool negated)
{
	const TextGap *gap = &stext->gaps[gapno];
	const char *p = stext->string + gap->start - (negated ? 1 : 0);
	const char *end = stext->string + gap->end;
	char	   *result = palloc(end - p + 1);
	char	   *out = result;

	Assert(gap->kind != GAP_COMMENT);
	Assert(!negated || (gap->kind != GAP_STRING && *p == '-'));

	if (gap->kind == GAP_STRING)
		p++, end--;
	while (p < end)
	{
		*out++ = *p;
		p += (*p == '\'') ? 2 : 1;
	}
	*out = '\0';
	return result;
}
