# Copyright (c) 2025, PostgreSQL Global Development Group

# Test that strong locks leave the fast path open to other relations.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', 'autovacuum = off');
$node->start;

$node->safe_psql('postgres', join '',
	map { "CREATE VIEW v$_ AS SELECT;" } 1 .. 600);

my $strong = $node->background_psql('postgres');
$strong->query_safe(
	'BEGIN; LOCK ' . join(',', map { "v$_" } 1 .. 500) . ' IN SHARE MODE');

# Take weak locks on some views, and return how many are fast.
sub fast_locks
{
	my $views = join ',', map { "v$_" } @_;
	return $node->safe_psql(
		'postgres', qq{
			BEGIN;
			LOCK $views IN ACCESS SHARE MODE;
			SELECT count(*) FROM pg_locks WHERE fastpath AND relation >= 16384});
}

is(fast_locks(1 .. 100), 0, 'a strong lock closes the fast path');
cmp_ok(fast_locks(501 .. 600), '>=', 95, 'but rarely to other relations');

$strong->quit;

done_testing();
