/* src/test/modules/test_numeric_simd/test_numeric_simd--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_numeric_simd" to load this file. \quit

CREATE FUNCTION test_numeric_products(seed bigint)
	RETURNS integer STRICT
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_numeric_quotients(seed bigint)
	RETURNS integer STRICT
	AS 'MODULE_PATHNAME' LANGUAGE C;
