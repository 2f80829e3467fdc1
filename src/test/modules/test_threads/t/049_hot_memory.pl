
# Copyright (c) 2026, PostgreSQL Global Development Group

# A session in a crowd notes what memory it uses, and prefetches that.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $node = ThreadTest::Cluster->create('main', conf => 'max_connections = 60');
$node->start;
$node->query(
	q{CREATE FUNCTION noting() RETURNS bool
		AS '$libdir/test_threads_scale', 'test_threads_noting' LANGUAGE C;
	  CREATE TABLE t (n int PRIMARY KEY);
	  INSERT INTO t VALUES (1)});

# In how many of 256 turns does the query return true?
sub noted_turns
{
	my ($session, $sql) = @_;
	return scalar grep { $session->query_safe($sql) eq 't' } 1 .. 256;
}

my $session = $node->session;
$session->query_safe(
	'SET enable_seqscan = off; PREPARE p AS SELECT noting() FROM t WHERE n = 1'
);
is(noted_turns($session, 'EXECUTE p'), 0, 'a lone session notes nothing');

my @crowd = map { $node->session } 1 .. 40;
is(noted_turns($session, 'EXECUTE p'), 2, 'in a crowd it notes a few turns');

# This frees the cache entries and the plan that were noted.
$node->query('ALTER TABLE t ADD COLUMN m int; REINDEX TABLE t');
$session->query_safe('DISCARD ALL');
is(noted_turns($session, 'SELECT noting()'),
	2, 'and goes on when what it noted is gone');

$_->quit foreach $session, @crowd;
$node->stop;

done_testing();
