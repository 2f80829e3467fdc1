CREATE EXTENSION brotli;

CREATE TABLE bad (t text COMPRESSION brotli WITH (level '12'));
CREATE TABLE bad (t text COMPRESSION brotli WITH (quality '1'));

CREATE TABLE samples (label text, body bytea STORAGE external);
INSERT INTO samples VALUES
  ('in line', repeat('0123456789', 1000)::bytea),
  ('out of line', (SELECT string_agg(i::text || ' ', '')::bytea FROM generate_series(1, 15000) i)),
  ('several steps', (SELECT string_agg(repeat(i::text, 20), '')::bytea FROM generate_series(1, 8000) i)),
  ('incompressible', (SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, 200) i));

CREATE TABLE packed (label text, fast bytea COMPRESSION brotli WITH (level '0'),
                     usual bytea COMPRESSION brotli, small bytea COMPRESSION brotli WITH (level '9'));
INSERT INTO packed SELECT label, body, body, body FROM samples;
\c
SELECT label, pg_column_compression(usual), pg_column_size(small) < pg_column_size(fast) AS smaller,
       fast = body AND usual = body AND small = body AS same
FROM packed JOIN samples USING (label) ORDER BY length(body);
SELECT count(*), bool_and(substr(fast, start, len) = substr(body, start, len) AND
                          substr(usual, start, len) = substr(body, start, len)) AS same
FROM packed JOIN samples USING (label),
     (VALUES (1, 0), (1, 1), (9000, 999), (9000, 2000), (300000, 5)) s (start, len);

DROP EXTENSION brotli CASCADE;
DROP TABLE packed, samples;
DROP EXTENSION brotli;
