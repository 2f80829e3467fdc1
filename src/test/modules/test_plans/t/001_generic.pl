# Copyright (c) 2026, PostgreSQL Global Development Group

# A generic plan is kept only if it is used.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;

$node->safe_psql(
	'postgres',
	'CREATE TABLE parted (a int) PARTITION BY LIST (a);' . join(
		'',
		map { "CREATE TABLE part$_ PARTITION OF parted FOR VALUES IN ($_);" }
		  1 .. 10));

# Prepares the query, and runs it often enough for the choice to be made.
# Returns the numbers of generic runs, custom runs and plans in memory.
sub outcome
{
	my ($query, $then) = @_;

	return $node->safe_psql(
		'postgres',
		"PREPARE q(int) AS $query;\n" . "EXECUTE q(1);\n" x 8 . ($then // '') . q{
		SELECT generic_plans, custom_plans,
			(SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'CachedPlan')
		FROM pg_prepared_statements});
}

is(outcome('SELECT * FROM parted WHERE a = $1'),
	'0|8|0', 'a generic plan that lost is freed');
is(outcome('SELECT * FROM part1 WHERE a = $1'),
	'3|5|1', 'a generic plan that won is kept');
is( outcome(
		'SELECT * FROM parted WHERE a = $1',
		'SET plan_cache_mode = force_generic_plan; EXECUTE q(1);'),
	'1|8|1',
	'a freed plan is made again if it is wanted');

done_testing();
