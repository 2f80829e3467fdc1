/*-------------------------------------------------------------------------
 *
 * template_query.c
 *	  Decide whether a Query is of a form that can have a template.
 *
 * We accept only what is listed here, and the README argues that the planner
 * treats all values alike in just these forms.  Extend the two together.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_query.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/template_internal.h"

/* What we need to know of a function */
typedef struct FunctionTraits
{
	bool		builtin;		/* in the server, and returns one value */
	bool		immutable;
	bool		strict;
	bool		supported;		/* has a planner support function */
} FunctionTraits;

static FunctionTraits
function_traits(Oid funcid)
{
	HeapTuple	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(funcid));
	Form_pg_proc proc;
	FunctionTraits traits;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", funcid);
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	traits.builtin = funcid < FirstGenbkiObjectId &&
		proc->prolang == INTERNALlanguageId && !proc->proretset;
	traits.immutable = proc->provolatile == PROVOLATILE_IMMUTABLE;
	traits.strict = proc->proisstrict;
	traits.supported = OidIsValid(proc->prosupport);
	ReleaseSysCache(tuple);
	return traits;
}

/* Does input of the type depend on the clock, as that of 'now' does? */
static bool
type_reads_clock(Oid type)
{
	return type == DATEOID || type == TIMEOID || type == TIMETZOID ||
		type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/*
 * The input functions of these types, and the casts among them, take no lock,
 * send no notice, and need no expression tree.  So it does no harm to call one
 * and then fall back on the parser, which calls it again.
 */
static bool
type_is_ordinary(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case BPCHAROID:
		case BYTEAOID:
		case CHAROID:
		case CIDROID:
		case FLOAT4OID:
		case FLOAT8OID:
		case INETOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case INTERVALOID:
		case JSONBOID:
		case JSONOID:
		case MACADDROID:
		case NAMEOID:
		case NUMERICOID:
		case TEXTOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		default:
			return type_reads_clock(type) || type_is_enum(type);
	}
}

/* Are the arguments after the first just those that the parser adds to a cast? */
static bool
has_only_cast_arguments(FuncExpr *func)
{
	if (func->funcformat != COERCE_IMPLICIT_CAST &&
		func->funcformat != COERCE_EXPLICIT_CAST)
		return false;

	for (int i = 1; i < list_length(func->args); i++)
	{
		Const	   *arg = list_nth(func->args, i);

		if (i > 2 || !IsA(arg, Const) || arg->location >= 0 ||
			arg->constisnull || !arg->constbyval)
			return false;
	}
	return true;
}

/* Is this a cast that the planner would evaluate, and that we can? */
static bool
is_foldable_cast(FuncExpr *func)
{
	FunctionTraits traits;

	if (!has_only_cast_arguments(func) ||
		!type_is_ordinary(func->funcresulttype) ||
		!type_is_ordinary(exprType(linitial(func->args))))
		return false;

	traits = function_traits(func->funcid);
	return traits.builtin && traits.immutable && traits.strict &&
		object_aclcheck(ProcedureRelationId, func->funcid, GetUserId(),
						ACL_EXECUTE) == ACLCHECK_OK;
}

/*
 * A value is a Const or a parameter under any number of casts.  If the node is
 * one, return the Const or Param.  If casts isn't NULL, also list the calls,
 * innermost first.
 */
static Node *
value_leaf(Node *node, List **casts)
{
	for (;;)
	{
		if (IsA(node, RelabelType))
			node = (Node *) ((RelabelType *) node)->arg;
		else if (IsA(node, FuncExpr) && is_foldable_cast((FuncExpr *) node))
		{
			if (casts)
				*casts = lcons(node, *casts);
			node = linitial(((FuncExpr *) node)->args);
		}
		else if (IsA(node, Const) ||
				 (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN))
			return node;
		else
			return NULL;
	}
}

/* Find the literal that a Const was made from, or return -1. */
static int
find_literal(const StmtText *stext, const Const *con, bool *negated)
{
	if (con->location < 0)
		return -1;

	/* doNegate() moves a number's location to the minus sign. */
	*negated = stext->string[con->location] == '-';

	for (int i = 0; i < stext->ngaps; i++)
	{
		if (stext->gaps[i].start == con->location + (*negated ? 1 : 0))
		{
			TextGapKind kind = stext->gaps[i].kind;

			if (kind == GAP_STRING ? !*negated :
				con->consttype == (kind == GAP_INT4 ? INT4OID :
								   kind == GAP_INT8 ? INT8OID :
								   kind == GAP_NUMERIC ? NUMERICOID : InvalidOid))
				return i;
		}
	}
	return -1;
}

/* Does a raw parse tree have a cast to a type with modifiers? */
static bool
has_cast_with_typmod(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, TypeCast) && ((TypeCast *) node)->typeName->typmods != NIL)
		return true;
	return raw_expression_tree_walker(node, has_cast_with_typmod, context);
}

/*
 * Might the parser have read the literal with a typmod that the Const no longer
 * shows?  It passes one only to interval_in(), which reads "interval '5' hour"
 * as five hours and not five seconds.  If the result is then assigned or cast
 * to a plain interval, coerce_type_typmod() overwrites the typmod with -1.
 */
static bool
typmod_may_be_lost(const TemplateDraft *draft, const Const *con)
{
	List	   *parsetrees;

	if (con->consttype != INTERVALOID || con->consttypmod >= 0)
		return false;

	/* Parse analysis has scribbled on the original tree. */
	parsetrees = raw_parser(draft->stext->string, RAW_PARSE_DEFAULT);
	return has_cast_with_typmod(linitial_node(RawStmt, parsetrees)->stmt, NULL);
}

/* Work out where the value of a Const will come from next time. */
static bool
describe_const(TemplateDraft *draft, TemplateValue *value, const Const *con)
{
	int			gapno = find_literal(draft->stext, con, &value->negated);

	if (gapno >= 0)
	{
		if (con->constisnull || !type_is_ordinary(con->consttype))
			return false;
		draft->used_gaps = bms_add_member(draft->used_gaps, gapno);

		if (!draft->stext->rigid)
		{
			if (typmod_may_be_lost(draft, con))
				return false;
			value->source = VALUE_FROM_LITERAL;
			value->number = gapno;
			value->input_typmod = con->consttypmod;
			getTypeInputInfo(con->consttype, &value->input_func, &value->input_param);
			return true;
		}
	}

	/* A keyword, a column's default, or a literal that cannot change */
	value->source = VALUE_FROM_TEMPLATE;
	value->kept.value = con->constvalue;
	value->kept.isnull = con->constisnull;
	return con->constisnull || !type_reads_clock(con->consttype);
}

/* Add the expression to the draft, if it is a value. */
static bool
accept_value(TemplateDraft *draft, Node **place, ValueRule rule)
{
	List	   *casts = NIL;
	Node	   *leaf = value_leaf(*place, &casts);
	Oid			type = exprType(*place);
	TemplateValue *value;

	/* The planner takes a Const of these two types for a dependency. */
	if (leaf == NULL || type == OIDOID || type == REGCLASSOID ||
		draft->nvalues == TEMPLATE_MAX_VALUES)
		return false;

	draft->places[draft->nvalues] = place;
	draft->leaves[draft->nvalues] = leaf;
	value = &draft->values[draft->nvalues++];
	memset(value, 0, sizeof(TemplateValue));
	value->rule = rule;
	get_typlenbyval(type, &value->typlen, &value->typbyval);

	if (casts != NIL)
		value->casts = palloc0_array(ValueCast, list_length(casts));
	foreach_node(FuncExpr, func, casts)
	{
		ValueCast  *cast = &value->casts[value->ncasts++];

		cast->funcid = func->funcid;
		cast->collation = func->inputcollid;
		cast->nargs = list_length(func->args);
		for (int i = 1; i < cast->nargs; i++)
			cast->extra_args[i - 1] = list_nth_node(Const, func->args, i)->constvalue;
	}

	if (IsA(leaf, Const))
		return describe_const(draft, value, (Const *) leaf);

	value->source = VALUE_FROM_PARAM;
	value->number = ((Param *) leaf)->paramid - 1;
	return true;
}

static bool accept_expression(TemplateDraft *draft, Node **place, ValueRule rule);

/* Accept a call that the planner will leave as it is. */
static bool
accept_call(TemplateDraft *draft, Oid funcid, List *args, ValueRule rule)
{
	FunctionTraits traits = function_traits(funcid);
	bool		foldable = traits.immutable;
	ListCell   *lc;

	if (!traits.builtin || traits.supported)
		return false;

	foreach(lc, args)
	{
		if (value_leaf(lfirst(lc), NULL) == NULL)
			foldable = false;
		if (!accept_expression(draft, (Node **) &lfirst(lc), rule))
			return false;
	}
	return !foldable;
}

/*
 * Accept an expression in which the planner will fold nothing but the values.
 * The rule is for the case that the whole expression is a value.
 */
static bool
accept_expression(TemplateDraft *draft, Node **place, ValueRule rule)
{
	Node	   *node = *place;

	check_stack_depth();

	if (value_leaf(node, NULL) != NULL)
		return accept_value(draft, place, rule);

	/* A null argument can make the planner drop a call. */
	if (rule == VALUE_ANY)
		rule = VALUE_NOT_NULL;

	switch (nodeTag(node))
	{
		case T_Var:
		case T_SQLValueFunction:
			return true;

		case T_RelabelType:
			return accept_expression(draft, (Node **) &((RelabelType *) node)->arg, rule);

		case T_CoerceViaIO:
			return IsA(((CoerceViaIO *) node)->arg, Var);

		case T_BoolExpr:
			return ((BoolExpr *) node)->boolop == NOT_EXPR &&
				IsA(linitial(((BoolExpr *) node)->args), Var);

		case T_CoalesceExpr:
			{
				List	   *args = ((CoalesceExpr *) node)->args;

				/* The planner drops whatever follows a constant. */
				return list_length(args) == 2 && value_leaf(linitial(args), NULL) == NULL &&
					accept_expression(draft, (Node **) &linitial(args), rule) &&
					accept_expression(draft, (Node **) &lsecond(args), rule);
			}

		case T_OpExpr:
			{
				OpExpr	   *op = (OpExpr *) node;

				/* See simplify_boolean_equality(). */
				if (op->opno == BooleanEqualOperator || op->opno == BooleanNotEqualOperator)
					return false;
				return accept_call(draft, get_opcode(op->opno), op->args, rule);
			}

		case T_FuncExpr:
			{
				FuncExpr   *func = (FuncExpr *) node;

				/* The support function of such a cast looks only at typmods. */
				if (is_foldable_cast(func))
					return accept_expression(draft, (Node **) &linitial(func->args), rule);
				return accept_call(draft, func->funcid, func->args, rule);
			}

		default:
			return false;
	}
}

static bool
accept_targets(TemplateDraft *draft, List *targets, ValueRule rule)
{
	foreach_node(TargetEntry, target, targets)
	{
		if (!accept_expression(draft, (Node **) &target->expr, rule))
			return false;
	}
	return true;
}

/* If the node is a user column, perhaps relabeled, return its Var. */
static Var *
as_column(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varattno > 0 ? (Var *) node : NULL;
}

/* Accept the column that a condition tests, unless another tests it too. */
static bool
accept_column(TemplateDraft *draft, Node *node)
{
	Var		   *var = as_column(node);

	if (var == NULL || bms_is_member(var->varattno, draft->where_columns))
		return false;
	draft->where_columns = bms_add_member(draft->where_columns, var->varattno);
	return true;
}

static bool
accept_equality(TemplateDraft *draft, OpExpr *op)
{
	bool		varonleft;
	Node	   *column;
	Node	  **place;
	FunctionTraits traits;
	TemplateEquality *equality;

	if (list_length(op->args) != 2 || op->opno >= FirstGenbkiObjectId ||
		get_oprrest(op->opno) != F_EQSEL)
		return false;
	traits = function_traits(get_opcode(op->opno));
	if (!traits.builtin || !traits.strict || traits.supported)
		return false;

	varonleft = as_column(linitial(op->args)) != NULL;
	column = varonleft ? linitial(op->args) : lsecond(op->args);
	place = (Node **) (varonleft ? &lsecond(op->args) : &linitial(op->args));
	if (!accept_column(draft, column))
		return false;

	/* The planner turns this into "column" or "NOT column". */
	if (op->opno == BooleanEqualOperator)
		return accept_value(draft, place, VALUE_PINNED);

	if (!accept_value(draft, place, VALUE_NOT_NULL))
		return false;

	equality = &draft->equalities[draft->nequalities++];
	memset(equality, 0, sizeof(TemplateEquality));
	equality->valueno = draft->nvalues - 1;
	equality->attnum = as_column(column)->varattno;
	equality->atttype = exprType(column);
	equality->opno = op->opno;
	equality->collation = op->inputcollid;
	equality->varonleft = varonleft;
	return true;
}

static bool
accept_condition(TemplateDraft *draft, Node *node)
{
	check_stack_depth();

	if (is_andclause(node))
	{
		foreach_ptr(Node, arg, ((BoolExpr *) node)->args)
		{
			if (!accept_condition(draft, arg))
				return false;
		}
		return true;
	}

	if (IsA(node, OpExpr))
		return accept_equality(draft, (OpExpr *) node);

	/* The rest have no value in them. */
	if (is_notclause(node))
		node = (Node *) get_notclausearg(node);
	else if (IsA(node, BooleanTest))
		node = (Node *) ((BooleanTest *) node)->arg;
	else if (IsA(node, NullTest) && !((NullTest *) node)->argisrow)
		node = (Node *) ((NullTest *) node)->arg;
	return accept_column(draft, node);
}

/* Does the Query have a WHERE clause on one table, and no clause we don't know? */
static bool
has_simple_clauses(Query *query)
{
	RangeTblEntry *rte;

	if ((query->commandType != CMD_SELECT && query->commandType != CMD_UPDATE &&
		 query->commandType != CMD_DELETE) ||
		query->querySource != QSRC_ORIGINAL || list_length(query->rtable) != 1 ||
		query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->hasSubLinks || query->hasRowSecurity || query->cteList ||
		query->groupClause || query->groupingSets || query->havingQual ||
		query->windowClause || query->distinctClause || query->setOperations ||
		query->withCheckOptions || query->jointree->quals == NULL)
		return false;

	rte = linitial_node(RangeTblEntry, query->rtable);
	return rte->rtekind == RTE_RELATION && rte->tablesample == NULL;
}

/*
 * Return a draft for the rewritten Query, or NULL if it cannot have a template.
 * The Query is not changed, and no lock is taken.
 */
TemplateDraft *
TemplateExamineQuery(Query *query, const StmtText *stext)
{
	TemplateDraft *draft;

	if (!has_simple_clauses(query) ||
		!TemplateTableIsPlain(linitial_node(RangeTblEntry, query->rtable)->relid))
		return NULL;

	draft = palloc0_object(TemplateDraft);
	draft->stext = stext;
	draft->values = palloc_array(TemplateValue, TEMPLATE_MAX_VALUES);
	draft->places = palloc_array(Node **, TEMPLATE_MAX_VALUES);
	draft->leaves = palloc_array(Node *, TEMPLATE_MAX_VALUES);
	draft->equalities = palloc_array(TemplateEquality, TEMPLATE_MAX_VALUES);

	/*
	 * Go in the order of subquery_planner(), so that if several casts would
	 * fail, the same one fails first.
	 */
	if (!accept_targets(draft, query->targetList,
						query->commandType == CMD_UPDATE ? VALUE_ANY : VALUE_PINNED) ||
		!accept_targets(draft, query->returningList, VALUE_PINNED) ||
		!accept_condition(draft, query->jointree->quals) ||
		(query->limitOffset && !accept_value(draft, &query->limitOffset, VALUE_PINNED)) ||
		(query->limitCount && !accept_value(draft, &query->limitCount, VALUE_PINNED)) ||
		draft->nequalities == 0)
		return NULL;

	/* Ordering by other columns would bring other indexes into play. */
	foreach_node(SortGroupClause, clause, query->sortClause)
	{
		Var		   *var = as_column(get_sortgroupclause_expr(clause, query->targetList));

		if (var == NULL || !bms_is_member(var->varattno, draft->where_columns))
			return NULL;
	}

	/* The parser has used any other literal in some way of its own. */
	for (int i = 0; i < stext->ngaps; i++)
	{
		if (stext->gaps[i].kind != GAP_COMMENT && !bms_is_member(i, draft->used_gaps))
			return NULL;
	}

	/*
	 * The executor will check this again, and raise the error.  But whether a
	 * template is used can depend on the statistics, and must reveal nothing
	 * to a role that may not read the columns.
	 */
	if (!ExecCheckOneRelPerms(linitial_node(RTEPermissionInfo, query->rteperminfos)))
		return NULL;

	return draft;
}
