--
-- No DROP takes a method away from a column that lists it.
--
CREATE ROLE regress_compression_owner;
CREATE SCHEMA handlers;
CREATE FUNCTION handlers.h(internal) RETURNS internal
  AS 'test_compression', 'my_compression_handler' LANGUAGE C;
ALTER FUNCTION handlers.h OWNER TO regress_compression_owner;
CREATE ACCESS METHOD needed TYPE COMPRESSION HANDLER handlers.h;
CREATE TABLE tab (a text COMPRESSION needed, b text COMPRESSION needed);
INSERT INTO tab VALUES (repetitive(5000), varied(20000));

DROP ACCESS METHOD needed;
\set VERBOSITY terse
SET client_min_messages = warning;
DROP ACCESS METHOD needed CASCADE;
DROP FUNCTION handlers.h CASCADE;
DROP SCHEMA handlers CASCADE;
DROP OWNED BY regress_compression_owner CASCADE;
BEGIN;
ALTER EXTENSION test_compression ADD ACCESS METHOD needed;
DROP EXTENSION test_compression CASCADE;
ROLLBACK;
\set VERBOSITY default

-- Nor from one that retains it
ALTER TABLE tab ALTER a SET COMPRESSION pglz, ALTER b TYPE varchar;
DROP ACCESS METHOD needed;
VACUUM tab;
BEGIN;
ALTER TABLE tab SET UNLOGGED;
DROP ACCESS METHOD needed;
ROLLBACK;
ALTER TABLE tab ADD c int DEFAULT 1 / (random() * 0)::int;
ALTER TABLE tab DROP a;
DROP ACCESS METHOD needed;
SELECT pg_column_compression(b), b = varied(20000) AS same FROM tab;

-- The remedy
BEGIN;
CREATE INDEX tab_idx ON tab (length(b));
CLUSTER tab USING tab_idx;
DROP ACCESS METHOD needed;
SELECT pg_column_compression(b), b = varied(20000) AS same FROM tab;
ROLLBACK;

-- A table that goes in the same command is no obstacle.
ALTER TABLE tab SET SCHEMA handlers;
DROP SCHEMA handlers CASCADE;
SELECT count(*) FROM pg_am WHERE amname = 'needed';
DROP ROLE regress_compression_owner;
