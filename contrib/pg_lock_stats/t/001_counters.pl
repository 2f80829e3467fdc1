# Copyright (c) 2025, PostgreSQL Global Development Group

# Test that each event is counted, and only that.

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
$node->safe_psql(
	'postgres', q{
		CREATE EXTENSION pg_lock_stats;
		CREATE ROLE regress_reader;
		CREATE TABLE t (k int PRIMARY KEY);
		INSERT INTO t VALUES (1);}
	  . join('', map { "CREATE VIEW v$_ AS SELECT;" } 1 .. 20));

is( $node->safe_psql(
		'postgres',
		'SET ROLE regress_reader; SELECT fast_path_slots FROM pg_lock_stats'),
	16,
	'anyone can read the number of slots');

my ($session, $other, $third) =
  map { $node->background_psql('postgres') } 1 .. 3;

# Return how many overflows, fallbacks and queue waits some code causes.
sub events
{
	my ($code) = @_;
	my $query = 'SELECT fast_path_overflows, fast_path_fallbacks,
		row_queue_waits FROM pg_lock_stats';
	my @before = split /\|/, $node->safe_psql('postgres', $query);
	$code->();
	my @after = split /\|/, $node->safe_psql('postgres', $query);
	return join ' ', map { $after[$_] - $before[$_] } 0 .. 2;
}

my $lock = sub {
	my $views = join ',', map { "v$_" } 1 .. $_[0];
	$session->query_safe("BEGIN; LOCK $views IN ACCESS SHARE MODE; COMMIT");
};

# Fill the caches first, since reading the catalogs takes locks too.
$lock->(20);
is(events(sub { $lock->(16) }), '0 0 0', 'locks that fit are not counted');
is(events(sub { $lock->(20) }), '4 0 0', 'overflows are counted');

$other->query_safe('BEGIN; LOCK v1 IN SHARE MODE');
is(events(sub { $lock->(2) }), '0 1 0', 'fallbacks are counted');
$other->query_safe('COMMIT');

$session->query_safe('SET debug_disable_fast_path_locks = on');
is(events(sub { $lock->(20) }), '0 0 0', 'a disabled fast path is neither');

my $upsert = 'INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET k = 1;';
my $contend = sub {
	$session->query_safe("BEGIN; $upsert");
	$other->query_until(qr/sent/, "\\echo sent\n$upsert\n");
	$node->wait_for_event('client backend', 'transactionid');
	$third->query_until(qr/sent/, "\\echo sent\n$upsert\n");
	$node->wait_for_event('client backend', 'rowqueue');
	$session->query_safe('COMMIT');
	$_->query_safe('SELECT') for $other, $third;
	$_->quit for $session, $other, $third;
};
is(events($contend), '0 0 1',
	'a wait in a queue is counted, and outlives its session');

done_testing();
