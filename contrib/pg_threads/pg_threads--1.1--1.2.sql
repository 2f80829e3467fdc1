/* contrib/pg_threads/pg_threads--1.1--1.2.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION pg_threads UPDATE TO '1.2'" to load this file. \quit

-- The view is replaced in place, to keep its privileges and what depends on it.
ALTER FUNCTION pg_threads() RENAME TO pg_threads_1_1;

CREATE FUNCTION pg_threads(
    OUT pid integer,
    OUT title text,
    OUT user_time double precision,
    OUT system_time double precision,
    OUT read_bytes bigint,
    OUT write_bytes bigint,
    OUT storage_read_bytes bigint,
    OUT storage_write_bytes bigint,
    OUT memory_bytes bigint,
    OUT peak_memory_bytes bigint
)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'pg_threads'
LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 100;

CREATE OR REPLACE VIEW pg_threads AS
    SELECT * FROM pg_threads();

DROP FUNCTION pg_threads_1_1();
