
# Copyright (c) 2026, PostgreSQL Global Development Group

# What libraries take from malloc() is counted, and goes back to the system.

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

my $node = ThreadTest::Cluster->create('main', conf => 'autovacuum = off');
$node->start;
my $main = $node->session;
$main->query_safe('CREATE EXTENSION test_threads');
plan skip_all => 'this build has no block pool'
  if $main->query_safe('SELECT test_threads_has_pool()') eq 'f';
plan skip_all => 'a sanitizer replaces or remaps free memory' if sanitized();

is($main->query_safe("SELECT test_threads_count_heap($_)"),
	't', "blocks of $_ bytes are counted")
  foreach 64, 64_000, 64_000_000;

sub resident_mb
{
	return (proc_status($node->server_pid, 'RssAnon') =~ s/ kB//r) / 1024;
}

# Sessions that are open together have different arenas.
foreach my $leave (0, 1)
{
	my @sessions = map { $node->session } 1 .. 6;
	my $idle = resident_mb();

	$_->query_safe('SELECT test_threads_use_heap(24)') foreach @sessions;
	$_->quit foreach $leave ? @sessions : ();
	ok( wait_until('the heap shrinks', sub { resident_mb() < $idle + 16 }),
		'the heap shrinks when the sessions ' . ($leave ? 'leave' : 'stay'));
}

$main->query_safe('SELECT test_threads_use_heap(2)');
my $before = resident_mb();
is($main->query_safe('SELECT test_threads_calloc(24)'),
	't', 'calloc() clears a large block');
cmp_ok(resident_mb() - $before, '<', 8, 'and does not make it resident');
$node->stop;

# This allocator aborts if it is to free a block that is not its own.
if ((POSIX::uname())[4] =~ /^(?:x86_64|aarch64)$/)
{
	local $ENV{LD_PRELOAD} = 'libc_malloc_debug.so.0';
	local $ENV{MALLOC_CHECK_} = 3;

	$node->start;
	is($node->session->query('SELECT test_threads_count_heap(64)'),
		't', "glibc's debugging allocator gets every call");
	$node->stop('fast', fail_ok => 1);
}

done_testing();
