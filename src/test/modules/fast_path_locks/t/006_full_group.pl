# Copyright (c) 2025, PostgreSQL Global Development Group

# Test that the slots of a group are found, shared between modes, and reused.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf',
	"autovacuum = off\nfast_path_lock_slots = 16");
$node->start;
$node->safe_psql('postgres', join '',
	map { "CREATE VIEW v$_ AS SELECT;" } 1 .. 30);

sub views
{
	return join ',', map { "v$_" } @_;
}

my $count = q{
	SELECT count(DISTINCT relation) FILTER (WHERE fastpath),
		   count(*) FILTER (WHERE fastpath), count(*)
	FROM pg_locks WHERE relation >= 16384;};

is( $node->safe_psql(
		'postgres', qq{
			BEGIN;
			LOCK @{[ views(1 .. 6) ]} IN ROW EXCLUSIVE MODE;
			SAVEPOINT s;
			LOCK @{[ views(4 .. 9) ]} IN ROW SHARE MODE;
			LOCK @{[ views(7 .. 18) ]} IN ACCESS SHARE MODE;
			$count
			ROLLBACK TO s;
			LOCK @{[ views(19 .. 30) ]} IN ACCESS SHARE MODE;
			$count
			COMMIT;
			$count}),
	"16|22|24\n16|16|18\n0|0|0",
	'all 16 slots are used, before and after some are freed');

done_testing();
