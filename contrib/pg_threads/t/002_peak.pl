
# Copyright (c) 2026, PostgreSQL Global Development Group

# The column peak_memory_bytes, and the update that adds it

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;

is( $node->safe_psql(
		'postgres', q{
	CREATE EXTENSION pg_threads VERSION '1.1';
	CREATE VIEW mine AS SELECT pid FROM pg_threads WHERE pid = pg_backend_pid();
	SELECT count(*) FROM mine;
	ALTER EXTENSION pg_threads UPDATE TO '1.2';
	SELECT count(*) FROM mine}),
	"1\n1",
	'a view of the view works before and after the update');

my $threaded = $node->safe_psql('postgres', 'SHOW multithreaded') eq 'on';
my $peak = q{SELECT peak_memory_bytes / 10000000, memory_bytes / 10000000
	FROM pg_threads WHERE pid = pg_backend_pid();};
my $value = q{SELECT octet_length(repeat(repeat('x', 1000), n)) FROM generate_series(30000, 30000) n};

is( $node->safe_psql('postgres', "SET jit = off; $peak $value; $peak"),
	$threaded ? "0|0\n30000000\n3|0" : "|0\n30000000\n|0",
	'the peak outlasts the memory');

$node->safe_psql('postgres', 'CREATE TABLE t AS SELECT 30000 AS n');
is( $node->safe_psql(
		'postgres', qq{SET jit = off; SET debug_parallel_query = on;
		SELECT octet_length(repeat(repeat('x', 1000), n)) FROM t; $peak}),
	$threaded ? "30000000\n3|0" : "30000000\n|0",
	"a leader's peak includes its worker");

$node->stop;
done_testing();
