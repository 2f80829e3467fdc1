
# Copyright (c) 2026, PostgreSQL Global Development Group

# A descriptor outlasts its eviction for as long as it is in use, and I/O never
# goes to another file that has taken its number or its name.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

FdCacheNode::require_injection_points();

my $node = FdCacheNode->launch('main', '');
my ($main, $first, $second) = map { $node->session } 1 .. 3;
my $serial = 0;

sub contents { return slurp_file($node->data_dir . "/$_[0]"); }

sub make_file
{
	my ($contents) = @_;
	my $path = 'file' . ++$serial;

	append_to_file($node->data_dir . "/$path", $contents);
	return $path;
}

sub open_in
{
	my ($session, $path) = @_;
	return $session->query_safe("SELECT open_file('$path')");
}

# Evict everything, and give the numbers that are free to other files.
sub displace
{
	my @others = map { make_file('other') } 1 .. 8;

	$main->query_safe('SELECT evict_files()');
	$main->query_safe("SELECT close_file(open_file('$_'))") foreach @others;
	return @others;
}

my $path = make_file('mine');
my ($one, $two) = map { open_in($_, $path) } $first, $second;

# Two readers share a descriptor, and the last to finish closes it.
foreach my $order ([ $first, $second ], [ $second, $first ])
{
	$node->pause($first, 'fdcache-pinned', "read_file($one)");
	$node->pause($second, 'fdcache-pinned', "read_file($two)");

	my @pinned = $node->descriptors_of($main, $path);
	displace();
	foreach my $reader (@$order)
	{
		is_deeply([ $node->descriptors_of($main, $path) ],
			\@pinned, 'an evicted descriptor stays open for a reader');
		is($node->resume($reader), 'mine', 'who reads the right file');
	}
	is($node->descriptors_of($main, $path), 0, 'then it is closed');
}

foreach my $point (qw(pinned looked-up))
{
	$first->query_safe("SELECT read_file($one)");
	$node->pause($first, "fdcache-$point", "write_file($one, 0, '$point')");

	my @others = displace();
	is($node->resume($first), '', "a write is evicted once it has $point");
	is(contents($path), $point, 'it reaches its file');
	is_deeply([ map { contents($_) } @others ], [ ('other') x 8 ], 'and no other');
}

# The name goes to a new file during a write to the old one.
$node->pause($first, 'fdcache-pinned', "write_file($one, 0, 'for the old file')");
$main->query_safe(
	"SELECT unlink_file('$path'), write_file(open_file('$path', true), 0, 'new')");
is($node->resume($first), '', 'a write outlasts the unlinking of its file');
is(contents($path), 'new', 'and spares the next file of that name');
is($node->descriptors_of($main, "$path (deleted)"), 0, 'the old file is closed');
is($second->query("SELECT read_file($two), size_of_file($two)"),
	'new|3', 'an idle user of the name finds the new file');

$main->query_safe("SELECT unlink_file('$path')");
like($second->query("SELECT size_of_file($two)"),
	qr/^ERROR: .*No such file/, 'or that there is none');

$main->query_safe('CREATE TABLE t AS SELECT generate_series(1, 42)');
$path = $main->query_safe("SELECT pg_relation_filepath('t')");

foreach my $method (FdCacheNode::io_methods())
{
	$node->append_conf('postgresql.conf', "io_method = $method");
	$node->restart;
	($main, $first) = map { $node->session } 1 .. 2;

	# Each returns the thread that has stopped.
	my %stages = (
		'not yet staged' => sub {
			$node->pause($first, 'fdcache-pinned', "read_first_block('t', false)")->pid;
		});
	$stages{staged} = sub {
		$node->block($first, "SELECT read_first_block('t', true)", 'Extension')->pid;
	  }
	  if $method ne 'sync';
	$stages{'with a worker'} = sub {
		$first->send_query(
			"SELECT read_first_block('t', false) WHERE pause_io_worker() IS NOT NULL");
		wait_until(
			'a worker has paused',
			sub {
				$main->query_safe(
					"SELECT pid FROM pg_stat_activity WHERE wait_event = 'Extension'");
			});
	  }
	  if $method eq 'worker';

	foreach my $stage (sort keys %stages)
	{
		$first->query_safe("SELECT pg_buffercache_evict_relation('t')");
		$first->query_safe("SELECT read_first_block('t', false), count_blocks('t')");
		$first->query_safe("SELECT pg_buffercache_evict_relation('t')");

		my $pid = $stages{$stage}->();
		my @pinned = $node->descriptors_of($main, $path);

		displace();
		is(@pinned, 1, "$method, $stage: the read has a descriptor");
		is_deeply([ $node->descriptors_of($main, $path) ],
			\@pinned, 'which outlasts its eviction');
		$main->query_safe("SELECT resume($pid)");
		is($first->answer, 42, 'the read gets its block');

		$main->query_safe('SELECT evict_files()');
		is($node->descriptors_of($main, $path), 0, 'and leaves no pin');
	}
}

# Written files are evicted last.
$node->append_conf('postgresql.conf', 'shared_fd_cache_size = 8');
$node->restart;
$main = $node->session;

my ($dirty, @clean) = map { make_file('x') } 1 .. 13;
$one = open_in($main, $dirty);
$main->query_safe(join ',', 'SELECT evict_files()', "write_file($one, 0, 'y')",
	map { "close_file(open_file('$_'))" } @clean);
is($node->descriptors_of($main, $clean[0]), 0, 'a clean file is evicted');
is($node->descriptors_of($main, $dirty), 1, 'before an older one that was written');
is($main->query('SELECT open_files, budget, evictions > 0 FROM pg_fd_cache'),
	'8|8|t', 'the cache keeps to its budget');

$node->stop;
done_testing();
