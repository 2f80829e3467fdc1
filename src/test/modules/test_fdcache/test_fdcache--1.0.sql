/* src/test/modules/test_fdcache/test_fdcache--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_fdcache" to load this file. \quit

CREATE FUNCTION open_file(path text, new boolean DEFAULT false) RETURNS integer
AS 'MODULE_PATHNAME', 'test_fdcache_open_file' LANGUAGE C STRICT;

CREATE FUNCTION close_file(file integer) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_close_file' LANGUAGE C STRICT;

CREATE FUNCTION read_file(file integer) RETURNS text
AS 'MODULE_PATHNAME', 'test_fdcache_read_file' LANGUAGE C STRICT;

CREATE FUNCTION write_file(file integer, start bigint, contents text) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_write_file' LANGUAGE C STRICT;

CREATE FUNCTION size_of_file(file integer) RETURNS bigint
AS 'MODULE_PATHNAME', 'test_fdcache_size_of_file' LANGUAGE C STRICT;

CREATE FUNCTION sync_file(file integer) RETURNS text
AS 'MODULE_PATHNAME', 'test_fdcache_sync_file' LANGUAGE C STRICT;

CREATE FUNCTION unlink_file(path text) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_unlink_file' LANGUAGE C STRICT;

CREATE FUNCTION forget_file(path text) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_forget_file' LANGUAGE C STRICT;

CREATE FUNCTION evict_files() RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_evict_files' LANGUAGE C STRICT;

CREATE FUNCTION count_blocks(rel regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'test_fdcache_count_blocks' LANGUAGE C STRICT;

CREATE FUNCTION estimate_blocks(rel regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'test_fdcache_estimate_blocks' LANGUAGE C STRICT;

CREATE FUNCTION sync_relation(rel regclass) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_sync_relation' LANGUAGE C STRICT;

CREATE FUNCTION read_first_block(rel regclass, pause boolean) RETURNS integer
AS 'MODULE_PATHNAME', 'test_fdcache_read_first_block' LANGUAGE C STRICT;

CREATE FUNCTION pause_at(point text) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_pause_at' LANGUAGE C STRICT;

CREATE FUNCTION pause_io_worker() RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_pause_io_worker' LANGUAGE C STRICT;

CREATE FUNCTION resume(pid integer) RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_resume' LANGUAGE C STRICT;

CREATE FUNCTION fail_next_sync() RETURNS void
AS 'MODULE_PATHNAME', 'test_fdcache_fail_next_sync' LANGUAGE C STRICT;
