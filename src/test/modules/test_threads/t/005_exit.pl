
# Copyright (c) 2026, PostgreSQL Global Development Group

# However a thread ends, it gives back its memory, descriptors, timer and
# mappings.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use ThreadTest::Visits;

require_threads();

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
log_statement = none
wal_level = replica
max_wal_senders = 10
});
$node->start;
my %visits = prepare_visits($node);
my $monitor = $node->session;
$node->fill_pools(30);

my $repeats = 20;

# Call a function repeatedly, and list what the server has gained by it.
#
# A leak shows in every round.  What is allocated once, or kept in malloc()'s
# per-thread caches, does not.
sub leaks
{
	my ($function) = @_;
	my @grown;

	$function->();
	foreach my $round (1 .. 3)
	{
		my $before = $node->usage($monitor);
		$function->() foreach 1 .. $repeats;
		my $after = $node->usage($monitor);

		note join ', ', map { "$_ " . ($after->{$_} - $before->{$_}) }
		  sort keys %$after;

		# No block from malloc() is smaller than 32 bytes.
		$before->{heap} += 32 * $repeats - 1;
		@grown = grep { $after->{$_} > $before->{$_} }
		  qw(descriptors heap mappings timers);
		last unless @grown;
	}
	return "@grown";
}

is(leaks($visits{$_}), '', "nothing is left of $_") foreach sort keys %visits;

# Each reload makes a snapshot, which lasts as long as a thread that uses it.
is( leaks(
		sub {
			my $session = $node->session;
			my $sql = 'SELECT pg_conf_load_time()';
			my $time = $session->query_safe($sql);

			$session->query_safe('SELECT pg_reload_conf()');
			wait_until('the reload is done',
				sub { $session->query_safe($sql) ne $time });
			$session->quit;
		}),
	'',
	'nothing is left of a reload');

is( leaks(sub { $node->query('SELECT test_threads_leak()') }),
	'descriptors heap mappings timers',
	'deliberate leaks are noticed');

# A thread must not close a number that has since gone to another.
my $first = $node->session;
$first->query_safe(
	'SELECT count(*) FROM numbers; SELECT test_threads_release_files()');
my @others = map { $node->session } 1 .. 10;
$_->query_safe('UPDATE counter SET n = 0') foreach @others;
$first->quit;
wait_until('the thread is gone', sub { !is_running($first->pid) });
is_deeply(
	[ map { $_->query('UPDATE counter SET n = n + 1 RETURNING n') } @others ],
	[ 1 .. 10 ],
	'a thread closes only its own descriptors');
$node->stop;

done_testing();
