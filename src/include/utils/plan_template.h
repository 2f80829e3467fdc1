/*-------------------------------------------------------------------------
 *
 * plan_template.h
 *	  Reuse of the plans of statements that find a row by a unique key.
 *
 * See src/backend/utils/template/README.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/utils/plan_template.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLAN_TEMPLATE_H
#define PLAN_TEMPLATE_H

#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "parser/stmt_text.h"
#include "utils/plancache.h"

struct config_generic;

/* What we have learned of a statement so far.  It is private to this module. */
typedef struct TemplateSearch
{
	struct PlanTemplate *found; /* the template with a matching text */
	bool		wanted;			/* if none, should we try to make one? */
	uint64		changes;		/* if so, the count of invalidations */
	int			nparams;		/* the types that a Parse message specified */
	Oid		   *param_types;
	StmtText	stext;
	TextGap		gaps[STMT_TEXT_MAX_GAPS];
} TemplateSearch;

/* GUC parameters */
extern PGDLLIMPORT session_local bool plan_templates;
extern PGDLLIMPORT session_local bool debug_verify_plan_templates;

/*
 * When a template is used, these are called in place of post_parse_analyze_hook
 * and planner_hook.  Either step may be done again in the ordinary way, so the
 * first hook may be followed by post_parse_analyze_hook for the same statement.
 * jstate has only the locations, and is NULL if there is no query ID.
 */
typedef void (*template_analyzed_hook_type) (const char *query_string,
											 int64 queryId,
											 int stmt_location, int stmt_len,
											 JumbleState *jstate);
typedef void (*template_planned_hook_type) (const char *query_string,
											const PlannedStmt *stmt);
extern PGDLLIMPORT session_local template_analyzed_hook_type template_analyzed_hook;
extern PGDLLIMPORT session_local template_planned_hook_type template_planned_hook;

extern void AllowPlanTemplates(post_parse_analyze_hook_type prev_analyze_hook,
							   planner_hook_type prev_planner_hook);

/* Simple queries */
extern List *TemplateParseQuery(TemplateSearch *search, const char *query_string);
extern List *TemplatePlanQuery(TemplateSearch *search, RawStmt *parsetree,
							   const char *query_string);

/* The unnamed statement */
extern CachedPlanSource *TemplateLendSource(TemplateSearch *search,
											const char *query_string,
											Oid *param_types, int nparams);
extern void TemplateOfferSource(TemplateSearch *search, CachedPlanSource *source);
extern bool TemplateReturnSource(CachedPlanSource *source);
extern CachedPlan *TemplateBindSource(CachedPlanSource *source,
									  ParamListInfo params,
									  MemoryContext portal_context);

/* Invalidation */
extern void InvalidateAllTemplates(void);
extern void InvalidateTemplatesForRelation(Oid relid);
extern void InvalidateTemplatesForSyscache(int cacheid);
extern void InvalidateTemplatesForSetting(const struct config_generic *setting);
extern void InvalidateTemplateForSource(const CachedPlanSource *source);

/* in plancache.c */
extern void CachedPlanForgetHistory(CachedPlanSource *plansource);
extern void CachedPlanCountCustom(CachedPlanSource *plansource, CachedPlan *plan);

#endif							/* PLAN_TEMPLATE_H */
