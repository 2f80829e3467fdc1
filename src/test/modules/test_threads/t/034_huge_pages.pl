
# Copyright (c) 2026, PostgreSQL Global Development Group

# Shared memory moves to huge pages as it comes into use.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use POSIX qw(sysconf uname _SC_PAGESIZE);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my ($major, $minor) = (uname())[2] =~ /^(\d+)\.(\d+)/;
my $policy =
  eval { slurp_file('/sys/kernel/mm/transparent_hugepage/shmem_enabled') };
plan skip_all => 'the kernel does not leave it to us to collapse pages'
  if $major * 1000 + $minor < 6001
  || sysconf(_SC_PAGESIZE) != 4096
  || ($policy // '') !~ /\[(?:never|advise)\]/;
plan skip_all => 'the machine has reserved huge pages'
  if slurp_file('/proc/meminfo') =~ /^HugePages_Total: +[1-9]/m;

my $node = ThreadTest::Cluster->create(
	'main',
	conf => q{
shared_buffers = 256MB
bgwriter_delay = 10ms
log_min_messages = debug1
restart_after_crash = on
});

sub huge_megabytes
{
	my $pid = $node->server_pid;
	my ($kb) =
	  slurp_file("/proc/$pid/smaps_rollup") =~ /^ShmemPmdMapped: +(\d+)/m;
	return $kb / 1024;
}

# Fill 40 MB of buffers.  Unlike CREATE TABLE AS, INSERT uses no ring.
my $rows = 5000;

sub fill
{
	$node->query(
		"TRUNCATE t; INSERT INTO t SELECT i, '' FROM generate_series(1, $rows) i"
	);
	return;
}

sub check_collapse
{
	my ($when) = @_;
	my $offset = $node->log_size;
	my $refusal = qr/could not collapse .*: Cannot allocate memory/;

	fill();
	wait_until(
		'the buffers are collapsed',
		sub {
			huge_megabytes() >= 30 || $node->log_contains($refusal, $offset);
		});
  SKIP:
	{
		skip 'the kernel has no huge page to spare', 2
		  if $node->log_contains($refusal, $offset);
		cmp_ok(huge_megabytes(), '>=', 30, "$when: used buffers are huge");
		cmp_ok(huge_megabytes(), '<', 200, "$when: unused ones are not");
	}
	is( $node->query('SELECT sum(n) FROM t'),
		$rows * ($rows + 1) / 2,
		"$when: the data is intact");
	return;
}

$node->start;
$node->query(
	'CREATE TABLE t (n int, pad char(8000) STORAGE PLAIN); CHECKPOINT');
check_collapse('after start');
is($node->query('SHOW huge_pages_status'), 'off', 'none are reserved');

$node->query('CHECKPOINT');
my $offset = $node->log_size;
kill 'KILL', $node->server_pid;
$node->wait_for_log(qr/ready to accept connections/, $offset);
check_collapse('after a crash');

# Restart, and return the megabytes that are huge once the background writer
# has seen the buffers fill.  It reports those allocated at the end of a cycle.
sub huge_after_restart
{
	$node->restart;
	$node->query("SELECT pg_stat_reset_shared('bgwriter')");
	fill();
	$node->poll_query_until('postgres',
		"SELECT buffers_alloc >= $rows FROM pg_stat_bgwriter")
	  or die 'timed out waiting for the background writer';
	return huge_megabytes();
}

$node->append_conf('postgresql.conf', 'huge_pages = off');
is(huge_after_restart(), 0, 'huge_pages = off leaves the pages small');

SKIP:
{
	# As "numactl --interleave=0" does.  The server inherits the policy.
	my ($interleave, $nodes) = (3, pack('L!', 1));
	skip 'cannot set a NUMA policy', 1
	  unless do('syscall.ph')
	  && syscall(SYS_set_mempolicy(), $interleave, $nodes, 2) == 0;

	$node->append_conf('postgresql.conf', 'huge_pages = try');
	is(huge_after_restart(), 0, 'so does a NUMA policy');
}
$node->stop;

done_testing();
