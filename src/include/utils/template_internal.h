/*-------------------------------------------------------------------------
 *
 * template_internal.h
 *	  The structure of a plan template.
 *
 * Everything here is private to a session.  See
 * src/backend/utils/template/README.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/utils/template_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPLATE_INTERNAL_H
#define TEMPLATE_INTERNAL_H

#include "catalog/namespace.h"
#include "nodes/plannodes.h"
#include "nodes/queryjumble.h"
#include "parser/stmt_text.h"
#include "storage/block.h"
#include "utils/plancache.h"
#include "utils/relcache.h"

#define TEMPLATE_MAX_VALUES		128

/* A bitmap scan has the most copies of a condition. */
#define TEMPLATE_MAX_COPIES		3

typedef enum ValueSource
{
	VALUE_FROM_LITERAL,
	VALUE_FROM_PARAM,
	VALUE_FROM_TEMPLATE,		/* the same in every statement that matches */
} ValueSource;

typedef enum ValueRule
{
	VALUE_ANY,
	VALUE_NOT_NULL,
	VALUE_PINNED,				/* must be what it was when we planned */
} ValueRule;

/* A call of a cast function, whose first argument is the value */
typedef struct ValueCast
{
	Oid			funcid;
	Oid			collation;
	int			nargs;
	Datum		extra_args[2];	/* the typmod, and whether it is explicit */
} ValueCast;

/* An expression that the planner reduces to a Const */
typedef struct TemplateValue
{
	ValueSource source;
	ValueRule	rule;
	int			number;			/* index of the gap or parameter */

	/* How to read a literal */
	bool		negated;
	Oid			input_func;
	Oid			input_param;
	int32		input_typmod;

	/* How to get from there to the Const */
	int			ncasts;
	ValueCast  *casts;
	int16		typlen;
	bool		typbyval;

	/* Unless it is pinned, its places in the plan */
	int			ncopies;
	Const	   *copies[TEMPLATE_MAX_COPIES];

	/* The value, if it is pinned or from the template */
	NullableDatum kept;
} TemplateValue;

/* A condition "column = value" */
typedef struct TemplateEquality
{
	int			valueno;
	AttrNumber	attnum;
	Oid			atttype;
	Oid			opno;
	Oid			collation;
	bool		varonleft;
	bool		in_key;			/* is the column part of the unique key? */
	bool		unique;			/* is it unique by itself? */
	bool		varies;			/* does the selectivity depend on the value? */
	Selectivity selectivity;	/* what it was when we planned */
} TemplateEquality;

typedef struct TemplateIndex
{
	Oid			oid;
	bool		measured;		/* do the next two matter? */
	BlockNumber pages;
	int			height;
} TemplateIndex;

/* The fields that every use reads come first. */
typedef struct PlanTemplate
{
	/*
	 * The template and all that it points to, but for the source, are in this
	 * plan's context.  The cache holds one reference, and a portal may hold
	 * another.  stmt_list is NIL until the statement has been planned.
	 */
	CachedPlan	plan;

	bool		valid;
	int			credit;			/* raised by hits, and lowered by misses */
	uint64		hits;
	uint64		last_used;

	/* The statement */
	StmtText	stext;
	CmdType		command;
	int64		query_id;
	int			stmt_location;
	int			stmt_len;

	/* What its names were resolved by, and to */
	Oid			role;
	SearchPathMatcher *search_path;
	RangeVar   *name;
	Oid			relid;
	LOCKMODE	lockmode;

	/* What the planner was given */
	int			nvalues;
	int			nequalities;
	int			nindexes;
	BlockNumber pages;
	TemplateValue *values;
	TemplateEquality *equalities;
	TemplateIndex *indexes;

	/* Only for an unnamed statement */
	CachedPlanSource *source;
	int			nparams;
	Oid		   *param_types;

	/* See "Selectivity" in the README. */
	bool		check_selectivity;
	bool		one_row_suffices;
	double		estimated_tuples;
	BlockNumber estimated_pages;

	/* The locations of constants, as JumbleQuery() found them */
	int			nlocations;
	LocationLen *locations;
	int			highest_param;

	Size		size;			/* bytes of memory, the source's included */
} PlanTemplate;

/* What template_query.c finds in a Query.  It points into the Query. */
typedef struct TemplateDraft
{
	const StmtText *stext;
	int			nvalues;
	TemplateValue *values;
	Node	 ***places;			/* where each value's expression is */
	Node	  **leaves;			/* the Const or Param within it */
	int			nequalities;
	TemplateEquality *equalities;
	Bitmapset  *where_columns;	/* the attribute numbers in WHERE */
	Bitmapset  *used_gaps;
} TemplateDraft;

/* Gives errors a position, as setup_parser_errposition_callback() does */
typedef struct TemplateErrorPosition
{
	ErrorContextCallback callback;
	const char *string;
	int			location;
} TemplateErrorPosition;

/* template_query.c */
extern TemplateDraft *TemplateExamineQuery(Query *query, const StmtText *stext);

/* template_values.c */
extern void TemplatePushPosition(TemplateErrorPosition *position,
								 const char *string, int location);
extern bool TemplateReadValues(const PlanTemplate *tpl, const StmtText *stext,
							   ParamListInfo params, NullableDatum *datums);
extern void TemplateCastValues(const PlanTemplate *tpl, NullableDatum *datums);
extern bool TemplateValuesAreOrdinary(const PlanTemplate *tpl,
									  const NullableDatum *datums);
extern bool TemplateFillPlan(PlanTemplate *tpl, const NullableDatum *datums);

/* template_table.c */
extern bool TemplateTableIsPlain(Oid relid);
extern bool TemplateExamineTable(PlanTemplate *tpl, const TemplateDraft *draft,
								 const NullableDatum *datums);
extern void TemplateNoteIndexHeights(PlanTemplate *tpl);
extern bool TemplateSizesMatch(const PlanTemplate *tpl, Relation rel);
extern bool TemplateEstimatesMatch(const PlanTemplate *tpl,
								   const NullableDatum *datums);

/* template_build.c */
extern PlanTemplate *TemplateCreate(const StmtText *stext, RawStmt *parsetree,
									Query *query);
extern bool TemplateBuildPlan(PlanTemplate *tpl, TemplateDraft *draft,
							  Query *query, ParamListInfo params);

/* template_cache.c */
struct TemplateSearch;
extern void TemplateSearchFor(struct TemplateSearch *search, const char *query_string,
							  bool rigid, const Oid *param_types, int nparams);
extern void TemplateStore(PlanTemplate *tpl, uint64 changes);
extern bool TemplateIsValid(const PlanTemplate *tpl);
extern uint64 TemplateChangeCount(void);
extern void TemplateSetLent(PlanTemplate *tpl);
extern PlanTemplate *TemplateLenderOf(const CachedPlanSource *source);
extern void InvalidateTemplate(PlanTemplate *tpl);

/* template_verify.c */
extern void TemplateVerifyPlan(const PlanTemplate *tpl, const StmtText *stext,
							   ParamListInfo params);
extern void TemplateVerifySource(const PlanTemplate *tpl, const StmtText *stext);

#endif							/* TEMPLATE_INTERNAL_H */
