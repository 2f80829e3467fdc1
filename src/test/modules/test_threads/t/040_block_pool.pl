
# Copyright (c) 2026, PostgreSQL Global Development Group

# Blocks from the pool do not overlap, take little more than was asked for, and
# go back to the system when unused.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
bgwriter_delay = 10ms
});
$node->start;
my $main = $node->session;
$main->query_safe('CREATE EXTENSION test_threads');
plan skip_all => 'this build has no block pool'
  if $main->query_safe('SELECT test_threads_has_pool()') eq 'f';

sub resident_mb
{
	return (proc_status($node->server_pid, 'RssAnon') =~ s/ kB//r) / 1024;
}

my $idle = resident_mb();

sub memory_returns
{
	my ($name) = @_;

  SKIP:
	{
		skip 'a sanitizer keeps memory resident', 1 if sanitized();
		ok(wait_until($name, sub { resident_mb() < $idle + 30 }), $name);
	}
	return;
}

cmp_ok($main->query_safe('SELECT test_threads_block_classes()'),
	'<', 6.25, 'no size is rounded up by more than a sixteenth');

SKIP:
{
	skip 'needs injection points', 2 if $ENV{enable_injection_points} ne 'yes';

	# Eight sessions wait for each that maps a segment.
	$main->query_safe('SELECT test_threads_prepare_crowd()');
	my @crowd = map { $node->session } 1 .. 10;
	$_->send_query('SELECT test_threads_crowd(10)') foreach @crowd;
	my @stops = map { $_->answer } @crowd;
	is(scalar(grep { /^block-pool-/ } @stops),
		10, 'all of a crowd that finds the pool full get their blocks');
	like(scalar(grep { /extending/ } @stops),
		qr/^[12]$/, 'few of them map a segment');
	$_->quit foreach @crowd;
}

my $before = $node->usage($main)->{heap};
my @sessions =
  map { $node->session->send_query("SELECT test_threads_churn($_, 2000)") }
  1 .. 4;
like($_->answer, qr/^1\d\d\d$/, 'random chunks keep their contents')
  foreach @sessions;
$_->quit foreach @sessions;

# Blocks count as used while the background writer is giving them back.
ok( wait_until(
		'the chunks are freed',
		sub { $node->usage($main)->{heap} - $before < 500_000 }),
	'all of them are freed');
memory_returns('their memory goes back');

is( $main->query_safe(
		q{BEGIN; SET LOCAL work_mem = '1GB'; SET LOCAL temp_file_limit = 0;
		  DECLARE sorted CURSOR FOR SELECT n, repeat('x', 1000)
		    FROM generate_series(1, 100000) n ORDER BY -n;
		  MOVE sorted; SELECT 1}),
	1,
	'a sort is in progress');
cmp_ok(resident_mb(), '>', $idle + 90, 'it takes memory');
$main->query_safe('COMMIT');
memory_returns('which goes back while its session stays');

$main->query_safe('SELECT test_threads_scatter(200)');
memory_returns('segments that a few blocks pin are shrunk');
is($main->query('SELECT test_threads_verify_scattered()'),
	256, 'those blocks are intact');
like($main->query('SELECT test_threads_churn(5, 2000)'),
	qr/^1\d\d\d$/, 'the holes can be used again');
is($main->query('SELECT test_threads_verify_scattered()'),
	256, 'with no harm to their neighbors');
$main->quit;

# By how many megabytes does a statement raise the peak of a fresh server?
sub peak_mb
{
	my ($sql) = @_;

	$node->restart;
	my $session = $node->session;
	my $high_mb = sub { (proc_status($node->server_pid, 'VmHWM') =~ s/ kB//r) / 1024 };
	my $start = $high_mb->();

	$session->query_safe($sql);
	return $high_mb->() - $start;
}

SKIP:
{
	skip 'a sanitizer keeps memory resident', 5 if sanitized();

	cmp_ok(
		peak_mb(
			q{SELECT sum(octet_length(repeat(repeat('x', 100000), n * 10)))
			  FROM generate_series(1, 40) n}),
		'<', 40 * 1.1 + 16,
		'large blocks of many sizes do not add up');

	# Each row has a block of its own, a little over 32 kB.
	cmp_ok(
		peak_mb(
			q{SET work_mem = '1GB';
			  SELECT count(*) FROM (SELECT repeat('x', 32768 + n % 2)
			    FROM generate_series(1, 3200) n ORDER BY -n OFFSET 0) s}),
		'<', 100 * 1.1 + 16,
		'a header does not double a block');

	# The background writer may get in between.
	$main = $node->session;
	my $sort = q{SET work_mem = '64MB';
	  SELECT g FROM (SELECT generate_series(1, 600000) g) s ORDER BY -g OFFSET 600000};
	my $task = $main->query_safe('SELECT pg_backend_pid()');
	my $faults = sub { (split ' ', slurp_file("/proc/$task/task/$task/stat") =~ s/.*\)//sr)[7] };
	ok( wait_until(
			'a sort finds its memory',
			sub {
				my $start = $faults->();
				$main->query_safe($sort);
				return $faults->() - $start < 10;
			}),
		'a repeated sort takes no new memory');

	# These take about 120 MB, in turns.
	$node->restart;
	my @crowd = map { $node->session } 1 .. 10;
	$idle = resident_mb();
	foreach (1 .. 200)
	{
		$_->send_query('SELECT test_threads_keep_contexts(15)') foreach @crowd;
		$_->answer foreach @crowd;
	}
	my $each = (resident_mb() - $idle) / @crowd;
	cmp_ok($each, '>', 8, 'small contexts take memory');
	$_->quit foreach @crowd[ 1 .. $#crowd ];
	ok( wait_until(
			'the crowd has left', sub { resident_mb() < $idle + 1.3 * $each }),
		'the session that stays does not pin the memory of those that leave');
}
$node->stop;

# What a sanitizer, if there is one, must report for each misuse of a block
my $poisoned = qr/use-after-poison .* in test_threads_misuse/;
my $reports = {
	address => {
		overflow => $poisoned,
		stale => $poisoned,
		orphan => qr/a memory context has outlived its thread/
	},
	thread => { race => qr/data race .* in write_after_other_thread/ },
}->{ sanitized() } // {};

# These reports are expected, so they go to the server's log.
$ENV{$_} .= ':log_path=stderr' foreach qw(ASAN_OPTIONS TSAN_OPTIONS);
$node->append_conf('postgresql.conf', 'restart_after_crash = on');

foreach my $misuse (sort keys %$reports)
{
	my $offset = $node->log_size;

	$node->start;
	$node->psql('postgres', "SELECT test_threads_misuse('$misuse')");
	ok($node->wait_for_log($reports->{$misuse}, $offset),
		"the sanitizer sees the misuse \"$misuse\"");
	$node->stop('immediate');
}

done_testing();
