--
-- Damaged values are reported as corrupt, for which decompress_bytes() returns
-- NULL.  They must never crash, and zlib and zstd never return wrong data from
-- a full read.
--
CREATE TABLE victim (pad char(2100) STORAGE plain, zlib text STORAGE main COMPRESSION zlib,
                     zstd text STORAGE main COMPRESSION zstd, custom text STORAGE main COMPRESSION pglz1);
INSERT INTO victim SELECT '', v, v, v FROM varied(700) v;
CREATE TABLE good AS
  SELECT m, b, varied(700)::bytea AS original
  FROM victim, LATERAL (VALUES ('custom', compressed_bytes(custom)), ('zlib', compressed_bytes(zlib)),
                               ('zstd', compressed_bytes(zstd))) v (m, b);
SELECT m, decompress_bytes(b, 700) = original AS whole,
       decompress_bytes(b, 700, 300) = substr(original, 1, 300) AS slice
FROM good ORDER BY m;

-- Every truncation
SELECT m, count(decompress_bytes(substr(b, 1, n), 700)) AS accepted,
       bool_and(decompress_bytes(substr(b, 1, n), 700, 300) = substr(original, 1, 300))
         IS NOT false AS slices_right
FROM good, generate_series(0, length(b) - 1) n GROUP BY m ORDER BY m;

-- Every flipped bit; pglz has no checksum, and a slice cannot verify one
SELECT m, count(*) FILTER (WHERE decompress_bytes(bad, 700) <> original) > 0 AS wrong_data,
       bool_and(length(decompress_bytes(bad, 700, 300)) = 300) AS slice_lengths
FROM good, generate_series(0, length(b) * 8 - 1) n, set_bit(b, n, 1 - get_bit(b, n)) bad
GROUP BY m ORDER BY m;

-- Trailing bytes, and false sizes
SELECT m, decompress_bytes(b || '\x00', 700) FROM good WHERE m <> 'custom' ORDER BY m;
SELECT m, count(decompress_bytes(b, size)) AS accepted
FROM good, unnest('{0,1,699,701,100000,1073741823}'::int[]) size
WHERE m <> 'custom' GROUP BY m ORDER BY m;
SELECT m, decompress_bytes(b, 100000, 701) FROM good ORDER BY m;

-- Every other tag
SELECT m, count(decompress_bytes(set_byte(b, 0, tag), 700)) AS accepted
FROM good, generate_series(0, 255) tag WHERE tag <> get_byte(b, 0) GROUP BY m ORDER BY m;

-- A sound zstd frame that has no checksum
SELECT decompress_bytes('\xf128b52ffd2003190000616263', 3);

DROP TABLE victim, good;
