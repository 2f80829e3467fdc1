/* contrib/pg_threads/pg_threads--1.0--1.1.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION pg_threads UPDATE TO '1.1'" to load this file. \quit

CREATE FUNCTION pg_libraries(
    OUT path text,
    OUT mode text,
    OUT is_module boolean,
    OUT built_for_vanilla boolean,
    OUT instances integer
)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'pg_libraries'
LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 10;

CREATE VIEW pg_libraries AS
    SELECT * FROM pg_libraries();

-- Paths are for those who may see dynamic_library_path.
REVOKE ALL ON FUNCTION pg_libraries() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pg_libraries() TO pg_read_all_settings;
GRANT SELECT ON pg_libraries TO pg_read_all_settings;
