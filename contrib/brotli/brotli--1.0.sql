/* contrib/brotli/brotli--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION brotli" to load this file. \quit

CREATE FUNCTION brotli_handler(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE ACCESS METHOD brotli TYPE COMPRESSION HANDLER brotli_handler;
COMMENT ON ACCESS METHOD brotli IS 'Brotli compression method';
