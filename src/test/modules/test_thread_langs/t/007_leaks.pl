
# Copyright (c) 2026, PostgreSQL Global Development Group

# Sessions that use a language, or the JIT, must not grow the server, however
# they end.  TEST_LANGUAGES_CONNECTIONS is how many to make for each.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;
use ThreadTest::Visits;

my $connections = $ENV{TEST_LANGUAGES_CONNECTIONS} // 60;
my $node = start_node(
	needs => [qw(llvm perl python tcl)],
	conf => "shared_buffers = 16MB\nlog_min_messages = panic");
my $monitor = $node->session;
my $pid = $node->server_pid;

$monitor->query_safe('CREATE EXTENSION test_threads');
$node->fill_pools(10);

# Make connections one at a time, ending each in one of three ways.
sub run
{
	my ($variant, $count) = @_;

	foreach my $i (1 .. $count)
	{
		my $session = connect_for($node, $variant);
		my $jit = $variant eq 'jit';

		expect(
			$session->query(
				$jit
				? 'SELECT sum(i) FROM generate_series(0.5, 0.5) i'
				: "SELECT remember(repeat('x', 10000)) || run('SELECT 0.5 AS v')"
			),
			qr/^0.5$/);
		expect($session->query("SELECT $_()"), qr/^ERROR: (?!function)/)
		  foreach $i % 3 == 1 && !$jit ? qw(fail stumble) : ();
		expect($session->query($jit ? $DIE : "SELECT run('$DIE')"), $DIED)
		  if $i % 3 == 2;
		$session->quit;
		wait_until('the thread is gone', sub { !is_running($session->pid) });
	}

	my %files = open_files($pid);
	return {
		heap => $monitor->query_safe('SELECT test_threads_heap_in_use()'),
		resident => 1024 * (proc_status($pid, 'RssAnon') =~ s/ kB//r),
		threads => proc_status($pid, 'Threads'),
		descriptors => scalar grep { !m{/(?:base|global|pg_wal)/} }
		  values %files
	};
}

foreach my $variant (variants(), built_with('llvm') ? 'jit' : ())
{
	my $before = run($variant, 15 + int($connections / 10));
	my $after = run($variant, $connections);
	my %growth = map { $_ => $after->{$_} - $before->{$_} } keys %$after;

	note "$variant, $connections connections: ", join ', ',
	  map { "$_ $growth{$_}" } sort keys %growth;
	cmp_ok($growth{$_}, '<=', 0, "$variant: no more $_")
	  foreach qw(descriptors threads);

	# A lost interpreter takes 200 kB or more.
	cmp_ok($growth{heap}, '<', 1_000_000 + 100 * $connections,
		"$variant: the heap has not grown");
	cmp_ok($growth{resident}, '<', 6_000_000,
		"$variant: nor has resident memory");
}

# Python counts its small blocks, which shows a leak that is too slow for the
# above.  Each interpreter makes thousands of names, which 3.12 does not free.
if (built_with('python'))
{
	my $counter = connect_for($node, 'python_shared');
	my $count = 'SELECT python.blocks()';

	$counter->query_safe(
		q{CREATE FUNCTION python.blocks() RETURNS int LANGUAGE plpython3u
		  AS 'import gc, sys; gc.collect(); return sys.getallocatedblocks()'});
	$counter->query_safe($count);

	my $before = $counter->query_safe($count);
	run('python', 9);
	my $lost = ($counter->query_safe($count) - $before) / 9;

	note "python: $lost blocks lost for each connection";
	cmp_ok($lost, '<', 20, 'python: an interpreter leaves few objects behind');
}

$node->stop;

done_testing();
