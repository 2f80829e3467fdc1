/*-------------------------------------------------------------------------
 *
 * template_build.c
 *	  Make a template, in the course of planning a statement.
 *
 * The statement is planned only once.  We fold its values ourselves, and give
 * each Const a mark in place of its location, which the planner copies but does
 * not read.  The marks then tell us where the values went in the plan.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_build.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/template_internal.h"

/* Any negative location means "unknown", and others use only -1. */
#define VALUE_MARK(valueno)		(-2 - (valueno))
#define MARKED_VALUE(location)	(-2 - (location))

/* Copy an array into the template. */
static void *
keep(PlanTemplate *tpl, const void *data, Size size)
{
	if (size == 0)
		return NULL;
	return memcpy(MemoryContextAlloc(tpl->plan.context, size), data, size);
}

/* Return the name of the only table of a statement. */
static RangeVar *
table_name(Node *stmt)
{
	if (IsA(stmt, UpdateStmt))
		return ((UpdateStmt *) stmt)->relation;
	if (IsA(stmt, DeleteStmt))
		return ((DeleteStmt *) stmt)->relation;
	return linitial_node(RangeVar, castNode(SelectStmt, stmt)->fromClause);
}

/*
 * Start a template for a Query that TemplateExamineQuery() has accepted.  It is
 * in a child of the current memory context, and is not yet valid.
 */
PlanTemplate *
TemplateCreate(const StmtText *stext, RawStmt *parsetree, Query *query)
{
	RangeTblEntry *rte = linitial_node(RangeTblEntry, query->rtable);
	MemoryContext context;
	MemoryContext oldcontext;
	PlanTemplate *tpl;

	/*
	 * This kind of context does not round sizes up, and keeps things in the
	 * order that we make them.  A simple template fits in its first block.
	 */
	context = GenerationContextCreate(CurrentMemoryContext, "PlanTemplate",
									  0, 4096, 8192);
	oldcontext = MemoryContextSwitchTo(context);

	tpl = palloc0_object(PlanTemplate);
	tpl->plan.magic = CACHEDPLAN_MAGIC;
	tpl->plan.context = context;
	tpl->plan.refcount = 1;
	tpl->plan.is_valid = true;

	tpl->stext = *stext;
	tpl->stext.gaps = keep(tpl, stext->gaps, stext->ngaps * sizeof(TextGap));
	tpl->stext.string = keep(tpl, stext->string, stext->length + 1);
	MemoryContextSetIdentifier(context, tpl->stext.string);
	tpl->command = query->commandType;
	tpl->query_id = query->queryId;
	tpl->stmt_location = query->stmt_location;
	tpl->stmt_len = query->stmt_len;

	tpl->role = GetUserId();
	tpl->name = copyObject(table_name(parsetree->stmt));
	tpl->relid = rte->relid;
	tpl->lockmode = rte->rellockmode;

	MemoryContextSwitchTo(oldcontext);
	tpl->search_path = GetSearchPathMatcher(context);

	/* Rewriting has changed the query's hash, but none of its locations. */
	if (IsQueryIdEnabled())
	{
		JumbleState *jstate = JumbleQuery(query);

		Assert(!jstate->has_squashed_lists);
		query->queryId = tpl->query_id;
		tpl->nlocations = jstate->clocations_count;
		tpl->locations = keep(tpl, jstate->clocations, tpl->nlocations * sizeof(LocationLen));
		tpl->highest_param = jstate->highest_extern_param_id;
	}

	return tpl;
}

/* Record the marked Consts of an expression.  Returns true on failure. */
static bool
find_marks_walker(Node *node, PlanTemplate *tpl)
{
	if (node == NULL)
		return false;

	if (IsA(node, Const) && ((Const *) node)->location < -1)
	{
		Const	   *con = (Const *) node;
		TemplateValue *value = &tpl->values[MARKED_VALUE(con->location)];

		if (value->ncopies == TEMPLATE_MAX_COPIES)
			return true;
		value->copies[value->ncopies++] = con;
		con->location = -1;
	}
	return expression_tree_walker(node, find_marks_walker, tpl);
}

static bool
find_marks(List *exprs, PlanTemplate *tpl)
{
	return !find_marks_walker((Node *) exprs, tpl);
}

/*
 * Record the marked Consts of a plan tree.  Returns false if it has a node in
 * which we might miss some.
 */
static bool
find_marks_in_plan(Plan *plan, PlanTemplate *tpl)
{
	if (plan == NULL)
		return true;

	if (plan->initPlan != NIL || plan->righttree != NULL ||
		!find_marks(plan->targetlist, tpl) || !find_marks(plan->qual, tpl) ||
		!find_marks_in_plan(plan->lefttree, tpl))
		return false;

	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return find_marks(((IndexScan *) plan)->indexqual, tpl) &&
				find_marks(((IndexScan *) plan)->indexqualorig, tpl);
		case T_IndexOnlyScan:
			return find_marks(((IndexOnlyScan *) plan)->indexqual, tpl) &&
				find_marks(((IndexOnlyScan *) plan)->recheckqual, tpl);
		case T_BitmapIndexScan:
			return find_marks(((BitmapIndexScan *) plan)->indexqual, tpl) &&
				find_marks(((BitmapIndexScan *) plan)->indexqualorig, tpl);
		case T_BitmapHeapScan:
			return find_marks(((BitmapHeapScan *) plan)->bitmapqualorig, tpl);

			/* Any values in the other fields of these are pinned. */
		case T_SeqScan:
		case T_Limit:
		case T_LockRows:
		case T_ModifyTable:
			return true;

		default:
			return false;
	}
}

/* Do we read the literals just as the parser did? */
static bool
literals_agree(const TemplateDraft *draft, const NullableDatum *datums)
{
	for (int i = 0; i < draft->nvalues; i++)
	{
		Const	   *con = (Const *) draft->leaves[i];

		if (draft->values[i].source == VALUE_FROM_LITERAL &&
			!datumIsEqual(datums[i].value, con->constvalue, con->constbyval, con->constlen))
			return false;
	}
	return true;
}

/* Keep the folded value if it will be needed, and mark it in the Query. */
static void
settle_value(PlanTemplate *tpl, int valueno, Node **place, NullableDatum datum)
{
	TemplateValue *value = &tpl->values[valueno];

	if (value->source == VALUE_FROM_TEMPLATE)
		value->ncasts = 0;
	value->casts = keep(tpl, value->casts, value->ncasts * sizeof(ValueCast));

	if (value->source == VALUE_FROM_TEMPLATE || value->rule == VALUE_PINNED)
	{
		MemoryContext oldcontext = MemoryContextSwitchTo(tpl->plan.context);

		value->kept = datum;
		if (!datum.isnull)
			value->kept.value = datumCopy(datum.value, value->typbyval, value->typlen);
		MemoryContextSwitchTo(oldcontext);
	}

	if (value->rule != VALUE_PINNED)
	{
		Const	   *con = makeConst(exprType(*place), exprTypmod(*place),
									exprCollation(*place), value->typlen,
									datum.value, datum.isnull, value->typbyval);

		con->location = VALUE_MARK(valueno);
		*place = (Node *) con;
	}
}

/*
 * Plan the Query that the draft was made from, and return whether the plan can
 * be used again.
 *
 * If tpl->plan.stmt_list has been set, it is the right plan for this execution
 * in either case.  If not, the Query is untouched, and the caller must plan it.
 */
bool
TemplateBuildPlan(PlanTemplate *tpl, TemplateDraft *draft, Query *query,
				  ParamListInfo params)
{
	NullableDatum datums[TEMPLATE_MAX_VALUES];
	MemoryContext oldcontext;
	PlannedStmt *stmt;

	Assert(tpl->plan.stmt_list == NIL);

	tpl->nvalues = draft->nvalues;
	tpl->values = keep(tpl, draft->values, draft->nvalues * sizeof(TemplateValue));
	tpl->nequalities = draft->nequalities;
	tpl->equalities = keep(tpl, draft->equalities,
						   draft->nequalities * sizeof(TemplateEquality));

	if (!TemplateReadValues(tpl, draft->stext, params, datums) ||
		!literals_agree(draft, datums))
		return false;
	TemplateCastValues(tpl, datums);
	if (!TemplateValuesAreOrdinary(tpl, datums) ||
		!TemplateExamineTable(tpl, draft, datums))
		return false;

	for (int i = 0; i < tpl->nvalues; i++)
		settle_value(tpl, i, draft->places[i], datums[i]);

	stmt = pg_plan_query(query, draft->stext->string, CURSOR_OPT_PARALLEL_OK, params);
	TemplateNoteIndexHeights(tpl);

	oldcontext = MemoryContextSwitchTo(tpl->plan.context);
	stmt = copyObject(stmt);
	tpl->plan.stmt_list = list_make1(stmt);
	MemoryContextSwitchTo(oldcontext);

	if (stmt->transientPlan || stmt->dependsOnRole || stmt->subplans != NIL ||
		!find_marks_in_plan(stmt->planTree, tpl))
		return false;

	for (int i = 0; i < tpl->nvalues; i++)
	{
		if (tpl->values[i].rule != VALUE_PINNED && tpl->values[i].ncopies == 0)
			return false;
	}
	return true;
}
