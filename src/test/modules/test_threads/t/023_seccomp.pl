
# Copyright (c) 2026, PostgreSQL Global Development Group

# The server runs, and reports crashes, where memfd_create() is forbidden.
# That is usual in a unit of systemd's with MemoryDenyWriteExecute.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use POSIX qw(SIGSYS);

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
restart_after_crash = on
shared_preload_libraries = test_threads_seccomp
});

# Run a query that crashes, and return what is logged until the server is back.
sub crash
{
	my ($sql) = @_;
	my $offset = $node->log_size;

	$node->session->query($sql);
	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });
	return slurp_file($node->logfile, $offset);
}

foreach my $mode ('errno', 'kill')
{
	local $ENV{TEST_THREADS_SECCOMP} = $mode;
	$node->start;
	$node->query(
		q{CREATE EXTENSION IF NOT EXISTS test_threads;
		  CREATE OR REPLACE FUNCTION try_memfd() RETURNS void
		    AS 'test_threads_seccomp' LANGUAGE C});

	is($node->query('SELECT 1', debug_parallel_query => 'on'),
		1, "$mode: a parallel query runs");
	like(
		crash("SELECT test_threads_crash('bad pointer')"),
		threaded()
		? qr/backtrace of client backend.*test_threads_crash\+/s
		: qr/terminated by signal 11/,
		"$mode: a crash is reported");

	if ($mode eq 'errno')
	{
		like(
			$node->session->query('SELECT try_memfd()'),
			qr/^ERROR: memfd_create failed/,
			"$mode: the filter is in force");
	}
	else
	{
		like(
			crash('SELECT try_memfd()'),
			qr/terminated by signal @{[SIGSYS]}:/,
			"$mode: the filter is in force");
	}
	$node->stop;
}

done_testing();
