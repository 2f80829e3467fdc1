/* src/test/modules/test_plans/test_plans--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_plans" to load this file. \quit

CREATE FUNCTION template_hits() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION install_planner_hook(opt_in boolean) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION spoil_next_plan() RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
