
# Copyright (c) 2026, PostgreSQL Global Development Group

# The ways of doing I/O and of getting shared memory

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use Fcntl qw(O_CREAT O_DIRECT O_DSYNC O_RDWR);

require_threads();

my $node = ThreadTest::Cluster->create(
	'main',
	conf => q{
autovacuum = off
shared_buffers = 2MB
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
});
my $data = $node->data_dir;
system_or_bail('pg_resetwal', '--wal-segsize=1', $data);
$node->start;

# The table is larger than shared_buffers.
my $rows = 4000;
my $sum = $rows * ($rows + 1) / 2;
$node->query(
	qq{CREATE EXTENSION test_threads;
	   CREATE TABLE t (id int PRIMARY KEY, n int, pad char(1000));
	   INSERT INTO t SELECT i, i, '' FROM generate_series(1, $rows) i; ANALYZE t}
);

sub values_of
{
	return split /\n/,
	  $node->query(
		"SELECT unnest(enumvals) FROM pg_settings WHERE name = '$_[0]'");
}

# Stop uncleanly, so that recovery too runs with the new settings.
sub restart_with
{
	$node->stop('immediate');
	unlink "$data/postgresql.auto.conf" or die $!;
	$node->append_conf('postgresql.auto.conf', join "\n", @_);
	return $node->start(fail_ok => 1);
}

# Write, and then read in several sessions at once and in several ways.
sub exercise
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @sessions = map { $node->session } 1 .. 3;

	$sessions[0]->query_safe('UPDATE t SET n = n + 1 WHERE id % 20 = 0');
	$sum += $rows / 20;

	$sessions[0]->send_query(
		'SET max_parallel_workers_per_gather = 0; SELECT sum(n) FROM t');
	$sessions[1]->send_query('SELECT sum(n) FROM t');
	$sessions[2]->send_query(
		'SET enable_seqscan = off; SET enable_indexscan = off;
		 SELECT sum(n) FROM t WHERE id > 0');
	is_deeply([ map { $_->answer } @sessions ], [ ($sum) x 3 ], $name);
	$_->quit foreach @sessions;
	return;
}

# How many of the server's open files match, and have the given flag?
sub files_with_flag
{
	my ($pattern, $flag) = @_;
	my $pid = $node->server_pid;
	my %files = open_files($pid);

	return scalar grep {
		$files{$_} =~ $pattern
		  && (eval { slurp_file("/proc/$pid/fdinfo/$_") } // '') =~
		  /^flags:\s*(\d+)/m
		  && (oct($1) & $flag)
	} keys %files;
}

like(
	$node->query('EXPLAIN (ANALYZE) SELECT sum(n) FROM t'),
	qr/Workers Launched: [1-9].*Parallel Seq Scan/s,
	'parallel sequential scans get workers');

my %have_method = map { $_ => 1 } values_of('io_method');
my $have_direct =
  sysopen(my $probe, $node->basedir . '/probe', O_RDWR | O_CREAT | O_DIRECT);

foreach my $method (qw(sync worker io_uring))
{
  SKIP:
	{
		skip "this build has no io_method $method", 4
		  unless $have_method{$method};
		if (!restart_with("io_method = $method"))
		{
			$node->log_contains(
				qr/could not setup io_uring queue: (?:Operation not permitted|Function not implemented)/
			) or die "could not start with io_method $method";
			skip 'the kernel offers no io_uring', 4;
		}
		exercise("io_method = $method");

		# A thread must not end with reads in flight into shared buffers.
		$node->session->query(
			'SET max_parallel_workers_per_gather = 0;
			 SELECT pg_terminate_backend(pg_backend_pid()) FROM t WHERE n > 2000'
		) foreach 1 .. 5;
		exercise("io_method = $method, after FATAL in a scan");

		skip 'the file system has no O_DIRECT', 2 unless $have_direct;
		restart_with("io_method = $method",
			"debug_io_direct = 'data, wal, wal_init'");
		exercise("io_method = $method, direct I/O");
		my $session = $node->session;
		$session->query_safe('UPDATE t SET n = n WHERE id = 1');
		ok( files_with_flag(qr{/base/}, O_DIRECT)
			  && files_with_flag(qr{/pg_wal/}, O_DIRECT),
			"io_method = $method, O_DIRECT is in use");
	}
}

# With io_method = sync, reading ahead is done by posix_fadvise().
restart_with(
	'io_method = sync',
	'effective_io_concurrency = 64',
	'recovery_prefetch = on',
	'full_page_writes = off');
$node->query('CHECKPOINT');
exercise('prefetching');
restart_with('io_method = sync', 'recovery_prefetch = on');
is($node->query('SELECT prefetch > 0 FROM pg_stat_recovery_prefetch'),
	't', 'recovery has prefetched blocks');

restart_with(
	'fsync = on',
	map { "${_}_flush_after = 1" } qw(backend bgwriter checkpoint wal_writer)
);
$node->query('SELECT pg_stat_reset_shared()');
exercise('flush_after');
$node->query('UPDATE t SET n = n WHERE id = 1; CHECKPOINT');
ok( wait_until(
		'writebacks are counted',
		sub {
			$node->query(
				q{SELECT count(DISTINCT backend_type) FROM pg_stat_io
				   WHERE writebacks > 0
				     AND backend_type IN ('checkpointer', 'client backend')}) == 2;
		}),
	'backends and the checkpointer ask for writeback');

my $session = $node->session;
foreach my $method (values_of('wal_sync_method'))
{
	$node->append_conf('postgresql.auto.conf', "wal_sync_method = $method");
	$node->reload_and_wait;
	exercise("wal_sync_method = $method");
	$session->query_safe('UPDATE t SET n = n WHERE id = 1');
	ok(files_with_flag(qr{/pg_wal/}, O_DSYNC), "$method: O_DSYNC is in use")
	  if $method =~ /^open/;
}

foreach my $value (qw(off on))
{
	restart_with(
		"wal_recycle = $value",
		"wal_init_zero = $value",
		'log_checkpoints = on');
	my $offset = $node->log_size;
	$node->query(
		'UPDATE t SET n = n WHERE id = 1; SELECT pg_switch_wal(); CHECKPOINT')
	  foreach 1 .. 3;
	is($node->log_contains(qr/ [1-9]\d* recycled/, $offset) ? 'on' : 'off',
		$value, "wal_recycle = $value");
	exercise("wal_init_zero = $value");
}

restart_with('shared_memory_type = sysv');
exercise('shared_memory_type = sysv');
my ($start, $end) = slurp_file('/proc/' . $node->server_pid . '/maps') =~
  m{^\w*(\w{8})-\w*(\w{8}) .*/SYSV}m;
cmp_ok((hex($end) - hex($start)) % 2**32, '>', 2**21, 'it holds the buffers');

foreach my $type (values_of('dynamic_shared_memory_type'))
{
	restart_with("dynamic_shared_memory_type = $type");
	exercise("dynamic_shared_memory_type = $type");
}

my ($huge_pages) = slurp_file('/proc/meminfo') =~ /^HugePages_Free: +(\d+)/m;
restart_with('huge_pages = try');
exercise('huge_pages = try');
like($node->query('SHOW huge_pages_status'),
	qr/^(?:on|off)$/, 'threads know whether they got any');
SKIP:
{
	skip 'the machine has no huge pages to spare', 2
	  if ($huge_pages // 0) < 64;
	restart_with('huge_pages = on');
	exercise('huge_pages = on');
	is($node->query('SHOW huge_pages_status'), 'on', 'they are in use');
}

# Collation versions are checked once by each session.
SKIP:
{
	skip 'locale de_DE.UTF-8 is missing', 3 unless have_locale('de_DE.UTF-8');

	$node->query(
		"CREATE COLLATION old (provider = libc, locale = 'de_DE.UTF-8', version = '0')"
	);
	my $compare = "SELECT 'a' < 'B' COLLATE old";
	foreach my $i (1 .. 2)
	{
		$session = $node->session;
		is( $session->query($compare) . $session->notices,
			'tWARNING: collation "old" has version mismatch',
			"session $i is warned of a collation's version");
	}
	$node->query('ALTER COLLATION old REFRESH VERSION');
	$session = $node->session;
	is($session->query($compare) . $session->notices,
		't', 'until that is refreshed');
}
$node->stop;

done_testing();
