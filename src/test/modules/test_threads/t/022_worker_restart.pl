
# Copyright (c) 2026, PostgreSQL Global Development Group

# The same background workers run after a crash as before it, whatever the
# crash has done to shared memory.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
restart_after_crash = on
autovacuum = off
log_min_messages = debug1
});
$node->start;
$node->query(
	q{CREATE FUNCTION start_worker(text) RETURNS void
	    AS 'test_threads_restart' LANGUAGE C;
	  CREATE FUNCTION wipe_workers(int) RETURNS void
	    AS 'test_threads_restart' LANGUAGE C});

# Crash, and return the names of the workers that are started afterwards.
sub workers_after
{
	my ($sql) = @_;
	my $offset = $node->log_size;

	$node->session->query($sql);
	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });

	# By the second connection, the postmaster has been round its loop.
	$node->query('') foreach 1 .. 2;
	return join ', ',
	  sort +(slurp_file($node->logfile, $offset) =~
		  /starting background worker process "(.*)"/g);
}

$node->query("SELECT start_worker('$_')")
  foreach qw(first once finished terminated);
$node->wait_for_log(qr/unregistering background worker "finished"/);
$node->wait_for_log(qr/worker is slow to terminate/);
is( workers_after('SELECT wipe_workers(1000000)'),
	'first, logical replication launcher',
	'only the workers that are still wanted come back');

$node->query("SELECT start_worker('second')");
is( workers_after('SELECT wipe_workers(0)'),
	'first, logical replication launcher, second',
	'the whole array is wiped');

$node->query("SELECT start_worker('third')");
is( workers_after('SELECT wipe_workers(4)'),
	'first, logical replication launcher, second, third',
	'all but its length is wiped');

$node->stop;

done_testing();
