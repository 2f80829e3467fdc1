
# Copyright (c) 2026, PostgreSQL Global Development Group

# Uninitialized memory holds nothing of another role or database.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $node = ThreadTest::Cluster->create(
	'main',
	allows_streaming => 'logical',
	conf => "autovacuum = off\nrestart_after_crash = on");
$node->start;
$node->query('CREATE EXTENSION test_threads', database => $_)
  foreach qw(postgres template1);

my $main = $node->session;
$main->query_safe('CREATE USER alice REPLICATION; CREATE USER bob IN ROLE alice');
plan skip_all => 'this build has no block pool'
  if $main->query_safe('SELECT test_threads_has_pool()') eq 'f';
plan skip_all => 'a sanitizer replaces or remaps free memory' if sanitized();

my $mark = 7_000_000_000_000_000;

# Does the second session find in the pool what the first has left there?
sub blocks_pass
{
	my ($from, $to, $count) = @_;

	$count //= 8;
	$mark++;
	$from->query_safe("SELECT test_threads_stale_blocks(-1, $mark, $count)");
	return $to->query_safe("SELECT test_threads_stale_blocks($mark, 0, $count)")
	  eq 't';
}

my ($alice, $alice_again) = map { $node->session(user => 'alice') } 1 .. 2;
my $bob = $node->session(user => 'bob');

# The background writer may get in between.
ok(wait_until('blocks pass', sub { blocks_pass($alice, $alice_again) }),
	'sessions of one login are spared the clearing');
ok(!blocks_pass($alice, $bob), 'blocks are cleared for another role');
ok( !blocks_pass(
		$alice, $node->session(user => 'alice', database => 'template1')),
	'and for another database');

$bob->query_safe('SET ROLE alice');
ok(!blocks_pass($alice, $bob), 'SET ROLE makes no difference');

# That is more than the stacks of two CPUs hold.
ok(!blocks_pass($alice, $bob, 900), 'what goes back to a segment is cleared');

# A walsender has no login's identity, like a session yet to authenticate.
my @loners =
  map { $node->session(user => 'alice', replication => 'database') } 1 .. 2;
ok(!blocks_pass($alice, $loners[0]), 'other threads get cleared blocks');
ok(!blocks_pass($loners[0], $alice), 'their blocks are cleared');
ok(!blocks_pass(@loners), 'even for each other');

$alice->query_safe('SET debug_parallel_query = on');
ok(!blocks_pass($alice, $bob), "a parallel worker's blocks are cleared");
$_->quit foreach $alice, $alice_again, $bob, @loners;

# A new thread gets the stack of the last one that has ended.
wait_until('the sessions are gone', sub { $node->is_settled($main, 1) });
$node->query("SELECT test_threads_stale_stack(-1, $mark)", user => 'alice');
wait_until('the session is gone', sub { $node->is_settled($main, 1) });
$bob = $node->session(user => 'bob');
is($bob->query("SELECT test_threads_stale_stack($mark, $mark)"),
	'f', 'a stack is cleared for a new thread');
is($bob->query("SELECT test_threads_stale_stack($mark, 0)"),
	't', 'though marks stay while their thread does');

my %percent = (freed => 0, shrunk => 10, 'grown a little' => 110, grown => 300);
foreach my $how (sort keys %percent)
{
	$mark++;
	is($node->query("SELECT test_threads_stale_heap($mark, $percent{$how})"),
		'f', "the heap keeps nothing of a block that is $how");
}

# Clearing must neither hide a mistake from glibc nor act on it.
foreach my $case ([ 'true', 'double free' ], [ 'false', 'invalid pointer' ])
{
	my ($twice, $complaint) = @$case;
	my $offset = $node->log_size;

	$node->psql('postgres', "SELECT test_threads_bad_free($twice)");
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	ok($node->log_contains(qr/$complaint/, $offset), "glibc reports: $complaint");
}
$node->stop;

if ((POSIX::uname())[4] =~ /^(?:x86_64|aarch64)$/)
{
	local $ENV{LD_PRELOAD} = 'libc_malloc_debug.so.0';
	local $ENV{MALLOC_CHECK_} = 3;

	command_ok([qw(postgres --version)], "glibc's debugging allocator can be preloaded");
}

done_testing();
