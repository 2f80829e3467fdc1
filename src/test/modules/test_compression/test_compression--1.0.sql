/* src/test/modules/test_compression/test_compression--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_compression" to load this file. \quit

CREATE FUNCTION my_compression_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION any_options_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION boastful_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION incomplete_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION wrong_node_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION not_heap_handler(internal) RETURNS table_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION compressed_bytes(text) RETURNS bytea
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION decompress_bytes(bytes bytea, rawsize int, slice int DEFAULT -1)
RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION malloc_bytes() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C;

-- n characters that compress well enough to stay in line up to about 100,000
CREATE FUNCTION repetitive(n int, seed int DEFAULT 0) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN left(repeat(encode(sha256(int4send(seed)), 'hex'), n / 64 + 1), n);

-- n characters that every method compresses to between a tenth and a half
CREATE FUNCTION varied(n int, seed int DEFAULT 0) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN (SELECT left(string_agg(repeat(encode(sha256(int4send(seed) || int4send(i)), 'hex'), 4), '' ORDER BY i), n)
        FROM generate_series(0, n / 256) i);

-- n bytes that nothing compresses
CREATE FUNCTION noise(n int) RETURNS bytea
IMMUTABLE PARALLEL SAFE
RETURN (SELECT substr(string_agg(sha256(int4send(i)), '' ORDER BY i), 1, n)
        FROM generate_series(0, n / 32) i);

CREATE VIEW column_settings AS
SELECT attrelid::regclass::text COLLATE "C" AS rel, attname, attcompression, attoptions
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped AND attlen = -1
  AND relkind NOT IN ('t', 'v', 'c')
ORDER BY 1, attnum;
