# Copyright (c) 2026, PostgreSQL Global Development Group

# Threads with io_method = io_uring.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'io_uring is not supported by this build'
  unless built_with('USE_LIBURING');

my $node = start_node();
$node->safe_psql(
	'postgres', q{
	CREATE TABLE t WITH (fillfactor = 10) AS
		SELECT i, repeat('x', 500) FROM generate_series(1, 1000) i});
$node->stop;

$node->append_conf(
	'postgresql.conf', q{
io_method = io_uring
io_max_concurrency = 16
io_combine_limit = 1
max_connections = 100
});
if (!$node->start(fail_ok => 1))
{
	plan skip_all => 'the system does not allow io_uring'
	  if slurp_file($node->logfile) =~ /could not setup io_uring queue/;
	die 'could not start the server';
}

my ($pid) = $node->safe_psql('postgres',
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
if (`prlimit --nofile -o HARD --noheadings` >= 4096)
{
	my @rings = grep {
		my $target = readlink "/proc/$pid/fd/$_";
		($target // '') eq 'anon_inode:[io_uring]'
	} slurp_dir("/proc/$pid/fd");

	ok(@rings > 100 && !grep({ $_ < 1024 } @rings),
		'the rings leave the low descriptors free');
}

# The scan has read ahead by the time that it ends its session.
leaks_nothing(
	$node, 5, 2000,
	sub {
		my (undef, undef, $stderr) = $node->psql('postgres',
			'SELECT pg_terminate_backend(pg_backend_pid()) FROM t WHERE i = 500'
		);
		die $stderr unless $stderr =~ /FATAL:  terminating connection/;
	},
	'scan ended by FATAL');
is( $node->safe_psql(
		'postgres',
		'SELECT count(*) FROM pg_aios WHERE pid NOT IN (SELECT pid FROM pg_stat_activity)'
	),
	0,
	'no I/O outlives its thread');
$node->stop;

# There are more rings than this.
command_ok(
	[
		'sh', '-c', 'ulimit -Sn 100 && exec "$@"', 'sh',
		'pg_ctl', 'start',
		'--pgdata' => $node->data_dir,
		'--log' => $node->logfile
	],
	'server starts from a low soft limit on open files');
$node->_update_pid(1);
is($node->safe_psql('postgres', 'SELECT sum(i) FROM t'),
	500500, 'and reads a table');

done_testing();
