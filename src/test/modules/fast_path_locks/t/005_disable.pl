# Copyright (c) 2025, PostgreSQL Global Development Group

# Test debug_disable_fast_path_locks.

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
			CREATE VIEW early AS SELECT;
			CREATE VIEW late AS SELECT;
			BEGIN;
			LOCK early IN ACCESS SHARE MODE;
			SET debug_disable_fast_path_locks = on;
			LOCK late IN ACCESS SHARE MODE;
			SELECT relation::regclass, fastpath FROM pg_locks
				WHERE relation >= 16384 ORDER BY relation;
			COMMIT;
			SELECT count(*) FROM pg_locks WHERE relation >= 16384;}),
	"early|t\nlate|f\n0",
	'the setting affects new locks, and both kinds are released');

done_testing();
