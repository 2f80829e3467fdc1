# Copyright (c) 2025, PostgreSQL Global Development Group

# Test that a strong locker finds every fast-path lock.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', 'autovacuum = off');
$node->start;
$node->safe_psql('postgres',
	'CREATE TABLE t (v int); INSERT INTO t VALUES (0)');

my $weak = $node->background_psql('postgres');
my $strong = $node->background_psql('postgres');
my $locks = q{SELECT mode, granted, fastpath FROM pg_locks
	WHERE relation = 't'::regclass ORDER BY mode};

# Both sessions have asked for their locks.
sub check_conflict
{
	my ($name) = @_;
	$node->wait_for_event('client backend', 'relation');
	is($node->safe_psql('postgres', $locks),
		"AccessExclusiveLock|f|f\nAccessShareLock|t|f", $name);
	$weak->query_safe('COMMIT');
	$strong->query_safe('COMMIT');
	return;
}

$weak->query_safe('BEGIN; LOCK t IN ACCESS SHARE MODE');
is( $node->safe_psql('postgres', $locks),
	'AccessShareLock|t|t',
	'the weak lock takes the fast path');
$strong->query_until(qr/sent/, "\\echo sent\nBEGIN; LOCK t;\n");
check_conflict('the lock of an idle session is transferred');

SKIP:
{
	skip 'injection points are not supported by this build', 1
	  unless $ENV{enable_injection_points} eq 'yes'
	  && $node->check_extension('injection_points');

	# Stop the weak locker after it has read the counter, with its slot empty.
	my $point = 'fast-path-before-grant';
	$node->safe_psql('postgres', 'CREATE EXTENSION injection_points');
	$weak->query_safe(
		qq{SELECT injection_points_set_local();
		   SELECT injection_points_attach('$point', 'wait');
		   BEGIN;
		   SELECT injection_points_load('$point');});
	$weak->query_until(qr/sent/,
		"\\echo sent\nLOCK t IN ACCESS SHARE MODE;\n");
	$node->wait_for_event('client backend', $point);

	$strong->query_until(qr/sent/, "\\echo sent\nBEGIN; LOCK t;\n");
	$node->wait_for_event('client backend', 'LockFastPath');
	$node->safe_psql('postgres', "SELECT injection_points_wakeup('$point')");
	check_conflict('a lock that is just being taken is transferred');
}

$weak->quit;
$strong->quit;

# Sequences are not transactional, so a reader would see the 1 and fail.
$node->safe_psql('postgres', 'CREATE SEQUENCE flag MINVALUE 0 START 0');
$node->pgbench(
	'--no-vacuum --client=4 --transactions=300 --random-seed=1',
	0,
	[qr{processed: 1200/1200}],
	[qr{^(?:pgbench: setting random seed to 1\s*)?$}],
	'weak and strong locks exclude each other',
	{
		'004_strong' => q{
			BEGIN;
			LOCK t;
			SELECT setval('flag', 1);
			SELECT setval('flag', 0);
			COMMIT;},
		'004_weak@3' => q{
			BEGIN;
			LOCK t IN ACCESS SHARE MODE;
			SELECT 1 / (1 - last_value) FROM flag;
			COMMIT;}
	});

done_testing();
