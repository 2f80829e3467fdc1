/*-------------------------------------------------------------------------
 *
 * plperl_environ.c
 *	  Tying Perl's %ENV to the session's environment.
 *
 * Perl passes on changes to %ENV only in the first interpreter of the process,
 * which is no session's.  So the hash and its elements get magic of our own.
 * Trusted code never sees that hash; see plc_trusted.pl.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/pl/plperl/plperl_environ.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "postmaster/session_process.h"

#define PG_NEED_PERL_XSUB_H
#include "plperl_thread.h"

#ifdef PLPERL_USE_THREADS

static void
set_variable(pTHX_ const char *name, SV *value)
{
	/* Perl does not complain of a name that the environment cannot have. */
	if (session_setenv(name, SvOK(value) ? SvPV_nomg_nolen(value) : "", true) != 0 &&
		errno != EINVAL)
		Perl_croak(aTHX_ "could not set environment variable: out of memory");
}

static int
set_element(pTHX_ SV *element, MAGIC *magic)
{
	/* This makes the value a string of bytes. */
	PL_vtbl_envelem.svt_set(aTHX_ element, magic);
	set_variable(aTHX_ MgPV_nolen_const(magic), element);
	return 0;
}

static int
delete_element(pTHX_ SV *element, MAGIC *magic)
{
	(void) session_unsetenv(MgPV_nolen_const(magic));
	return 0;
}

static const MGVTBL element_methods = {.svt_set = set_element,.svt_clear = delete_element};

static void
tie_element(pTHX_ SV *element)
{
	MAGIC	   *magic = SvMAGICAL(element) ? mg_find(element, PERL_MAGIC_envelem) : NULL;

	if (magic)
		magic->mg_virtual = unconstify(MGVTBL *, &element_methods);
}

/*
 * Make the environment match the hash.
 */
static void
export_hash(pTHX_ HV *hash)
{
	HE		   *entry;

	(void) session_clearenv();
	hv_iterinit(hash);
	while ((entry = hv_iternext(hash)) != NULL)
	{
		tie_element(aTHX_ HeVAL(entry));
		set_variable(aTHX_ HeKEY(entry), HeVAL(entry));
	}
}

/* Perl calls this when "local %ENV" puts one hash in the place of another. */
static int
set_hash(pTHX_ SV *hash, MAGIC *magic)
{
	if (PL_localizing)
		export_hash(aTHX_(HV *) hash);
	return 0;
}

static int
clear_hash(pTHX_ SV *hash, MAGIC *magic)
{
	(void) session_clearenv();
	return 0;
}

static int
add_element(pTHX_ SV *hash, MAGIC *magic, SV *element, const char *name, I32 length)
{
	sv_magic(element, magic->mg_obj, PERL_MAGIC_envelem, name, length);
	tie_element(aTHX_ element);
	return 1;
}

/* By itself Perl would copy the methods, but not the flags that enable two. */
static int
localize_hash(pTHX_ SV *new_hash, MAGIC *magic)
{
	sv_magicext(new_hash, NULL, PERL_MAGIC_env, magic->mg_virtual, NULL, 0)->mg_flags |=
		MGf_COPY | MGf_LOCAL;
	return 0;
}

static const MGVTBL hash_methods = {
	.svt_set = set_hash,
	.svt_clear = clear_hash,
	.svt_copy = add_element,
	.svt_local = localize_hash
};

/*
 * perl_parse() with the session's environment, to which %ENV is then tied.
 */
int
plperl_thread_parse(PerlInterpreter *my_perl, XSINIT_t xsinit, int argc, char **argv)
{
	char	  **variables = CopySessionEnvironment();
	MAGIC	   *magic;
	int			result;

	if (variables == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));
	result = perl_parse(my_perl, xsinit, argc, argv, variables);
	free(variables);

	/*
	 * The modules that plperl.on_init uses have run, and may have made
	 * changes.
	 */
	if (result == 0 && (magic = mg_find((SV *) GvHVn(PL_envgv), PERL_MAGIC_env)) != NULL)
	{
		magic->mg_virtual = unconstify(MGVTBL *, &hash_methods);
		magic->mg_flags |= MGf_COPY | MGf_LOCAL;
		export_hash(aTHX_ GvHV(PL_envgv));
	}
	return result;
}

#else

int
plperl_thread_parse(PerlInterpreter *my_perl, XSINIT_t xsinit, int argc, char **argv)
{
	return perl_parse(my_perl, xsinit, argc, argv, NULL);
}

#endif							/* PLPERL_USE_THREADS */
