
# Copyright (c) 2026, PostgreSQL Global Development Group

# An unmarked library behaves as it does in vanilla, in either mode.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my %libraries = (ours => pg_config('ours', '--pkglibdir') . '/test_instances.so');
$libraries{vanilla} = compile(
	'test_instances',
	slurp_file("$FindBin::RealBin/../test_instances.c"),
	'-I' . pg_config('vanilla', '--includedir-server'))
  if $ENV{VANILLA_PREFIX};

sub probe { return $_[0]->query("SELECT probe('$_[1]')"); }

sub probe_all
{
	my ($what, @sessions) = @_;
	return join ' ', map { probe($_, $what) } @sessions;
}

sub test_variables
{
	my ($node, $flavor) = @_;
	my @pair = map { $node->session(work_mem => $_) } 1111, 2222;
	my ($one, $two) = @pair;

	is(probe_all('count', $one, $one, $two, $one),
		'101 102 101 103', "$flavor: each session has its own statics");
	is(probe_all('work_mem at load', @pair),
		'1111 2222', "$flavor: a constructor sees its session's variables");

	$one->query_safe('SET work_mem = 3333; SET test_instances.setting = 8');
	is(probe_all('work_mem', @pair), '3333 2222', "$flavor: so do functions");
	is(probe_all('setting', @pair), '8 7', "$flavor: its setting is per session");

	my @before = split ' ', probe_all('queries', @pair);
	$one->query_safe('SELECT 1; SELECT 2');
	is( probe_all('queries', @pair),
		($before[0] + 3) . ' ' . ($before[1] + 1),
		"$flavor: its hook counts the session's queries");

	is( $one->query(
			"SET debug_parallel_query = on; SELECT probe('setting'), probe('getpid') <> "
			  . $one->pid),
		'8|t',
		"$flavor: a parallel worker loads it too");
	$one->query_safe('RESET debug_parallel_query');

	is( $two->query(
			"SELECT mode, built_for_vanilla, instances >= 2 FROM pg_libraries WHERE path = '$libraries{$flavor}'"
		),
		sprintf(threaded() ? 'private|%s|t' : 'process|%s|',
			$flavor eq 'vanilla' ? 't' : 'f'),
		"$flavor: pg_libraries says how it was loaded");

	is(probe_all('getpid', @pair), join(' ', map { $_->pid } @pair),
		"$flavor: getpid()");
	is(probe($one, 'getppid'), $node->supervisor_pid, "$flavor: getppid()");
	like(
		$one->query("SELECT probe('cancel'), pg_sleep(1000)"),
		qr/canceling statement due to user request/,
		"$flavor: kill()");
	is(probe($one, 'system'), 3, "$flavor: system()");

	probe_all('first token', @pair);
	is(probe_all('next token', @pair), '8 7', "$flavor: strtok()");
	probe_all('srand', @pair);
	is(probe($one, 'rand'), probe($two, 'rand'), "$flavor: rand()");

  SKIP:
	{
		skip 'no German locale', 1 unless have_locale('de_DE.UTF-8');
		probe($one, 'setlocale');
		is(probe_all('decimal point', @pair),
			ord(',') . ' ' . ord('.'), "$flavor: setlocale()");
	}

	my $pid = $one->pid;
	is(probe($one, 'prepare exit'), 1, "$flavor: exit callbacks are accepted");
	is(probe($one, 'exit'), 'closed', "$flavor: exit() ends the session");
	$node->wait_for_log(
		qr/$pid ran its exit handler\n(.*\n)*$pid ran its destructor/);
	wait_until('the stream is flushed',
		sub { -s $node->data_dir . '/unflushed' });
	is(probe($two, 'count'), 102, "$flavor: and no other");
	ok($node->log_contains(qr/$pid ran its key destructor/),
		"$flavor: a key's destructor runs")
	  if threaded();
	$two->quit;
	return;
}

sub test_leaks
{
	my ($node, $flavor) = @_;
	my $monitor = $node->session;
	my $visit = sub {
		$node->query("SELECT probe('leak')") eq '1' or die for 1 .. $_[0];
		return $node->usage($monitor);
	};

	$node->fill_pools(10);
	my $before = $visit->(20);
	my $after = $visit->(100);

	# Each session has left 2 MB.
	cmp_ok($after->{heap} - $before->{heap}, '<', 200_000,
		"$flavor: what it has allocated ends with the session");
	is($after->{descriptors}, $before->{descriptors}, "$flavor: so do its files");
	unlike(
		slurp_file('/proc/' . $monitor->pid . '/maps'),
		qr{ /\S*/test_instances\.so$}m,
		"$flavor: and its mappings");
	is( $monitor->query(
			"SELECT instances FROM pg_libraries WHERE path = '$libraries{$flavor}'"),
		0,
		"$flavor: no instance is counted");
	$monitor->quit;
	return;
}

sub test_streams
{
	my ($node, $flavor) = @_;
	my ($one, $two) = map { $node->session } 1 .. 2;
	my $pid = $one->pid;
	my $descriptors = '/proc/' . $two->pid . '/fd';

	# The first call opens the files that the others need.
	probe_all('count', $one, $two);
	my $fd = probe($one, 'abandon stream');
	$two->query_safe("SET test_instances.setting = $fd");
	probe($two, 'occupy');
	like(readlink("$descriptors/$fd"), qr/occupied$/,
		"$flavor: a stream's descriptor goes to another session");

	is(probe_all('dup2', $one) . probe_all('freopen', $one),
		'-10', "$flavor: stderr cannot be redirected");
	is(probe($one, 'close stderr'), 1, "$flavor: closing it seems to work");
	$one->quit;
	wait_until('the thread ends', sub { !-e "/proc/$pid" });

	like(readlink("$descriptors/$fd") // 'closed',
		qr/occupied$/, "$flavor: the end of the first session does not close that");
	ok(-z $node->data_dir . '/occupied', "$flavor: nor write to it");
	$two->query("SELECT probe('still logging')");
	ok($node->log_contains(qr/a stream of its own.*unknown probe "still logging"/s),
		"$flavor: and the log goes on");
	$two->quit;
	return;
}

sub test_crash
{
	my ($node, $flavor) = @_;
	my $offset = $node->log_size;

	is(probe($node->session, 'crash'), 'closed', "$flavor: it can crash");
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	ok( $node->log_contains(
			qr/test_instances\.so\(probe\+.*\(PostgresMain\+/s, $offset),
		"$flavor: the backtrace names it, and goes on to its callers");
	return;
}

sub test_preloading
{
	my ($node, $flavor) = @_;
	my $library = $libraries{$flavor};

	foreach my $setting (qw(session_preload_libraries shared_preload_libraries))
	{
		$node->append_conf('postgresql.conf',
			"session_preload_libraries = ''\n$setting = '$library'\ntest_instances.setting = 9"
		);
		$node->restart;

		my @pair = map { $node->session } 1 .. 2;
		$pair[0]->query_safe('SELECT 1');
		is(probe_all('queries', @pair), '1 0', "$flavor: hooks with $setting");
		is(probe_all('setting', @pair), '9 9', "$flavor: settings with $setting");
		is(probe_all('shared count', @pair, @pair),
			'1 2 3 4', "$flavor: shared memory")
		  if $setting =~ /^shared/;
	}
	return;
}

sub test_single_user
{
	my ($node, $flavor) = @_;
	my $output;

	IPC::Run::run(
		[ qw(postgres --single -c work_mem=4444 -D), $node->data_dir, 'postgres' ],
		'<', \"SELECT probe('work_mem') + probe('work_mem at load') AS sum\n",
		'>&', \$output) or die $output;
	like($output, qr/sum = "8888"/, "$flavor: single-user mode");
	return;
}

foreach my $flavor (flavors())
{
	my $node = ThreadTest::Cluster->create($flavor,
		conf => "autovacuum = off\nrestart_after_crash = on\nmax_connections = 20");

	$node->start;
	$node->query(
		"CREATE EXTENSION pg_threads; CREATE EXTENSION test_threads;
		CREATE FUNCTION probe(text) RETURNS int LANGUAGE C PARALLEL SAFE AS '$libraries{$flavor}'"
	);
	test_variables($node, $flavor);
	if (threaded())
	{
		test_leaks($node, $flavor);
		test_streams($node, $flavor);
		test_crash($node, $flavor);
	}
	test_preloading($node, $flavor);
	$node->stop;
	test_single_user($node, $flavor);
}

done_testing();
