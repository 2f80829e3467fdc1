# Copyright (c) 2025, PostgreSQL Global Development Group

# Test that OIDs at a fixed stride are spread over the fast-path groups.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf',
	"autovacuum = off\nfast_path_lock_slots = 128");
$node->start;

# A sequence takes one OID.  Those at a stride of 8 must not share a group.
$node->safe_psql('postgres', join '',
	map { "CREATE SEQUENCE s$_;" } 1 .. 512);
is( $node->safe_psql(
		'postgres', q{
			BEGIN;
			SELECT count(nextval(oid)) FROM pg_class
				WHERE relkind = 'S' AND oid::int8 % 8 = 0;
			SELECT count(*) >= 60 FROM pg_locks
				WHERE fastpath AND relation >= 16384;}),
	"64\nt",
	'nearly all of 64 locks fit in 128 slots');

done_testing();
