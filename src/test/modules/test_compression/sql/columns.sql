\set HIDE_TOAST_COMPRESSION false
CREATE ACCESS METHOD lenient TYPE COMPRESSION HANDLER any_options_handler;

--
-- Bad settings
--
CREATE TABLE bad (t text COMPRESSION nonesuch);
CREATE TABLE bad (t text COMPRESSION nonesuch WITH (level '1'));
CREATE TABLE bad (t text COMPRESSION btree);
CREATE TABLE bad (t text COMPRESSION "zlib WITH (level");
CREATE TABLE bad (t int COMPRESSION zlib);
CREATE TABLE bad (t text COMPRESSION zlib WITH (speed '1'));
CREATE TABLE bad (t text COMPRESSION zlib WITH (level '0'));
CREATE TABLE bad (t text COMPRESSION zlib WITH (level '4x'));
CREATE TABLE bad (t text COMPRESSION zstd WITH (level '20'));
CREATE TABLE bad (t text COMPRESSION zstd WITH (level '4294967299'));
CREATE TABLE bad (t text COMPRESSION zstd WITH (level ''));
CREATE TABLE bad (t text COMPRESSION zstd WITH (level '1', level '2'));
CREATE TABLE bad (t text COMPRESSION pglz WITH (level '1'));
CREATE TABLE bad (t text COMPRESSION pglz1 WITH (level '1'));
CREATE TABLE bad (unwelcome text COMPRESSION lenient);
CREATE TABLE bad (t text COMPRESSION lenient WITH (retained 'zlib'));
CREATE TABLE bad (t text COMPRESSION lenient WITH ("a=b" '1'));
CREATE TABLE bad (t text COMPRESSION lenient WITH (a234567890123456789012345678901234567890123456789012 '1'));
CREATE TABLE bad (t text COMPRESSION lenient WITH (a 'it''s'));
CREATE TABLE bad (t text COMPRESSION lenient WITH (a 'back\slash'));
CREATE TABLE bad (t text COMPRESSION lenient WITH (a E'new\nline'));

SET allow_system_table_mods = on;
ALTER TABLE pg_description ALTER description SET COMPRESSION zstd;
RESET allow_system_table_mods;

--
-- Earlier methods are retained until a rewrite
--
CREATE TABLE tab (id int, t text COMPRESSION lenient WITH (z '), (', a ''));
CREATE INDEX tab_idx ON tab (t);
\d+ tab
SELECT * FROM column_settings;
-- An empty table has nothing to retain.
ALTER TABLE tab ALTER t SET COMPRESSION zlib WITH (level '4'), ALTER t SET (n_distinct = 5);
SELECT * FROM column_settings;
INSERT INTO tab VALUES (1, repetitive(5000));
ALTER TABLE tab ALTER t SET COMPRESSION zstd;
INSERT INTO tab VALUES (2, repetitive(5000));
ALTER TABLE tab ALTER t SET COMPRESSION pglz;
INSERT INTO tab VALUES (3, repetitive(5000));
SELECT * FROM column_settings;
ALTER TABLE tab ALTER t SET COMPRESSION zlib;
SELECT * FROM column_settings;
SELECT id, pg_column_compression(t), t = repetitive(5000) AS same FROM tab ORDER BY id;
CLUSTER tab USING tab_idx;
SELECT * FROM column_settings;
SELECT id, pg_column_compression(t), t = repetitive(5000) AS same FROM tab ORDER BY id;
DROP INDEX tab_idx;

-- ALTER TYPE resets the method, with or without a rewrite.
ALTER TABLE tab ALTER t TYPE varchar;
SELECT * FROM column_settings;
ALTER TABLE tab ALTER t TYPE varchar(6000), ALTER t SET COMPRESSION zstd;
SELECT * FROM column_settings;
SELECT id, pg_column_compression(t), t = repetitive(5000) AS same FROM tab ORDER BY id;

--
-- The same through SET and RESET
--
BEGIN;
ALTER TABLE tab ALTER t SET (compression = 'zlib', compression_level = 2, n_distinct = 7);
SELECT mode FROM pg_locks WHERE relation = 'tab'::regclass AND pid = pg_backend_pid();
COMMIT;
SELECT * FROM column_settings;
ALTER TABLE tab ALTER t SET (compression_level = 3, compression_retained = 'pglz1');
SELECT * FROM column_settings;
ALTER TABLE tab ALTER t SET (compression_level = 30);
ALTER TABLE tab ALTER t SET (compression_retained = '');
ALTER TABLE tab ALTER t SET (compression_retained = 'nonesuch');
ALTER TABLE tab ALTER t SET (compression = 'zstd', nonesuch = 1);
ALTER TABLE tab ALTER t RESET (compression_retained);
ALTER TABLE tab ALTER t RESET (compression = 'zlib');
ALTER TABLE tab ALTER nonesuch SET (compression = 'zlib');
ALTER TABLE tab ALTER t RESET (compression_level, n_distinct);
SELECT * FROM column_settings;
ALTER TABLE tab ALTER t RESET (compression);
ALTER TABLE tab ALTER t SET (compression_level = 3);
SELECT * FROM column_settings;
ANALYZE tab;
ALTER TABLE tab SET UNLOGGED;
SELECT * FROM column_settings;
DROP TABLE tab;

-- What a rewrite compresses is not stored under the OID that it had before.
CREATE TABLE tab (t text STORAGE external COMPRESSION zlib);
INSERT INTO tab VALUES (varied(60000));
SELECT pg_column_toast_chunk_id(t) AS chunk FROM tab \gset
ALTER TABLE tab ALTER t SET STORAGE extended;
VACUUM FULL tab;
SELECT pg_column_compression(t), pg_column_toast_chunk_id(t) = :chunk AS kept FROM tab;
DROP TABLE tab;

-- An UPDATE leaves an unchanged value out of line alone.
CREATE TABLE tab (id int, t text COMPRESSION zlib);
INSERT INTO tab VALUES (1, varied(60000));
SELECT pg_column_toast_chunk_id(t) AS chunk FROM tab \gset
ALTER TABLE tab ALTER t SET COMPRESSION zstd;
UPDATE tab SET id = 2;
SELECT pg_column_compression(t), pg_column_toast_chunk_id(t) = :chunk AS kept FROM tab;
DROP TABLE tab;

--
-- Inheritance, partitions, LIKE and materialized views
--
CREATE TABLE parent (t text COMPRESSION lenient WITH (b '2', a '1'));
CREATE TABLE child () INHERITS (parent);
CREATE TABLE agrees (t text COMPRESSION lenient WITH (a '1', b '2')) INHERITS (parent);
CREATE TABLE bad (t text COMPRESSION lenient WITH (a '1')) INHERITS (parent);
ALTER TABLE parent ADD u text COMPRESSION zstd WITH (level '7');
CREATE TABLE alike (LIKE parent INCLUDING COMPRESSION);
CREATE TABLE unlike (LIKE parent);
CREATE TABLE parted (id int, t text COMPRESSION zlib) PARTITION BY LIST (id);
CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1);
ALTER TABLE parted ALTER t SET COMPRESSION zstd;
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE part2 PARTITION OF parted FOR VALUES IN (2) SERVER nowhere;
ALTER FOREIGN TABLE part2 ALTER t SET (compression = 'zlib');
CREATE MATERIALIZED VIEW mv AS SELECT 1 AS id, repetitive(5000) AS t WITH NO DATA;
ALTER MATERIALIZED VIEW mv ALTER t SET COMPRESSION zstd;
REFRESH MATERIALIZED VIEW mv;
SELECT pg_column_compression(t), t = repetitive(5000) AS same FROM mv;
SELECT * FROM column_settings;
DROP TABLE parent, child, agrees, alike, unlike, parted;
DROP MATERIALIZED VIEW mv;
DROP FOREIGN DATA WRAPPER nowhere CASCADE;

--
-- Other table access methods
--
CREATE ACCESS METHOD not_heap TYPE TABLE HANDLER not_heap_handler;
CREATE ACCESS METHOD also_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE bad (t char(5) COMPRESSION zlib) USING not_heap;
CREATE TABLE parent (t char(5) COMPRESSION zlib);
CREATE TABLE child () INHERITS (parent) USING not_heap;
ALTER TABLE parent ADD u char(5) COMPRESSION zstd;
SELECT count(*) FROM column_settings WHERE rel = 'child' AND attcompression = '' AND attoptions IS NULL;
DROP TABLE parent, child;
CREATE TABLE tab (t char(5) COMPRESSION zlib) USING also_heap;
ALTER TABLE tab SET ACCESS METHOD not_heap;
DROP TABLE tab;

--
-- default_column_compression
--
SET default_column_compression = nonesuch;
SET default_column_compression = pglz;
SET default_column_compression = zstd;
CREATE TABLE tab (id int, a text, b text COMPRESSION pglz, c text COMPRESSION default);
CREATE INDEX tab_idx ON tab (a);
CREATE TABLE other (a char(5)) USING not_heap;
CREATE TABLE parted (a text) PARTITION BY LIST (a);
CREATE TABLE part1 PARTITION OF parted DEFAULT;
SET default_column_compression = pglz1;
ALTER TABLE tab ADD d jsonb;
CREATE TABLE made AS SELECT repetitive(5000) AS a;
RESET default_column_compression;
SELECT * FROM column_settings;
SELECT pg_column_compression(a) FROM made;
DROP TABLE tab, other, parted, made;

DROP ACCESS METHOD not_heap;
DROP ACCESS METHOD also_heap;
DROP ACCESS METHOD lenient;
