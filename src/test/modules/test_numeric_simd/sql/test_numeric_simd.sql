CREATE EXTENSION test_numeric_simd;

-- These return the number of cases, or fail at the first difference.
SELECT test_numeric_products(1);
SELECT test_numeric_quotients(1);

-- Find the kernels that work here.  No processor has them all.
CREATE TABLE kernels (kernel text);
DO $$
DECLARE
  kernel text;
BEGIN
  FOR kernel IN SELECT unnest(enumvals) FROM pg_settings
                WHERE name = 'debug_numeric_kernel' LOOP
    BEGIN
      PERFORM set_config('debug_numeric_kernel', kernel, true);
      INSERT INTO kernels VALUES (kernel);
    EXCEPTION WHEN invalid_parameter_value THEN
      NULL;
    END;
  END LOOP;
END $$;
SELECT kernel FROM kernels WHERE kernel IN ('auto', 'generic') ORDER BY 1;
SELECT count(*) < 2 AS ok FROM kernels WHERE kernel IN ('avx2', 'neon');

CREATE TABLE operands AS
  SELECT (head || '.' || left(repeat(run, 1200), length) || '7')::numeric AS x
  FROM unnest('{0, 1, 12}'::text[]) head,
       unnest('{9, 0, 4999, 31415926535897932384626}'::text[]) run,
       unnest('{30, 205, 1100}'::int[]) length;

-- Return a digest of the expression's values, or its error message.
CREATE FUNCTION evaluate(expression text, source text, kernel text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
BEGIN
  PERFORM set_config('debug_numeric_kernel', kernel, true);
  EXECUTE format('SELECT sum(hashtextextended((%s)::text, 0)) FROM %s',
                 expression, source) INTO result;
  RETURN result;
EXCEPTION WHEN numeric_value_out_of_range THEN
  RETURN SQLERRM;
END $$;

-- Each expression has one result, whatever the kernel.
SELECT expression, count(DISTINCT evaluate(expression, source, kernel)) AS results
FROM kernels,
     (VALUES ('a.x * b.x', 'operands a, operands b'),
             ('a.x / b.x', 'operands a, operands b'),
             ('a.x * 1e900 % b.x', 'operands a, operands b'),
             ('sqrt(x)', 'operands'),
             ('exp(x)', 'operands'),
             ('ln(x)', 'operands'),
             ('log(3, x)', 'operands'),
             ('x ^ 37', 'operands'),
             ('x ^ x', 'operands'),
             ('(SELECT var_pop(x) FROM operands)', 'generate_series(1, 1)')) v(expression, source)
GROUP BY expression ORDER BY expression COLLATE "C";

-- The largest square that fits, (10^65536 - 1)^2, and results that do not
CREATE FUNCTION nines(int) RETURNS numeric RETURN repeat('9', $1)::numeric;
SELECT DISTINCT evaluate('x * x', 'nines(65536) x', kernel) =
  hashtextextended(repeat('9', 65535) || '8' || repeat('0', 65535) || '1', 0)::text AS ok
FROM kernels;
SELECT DISTINCT evaluate('x * (x + 2)', 'nines(65536) x', kernel) =
  hashtextextended(repeat('9', 131072), 0)::text AS ok
FROM kernels;
SELECT DISTINCT evaluate('x * nines(2001)', 'nines(129072) x', kernel) FROM kernels;
SELECT DISTINCT evaluate('x / (nines(400) * 1e-401)', 'nines(131072) x', kernel) FROM kernels;
