CREATE EXTENSION test_compression;

CREATE TABLE zlibtab(t TEXT COMPRESSION zlib WITH (level '4'));
CREATE TABLE lztab(t TEXT);
ALTER TABLE lztab ALTER COLUMN t SET COMPRESSION pglz;
CREATE ACCESS METHOD pglz1 TYPE COMPRESSION HANDLER my_compression_handler;
\dA pglz1
DROP TABLE zlibtab, lztab;

--
-- Every method, in line and out of line, whole and in slices
--
CREATE TABLE samples (label text, body text COMPRESSION pglz);
ALTER TABLE samples ALTER body SET STORAGE external;
INSERT INTO samples VALUES
  ('empty', ''), ('short', repetitive(100)), ('in line', repetitive(20000)),
  ('out of line', varied(60000)), ('many blocks', varied(2500000));

CREATE TABLE packed (label text, zlib text COMPRESSION zlib,
                     zstd text COMPRESSION zstd, custom text COMPRESSION pglz1);
INSERT INTO packed SELECT label, body, body, body FROM samples;
\c
SELECT label, pg_column_compression(zlib) AS zlib, pg_column_compression(zstd) AS zstd,
       pg_column_compression(custom) AS custom,
       pg_column_toast_chunk_id(zstd) IS NOT NULL AS external,
       sha256(zlib::bytea) = sha256(body::bytea) AND zstd = body AND custom = body AS same
FROM packed JOIN samples USING (label) ORDER BY octet_length(body);

SELECT count(*),
       count(*) FILTER (WHERE substr(zlib, start, len) = substr(body, start, len) AND
                              substr(zstd, start, len) = substr(body, start, len) AND
                              substr(custom, start, len) = substr(body, start, len)) AS same
FROM packed JOIN samples USING (label),
     (VALUES (1, 0), (1, 1), (7, 5000), (19999, 2), (20000, 2), (131000, 200),
             (1, 300000), (2499999, 9), (3000000, 1)) s (start, len);

-- A slice from the front does not fetch the whole value.
CREATE FUNCTION buffers(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  plan json;
BEGIN
  EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT json) ' || query INTO plan;
  RETURN (plan->0->'Plan'->>'Shared Hit Blocks')::int +
         (plan->0->'Plan'->>'Shared Read Blocks')::int;
END $$;
SELECT m, buffers(format('SELECT substr(%I, 1, 10) FROM packed', m)) * 3 <
          buffers(format('SELECT reverse(%I) FROM packed', m)) * 2 AS fewer
FROM unnest('{zlib,zstd}'::text[]) m;

-- The header: a tag, and for a custom method the CRC-32C of its name
SELECT substr(compressed_bytes(zlib), 1, 2) AS zlib,
       substr(compressed_bytes(zstd), 1, 5) AS zstd,
       substr(compressed_bytes(custom), 1, 5) AS custom, to_hex(crc32c('pglz1'))
FROM packed WHERE label = 'in line';
DROP TABLE packed, samples;

--
-- Values that save nothing, or only just enough.  TOAST pointers tell by the
-- sizes whether a value is compressed, so this is where they could be misread.
--
CREATE TABLE edge (n int, pad char(2100), zlib bytea COMPRESSION zlib,
                   zstd bytea COMPRESSION zstd, custom bytea COMPRESSION pglz1);
ALTER TABLE edge ALTER pad SET STORAGE plain;
CREATE VIEW edge_values AS
  SELECT n, noise(3000) || repeat('x', n)::bytea AS v FROM generate_series(0, 130) n
  UNION ALL SELECT -n, repeat('x', n)::bytea FROM generate_series(1, 50) n
  UNION ALL SELECT 1000, noise(1200000);
INSERT INTO edge SELECT n, '', v, v, v FROM edge_values;
SELECT count(*), bool_and(zlib = v AND zstd = v AND custom = v) AS same,
       count(pg_column_compression(zlib)) BETWEEN 1 AND 170 AS zlib_at_times,
       count(pg_column_compression(zstd)) BETWEEN 1 AND 170 AS zstd_at_times
FROM edge JOIN edge_values USING (n);
SELECT n, pg_column_compression(zlib), pg_column_compression(zstd)
FROM edge WHERE n IN (0, 1000) ORDER BY n;
DROP TABLE edge;
DROP VIEW edge_values;

-- The level has its effect, and a change of it is noticed.
CREATE TABLE levels (id serial, zlib text COMPRESSION zlib WITH (level '1'),
                     zstd text COMPRESSION zstd WITH (level '1'));
CREATE VIEW prose AS
  SELECT string_agg(description, ' ' ORDER BY objoid) AS t FROM pg_description WHERE objoid < 3000;
INSERT INTO levels (zlib, zstd) SELECT t, t FROM prose;
ALTER TABLE levels ALTER zlib SET COMPRESSION zlib WITH (level '9'),
                   ALTER zstd SET COMPRESSION zstd WITH (level '19');
INSERT INTO levels (zlib, zstd) SELECT t, t FROM prose;
SELECT pg_column_size(b.zlib) < pg_column_size(a.zlib) AS zlib,
       pg_column_size(b.zstd) < pg_column_size(a.zstd) AS zstd,
       a.zlib = b.zlib AND a.zstd = b.zstd AS same
FROM levels a, levels b WHERE a.id = 1 AND b.id = 2;
DROP TABLE levels;
DROP VIEW prose;

--
-- CREATE ACCESS METHOD
--
CREATE ACCESS METHOD pglz1 TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD zstd TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD lz4 TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD "default" TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD "a,b" TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD bad TYPE COMPRESSION HANDLER heap_tableam_handler;
CREATE ACCESS METHOD bad TYPE COMPRESSION HANDLER gtsvector_compress;
CREATE ACCESS METHOD bad TYPE COMPRESSION HANDLER wrong_node_handler;
CREATE ACCESS METHOD bad TYPE COMPRESSION HANDLER incomplete_handler;
CREATE FUNCTION pg_temp.handler(internal) RETURNS internal
  AS 'test_compression', 'my_compression_handler' LANGUAGE C;
CREATE ACCESS METHOD bad TYPE COMPRESSION HANDLER pg_temp.handler;
CREATE TABLE bad (t text) USING pglz1;

-- Two names with one id
CREATE ACCESS METHOD edknxurb TYPE COMPRESSION HANDLER my_compression_handler;
CREATE ACCESS METHOD vrsvxkqp TYPE COMPRESSION HANDLER my_compression_handler;
CREATE TABLE bad (t text COMPRESSION vrsvxkqp);
DROP ACCESS METHOD edknxurb;

-- The length that a method reports is checked.
BEGIN;
CREATE ACCESS METHOD boastful TYPE COMPRESSION HANDLER boastful_handler;
CREATE TABLE bad (t text COMPRESSION boastful);
INSERT INTO bad VALUES (repetitive(5000));
ROLLBACK;

-- The same name for another method, in the same session
BEGIN;
CREATE ACCESS METHOD boastful TYPE COMPRESSION HANDLER my_compression_handler;
CREATE TABLE good (t text COMPRESSION boastful);
INSERT INTO good VALUES (repetitive(5000));
SELECT pg_column_compression(t), t = repetitive(5000) AS same FROM good;
ROLLBACK;

-- Only a superuser creates a method, but anybody uses it.
CREATE ROLE regress_compression_user;
SET ROLE regress_compression_user;
CREATE ACCESS METHOD mine TYPE COMPRESSION HANDLER my_compression_handler;
CREATE TEMP TABLE mine (t text COMPRESSION pglz1);
INSERT INTO mine VALUES (repetitive(5000));
SELECT pg_column_compression(t), t = repetitive(5000) AS same FROM mine;
DROP TABLE mine;
DROP ACCESS METHOD pglz1;
RESET ROLE;
DROP ROLE regress_compression_user;
