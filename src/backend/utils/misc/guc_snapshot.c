/*-------------------------------------------------------------------------
 *
 * guc_snapshot.c
 *	  The settings that a new thread inherits from the postmaster.
 *
 * Each thread has its own GUC records and variables, which start out blank.
 * The postmaster copies its records after each reload, and a new thread copies
 * them in turn: values, sources and "extra" data alike.  It runs the assign
 * hooks, which derive other per-thread variables, but no check hook, so it
 * reads no file and parses nothing.
 *
 * Built-in PGC_POSTMASTER variables are the exception.  They cannot change, so
 * they are shared, and a thread leaves them and their hooks alone.
 *
 * The records of custom variables cannot be copied, since they point to a
 * library's per-thread variables.  A thread gets their values as placeholders,
 * and the library takes those over when its _PG_init() is run again.
 *
 * An "extra" struct is one chunk of memory, which we copy byte for byte.  The
 * only pointers in built-in ones lead into the postmaster's cache of time
 * zones, whose entries are never changed or freed.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/misc/guc_snapshot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "guc_internal.h"
#include "nodes/pg_list.h"
#include "pgtime.h"
#include "utils/guc_snapshot.h"
#include "utils/guc_tables.h"
#include "utils/memdebug.h"
#include "utils/memutils.h"
#include "utils/memutils_memorychunk.h"

typedef union AnyGucRecord
{
	struct config_generic gen;
	struct config_bool boolvar;
	struct config_int intvar;
	struct config_real realvar;
	struct config_string stringvar;
	struct config_enum enumvar;
} AnyGucRecord;

/* Where the parts of a record are that depend on its type */
typedef struct GucParts
{
	size_t		value_size;
	void	   *variable;
	void	   *reset_val;
	void	  **reset_extra;
} GucParts;

/* A value, with private copies of what it points to */
typedef struct SavedValue
{
	union config_var_val val;
	void	   *extra;
	size_t		extra_size;
} SavedValue;

typedef struct SavedGuc
{
	struct config_generic gen;	/* pointers other than the name are invalid */
	char	   *sourcefile;
	const void *variable;		/* address of the postmaster's variable */
	SavedValue	current;		/* for a custom variable, always a string */
	SavedValue	reset;			/* shares pointers with current, if equal */
} SavedGuc;

struct GucSnapshot
{
	SavedGuc   *builtin;		/* in the order of next_builtin() */
	List	   *custom;			/* of SavedGuc */
	pg_tz	   *timezone;
};

static GucParts
guc_parts(struct config_generic *gen)
{
	AnyGucRecord *record = (AnyGucRecord *) gen;

#define PARTS_OF(r) \
	(GucParts) {sizeof((r).reset_val), (r).variable, &(r).reset_val, &(r).reset_extra}

	switch (gen->vartype)
	{
		case PGC_BOOL:
			return PARTS_OF(record->boolvar);
		case PGC_INT:
			return PARTS_OF(record->intvar);
		case PGC_REAL:
			return PARTS_OF(record->realvar);
		case PGC_STRING:
			return PARTS_OF(record->stringvar);
		case PGC_ENUM:
			return PARTS_OF(record->enumvar);
	}
	pg_unreachable();
}

/*
 * Step through this thread's built-in records, starting from NULL.
 */
static struct config_generic *
next_builtin(struct config_generic *gen)
{
	AnyGucRecord *record = (AnyGucRecord *) gen;

#define NEXT_OR(r, otherwise) \
	((&(r) + 1)->gen.name ? &(&(r) + 1)->gen : (otherwise))

	if (gen == NULL)
		return &ConfigureNamesBool[0].gen;

	switch (gen->vartype)
	{
		case PGC_BOOL:
			return NEXT_OR(record->boolvar, &ConfigureNamesInt[0].gen);
		case PGC_INT:
			return NEXT_OR(record->intvar, &ConfigureNamesReal[0].gen);
		case PGC_REAL:
			return NEXT_OR(record->realvar, &ConfigureNamesString[0].gen);
		case PGC_STRING:
			return NEXT_OR(record->stringvar, &ConfigureNamesEnum[0].gen);
		case PGC_ENUM:
			return NEXT_OR(record->enumvar, NULL);
	}
	pg_unreachable();
}

static char *
pstrdup_or_null(const char *string)
{
	return string ? pstrdup(string) : NULL;
}

static char *
guc_strdup_or_null(const char *string)
{
	return string ? guc_strdup(FATAL, string) : NULL;
}

static void
save_extra(SavedValue *saved, void *extra)
{
	if (extra == NULL)
		return;

	/* The size that was asked for is not recorded; take the whole chunk. */
	saved->extra_size = GetMemoryChunkSpace(extra) - sizeof(MemoryChunk);
	saved->extra = palloc(saved->extra_size);
	VALGRIND_MAKE_MEM_DEFINED(extra, saved->extra_size);
	memcpy(saved->extra, extra, saved->extra_size);
}

static void *
restore_extra(const SavedValue *saved)
{
	if (saved->extra == NULL)
		return NULL;
	return memcpy(guc_malloc(FATAL, saved->extra_size), saved->extra, saved->extra_size);
}

static void
save_builtin(SavedGuc *saved, struct config_generic *gen)
{
	GucParts	parts = guc_parts(gen);

	saved->gen = *gen;
	saved->sourcefile = pstrdup_or_null(gen->sourcefile);
	saved->variable = parts.variable;

	memcpy(&saved->current.val, parts.variable, parts.value_size);
	memcpy(&saved->reset.val, parts.reset_val, parts.value_size);
	if (gen->vartype == PGC_STRING)
	{
		char	   *current = saved->current.val.stringval;
		char	   *reset = saved->reset.val.stringval;

		saved->current.val.stringval = pstrdup_or_null(current);
		saved->reset.val.stringval = (reset == current) ?
			saved->current.val.stringval : pstrdup_or_null(reset);
	}

	save_extra(&saved->current, gen->extra);
	if (*parts.reset_extra == gen->extra)
		saved->reset.extra = saved->current.extra;
	else
		save_extra(&saved->reset, *parts.reset_extra);
}

static SavedGuc *
save_custom(struct config_generic *gen)
{
	AnyGucRecord *record = (AnyGucRecord *) gen;
	SavedGuc   *saved = palloc0_object(SavedGuc);
	char	   *value = NULL;

	saved->gen = *gen;
	saved->gen.name = pstrdup(gen->name);
	saved->sourcefile = pstrdup_or_null(gen->sourcefile);

	/* Show hooks and units are for people, and may not read back exactly. */
	switch (gen->vartype)
	{
		case PGC_BOOL:
			value = *record->boolvar.variable ? "on" : "off";
			break;
		case PGC_INT:
			value = psprintf("%d", *record->intvar.variable);
			break;
		case PGC_REAL:
			value = psprintf("%.17g", *record->realvar.variable);
			break;
		case PGC_STRING:
			value = pstrdup_or_null(*record->stringvar.variable);
			break;
		case PGC_ENUM:
			value = pstrdup(config_enum_lookup_by_value(&record->enumvar,
														*record->enumvar.variable));
			break;
	}
	saved->current.val.stringval = value;
	return saved;
}

/*
 * Copy the postmaster's settings into the current memory context.
 */
GucSnapshot *
TakeGUCSnapshot(void)
{
	GucSnapshot *snapshot = palloc0_object(GucSnapshot);
	int			count;
	struct config_generic **all = get_guc_variables(&count);
	SavedGuc   *saved;

	saved = snapshot->builtin = palloc0_array(SavedGuc, count);
	for (struct config_generic *gen = next_builtin(NULL); gen; gen = next_builtin(gen))
		save_builtin(saved++, gen);

	for (int i = 0; i < count; i++)
	{
		if (all[i]->group == CUSTOM_OPTIONS)
			snapshot->custom = lappend(snapshot->custom, save_custom(all[i]));
	}
	pfree(all);

	snapshot->timezone = log_timezone;
	return snapshot;
}

static void
restore_builtin(struct config_generic *gen, const SavedGuc *saved)
{
	GucParts	parts = guc_parts(gen);
	union config_var_val current = saved->current.val;
	union config_var_val reset = saved->reset.val;
	bool		shared = (parts.variable == saved->variable);

	Assert(gen->name == saved->gen.name);

	/* Either mistake would corrupt memory at the next reload or thread exit. */
	if (shared != (gen->context == PGC_POSTMASTER))
		elog(FATAL, "variable of parameter \"%s\" has the wrong class", gen->name);

	/* A new session reports every GUC_REPORT variable anyway. */
	gen->status = saved->gen.status & ~GUC_NEEDS_REPORT;
	set_guc_source(gen, saved->gen.source);
	gen->reset_source = saved->gen.reset_source;
	gen->scontext = saved->gen.scontext;
	gen->reset_scontext = saved->gen.reset_scontext;
	gen->srole = saved->gen.srole;
	gen->reset_srole = saved->gen.reset_srole;
	gen->sourcefile = guc_strdup_or_null(saved->sourcefile);
	gen->sourceline = saved->gen.sourceline;

	if (gen->vartype == PGC_STRING && !shared)
	{
		current.stringval = guc_strdup_or_null(current.stringval);
		reset.stringval = (reset.stringval == saved->current.val.stringval) ?
			current.stringval : guc_strdup_or_null(reset.stringval);
	}
	memcpy(parts.reset_val, &reset, parts.value_size);
	if (shared)
		return;

	memcpy(parts.variable, &current, parts.value_size);
	gen->extra = restore_extra(&saved->current);
	*parts.reset_extra = (saved->reset.extra == saved->current.extra) ?
		gen->extra : restore_extra(&saved->reset);
}

static void
run_assign_hook(struct config_generic *gen)
{
	AnyGucRecord *record = (AnyGucRecord *) gen;

#define ASSIGN(r) \
	((r).assign_hook ? (r).assign_hook(*(r).variable, gen->extra) : (void) 0)

	switch (gen->vartype)
	{
		case PGC_BOOL:
			ASSIGN(record->boolvar);
			break;
		case PGC_INT:
			ASSIGN(record->intvar);
			break;
		case PGC_REAL:
			ASSIGN(record->realvar);
			break;
		case PGC_STRING:
			ASSIGN(record->stringvar);
			break;
		case PGC_ENUM:
			ASSIGN(record->enumvar);
			break;
	}
}

static void
restore_as_placeholder(const SavedGuc *saved)
{
	bool		was_placeholder = (saved->gen.flags & GUC_CUSTOM_PLACEHOLDER) != 0;
	struct config_generic *gen;

	if (!was_placeholder && saved->gen.source == PGC_S_DEFAULT)
		return;

	gen = find_option(saved->gen.name, true, false, FATAL);

	/*
	 * A library's PGC_BACKEND variable would ignore a value from PGC_SIGHUP,
	 * being defined in a child; the postmaster has accepted it already.
	 */
	if (saved->gen.source != PGC_S_DEFAULT)
		(void) set_config_option_ext(gen->name, saved->current.val.stringval,
									 was_placeholder ? saved->gen.scontext : PGC_POSTMASTER,
									 saved->gen.source, saved->gen.srole,
									 GUC_ACTION_SET, true, FATAL, false);
	gen->sourcefile = guc_strdup_or_null(saved->sourcefile);
	gen->sourceline = saved->gen.sourceline;
}

/*
 * What a new thread does in place of InitializeGUCOptions() and reading the
 * configuration files.  The snapshot must outlive the thread.
 */
void
InitializeGUCOptionsFromSnapshot(const GucSnapshot *snapshot)
{
	const SavedGuc *saved = snapshot->builtin;
	struct config_generic *gen;

	/* An error from here on may need a time stamp. */
	session_timezone = log_timezone = snapshot->timezone;

	build_guc_variables();

	/* Hooks read other variables, so all values go first. */
	for (gen = next_builtin(NULL); gen; gen = next_builtin(gen))
		restore_builtin(gen, saved++);

	for (gen = next_builtin(NULL); gen; gen = next_builtin(gen))
	{
		if (gen->context != PGC_POSTMASTER)
			run_assign_hook(gen);
	}

	foreach_ptr(SavedGuc, custom, snapshot->custom)
		restore_as_placeholder(custom);
}

/*
 * Restore what placeholders cannot carry, once the preloaded libraries have
 * defined their variables.
 */
void
FinishCustomGUCsFromSnapshot(const GucSnapshot *snapshot)
{
	foreach_ptr(SavedGuc, custom, snapshot->custom)
	{
		struct config_generic *gen;

		if ((custom->gen.status & GUC_PENDING_RESTART) &&
			(gen = find_option(custom->gen.name, false, true, FATAL)) != NULL)
			gen->status |= GUC_PENDING_RESTART;
	}
}
