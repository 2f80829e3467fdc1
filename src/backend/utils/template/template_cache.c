/*-------------------------------------------------------------------------
 *
 * template_cache.c
 *	  The templates of a session: which to make, which to keep, and when they expire.
 *
 * An invalidation can arrive at any time, so it only clears a flag.  Templates
 * are freed by TemplateSearchFor() and TemplateStore(), when postgres.c is about
 * to plan a statement and no other is running.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/template/template_cache.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc_tables.h"
#include "utils/memutils.h"
#include "utils/plan_template.h"
#include "utils/syscache.h"
#include "utils/template_internal.h"

/* Limits for a session, and for one template */
#define MAX_TEMPLATES		32
#define MAX_TOTAL_SIZE		((Size) 256 * 1024)
#define MAX_TEMPLATE_SIZE	(MAX_TOTAL_SIZE / 4)

/* After this many hits, a template has surely repaid its making. */
#define PROFITABLE_HITS		4

#define NUM_SIGHTINGS		128

/*
 * A text that has no template.  We try to make one when we see the text again.
 * Each attempt doubles the wait for the next, so little is spent on a statement
 * that is always refused, or whose template is always dropped before it is used.
 */
typedef struct Sighting
{
	uint16		tag;			/* the high half of the hash */
	uint8		wait;			/* sightings to let pass */
	uint8		last_wait;
} Sighting;

static session_local struct
{
	int			count;
	bool		some_invalid;	/* is there anything to sweep? */
	bool		all_invalid;	/* overrides the templates' own flags */
	uint64		changes;		/* invalidations that might concern a template */
	uint64		clock;			/* for last_used */
	PlanTemplate *lent;			/* its source is the unnamed statement */
	uint32		hashes[MAX_TEMPLATES];
	PlanTemplate *templates[MAX_TEMPLATES];
	Sighting	sightings[NUM_SIGHTINGS];
}			cache;

/* Arrange for an attempt at the next sighting. */
static void
reset_sighting(uint32 hash)
{
	Sighting   *sighting = &cache.sightings[hash % NUM_SIGHTINGS];

	sighting->tag = hash >> 16;
	sighting->wait = sighting->last_wait = 0;
}

/* Note that we have seen a text, and tell whether to try making a template. */
static bool
note_sighting(uint32 hash)
{
	Sighting   *sighting = &cache.sightings[hash % NUM_SIGHTINGS];

	if (sighting->tag != hash >> 16)
	{
		reset_sighting(hash);
		return false;
	}
	if (sighting->wait > 0)
	{
		sighting->wait--;
		return false;
	}
	sighting->last_wait = Min(2 * sighting->last_wait + 1, PG_UINT8_MAX);
	sighting->wait = sighting->last_wait;
	return true;
}

static void
drop_template(int i)
{
	PlanTemplate *tpl = cache.templates[i];

	Assert(tpl != cache.lent);

	/* If it paid, make it again without delay. */
	if (tpl->hits >= PROFITABLE_HITS)
		reset_sighting(tpl->stext.hash);

	cache.count--;
	cache.hashes[i] = cache.hashes[cache.count];
	cache.templates[i] = cache.templates[cache.count];

	if (tpl->source != NULL)
		DropCachedPlan(tpl->source);
	ReleaseCachedPlan(&tpl->plan, NULL);
}

static void
sweep(void)
{
	for (int i = cache.count - 1; i >= 0; i--)
	{
		if (!TemplateIsValid(cache.templates[i]))
			drop_template(i);
	}
	cache.some_invalid = cache.all_invalid = false;
}

/*
 * Fill *search for a simple query, or if rigid, for a Parse message.  This reads
 * no catalog, so it is safe in an aborted transaction.
 */
void
TemplateSearchFor(TemplateSearch *search, const char *query_string, bool rigid,
				  const Oid *param_types, int nparams)
{
	Size		types_size = nparams * sizeof(Oid);

	Assert(cache.lent == NULL);

	search->found = NULL;
	search->wanted = false;
	if (cache.some_invalid)
		sweep();
	if (!plan_templates ||
		!ScanStmtText(&search->stext, query_string, rigid, search->gaps))
		return;

	for (int i = 0; i < cache.count; i++)
	{
		PlanTemplate *tpl = cache.templates[i];

		if (cache.hashes[i] == search->stext.hash &&
			StmtTextsMatch(&tpl->stext, &search->stext) &&
			tpl->nparams == nparams &&
			(nparams == 0 || memcmp(tpl->param_types, param_types, types_size) == 0))
		{
			tpl->last_used = ++cache.clock;
			search->found = tpl;
			return;
		}
	}

	if (note_sighting(search->stext.hash) || debug_verify_plan_templates)
	{
		search->wanted = true;
		search->changes = cache.changes;

		/* Parse analysis will write to the caller's array. */
		search->nparams = nparams;
		search->param_types = nparams == 0 ? NULL :
			memcpy(MemoryContextAlloc(MessageContext, types_size), param_types, types_size);
	}
}

/*
 * Measure a template that is new or has grown, and drop others to make room.
 * Returns false if it is too large.
 */
static bool
make_room(PlanTemplate *tpl, int max_count)
{
	tpl->size = MemoryContextMemAllocated(tpl->plan.context, true);
	if (tpl->source != NULL)
		tpl->size += MemoryContextMemAllocated(tpl->source->context, true);
	if (tpl->size > MAX_TEMPLATE_SIZE)
		return false;

	for (;;)
	{
		Size		total = tpl->size;
		int			oldest = -1;

		for (int i = 0; i < cache.count; i++)
		{
			PlanTemplate *other = cache.templates[i];

			if (other == tpl)
				continue;
			total += other->size;
			if (oldest < 0 || other->last_used < cache.templates[oldest]->last_used)
				oldest = i;
		}
		if (total <= MAX_TOTAL_SIZE && cache.count <= max_count)
			return true;
		drop_template(oldest);
	}
}

/*
 * Make the template valid, and put it in the cache if it is new.  "changes" is
 * the count of invalidations from before the work on it began.  If there has
 * been another since, we do nothing, as the template was not there to hear it.
 */
void
TemplateStore(PlanTemplate *tpl, uint64 changes)
{
	bool		is_new = !tpl->plan.is_saved;

	if (changes != cache.changes || !make_room(tpl, MAX_TEMPLATES - (is_new ? 1 : 0)))
		return;

	tpl->valid = true;
	if (!is_new)
		return;

	if (tpl->source != NULL)
		SaveCachedPlan(tpl->source);
	MemoryContextSetParent(tpl->plan.context, CacheMemoryContext);
	tpl->plan.is_saved = true;
	tpl->last_used = ++cache.clock;
	cache.hashes[cache.count] = tpl->stext.hash;
	cache.templates[cache.count++] = tpl;
}

bool
TemplateIsValid(const PlanTemplate *tpl)
{
	return tpl->valid && !cache.all_invalid;
}

uint64
TemplateChangeCount(void)
{
	return cache.changes;
}

/*
 * Record that a template's source has become the unnamed statement.
 */
void
TemplateSetLent(PlanTemplate *tpl)
{
	Assert(cache.lent == NULL && tpl->source != NULL);
	cache.lent = tpl;
}

/*
 * Return the template that has lent this source, if any.
 */
PlanTemplate *
TemplateLenderOf(const CachedPlanSource *source)
{
	return cache.lent != NULL && cache.lent->source == source ? cache.lent : NULL;
}

/*
 * The unnamed statement is being dropped.  If a template lent it, take it back
 * and return true.
 */
bool
TemplateReturnSource(CachedPlanSource *source)
{
	if (TemplateLenderOf(source) == NULL)
		return false;
	cache.lent = NULL;
	CachedPlanForgetHistory(source);
	return true;
}

void
InvalidateTemplate(PlanTemplate *tpl)
{
	tpl->valid = false;
	cache.some_invalid = true;
}

void
InvalidateAllTemplates(void)
{
	cache.changes++;
	cache.some_invalid = cache.all_invalid = true;
}

/*
 * plancache.c is about to analyze this source again.
 */
void
InvalidateTemplateForSource(const CachedPlanSource *source)
{
	PlanTemplate *tpl = TemplateLenderOf(source);

	if (tpl != NULL)
		InvalidateTemplate(tpl);
}

/*
 * A relcache entry is being invalidated, or all if relid is InvalidOid.
 */
void
InvalidateTemplatesForRelation(Oid relid)
{
	cache.changes++;

	for (int i = 0; i < cache.count; i++)
	{
		PlanTemplate *tpl = cache.templates[i];
		bool		affected = !OidIsValid(relid) || relid == tpl->relid;

		for (int j = 0; j < tpl->nindexes; j++)
			affected |= relid == tpl->indexes[j].oid;
		if (affected)
			InvalidateTemplate(tpl);
	}
}

/*
 * An entry of a catalog cache is being invalidated.
 *
 * A cached plan follows only the objects that it uses.  A template must also
 * yield to a new object that the parser would now prefer, and to new statistics.
 */
void
InvalidateTemplatesForSyscache(int cacheid)
{
	switch (cacheid)
	{
			/*
			 * Changes to these come with a relcache invalidation, and we look
			 * the table's name up each time.
			 */
		case ATTNAME:
		case ATTNUM:
		case INDEXRELID:
		case RELNAMENSP:
		case RELOID:
			break;
		default:
			InvalidateAllTemplates();
	}
}

/*
 * A setting is changing.  We ignore the kinds that applications set in each
 * transaction, none of which can alter a plan that we would accept.
 */
void
InvalidateTemplatesForSetting(const struct config_generic *setting)
{
	/*
	 * The first group has the timeouts, the modes of transactions, and
	 * search_path, whose effect we check at each use.  An extension's
	 * settings could reach the planner only through hooks.
	 */
	if (setting->group != CLIENT_CONN_STATEMENT &&
		setting->group != CUSTOM_OPTIONS &&
		strcmp(setting->name, "application_name") != 0)
		InvalidateAllTemplates();
}
