/* contrib/pg_lock_stats/pg_lock_stats--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION pg_lock_stats" to load this file. \quit

CREATE FUNCTION pg_lock_stats(
    OUT fast_path_slots integer,
    OUT fast_path_overflows bigint,
    OUT fast_path_fallbacks bigint,
    OUT row_queue_waits bigint)
AS 'MODULE_PATHNAME'
LANGUAGE C STRICT VOLATILE PARALLEL SAFE;

CREATE VIEW pg_lock_stats AS SELECT * FROM pg_lock_stats();

-- This tells less than pg_locks, which everyone can read.
GRANT SELECT ON pg_lock_stats TO PUBLIC;
