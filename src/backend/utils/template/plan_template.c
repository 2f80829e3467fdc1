/*-------------------------------------------------------------------------
 *
 * plan_template.c
 *	  Reuse of the plans of statements that find a row by a unique key.
 *
 * This file stands in for the parser and the planner when postgres.c has a
 * simple query or an unnamed statement.  It does what they do that can be seen
 * from outside, in their order.  The README explains the design.  The other
 * files are:
 *
 *	template_cache.c	keeps the templates of a session, and invalidates them
 *	template_query.c	decides whether a Query can have a template
 *	template_table.c	does so for its table, and checks sizes and estimates
 *	template_build.c	makes a template
 *	template_values.c	computes the constants, and writes them into the plan
 *	template_verify.c	compares the result with a fresh plan
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/plan_template.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plan_template.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/template_internal.h"

/*
 * A template misses if the values don't suit it.  A hit saves about as much as
 * this many misses cost, and a template that runs into debt is dropped.
 */
#define HIT_CREDIT		8
#define MAX_CREDIT		(8 * HIT_CREDIT)

session_local bool plan_templates = true;
session_local bool debug_verify_plan_templates = false;

session_local template_analyzed_hook_type template_analyzed_hook = NULL;
session_local template_planned_hook_type template_planned_hook = NULL;

/* The longest chains of hooks in which every module has opted in */
static session_local post_parse_analyze_hook_type allowed_analyze_hook = NULL;
static session_local planner_hook_type allowed_planner_hook = NULL;

/*
 * Declare that templates may bypass the post_parse_analyze_hook and planner_hook
 * that the caller has just installed.  The arguments are their previous values.
 * The hooks must only observe, and change neither the Query nor the plan.
 */
void
AllowPlanTemplates(post_parse_analyze_hook_type prev_analyze_hook,
				   planner_hook_type prev_planner_hook)
{
	if (prev_analyze_hook == allowed_analyze_hook)
		allowed_analyze_hook = post_parse_analyze_hook;
	if (prev_planner_hook == allowed_planner_hook)
		allowed_planner_hook = planner_hook;
}

/* Is there no hook that would miss the statement?  One can be set at any time. */
static bool
hooks_allow(void)
{
	return post_parse_analyze_hook == allowed_analyze_hook &&
		planner_hook == allowed_planner_hook &&
		get_relation_info_hook == NULL &&
		set_rel_pathlist_hook == NULL &&
		create_upper_paths_hook == NULL &&
		get_relation_stats_hook == NULL &&
		get_index_stats_hook == NULL &&
		get_attavgwidth_hook == NULL &&
		object_access_hook == NULL;
}

/* A change to any of these invalidates all templates. */
static bool
settings_allow(void)
{
	return !Debug_print_parse && !Debug_print_rewritten && !Debug_print_plan &&
		!log_parser_stats && !log_planner_stats &&
		constraint_exclusion != CONSTRAINT_EXCLUSION_ON;
}

/* Return a draft, if these rewritten queries can have a template. */
static TemplateDraft *
examine_queries(List *queries, const StmtText *stext)
{
	if (list_length(queries) != 1 || !hooks_allow() || !settings_allow())
		return NULL;
	return TemplateExamineQuery(linitial_node(Query, queries), stext);
}

/*
 * Check everything that is not the table's.  The table must be locked, so that
 * we have heard of any change to it.
 */
static bool
check_session(PlanTemplate *tpl)
{
	if (tpl->role != GetUserId() || !hooks_allow() ||
		(tpl->query_id != 0) != IsQueryIdEnabled() ||
		!SearchPathMatchesCurrentEnvironment(tpl->search_path))
		InvalidateTemplate(tpl);
	return TemplateIsValid(tpl);
}

/*
 * Look up, lock and open the table, as parserOpenTable() would.  Returns NULL if
 * the template turns out to be invalid.
 */
static Relation
open_table(PlanTemplate *tpl, const StmtText *stext)
{
	TemplateErrorPosition position;
	Relation	rel;

	TemplatePushPosition(&position, stext->string,
						 TranslateStmtLocation(&tpl->stext, stext, tpl->name->location));
	rel = table_openrv_extended(tpl->name, tpl->lockmode, true);
	error_context_stack = position.callback.previous;

	if (rel != NULL && RelationGetRelid(rel) == tpl->relid && check_session(tpl))
		return rel;

	if (rel != NULL)
		table_close(rel, NoLock);
	InvalidateTemplate(tpl);
	return NULL;
}

/* Find the statement within a text that matches the template's. */
static void
locate_statement(const PlanTemplate *tpl, const StmtText *stext, int *location, int *len)
{
	*location = TranslateStmtLocation(&tpl->stext, stext, tpl->stmt_location);
	*len = tpl->stmt_len == 0 ? 0 :
		TranslateStmtLocation(&tpl->stext, stext, tpl->stmt_location + tpl->stmt_len) - *location;
}

/* Do what follows parse analysis. */
static void
report_analyzed(const PlanTemplate *tpl, const StmtText *stext)
{
	if (template_analyzed_hook != NULL)
	{
		JumbleState jstate = {0};
		int			location;
		int			len;

		jstate.clocations = palloc_array(LocationLen, tpl->nlocations);
		jstate.clocations_count = jstate.clocations_buf_size = tpl->nlocations;
		jstate.highest_extern_param_id = tpl->highest_param;
		for (int i = 0; i < tpl->nlocations; i++)
		{
			jstate.clocations[i] = tpl->locations[i];
			jstate.clocations[i].location =
				TranslateStmtLocation(&tpl->stext, stext, tpl->locations[i].location);
		}

		locate_statement(tpl, stext, &location, &len);
		template_analyzed_hook(stext->string, tpl->query_id, location, len,
							   tpl->query_id != 0 ? &jstate : NULL);
	}
	pgstat_report_query_id(tpl->query_id, false);
}

static void
count_miss(PlanTemplate *tpl)
{
	if (--tpl->credit < -HIT_CREDIT)
		InvalidateTemplate(tpl);
}

/*
 * Stand in for the planner.  If we return true, the template's plan is the one
 * that it would have made for these values, and we have its locks.
 */
static bool
use_plan(PlanTemplate *tpl, Relation rel, const StmtText *stext,
		 ParamListInfo params, NullableDatum *datums)
{
	PlannedStmt *stmt = linitial_node(PlannedStmt, tpl->plan.stmt_list);

	TemplateCastValues(tpl, datums);

	/* The plan is not ours to change while a portal has it. */
	if (tpl->plan.refcount > 1 ||
		!TemplateValuesAreOrdinary(tpl, datums) || !TemplateFillPlan(tpl, datums))
	{
		count_miss(tpl);
		return false;
	}

	if (!TemplateIsValid(tpl) || !TemplateSizesMatch(tpl, rel))
	{
		InvalidateTemplate(tpl);
		return false;
	}

	if (!TemplateEstimatesMatch(tpl, datums))
	{
		count_miss(tpl);
		return false;
	}

	/* Taking the locks may have brought invalidations. */
	if (!TemplateIsValid(tpl))
		return false;

	tpl->hits++;
	tpl->credit = Min(tpl->credit + HIT_CREDIT, MAX_CREDIT);
	if (!stext->rigid)
		locate_statement(tpl, stext, &stmt->stmt_location, &stmt->stmt_len);

	if (debug_verify_plan_templates)
		TemplateVerifyPlan(tpl, stext, params);

	if (template_planned_hook != NULL)
		template_planned_hook(stext->string, stmt);
	pgstat_report_plan_id(stmt->planId, false);
	return true;
}

/*
 * Stand in for pg_parse_query().  If a template matches, we return an empty
 * statement of the right kind, which is enough to log it and find its tag.
 */
List *
TemplateParseQuery(TemplateSearch *search, const char *query_string)
{
	RawStmt    *parsetree;

	TemplateSearchFor(search, query_string, false, NULL, 0);
	if (search->found == NULL)
		return pg_parse_query(query_string);

	parsetree = makeNode(RawStmt);
	if (search->found->command == CMD_SELECT)
		parsetree->stmt = (Node *) makeNode(SelectStmt);
	else if (search->found->command == CMD_UPDATE)
		parsetree->stmt = (Node *) makeNode(UpdateStmt);
	else
		parsetree->stmt = (Node *) makeNode(DeleteStmt);
	return list_make1(parsetree);
}

static bool
use_for_simple_query(PlanTemplate *tpl, const StmtText *stext)
{
	NullableDatum datums[TEMPLATE_MAX_VALUES];
	Relation	rel = open_table(tpl, stext);
	bool		hit = false;

	if (rel == NULL)
		return false;
	if (TemplateReadValues(tpl, stext, NULL, datums))
	{
		report_analyzed(tpl, stext);
		hit = use_plan(tpl, rel, stext, NULL, datums);
	}
	table_close(rel, NoLock);
	return hit;
}

/*
 * Analyze, rewrite and plan a statement that TemplateParseQuery() has returned.
 *
 * The result may be a template's own plan.  It is good until the next message
 * from the client, as is the current memory context.
 */
List *
TemplatePlanQuery(TemplateSearch *search, RawStmt *parsetree, const char *query_string)
{
	PlanTemplate *tpl = search->found;
	TemplateDraft *draft;
	List	   *queries;

	if (tpl != NULL)
	{
		if (use_for_simple_query(tpl, &search->stext))
			return tpl->plan.stmt_list;

		/* We may be able to replace it right away. */
		if (!TemplateIsValid(tpl))
			TemplateSearchFor(search, query_string, false, NULL, 0);
		parsetree = linitial_node(RawStmt, pg_parse_query(query_string));
	}

	queries = pg_analyze_and_rewrite_fixedparams(parsetree, query_string, NULL, 0, NULL);

	if (search->wanted && (draft = examine_queries(queries, &search->stext)) != NULL)
	{
		Query	   *query = linitial_node(Query, queries);

		tpl = TemplateCreate(&search->stext, parsetree, query);
		if (TemplateBuildPlan(tpl, draft, query, NULL))
			TemplateStore(tpl, search->changes);

		if (debug_verify_plan_templates && TemplateIsValid(tpl))
			TemplateVerifyPlan(tpl, &search->stext, NULL);
		if (tpl->plan.stmt_list != NIL)
			return tpl->plan.stmt_list;
	}

	return pg_plan_queries(queries, query_string, CURSOR_OPT_PARALLEL_OK, NULL);
}

/* Stand in for the parse analysis of a Parse message. */
static bool
use_for_parse_message(PlanTemplate *tpl, const StmtText *stext)
{
	Relation	rel;

	/* This may be what fixes the transaction's snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());

	rel = open_table(tpl, stext);
	if (rel != NULL)
	{
		table_close(rel, NoLock);
		if (!tpl->source->is_valid)
			InvalidateTemplate(tpl);
		else
		{
			report_analyzed(tpl, stext);
			if (debug_verify_plan_templates)
				TemplateVerifySource(tpl, stext);
		}
	}

	PopActiveSnapshot();
	return TemplateIsValid(tpl);
}

/*
 * Try to answer a Parse message for the unnamed statement, of which there must
 * now be none.  The result is a saved source that is just like a new one, except
 * that the caller must give it to TemplateReturnSource() and not drop it.
 *
 * If we return NULL, the caller makes a source, and offers it to us.
 */
CachedPlanSource *
TemplateLendSource(TemplateSearch *search, const char *query_string,
				   Oid *param_types, int nparams)
{
	PlanTemplate *tpl;
	MemoryContext oldcontext;
	bool		hit;

	TemplateSearchFor(search, query_string, true, param_types, nparams);
	tpl = search->found;
	if (tpl == NULL || IsAbortedTransactionBlockState())
		return NULL;

	oldcontext = MemoryContextSwitchTo(MessageContext);
	hit = use_for_parse_message(tpl, &search->stext);
	MemoryContextSwitchTo(oldcontext);
	if (!hit)
	{
		TemplateSearchFor(search, query_string, true, param_types, nparams);
		return NULL;
	}

	CHECK_FOR_INTERRUPTS();

	/* The comments may be different.  No portal points to this string. */
	if (tpl->stext.ngaps > 0)
		memcpy(unconstify(char *, tpl->source->query_string), query_string,
			   tpl->stext.length);

	TemplateSetLent(tpl);
	return tpl->source;
}

/*
 * Perhaps start a template from a new unnamed statement, which is left as it is.
 * The template gets its plan when a copy that it has lent is first bound.
 */
void
TemplateOfferSource(TemplateSearch *search, CachedPlanSource *source)
{
	MemoryContext oldcontext;

	/* Without parameters, plancache.c would make a generic plan. */
	if (!search->wanted || source->num_params == 0 ||
		plan_cache_mode == PLAN_CACHE_MODE_FORCE_GENERIC_PLAN)
		return;

	oldcontext = MemoryContextSwitchTo(MessageContext);
	if (examine_queries(source->query_list, &search->stext) != NULL)
	{
		PlanTemplate *tpl = TemplateCreate(&search->stext, source->raw_parse_tree,
										   linitial_node(Query, source->query_list));

		tpl->nparams = search->nparams;
		tpl->param_types = MemoryContextAlloc(tpl->plan.context, tpl->nparams * sizeof(Oid));
		for (int i = 0; i < tpl->nparams; i++)
			tpl->param_types[i] = search->param_types[i];
		tpl->source = CopyCachedPlan(source);
		TemplateStore(tpl, search->changes);
	}
	MemoryContextSwitchTo(oldcontext);
}

/* Give a template its plan, and return whether that can be run this time. */
static bool
plan_source(PlanTemplate *tpl, const StmtText *stext, ParamListInfo params)
{
	uint64		changes = TemplateChangeCount();
	List	   *queries = copyObject(tpl->source->query_list);
	TemplateDraft *draft;

	/* It stays invalid if we fail, or raise an error. */
	InvalidateTemplate(tpl);

	draft = examine_queries(queries, stext);
	if (draft != NULL && TemplateBuildPlan(tpl, draft, linitial_node(Query, queries), params))
		TemplateStore(tpl, changes);

	if (debug_verify_plan_templates && TemplateIsValid(tpl))
		TemplateVerifyPlan(tpl, stext, params);
	return tpl->plan.stmt_list != NIL;
}

/*
 * Try to stand in for GetCachedPlan(), for a Bind message.  Returns a plan with
 * a reference for the portal, or NULL.
 */
CachedPlan *
TemplateBindSource(CachedPlanSource *source, ParamListInfo params,
				   MemoryContext portal_context)
{
	PlanTemplate *tpl = TemplateLenderOf(source);
	StmtText	stext;
	bool		hit;

	/* If it is bound again, let plancache.c choose the kind of plan. */
	if (tpl == NULL || !TemplateIsValid(tpl) || !source->is_valid ||
		source->num_custom_plans > 0)
		return NULL;

	/* as in RevalidateCachedQuery(); the transaction may be a later one */
	if (!SearchPathMatchesCurrentEnvironment(tpl->search_path))
		return NULL;
	LockRelationOid(tpl->relid, tpl->lockmode);
	if (!check_session(tpl) || !source->is_valid)
	{
		UnlockRelationOid(tpl->relid, tpl->lockmode);
		return NULL;
	}

	stext = tpl->stext;
	stext.string = source->query_string;

	if (tpl->plan.stmt_list == NIL)
		hit = plan_source(tpl, &stext, params);
	else
	{
		NullableDatum datums[TEMPLATE_MAX_VALUES];
		Relation	rel = table_open(tpl->relid, NoLock);
		MemoryContext oldcontext = MemoryContextSwitchTo(portal_context);

		hit = TemplateReadValues(tpl, &stext, params, datums) &&
			use_plan(tpl, rel, &stext, params, datums);
		MemoryContextSwitchTo(oldcontext);
		table_close(rel, NoLock);
	}
	if (!hit)
		return NULL;

	CachedPlanCountCustom(source, &tpl->plan);
	tpl->plan.refcount++;
	return &tpl->plan;
}
