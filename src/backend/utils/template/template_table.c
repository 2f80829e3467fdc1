/*-------------------------------------------------------------------------
 *
 * template_table.c
 *	  What the plan of a template depends on in its table.
 *
 * This file follows get_relation_info() and the estimators.  It refuses a table
 * whose indexes or statistics could make the planner look at a value in some way
 * that we cannot repeat, and checks what can change without an invalidation.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_table.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "storage/size_estimate.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/template_internal.h"

/* What the indexes of a table amount to, for the conditions of a statement */
typedef struct IndexSurvey
{
	bool		has_key;		/* do the equalities cover a unique index? */
	int			nsearchable;	/* indexes with a column of WHERE in the key */
	Bitmapset  *searchable_columns; /* those columns */
} IndexSurvey;

/*
 * Is this a table that the rewriter leaves alone, and the planner does not
 * expand?  The caller has locked it.
 */
bool
TemplateTableIsPlain(Oid relid)
{
	Relation	rel;
	bool		plain;

	if (relid < FirstNormalObjectId)
		return false;

	rel = table_open(relid, NoLock);
	plain = rel->rd_rel->relkind == RELKIND_RELATION &&
		rel->rd_rel->relam == HEAP_TABLE_AM_OID &&
		rel->rd_rel->relhasindex &&
		!rel->rd_rel->relhassubclass &&
		!rel->rd_rel->relrowsecurity &&
		rel->rd_rules == NULL &&
		!(rel->rd_att->constr && rel->rd_att->constr->has_generated_virtual) &&
		!RELATION_IS_OTHER_TEMP(rel) &&
		(RelationIsPermanent(rel) || !RecoveryInProgress());
	table_close(rel, NoLock);
	return plain;
}

static TemplateEquality *
find_equality(const PlanTemplate *tpl, AttrNumber attnum)
{
	for (int i = 0; i < tpl->nequalities; i++)
	{
		if (tpl->equalities[i].attnum == attnum)
			return &tpl->equalities[i];
	}
	return NULL;
}

/* Does an expression or predicate of an index use any of the columns? */
static bool
uses_columns(Node *expr, const Bitmapset *columns)
{
	Bitmapset  *attrs = NULL;
	int			attnum = -1;

	pull_varattnos(expr, 1, &attrs);
	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, attrs))
			return true;
	}
	return false;
}

/* Could the planner match a condition to this expression of an index? */
static bool
expression_may_match(Node *expr, const Bitmapset *where_columns)
{
	if (!uses_columns(expr, where_columns))
		return false;
	if (getBaseType(exprType(expr)) == BOOLOID)
		return true;
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return IsA(expr, Var);
}

/* Would the planner ignore the index, because of broken HOT chains? */
static bool
index_is_too_new(Relation index)
{
	return index->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
							   TransactionXmin);
}

/* Is this a unique B-tree that can search for every column by an equality? */
static bool
index_is_key(const PlanTemplate *tpl, Relation index)
{
	if (!index->rd_index->indisunique || index->rd_rel->relam != BTREE_AM_OID)
		return false;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		TemplateEquality *equality = find_equality(tpl, index->rd_index->indkey.values[i]);
		Oid			opno;

		if (equality == NULL)
			return false;
		opno = equality->varonleft ? equality->opno : get_commutator(equality->opno);
		if (get_op_opfamily_strategy(opno, index->rd_opfamily[i]) != BTEqualStrategyNumber ||
			(OidIsValid(index->rd_indcollation[i]) &&
			 index->rd_indcollation[i] != equality->collation))
			return false;
	}
	return true;
}

/* Fill *entry and add to the survey.  Returns false to refuse the table. */
static bool
examine_index(PlanTemplate *tpl, const TemplateDraft *draft, Relation index,
			  TemplateIndex *entry, IndexSurvey *survey)
{
	Form_pg_index form = index->rd_index;
	List	   *predicate;
	bool		searchable = false;

	if (!form->indisvalid)
		return true;
	if (index_is_too_new(index))
		return false;

	/* A predicate on other columns is never proved, so it has no paths. */
	predicate = RelationGetIndexPredicate(index);
	if (predicate != NIL)
		return !uses_columns((Node *) predicate, draft->where_columns);

	foreach_ptr(Node, expr, RelationGetIndexExpressions(index))
	{
		if (expression_may_match(expr, draft->where_columns))
			return false;
	}

	for (int i = 0; i < form->indnatts; i++)
	{
		AttrNumber	attnum = form->indkey.values[i];

		if (!bms_is_member(attnum, draft->where_columns))
			continue;
		entry->measured = true;
		if (i < form->indnkeyatts)
		{
			searchable = true;
			survey->searchable_columns = bms_add_member(survey->searchable_columns, attnum);
		}
	}

	/* Nor has an index without any column of WHERE. */
	if (!entry->measured)
		return true;

	/* The estimators of other methods may look at the value, or the index. */
	if (index->rd_rel->relam != BTREE_AM_OID && index->rd_rel->relam != HASH_AM_OID)
		return false;

	if (searchable)
		survey->nsearchable++;

	/* as in has_unique_index() */
	if (form->indisunique && form->indnkeyatts == 1)
	{
		TemplateEquality *equality = find_equality(tpl, form->indkey.values[0]);

		if (equality != NULL)
			equality->unique = true;
	}

	if (!survey->has_key && index_is_key(tpl, index))
	{
		survey->has_key = true;
		for (int i = 0; i < form->indnkeyatts; i++)
			find_equality(tpl, form->indkey.values[i])->in_key = true;
	}

	entry->pages = RelationEstimateNumberOfBlocks(index);
	return true;
}

/*
 * Return the selectivity that eqsel() would.  If varies isn't NULL, also tell
 * whether it might be different for another value.
 */
static Selectivity
equality_selectivity(const PlanTemplate *tpl, const TemplateEquality *equality,
					 const NullableDatum *datums, bool *varies)
{
	RelOptInfo	rel = {.type = T_RelOptInfo,.rtekind = RTE_RELATION};
	VariableStatData vardata = {0};
	Selectivity selectivity;

	rel.tuples = tpl->estimated_tuples;
	vardata.rel = &rel;
	vardata.vartype = equality->atttype;
	vardata.isunique = equality->unique;
	vardata.freefunc = ReleaseSysCache;
	vardata.statsTuple = SearchSysCache3(STATRELATTINH,
										 ObjectIdGetDatum(tpl->relid),
										 Int16GetDatum(equality->attnum),
										 BoolGetDatum(false));

	/* TemplateExamineQuery() has checked that the user may read the column. */
	vardata.acl_ok = true;

	selectivity = var_eq_const(&vardata, equality->opno, equality->collation,
							   datums[equality->valueno].value, false,
							   equality->varonleft, false);

	if (varies != NULL)
	{
		AttStatsSlot slot;

		*varies = !(equality->unique && rel.tuples >= 1.0) &&
			HeapTupleIsValid(vardata.statsTuple) &&
			get_attstatsslot(&slot, vardata.statsTuple, STATISTIC_KIND_MCV, InvalidOid, 0);
	}

	ReleaseVariableStats(vardata);
	return selectivity;
}

/*
 * Does the selectivity come to one row on one page, in each place where the
 * planner uses it?  The margins allow for another order of multiplication.
 */
static bool
rounds_to_one_row(const PlanTemplate *tpl, Selectivity selectivity)
{
	return selectivity > 0.0 && selectivity < 0.99 &&
		selectivity * tpl->estimated_tuples < 1.49 &&
		selectivity * tpl->estimated_pages < 0.99;
}

/* Decide what TemplateEstimatesMatch() must check. */
static void
examine_statistics(PlanTemplate *tpl, Relation rel, const IndexSurvey *survey,
				   const NullableDatum *datums)
{
	Selectivity key_selectivity = 1.0;
	bool		any_varies = false;
	bool		index_cost_varies = false;
	double		allvisfrac;

	estimate_rel_size(rel, NULL, &tpl->estimated_pages, &tpl->estimated_tuples,
					  &allvisfrac);

	for (int i = 0; i < tpl->nequalities; i++)
	{
		TemplateEquality *equality = &tpl->equalities[i];

		equality->selectivity = equality_selectivity(tpl, equality, datums,
													 &equality->varies);
		if (equality->in_key)
			key_selectivity *= equality->selectivity;
		if (equality->varies)
		{
			any_varies = true;
			if (bms_is_member(equality->attnum, survey->searchable_columns))
				index_cost_varies = true;
		}
	}

	if (index_cost_varies)
	{
		tpl->check_selectivity = true;
		tpl->one_row_suffices = survey->nsearchable == 1 &&
			rounds_to_one_row(tpl, key_selectivity);
	}
	else
		tpl->check_selectivity = any_varies && !rounds_to_one_row(tpl, key_selectivity);
}

/*
 * Record the state of the table, just before planning with these values.
 * Returns false if the statement cannot have a template.
 *
 * This takes the locks that the planner is about to take, in the same order.
 * A relation may grow before the planner measures it.  The template is then
 * never used, because TemplateSizesMatch() sees that it has grown.
 */
bool
TemplateExamineTable(PlanTemplate *tpl, const TemplateDraft *draft,
					 const NullableDatum *datums)
{
	Relation	rel = table_open(tpl->relid, NoLock);
	List	   *indexes = RelationGetIndexList(rel);
	IndexSurvey survey = {0};
	bool		ok;

	/* Extended statistics are consulted only for several conditions. */
	ok = bms_num_members(draft->where_columns) == 1 || RelationGetStatExtList(rel) == NIL;

	tpl->pages = RelationEstimateNumberOfBlocks(rel);
	tpl->indexes = MemoryContextAllocZero(tpl->plan.context,
										  list_length(indexes) * sizeof(TemplateIndex));
	for (int i = 0; ok && i < list_length(indexes); i++)
	{
		TemplateIndex *entry = &tpl->indexes[tpl->nindexes++];
		Relation	index;

		entry->oid = list_nth_oid(indexes, i);
		index = index_open(entry->oid, tpl->lockmode);
		ok = examine_index(tpl, draft, index, entry, &survey);
		index_close(index, NoLock);
	}

	ok = ok && survey.has_key;
	if (ok)
		examine_statistics(tpl, rel, &survey, datums);

	table_close(rel, NoLock);
	return ok;
}

/*
 * Just after planning, record the heights that the planner saw.  The relcache
 * has kept them, unless the B-tree is empty.
 */
void
TemplateNoteIndexHeights(PlanTemplate *tpl)
{
	for (int i = 0; i < tpl->nindexes; i++)
	{
		TemplateIndex *entry = &tpl->indexes[i];
		Relation	index = index_open(entry->oid, NoLock);
		bool		is_btree = index->rd_rel->relam == BTREE_AM_OID;
		bool		is_empty = is_btree && index->rd_amcache == NULL;

		/*
		 * Even if an index has no paths, two things make us visit it.  The
		 * planner reads an empty one each time, which shows in the
		 * statistics.  And one that is too new makes a plan transient.
		 */
		if (!entry->measured && index->rd_index->indisvalid &&
			(is_empty || index->rd_index->indcheckxmin))
		{
			entry->measured = true;
			entry->pages = RelationEstimateNumberOfBlocks(index);
		}

		if (entry->measured && is_btree && !is_empty)
			entry->height = index->rd_indam->amgettreeheight(index);
		index_close(index, NoLock);
	}
}

/*
 * Lock the indexes as the planner would, and tell whether it would see the same
 * sizes.  The template must have been found valid since the table was locked,
 * and must be checked again afterwards.
 */
bool
TemplateSizesMatch(const PlanTemplate *tpl, Relation rel)
{
	if (RelationEstimateNumberOfBlocks(rel) != tpl->pages)
		return false;

	for (int i = 0; i < tpl->nindexes; i++)
	{
		const TemplateIndex *entry = &tpl->indexes[i];
		Relation	index;
		bool		match;

		if (!entry->measured)
		{
			LockRelationOid(entry->oid, tpl->lockmode);
			continue;
		}

		index = index_open(entry->oid, tpl->lockmode);
		match = !index_is_too_new(index) &&
			RelationEstimateNumberOfBlocks(index) == entry->pages &&
			(index->rd_rel->relam != BTREE_AM_OID ||
			 index->rd_indam->amgettreeheight(index) == entry->height);
		index_close(index, NoLock);
		if (!match)
			return false;
	}
	return true;
}

/*
 * Would the planner arrive at the same costs and row counts for these values?
 */
bool
TemplateEstimatesMatch(const PlanTemplate *tpl, const NullableDatum *datums)
{
	Selectivity key_selectivity = 1.0;
	bool		same = true;

	if (!tpl->check_selectivity)
		return true;

	for (int i = 0; i < tpl->nequalities; i++)
	{
		const TemplateEquality *equality = &tpl->equalities[i];
		Selectivity selectivity = equality->selectivity;

		if (equality->varies)
			selectivity = equality_selectivity(tpl, equality, datums, NULL);
		if (selectivity != equality->selectivity)
			same = false;
		if (equality->in_key)
			key_selectivity *= selectivity;
	}

	return same || (tpl->one_row_suffices && rounds_to_one_row(tpl, key_selectivity));
}
