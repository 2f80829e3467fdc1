/*-------------------------------------------------------------------------
 *
 * template_values.c
 *	  Compute the constants of a statement, and put them in its template.
 *
 * The functions that take "datums" work on an array with an element for each of
 * the values of the template.  They allocate in the current memory context, which
 * must last as long as the plan is in use.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_values.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_enum.h"
#include "mb/pg_wchar.h"
#include "nodes/miscnodes.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"
#include "utils/template_internal.h"

static void
position_callback(void *arg)
{
	TemplateErrorPosition *position = arg;

	if (geterrcode() != ERRCODE_QUERY_CANCELED)
		errposition(pg_mbstrlen_with_len(position->string, position->location) + 1);
}

/*
 * The caller pops the callback from error_context_stack.
 */
void
TemplatePushPosition(TemplateErrorPosition *position, const char *string,
					 int location)
{
	position->string = string;
	position->location = location;
	position->callback.callback = position_callback;
	position->callback.arg = position;
	position->callback.previous = error_context_stack;
	error_context_stack = &position->callback;
}

/* enum_in() would raise a hard error for such a label. */
static bool
enum_label_is_uncommitted(Oid type, const char *label)
{
	return strlen(label) < NAMEDATALEN &&
		EnumUncommitted(GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid,
										ObjectIdGetDatum(type),
										CStringGetDatum(label)));
}

static bool
read_literal(const TemplateValue *value, const StmtText *stext, Datum *result)
{
	char	   *string = StmtTextLiteral(stext, value->number, value->negated);
	ErrorSaveContext escontext = {T_ErrorSaveContext};
	TemplateErrorPosition position;
	FmgrInfo	flinfo;
	bool		ok;

	if (value->input_func == F_ENUM_IN &&
		enum_label_is_uncommitted(value->input_param, string))
		return false;

	fmgr_info(value->input_func, &flinfo);
	TemplatePushPosition(&position, stext->string, stext->gaps[value->number].start);
	ok = InputFunctionCallSafe(&flinfo, string, value->input_param,
							   value->input_typmod, (Node *) &escontext, result);
	error_context_stack = position.callback.previous;
	return ok;
}

/*
 * Get the values as parse analysis would leave them, before any cast.
 *
 * Returns false if a literal is not valid.  It is then for the parser to say so,
 * since it knows which of several errors comes first.
 */
bool
TemplateReadValues(const PlanTemplate *tpl, const StmtText *stext,
				   ParamListInfo params, NullableDatum *datums)
{
	for (int i = 0; i < tpl->nvalues; i++)
	{
		const TemplateValue *value = &tpl->values[i];

		switch (value->source)
		{
			case VALUE_FROM_LITERAL:
				if (!read_literal(value, stext, &datums[i].value))
					return false;
				datums[i].isnull = false;
				break;
			case VALUE_FROM_PARAM:
				Assert(value->number < params->numParams);
				datums[i].value = params->params[value->number].value;
				datums[i].isnull = params->params[value->number].isnull;
				break;
			case VALUE_FROM_TEMPLATE:
				datums[i] = value->kept;
				break;
		}
	}
	return true;
}

static void
apply_cast(const ValueCast *cast, NullableDatum *datum)
{
	LOCAL_FCINFO(fcinfo, 3);
	FmgrInfo	flinfo;

	fmgr_info(cast->funcid, &flinfo);
	InitFunctionCallInfoData(*fcinfo, &flinfo, cast->nargs, cast->collation, NULL, NULL);
	fcinfo->args[0] = *datum;
	for (int i = 1; i < cast->nargs; i++)
	{
		fcinfo->args[i].value = cast->extra_args[i - 1];
		fcinfo->args[i].isnull = false;
	}
	datum->value = FunctionCallInvoke(fcinfo);
	datum->isnull = fcinfo->isnull;
}

/*
 * Fold the values as the planner would, and raise the errors that it would.
 */
void
TemplateCastValues(const PlanTemplate *tpl, NullableDatum *datums)
{
	for (int i = 0; i < tpl->nvalues; i++)
	{
		const TemplateValue *value = &tpl->values[i];

		for (int j = 0; j < value->ncasts && !datums[i].isnull; j++)
			apply_cast(&value->casts[j], &datums[i]);

		/* as in makeConst() */
		if (value->typlen == -1 && !datums[i].isnull)
			datums[i].value = PointerGetDatum(PG_DETOAST_DATUM(datums[i].value));
	}
}

/*
 * Are these values free of the coincidences that the planner exploits?
 */
bool
TemplateValuesAreOrdinary(const PlanTemplate *tpl, const NullableDatum *datums)
{
	for (int i = 0; i < tpl->nvalues; i++)
	{
		if (datums[i].isnull && tpl->values[i].rule == VALUE_NOT_NULL)
			return false;
	}

	/* From "a = 1 AND b = 1" it would make a single equivalence class. */
	for (int i = 1; i < tpl->nequalities; i++)
	{
		int			a = tpl->equalities[i].valueno;
		const TemplateValue *value = &tpl->values[a];

		for (int j = 0; j < i; j++)
		{
			int			b = tpl->equalities[j].valueno;

			if (value->typlen == tpl->values[b].typlen &&
				value->typbyval == tpl->values[b].typbyval &&
				datumIsEqual(datums[a].value, datums[b].value,
							 value->typbyval, value->typlen))
				return false;
		}
	}
	return true;
}

/*
 * Write the values into the plan, which no portal may be using.  Returns false
 * if a pinned value differs.
 *
 * Once the statement is over, the plan may point to freed memory.  That is
 * harmless, as it is read only after this function has returned true again.
 */
bool
TemplateFillPlan(PlanTemplate *tpl, const NullableDatum *datums)
{
	Assert(tpl->plan.refcount == 1);

	for (int i = 0; i < tpl->nvalues; i++)
	{
		const TemplateValue *value = &tpl->values[i];

		if (value->rule == VALUE_PINNED &&
			(datums[i].isnull != value->kept.isnull ||
			 (!datums[i].isnull &&
			  !datumIsEqual(datums[i].value, value->kept.value,
							value->typbyval, value->typlen))))
			return false;

		for (int j = 0; j < value->ncopies; j++)
		{
			value->copies[j]->constvalue = datums[i].value;
			value->copies[j]->constisnull = datums[i].isnull;
		}
	}
	return true;
}
