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
 * A thread sets every variable at once, but a session looks at few of the
 * records, which are fifty times larger.  So the record of a built-in variable
 * that has its default value is copied only when guc.c first asks for it.  It
 * takes the next free place in its ConfigureNames array, which is thus always
 * a valid table, of the records that exist.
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

#ifdef USE_THREADED_SERVER
#include <dlfcn.h>
#include <link.h>
#endif

#include "guc_internal.h"
#include "nodes/pg_list.h"
#include "pgtime.h"
#include "utils/guc_snapshot.h"
#include "utils/guc_tables.h"
#include "utils/memdebug.h"
#include "utils/memutils.h"
#include "utils/memutils_memorychunk.h"
#include "utils/session_block.h"

typedef union AnyGucRecord
{
	struct config_generic gen;
	struct config_bool boolvar;
	struct config_int intvar;
	struct config_real realvar;
	struct config_string stringvar;
	struct config_enum enumvar;
} AnyGucRecord;

/* The postmaster's built-in records, as they were before any library saw them */
static static_singleton AnyGucRecord *original_records;

/* Where the parts of a record are that depend on its type */
typedef struct GucParts
{
	size_t		record_size;
	size_t		value_size;
	void	  **variable;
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
	AnyGucRecord record;		/* for a custom variable, only "gen" is set */
	char	   *sourcefile;
	ssize_t		offset;			/* in the session block, or -1 if shared */
	size_t		value_size;
	bool		essential;		/* must a thread have the record from the
								 * start? */
	SavedValue	current;		/* for a custom variable, always a string */
	SavedValue	reset;			/* shares pointers with current, if equal */
} SavedGuc;

struct GucSnapshot
{
	int			nbuiltin;
	int			nessential;
	SavedGuc   *builtin;		/* in the order of next_builtin() */
	SavedGuc  **by_name;		/* the same, sorted */
	List	   *custom;			/* of SavedGuc */
	pg_tz	   *timezone;
};

/* What this thread started from, as long as it lacks some of the records */
static session_local const GucSnapshot *my_snapshot;

/* How many records of each type it has */
static session_local int nrecords[PGC_ENUM + 1];

static GucParts
guc_parts(struct config_generic *gen)
{
	AnyGucRecord *record = (AnyGucRecord *) gen;

#define PARTS_OF(r) \
	(GucParts) {sizeof(r), sizeof((r).reset_val), (void **) &(r).variable, &(r).reset_val, &(r).reset_extra}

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
	return string ? guc_strdup(ERROR, string) : NULL;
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
	return memcpy(guc_malloc(ERROR, saved->extra_size), saved->extra, saved->extra_size);
}

/*
 * Call this before libraries are preloaded.  One may put its own hooks into a
 * built-in record, and keep the previous ones to call.  It will do the same in
 * each thread, and must find there what it found in the postmaster.
 */
void
RememberBuiltinGUCHooks(void)
{
	int			count = 0;

	for (struct config_generic *gen = next_builtin(NULL); gen; gen = next_builtin(gen))
		count++;
	original_records = MemoryContextAlloc(TopMemoryContext, count * sizeof(AnyGucRecord));

	count = 0;
	for (struct config_generic *gen = next_builtin(NULL); gen; gen = next_builtin(gen))
		memcpy(&original_records[count++], gen, guc_parts(gen).record_size);
}

static void
use_original_hooks(AnyGucRecord *record, const AnyGucRecord *original)
{
#define COPY_HOOKS(r) \
	(record->r.check_hook = original->r.check_hook, \
	 record->r.assign_hook = original->r.assign_hook, \
	 record->r.show_hook = original->r.show_hook)

	switch (record->gen.vartype)
	{
		case PGC_BOOL:
			COPY_HOOKS(boolvar);
			break;
		case PGC_INT:
			COPY_HOOKS(intvar);
			break;
		case PGC_REAL:
			COPY_HOOKS(realvar);
			break;
		case PGC_STRING:
			COPY_HOOKS(stringvar);
			break;
		case PGC_ENUM:
			COPY_HOOKS(enumvar);
			break;
	}
}

static void
save_builtin(SavedGuc *saved, struct config_generic *gen)
{
	GucParts	parts = guc_parts(gen);

	Assert(gen->stack == NULL && gen->last_reported == NULL);
	memcpy(&saved->record, gen, parts.record_size);
	saved->sourcefile = pstrdup_or_null(gen->sourcefile);
	saved->offset = SessionBlockOffset(*parts.variable);
	saved->value_size = parts.value_size;

	/* Either mistake would corrupt memory at the next reload or thread exit. */
	if ((saved->offset < 0) != (gen->context == PGC_POSTMASTER))
		elog(FATAL, "variable of parameter \"%s\" has the wrong class", gen->name);

	/*
	 * guc.c finds these by scanning, and assign hooks keep pointers to
	 * extras.
	 */
	saved->essential = gen->source != PGC_S_DEFAULT || gen->reset_source != PGC_S_DEFAULT ||
		gen->status != 0 || (gen->flags & GUC_REPORT) ||
		gen->extra != NULL || *parts.reset_extra != NULL;

	memcpy(&saved->current.val, *parts.variable, parts.value_size);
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

	saved->record.gen = *gen;
	saved->record.gen.name = pstrdup(gen->name);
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

static int
compare_names(const void *a, const void *b)
{
	return guc_name_compare((*(SavedGuc *const *) a)->record.gen.name,
							(*(SavedGuc *const *) b)->record.gen.name);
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

	LocateSessionBlock();

	snapshot->builtin = palloc0_array(SavedGuc, count);
	snapshot->by_name = palloc_array(SavedGuc *, count);
	for (struct config_generic *gen = next_builtin(NULL); gen; gen = next_builtin(gen))
	{
		SavedGuc   *saved = &snapshot->builtin[snapshot->nbuiltin];

		save_builtin(saved, gen);
		snapshot->by_name[snapshot->nbuiltin++] = saved;
		snapshot->nessential += saved->essential;
	}
	qsort(snapshot->by_name, snapshot->nbuiltin, sizeof(SavedGuc *), compare_names);

	for (int i = 0; i < count; i++)
	{
		if (all[i]->group == CUSTOM_OPTIONS)
			snapshot->custom = lappend(snapshot->custom, save_custom(all[i]));
	}
	pfree(all);

	for (int i = 0; i < snapshot->nbuiltin; i++)
		use_original_hooks(&snapshot->builtin[i].record, &original_records[i]);

	snapshot->timezone = log_timezone;
	return snapshot;
}

static struct config_generic *
next_free_record(enum config_type type)
{
	switch (type)
	{
		case PGC_BOOL:
			return &ConfigureNamesBool[nrecords[type]].gen;
		case PGC_INT:
			return &ConfigureNamesInt[nrecords[type]].gen;
		case PGC_REAL:
			return &ConfigureNamesReal[nrecords[type]].gen;
		case PGC_STRING:
			return &ConfigureNamesString[nrecords[type]].gen;
		case PGC_ENUM:
			return &ConfigureNamesEnum[nrecords[type]].gen;
	}
	pg_unreachable();
}

/*
 * Make this thread's record of a built-in variable, which has its value
 * already.  If memory runs out, nothing has changed.
 */
static struct config_generic *
restore_builtin(const SavedGuc *saved)
{
	AnyGucRecord record = saved->record;
	struct config_generic *gen = next_free_record(record.gen.vartype);
	GucParts	parts = guc_parts(&record.gen);
	union config_var_val current = saved->current.val;
	union config_var_val reset = saved->reset.val;
	bool		shared = (saved->offset < 0);
	bool		own_strings = (record.gen.vartype == PGC_STRING && !shared);

	/* A new session reports every GUC_REPORT variable anyway. */
	record.gen.status &= ~GUC_NEEDS_REPORT;
	record.gen.source = PGC_S_DEFAULT;
	record.gen.sourcefile = guc_strdup_or_null(saved->sourcefile);
	record.gen.extra = *parts.reset_extra = NULL;

	if (own_strings)
	{
		current.stringval = guc_strdup_or_null(current.stringval);
		reset.stringval = (reset.stringval == saved->current.val.stringval) ?
			current.stringval : guc_strdup_or_null(reset.stringval);
	}
	memcpy(parts.reset_val, &reset, parts.value_size);

	if (!shared)
	{
		*parts.variable = SessionBlockStart() + saved->offset;
		record.gen.extra = restore_extra(&saved->current);
		*parts.reset_extra = (saved->reset.extra == saved->current.extra) ?
			record.gen.extra : restore_extra(&saved->reset);
	}

	add_builtin_guc(record.gen.name, gen);

	memcpy(gen, &record, parts.record_size);
	nrecords[gen->vartype]++;
	set_guc_source(gen, saved->record.gen.source);
	if (own_strings && *record.stringvar.variable == saved->current.val.stringval)
		*record.stringvar.variable = current.stringval;
	return gen;
}

/*
 * "gen" is this thread's record, if it has one.
 */
static void
run_assign_hook(const SavedGuc *saved, const struct config_generic *gen)
{
	const AnyGucRecord *record = &saved->record;
	void	   *variable = SessionBlockStart() + saved->offset;
	void	   *extra = gen ? gen->extra : NULL;

#define ASSIGN(r, type) \
	((r).assign_hook ? (r).assign_hook(*(type *) variable, extra) : (void) 0)

	switch (record->gen.vartype)
	{
		case PGC_BOOL:
			ASSIGN(record->boolvar, bool);
			break;
		case PGC_INT:
			ASSIGN(record->intvar, int);
			break;
		case PGC_REAL:
			ASSIGN(record->realvar, double);
			break;
		case PGC_STRING:
			ASSIGN(record->stringvar, char *);
			break;
		case PGC_ENUM:
			ASSIGN(record->enumvar, int);
			break;
	}
}

static void
restore_as_placeholder(const SavedGuc *saved)
{
	bool		was_placeholder = (saved->record.gen.flags & GUC_CUSTOM_PLACEHOLDER) != 0;
	struct config_generic *gen;

	if (!was_placeholder && saved->record.gen.source == PGC_S_DEFAULT)
		return;

	gen = find_option(saved->record.gen.name, true, false, FATAL);

	/*
	 * A library's PGC_BACKEND variable would ignore a value from PGC_SIGHUP,
	 * being defined in a child; the postmaster has accepted it already.
	 */
	if (saved->record.gen.source != PGC_S_DEFAULT)
		(void) set_config_option_ext(gen->name, saved->current.val.stringval,
									 was_placeholder ? saved->record.gen.scontext : PGC_POSTMASTER,
									 saved->record.gen.source, saved->record.gen.srole,
									 GUC_ACTION_SET, true, FATAL, false);
	gen->sourcefile = guc_strdup_or_null(saved->sourcefile);
	gen->sourceline = saved->record.gen.sourceline;
}

/*
 * What a new thread does in place of InitializeGUCOptions() and reading the
 * configuration files.  The snapshot must outlive the thread.
 */
void
InitializeGUCOptionsFromSnapshot(const GucSnapshot *snapshot)
{
	const SavedGuc *end = snapshot->builtin + snapshot->nbuiltin;
	char	   *variables = SessionBlockStart();

	/* An error from here on may need a time stamp. */
	session_timezone = log_timezone = snapshot->timezone;

	create_guc_hashtab(snapshot->nessential);
	my_snapshot = snapshot;

	/* Hooks read other variables, so all values go first. */
	for (const SavedGuc *saved = snapshot->builtin; saved < end; saved++)
	{
		if (saved->offset >= 0)
			memcpy(variables + saved->offset, &saved->current.val, saved->value_size);
		if (saved->essential)
			restore_builtin(saved);
	}

	for (const SavedGuc *saved = snapshot->builtin; saved < end; saved++)
	{
		if (saved->offset >= 0)
			run_assign_hook(saved, saved->essential ?
							find_option(saved->record.gen.name, false, false, FATAL) : NULL);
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

		if ((custom->record.gen.status & GUC_PENDING_RESTART) &&
			(gen = find_option(custom->record.gen.name, false, true, FATAL)) != NULL)
			gen->status |= GUC_PENDING_RESTART;
	}
}

#ifdef USE_THREADED_SERVER

/*
 * Called for a name that is not in this thread's hash table.  Makes and returns
 * its record if it is a built-in variable.
 */
struct config_generic *
restore_builtin_guc(const char *name)
{
	SavedGuc	key;
	SavedGuc   *keyp = &key;
	SavedGuc  **found;

	if (my_snapshot == NULL)
		return NULL;

	key.record.gen.name = name;
	found = bsearch(&keyp, my_snapshot->by_name, my_snapshot->nbuiltin,
					sizeof(SavedGuc *), compare_names);
	return found ? restore_builtin(*found) : NULL;
}

/*
 * Make all the records that this thread lacks.
 */
void
RestoreAllBuiltinGUCs(void)
{
	if (my_snapshot == NULL)
		return;
	for (int i = 0; i < my_snapshot->nbuiltin; i++)
		(void) find_option(my_snapshot->builtin[i].record.gen.name, false, false, ERROR);
	my_snapshot = NULL;
}

/*
 * A library that refers to the ConfigureNames arrays expects them complete.
 */
void
RestoreGUCsForLibrary(void *handle)
{
	struct link_map *map;
	uintptr_t	strings = 0;
	size_t		size = 0;

	if (my_snapshot == NULL || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
		return;

	for (const ElfW(Dyn) * entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
	{
		if (entry->d_tag == DT_STRTAB)
			strings = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			size = entry->d_un.d_val;
	}

	/* The loader relocates the entry only where the section is writable. */
	if (strings < map->l_addr)
		strings += map->l_addr;

	if (strings != 0 &&
		memmem((void *) strings, size, "ConfigureNames", strlen("ConfigureNames")))
		RestoreAllBuiltinGUCs();
}

#endif							/* USE_THREADED_SERVER */
