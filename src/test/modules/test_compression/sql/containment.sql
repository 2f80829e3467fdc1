--
-- Copy compressed values in every way we can think of, drop their table and
-- their method, and read the copies.
--
CREATE EXTENSION amcheck;
CREATE EXTENSION btree_gin;
CREATE EXTENSION btree_gist;
CREATE ACCESS METHOD doomed TYPE COMPRESSION HANDLER my_compression_handler;
CREATE SCHEMA leaks;
SET search_path = leaks, public;

CREATE FUNCTION original(id int) RETURNS text
  RETURN CASE id WHEN 1 THEN repetitive(5000) WHEN 2 THEN varied(20000) END;
CREATE TABLE src (id int, t text COMPRESSION doomed);
INSERT INTO src SELECT id, original(id) FROM generate_series(1, 2) id;
SELECT id, pg_column_compression(t), pg_column_toast_chunk_id(t) IS NOT NULL AS external FROM src;

CREATE TYPE pair AS (id int, t text);
CREATE TYPE textrange AS RANGE (subtype = text, collation = "C");
CREATE TABLE texts (how text, id int, t text);
CREATE TABLE pairs (how text, p pair);

-- Tables
CREATE TABLE same_shape (id int, t text);
INSERT INTO same_shape SELECT * FROM src;
CREATE TABLE other_method (id int, t text COMPRESSION zstd);
INSERT INTO other_method SELECT * FROM src;
CREATE TABLE plain (id int, t text STORAGE plain);
INSERT INTO plain SELECT * FROM src WHERE id = 1;
CREATE TABLE ctas AS SELECT * FROM src;
INSERT INTO texts SELECT 'sorted', * FROM (SELECT * FROM src ORDER BY id DESC) s;
INSERT INTO texts SELECT 'aggregate', id, max(t) FROM src GROUP BY id;
INSERT INTO texts SELECT 'update', id FROM src;
UPDATE texts SET t = src.t FROM src WHERE how = 'update' AND texts.id = src.id;
MERGE INTO texts USING src ON false WHEN NOT MATCHED THEN INSERT VALUES ('merge', id, t);

-- Materialized views, of a function so that they can outlive the table
CREATE FUNCTION from_src() RETURNS SETOF pair LANGUAGE sql AS 'SELECT * FROM leaks.src';
CREATE MATERIALIZED VIEW mv AS SELECT * FROM from_src();

-- Movement between partitions, and to another column
CREATE TABLE parted (k int, id int, t text) PARTITION BY LIST (k);
CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE part2 PARTITION OF parted FOR VALUES IN (2);
ALTER TABLE part1 ALTER t SET COMPRESSION doomed;
INSERT INTO parted SELECT 1, * FROM src;
UPDATE parted SET k = 2;
CREATE TABLE columns (id int, old text COMPRESSION doomed, t text,
                      g text GENERATED ALWAYS AS (t) STORED);
INSERT INTO columns SELECT * FROM src;
UPDATE columns SET t = old;
ALTER TABLE columns DROP old;

-- Containers
INSERT INTO pairs SELECT 'row', ROW(id, t)::pair FROM src;
INSERT INTO pairs SELECT 'whole row', s::pair FROM (SELECT * FROM src OFFSET 0) s;
INSERT INTO pairs SELECT 'function', from_src();
INSERT INTO pairs (how, p.id, p.t) SELECT 'field', id, t FROM src;
CREATE TABLE containers AS
  SELECT id, ARRAY[t] AS a, array_append('{}', t) AS b, ARRAY(SELECT t) AS c,
         ARRAY[ROW(id, t)::pair] AS d, textrange(t, NULL) AS r,
         textmultirange(textrange(t, NULL)) AS m
  FROM src;

-- PL/pgSQL
CREATE FUNCTION copy_records() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  r record;
  p pair;
  a text[];
BEGIN
  FOR r IN SELECT * FROM src LOOP
    p := r;
    INSERT INTO pairs VALUES ('assigned record', p);
    p := ROW(r.id, NULL);
    p.t := r.t;
    INSERT INTO pairs VALUES ('assigned field', p);
    SELECT id, t INTO p FROM src WHERE id = r.id;
    INSERT INTO pairs VALUES ('select into', p);
    a[1] := r.t;
    INSERT INTO pairs VALUES ('array element', ROW(r.id, a[1]));
  END LOOP;
END $$;
SELECT copy_records();

-- Triggers
CREATE FUNCTION copy_old() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_LEVEL = 'ROW' THEN
    INSERT INTO pairs VALUES ('row trigger', OLD::text::pair), ('row trigger', ROW(OLD.*));
    RETURN NEW;
  END IF;
  INSERT INTO texts SELECT 'transition table', * FROM old_rows;
  RETURN NULL;
END $$;
CREATE TRIGGER each_row BEFORE UPDATE ON src FOR EACH ROW EXECUTE FUNCTION copy_old();
CREATE TRIGGER all_rows AFTER UPDATE ON src REFERENCING OLD TABLE old_rows
  EXECUTE FUNCTION copy_old();
UPDATE src SET id = id;

-- Catalogs: a default for existing rows, a partition bound, and statistics
CREATE FUNCTION first_value() RETURNS text STABLE LANGUAGE sql AS 'SELECT t FROM src WHERE id = 1';
CREATE TABLE missing AS SELECT 1 AS id;
ALTER TABLE missing ADD t text DEFAULT first_value();
CREATE TABLE bounded (id int, t text) PARTITION BY LIST (t);
CREATE TABLE bounded1 PARTITION OF bounded FOR VALUES IN (first_value());
CREATE TABLE analyzed (pad char(2100) STORAGE plain, t text COMPRESSION doomed, id int DEFAULT 1);
CREATE STATISTICS analyzed_stats (mcv) ON t, id FROM analyzed;
INSERT INTO analyzed SELECT '', repetitive(900) FROM generate_series(1, 3);
SELECT DISTINCT pg_column_compression(t) FROM analyzed;
ANALYZE analyzed;
ALTER TABLE analyzed ALTER t SET COMPRESSION default;
VACUUM FULL analyzed;

-- A held cursor
DECLARE held CURSOR WITH HOLD FOR SELECT * FROM src;
CREATE FUNCTION read_held() RETURNS SETOF pair LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY EXECUTE 'FETCH ALL FROM held';
END $$;

-- Drop it all in a procedure, whose variables must last across the commit.
CREATE PROCEDURE drop_source() LANGUAGE plpgsql AS $$
DECLARE
  v1 text; v2 text; r1 record; r2 record; p pair;
BEGIN
  SELECT t INTO v1 FROM src WHERE id = 1;
  SELECT t INTO v2 FROM src WHERE id = 2;
  SELECT * INTO r1 FROM src WHERE id = 1;
  SELECT * INTO r2 FROM src WHERE id = 2;
  SELECT id, t INTO p.id, p.t FROM src WHERE id = 1;
  DROP TABLE src, part1;
  DROP ACCESS METHOD doomed;
  COMMIT;
  INSERT INTO texts VALUES ('variable', 1, v1), ('variable', 2, v2),
    ('record', 1, r1.t), ('record', 2, r2.t), ('record field', 1, p.t);
END $$;
CALL drop_source();
INSERT INTO texts SELECT 'held cursor', * FROM read_held();

\c
SET search_path = leaks, public;
INSERT INTO bounded VALUES (1, original(1));
SELECT how, count(*), bool_and(t = original(id)) AS same FROM (
  SELECT * FROM texts
  UNION ALL SELECT how, (p).* FROM pairs
  UNION ALL SELECT 'same shape', * FROM same_shape
  UNION ALL SELECT 'other method', * FROM other_method
  UNION ALL SELECT 'plain', * FROM plain
  UNION ALL SELECT 'create table as', * FROM ctas
  UNION ALL SELECT 'materialized view', * FROM mv
  UNION ALL SELECT 'moved', id, t FROM parted
  UNION ALL SELECT 'other column', id, t FROM columns
  UNION ALL SELECT 'generated', id, g FROM columns
  UNION ALL SELECT 'containers', id,
    unnest(ARRAY[a[1], b[1], c[1], d[1].t, lower(r), lower(m)]) FROM containers
  UNION ALL SELECT 'missing value', * FROM missing
  UNION ALL SELECT 'partition bound', * FROM bounded
) s GROUP BY how ORDER BY how COLLATE "C";
SELECT repetitive(900) = ANY (most_common_vals) AS same
FROM pg_stats_ext WHERE tablename = 'analyzed';
SELECT most_common_vals::text = format('{%s}', repetitive(900)) AS same
FROM pg_stats WHERE tablename = 'analyzed' AND attname = 't';

--
-- Indexes keep the entries of a transaction that rolled back, and with it the
-- creation of their method.
--
CREATE TABLE indexed (pad char(2100) STORAGE plain, t text COLLATE "C", n numeric);
INSERT INTO indexed VALUES ('', 'a', 1);
CREATE INDEX indexed_btree ON indexed (t) INCLUDE (n);
CREATE INDEX indexed_expr ON indexed (coalesce(t, ''));
CREATE INDEX indexed_hash ON indexed USING hash (t);
CREATE INDEX indexed_gin ON indexed USING gin (t, n);
CREATE INDEX indexed_gist ON indexed USING gist (t) INCLUDE (n);
CREATE INDEX indexed_spgist ON indexed USING spgist (t) INCLUDE (n);
CREATE INDEX indexed_brin ON indexed USING brin (t, n);
CREATE INDEX indexed_multi ON indexed USING brin (n numeric_minmax_multi_ops);
BEGIN;
CREATE ACCESS METHOD doomed TYPE COMPRESSION HANDLER my_compression_handler;
ALTER TABLE indexed ALTER t SET COMPRESSION doomed, ALTER n SET COMPRESSION doomed;
-- The values have to be compressed already when they reach the indexes.
CREATE TABLE src (LIKE indexed INCLUDING COMPRESSION INCLUDING STORAGE);
INSERT INTO src VALUES ('', repetitive(900), ('1.' || repeat('1234', 300))::numeric);
SELECT pg_column_compression(t), pg_column_compression(n) FROM src;
INSERT INTO indexed SELECT * FROM src;
ROLLBACK;

\c
SET search_path = leaks, public;
INSERT INTO indexed VALUES ('', repetitive(900), ('1.' || repeat('1234', 300))::numeric),
  ('', 'z', 1.1);
SELECT bt_index_parent_check('indexed_btree', true), bt_index_parent_check('indexed_expr', true);
SET enable_seqscan = off;
SELECT count(*) FROM indexed WHERE t = repetitive(900);
SELECT count(*) FROM indexed WHERE n = ('1.' || repeat('1234', 300))::numeric;
RESET enable_seqscan;

-- amcheck finds its way from compressed values to their index entries.
CREATE TABLE checked (id int, t text COMPRESSION zstd, u text COMPRESSION zlib);
CREATE INDEX checked_idx ON checked (t);
INSERT INTO checked SELECT i, repetitive(5000, i), varied(30000, i) FROM generate_series(1, 5) i;
INSERT INTO checked SELECT * FROM checked;
SELECT bt_index_parent_check('checked_idx', true);
SELECT * FROM verify_heapam('checked', check_toast => true);

--
-- A dropped column's values stay in the rows after their method has gone.
--
CREATE ACCESS METHOD doomed TYPE COMPRESSION HANDLER my_compression_handler;
CREATE TABLE holed (id int, t text COMPRESSION doomed, u text);
INSERT INTO holed SELECT id, original(id), 'u' FROM generate_series(1, 2) id;
ALTER TABLE holed DROP t;
DROP ACCESS METHOD doomed;
SELECT holed, to_json(holed) FROM holed;
CREATE FUNCTION all_holed() RETURNS SETOF holed LANGUAGE sql AS 'SELECT * FROM holed';
SELECT all_holed();
CREATE TABLE holed_rows (r holed);
CREATE FUNCTION keep_old() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO holed_rows VALUES (OLD);
  OLD.u := OLD.u || 'v';
  RETURN OLD;
END $$;
CREATE FUNCTION return_old() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  OLD.u := OLD.u || 'w';
  RETURN OLD;
END $$;
CREATE TRIGGER old BEFORE UPDATE ON holed FOR EACH ROW EXECUTE FUNCTION return_old();
UPDATE holed SET id = id RETURNING old, new;
CREATE OR REPLACE TRIGGER old BEFORE UPDATE ON holed FOR EACH ROW EXECUTE FUNCTION keep_old();
UPDATE holed SET id = id;
SELECT * FROM holed_rows;
VACUUM FULL holed;
SELECT * FROM holed;

SET client_min_messages = warning;
DROP SCHEMA leaks CASCADE;
