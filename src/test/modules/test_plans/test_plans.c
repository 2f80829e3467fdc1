/*-------------------------------------------------------------------------
 *
 * test_plans.c
 *	  Test code for plan templates.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_plans/test_plans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/plan_template.h"

PG_MODULE_MAGIC_REENTRANT;

static session_local int64 hits;
static session_local bool spoil;
static session_local template_planned_hook_type prev_planned_hook;
static session_local planner_hook_type prev_planner_hook;

static void
count_hit(const char *query_string, const PlannedStmt *stmt)
{
	if (prev_planned_hook)
		prev_planned_hook(query_string, stmt);

	hits++;
	if (spoil)
		stmt->planTree->total_cost += 1;
	spoil = false;
}

static PlannedStmt *
pass_to_planner(Query *parse, const char *query_string, int cursorOptions,
				ParamListInfo boundParams)
{
	if (prev_planner_hook)
		return prev_planner_hook(parse, query_string, cursorOptions, boundParams);
	return standard_planner(parse, query_string, cursorOptions, boundParams);
}

void
_PG_init(void)
{
	prev_planned_hook = template_planned_hook;
	template_planned_hook = count_hit;
}

/* Return the number of times that this session has reused a plan. */
PG_FUNCTION_INFO_V1(template_hits);
Datum
template_hits(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(hits);
}

/* Install a planner hook that changes nothing.  Call it once in a session. */
PG_FUNCTION_INFO_V1(install_planner_hook);
Datum
install_planner_hook(PG_FUNCTION_ARGS)
{
	prev_planner_hook = planner_hook;
	planner_hook = pass_to_planner;
	if (PG_GETARG_BOOL(0))
		AllowPlanTemplates(post_parse_analyze_hook, prev_planner_hook);
	PG_RETURN_VOID();
}

/* Alter a cost in the next template that is used, for the verifier to find. */
PG_FUNCTION_INFO_V1(spoil_next_plan);
Datum
spoil_next_plan(PG_FUNCTION_ARGS)
{
	spoil = true;
	PG_RETURN_VOID();
}
