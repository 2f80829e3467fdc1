/* src/test/modules/test_thread_libs/test_thread_libs--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_thread_libs" to load this file. \quit

CREATE FUNCTION malloc_in_use() RETURNS bigint
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION new_tranche_id() RETURNS integer
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION expand_xml(document text) RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION expand_xml(document text, lock_key bigint) RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
