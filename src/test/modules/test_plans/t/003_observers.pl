# Copyright (c) 2026, PostgreSQL Global Development Group

# The log, auto_explain and pg_stat_statements see the same with plan templates
# as without.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Wire;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf(
	'postgresql.conf', q{
shared_preload_libraries = 'pg_stat_statements, auto_explain, test_plans'
pg_stat_statements.track_planning = on
autovacuum = off
log_statement = none
log_line_prefix = '%Q %i '
debug_verify_plan_templates = off
});
$node->start;

plan skip_all => 'this test needs raw connections' unless $node->raw_connect_works;

$node->safe_psql(
	'postgres', q{
CREATE EXTENSION test_plans;
CREATE EXTENSION pg_stat_statements;
CREATE TABLE t (id int PRIMARY KEY, code varchar(5), n int);
INSERT INTO t SELECT i, 'x', 0 FROM generate_series(1, 1000) i;
ANALYZE t;
});

# The literals and comments are of different lengths in each round.
sub statements
{
	my ($i) = @_;

	return (
		"/* $i */ SELECT code, 1 FROM t WHERE id = $i /* $i */ LIMIT 1; -- $i",
		"UPDATE t SET n = n + -$i, code = '$i' WHERE id = $i",
		[ 'SELECT code FROM t WHERE id = $1 LIMIT 1', $i ],
		[ q{UPDATE t SET code = 'y', n = $1 WHERE id = $2}, $i, $i ]);
}

# Returns the hits, the statistics and the log of a session.
sub observe
{
	my (%settings) = @_;
	my $session = Wire->new(
		$node,
		database => 'postgres',
		log_statement => 'mod',
		log_min_duration_statement => 0,
		'auto_explain.log_min_duration' => 0,
		'auto_explain.log_verbose' => 'on',
		%settings);

	# The entries must be made again by statements that use templates.
	$session->step($_) for map { statements($_) } 1 .. 3;
	$session->query('SELECT pg_stat_statements_reset()');

	my $offset = -s $node->logfile;
	$session->step($_) for map { statements($_) } 500, 40, 6, 123456;
	my $log = slurp_file($node->logfile, $offset) =~ s/duration: [\d.]+/duration/gr;

	return (
		$session->row('SELECT template_hits()'),
		$session->query(
			q{SELECT queryid, query, plans, calls, rows FROM pg_stat_statements
			WHERE query LIKE '%WHERE id%' ORDER BY 1}),
		$log);
}

my (undef, $expected_stats, $expected_log) = observe(plan_templates => 'off');
my ($hits, $stats, $log) = observe();

is($hits, 17, 'templates are used');
like($stats, qr/SET n = n \+ \$1, code = \$2 WHERE id = \$3\|3\|3\|3/,
	'statements are normalized and counted');
is($stats, $expected_stats, 'pg_stat_statements shows the same');
like($log, qr/Index Cond: \(t.id = 40\).*value too long/s, 'plans and errors are logged');
is($log, $expected_log, 'the log is the same');

is((observe($_ => 'on'))[0], 0, "$_ turns templates off")
  for qw(debug_print_parse debug_print_rewritten debug_print_plan);

done_testing();
