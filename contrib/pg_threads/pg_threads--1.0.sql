/* contrib/pg_threads/pg_threads--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION pg_threads" to load this file. \quit

CREATE FUNCTION pg_threads(
    OUT pid integer,
    OUT title text,
    OUT user_time double precision,
    OUT system_time double precision,
    OUT read_bytes bigint,
    OUT write_bytes bigint,
    OUT storage_read_bytes bigint,
    OUT storage_write_bytes bigint,
    OUT memory_bytes bigint
)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'pg_threads'
LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 100;

CREATE VIEW pg_threads AS
    SELECT * FROM pg_threads();

-- The function withholds the details of other roles' sessions.
GRANT SELECT ON pg_threads TO PUBLIC;

CREATE FUNCTION pg_fd_cache(
    OUT hits bigint,
    OUT misses bigint,
    OUT evictions bigint,
    OUT open_files integer,
    OUT budget integer
)
RETURNS record
AS 'MODULE_PATHNAME', 'pg_fd_cache'
LANGUAGE C STRICT VOLATILE PARALLEL SAFE;

CREATE VIEW pg_fd_cache AS
    SELECT * FROM pg_fd_cache();

GRANT SELECT ON pg_fd_cache TO PUBLIC;
