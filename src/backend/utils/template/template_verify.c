/*-------------------------------------------------------------------------
 *
 * template_verify.c
 *	  Check a use of a template against the parser and the planner.
 *
 * These functions are called for debug_verify_plan_templates.  They bypass the
 * hooks of the planner, so that the statement is not counted twice.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_verify.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "tcop/tcopprot.h"
#include "utils/plan_template.h"
#include "utils/template_internal.h"

/* Return the statement's rewritten Query. */
static Query *
analyze_afresh(const PlanTemplate *tpl, const char *query_string)
{
	List	   *parsetrees = pg_parse_query(query_string);
	List	   *queries;
	int			nparams = tpl->nparams;
	Oid		   *types = palloc_array(Oid, nparams);

	if (list_length(parsetrees) != 1)
		elog(ERROR, "plan template matched %d statements", list_length(parsetrees));

	for (int i = 0; i < nparams; i++)
		types[i] = tpl->param_types[i];
	queries = pg_analyze_and_rewrite_varparams(linitial_node(RawStmt, parsetrees),
											   query_string, &types, &nparams, NULL);
	return linitial_node(Query, queries);
}

/* Would JumbleQuery() find the locations that we have given to the hook? */
static bool
locations_agree(const PlanTemplate *tpl, const StmtText *stext, Query *query)
{
	JumbleState *jstate;

	if (tpl->query_id == 0)
		return true;

	jstate = JumbleQuery(copyObject(query));
	if (jstate->clocations_count != tpl->nlocations)
		return false;
	for (int i = 0; i < tpl->nlocations; i++)
	{
		if (jstate->clocations[i].location !=
			TranslateStmtLocation(&tpl->stext, stext, tpl->locations[i].location))
			return false;
	}
	return true;
}

/*
 * Check the plan that has just been made from a template.
 */
void
TemplateVerifyPlan(const PlanTemplate *tpl, const StmtText *stext, ParamListInfo params)
{
	PlannedStmt *stmt = linitial_node(PlannedStmt, tpl->plan.stmt_list);
	uint64		changes = TemplateChangeCount();
	Query	   *query;
	PlannedStmt *fresh;
	char	   *expected;
	char	   *actual;
	bool		same;
	Relation	rel;

	if (tpl->source != NULL)
		query = copyObject(linitial_node(Query, tpl->source->query_list));
	else
		query = analyze_afresh(tpl, stext->string);
	same = locations_agree(tpl, stext, query);

	fresh = standard_planner(query, stext->string, CURSOR_OPT_PARALLEL_OK, params);
	fresh->planId = stmt->planId;

	/* Plans have no equal(), and their text leaves out locations. */
	expected = nodeToString(fresh);
	actual = nodeToString(stmt);
	if (same && strcmp(expected, actual) == 0 &&
		fresh->stmt_location == stmt->stmt_location && fresh->stmt_len == stmt->stmt_len)
		return;

	/* There is no fault if something has changed in the meantime. */
	rel = table_open(tpl->relid, NoLock);
	if (changes == TemplateChangeCount() && TemplateSizesMatch(tpl, rel))
		ereport(ERROR,
				errmsg_internal("plan template differs from a fresh plan"),
				errdetail_internal("Template: %s\nFresh: %s", actual, expected));
	table_close(rel, NoLock);
}

/*
 * Check the source that a template is about to lend.
 */
void
TemplateVerifySource(const PlanTemplate *tpl, const StmtText *stext)
{
	Query	   *query = linitial_node(Query, tpl->source->query_list);
	uint64		changes = TemplateChangeCount();
	Query	   *fresh = analyze_afresh(tpl, stext->string);
	char	   *expected = nodeToStringWithLocations(fresh);
	char	   *actual = nodeToStringWithLocations(query);

	if (changes == TemplateChangeCount() &&
		(strcmp(expected, actual) != 0 || fresh->queryId != query->queryId))
		ereport(ERROR,
				errmsg_internal("plan template differs from a fresh query"),
				errdetail_internal("Template: %s\nFresh: %s", actual, expected));
}
