/* src/test/modules/test_threads/test_threads--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_threads" to load this file. \quit

CREATE FUNCTION test_threads_variables() RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION test_threads_hold_resources() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_threads_release_files() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_threads_heap_in_use() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_threads_leak() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_threads_signal(pid int, signo int) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_popen(command text, input text) RETURNS bool
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_crash(how text) RETURNS int
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_hog_memory(spare int) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_open_files(up_to int) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_stop_walreceiver() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_threads_has_pool() RETURNS bool
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_block_classes() RETURNS float8
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_crowd(sessions int) RETURNS text
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_prepare_crowd() RETURNS void
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_keep_contexts(count int) RETURNS void
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_churn(seed int, steps int) RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_scatter(megabytes int) RETURNS void
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_misuse(how text) RETURNS void
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_verify_scattered() RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_dsa_segments(count int) RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_count_int_gucs() RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C;

CREATE FUNCTION test_threads_fill_hash(count int) RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_cache_flushes(start bool) RETURNS int
	AS '$libdir/test_threads_scale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_stale_blocks(find int8, leave int8, count int DEFAULT 8) RETURNS bool
	AS '$libdir/test_threads_stale' LANGUAGE C STRICT PARALLEL SAFE;

CREATE FUNCTION test_threads_stale_stack(find int8, leave int8) RETURNS bool
	AS '$libdir/test_threads_stale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_stale_heap(mark int8, percent int) RETURNS bool
	AS '$libdir/test_threads_stale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_bad_free(twice bool) RETURNS void
	AS '$libdir/test_threads_stale' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_hook_calls() RETURNS int
	AS '$libdir/test_threads_hooks' LANGUAGE C;

CREATE FUNCTION test_threads_use_heap(megabytes int) RETURNS void
	AS '$libdir/test_threads_heap' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_calloc(megabytes int) RETURNS bool
	AS '$libdir/test_threads_heap' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_count_heap(size int) RETURNS bool
	AS '$libdir/test_threads_heap' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_exhaust_in_init(megabytes int) RETURNS void
	AS '$libdir/test_threads_mappings' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_hold_mappings(count int) RETURNS bool
	AS '$libdir/test_threads_mappings' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_reply_trials(early_gain float8, late_gain float8,
	crowded float8 DEFAULT 1) RETURNS float8
	AS '$libdir/test_threads_replies' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_take(how text, megabytes int) RETURNS bool
	AS '$libdir/test_threads_memory' LANGUAGE C STRICT PARALLEL SAFE;

CREATE FUNCTION test_threads_set_grace(milliseconds int) RETURNS void
	AS '$libdir/test_threads_memory' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_end_grace(pid int, canceled bool) RETURNS bool
	AS '$libdir/test_threads_memory' LANGUAGE C STRICT;

CREATE FUNCTION test_threads_cgroup_limits(cgroup_file text, mountinfo_file text) RETURNS text
	AS '$libdir/test_threads_memory' LANGUAGE C STRICT;
