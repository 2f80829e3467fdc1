
# Copyright (c) 2026, PostgreSQL Global Development Group

# Every child of the postmaster but the logger is a thread of one process,
# unless "multithreaded" is off.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $primary = ThreadTest::Cluster->create(
	'primary',
	allows_streaming => 'logical',
	has_archiving => 1,
	conf => q{
summarize_wal = on
io_method = worker
autovacuum_naptime = 1
logging_collector = on
});
$primary->start;
is($primary->query('SHOW multithreaded'), 'on', 'threads are in use');

$primary->query("SELECT pg_create_physical_replication_slot('standby')");
$primary->backup('backup');
my $standby = ThreadTest::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
my $connstr = $primary->connstr . ' dbname=postgres';
$standby->append_conf(
	'postgresql.conf', qq{
primary_conninfo = '$connstr'
primary_slot_name = standby
hot_standby_feedback = on
sync_replication_slots = on
logging_collector = off
});
$standby->start;

# Keep an autovacuum worker, an apply worker and a parallel worker busy.
$primary->safe_psql(
	'postgres', qq{
	CREATE TABLE slow WITH (autovacuum_vacuum_cost_delay = 100,
	                        autovacuum_vacuum_cost_limit = 1, fillfactor = 10)
	  AS SELECT generate_series(1, 20000);
	CREATE PUBLICATION pub;
	SELECT pg_create_logical_replication_slot('sub', 'pgoutput');
	CREATE SUBSCRIPTION sub CONNECTION '$connstr' PUBLICATION pub
	  WITH (create_slot = false)});
my $leader = $primary->session(debug_parallel_query => 'on');
$leader->send_query('SELECT pg_sleep(100000)');

sub check_threads
{
	my ($node, @types) = @_;
	my $name = $node->name;
	my $server = $node->server_pid;

	is(proc_status($server, 'PPid'),
		$node->supervisor_pid,
		"$name: the server is a child of the process in postmaster.pid");
	is(proc_status($node->supervisor_pid, 'Threads'),
		1, "$name: the supervisor has one thread");

	foreach my $type (@types)
	{
		# The first autovacuum workers may find nothing to do.
		my $process = wait_until("the $type is found",
			sub { proc_status($node->pid_of($type), 'Tgid') });
		is($process, $server, "$name: $type is a thread");
	}

	my @processes = map { proc_status($_, 'Tgid') || () }
	  split /\n/, $node->query('SELECT pid FROM pg_stat_activity');
	is_deeply([ grep { $_ != $server } @processes ],
		[], "$name: so is the rest of pg_stat_activity");
	return;
}

check_threads(
	$primary, 'archiver',
	'autovacuum launcher', 'autovacuum worker',
	'background writer', 'checkpointer',
	'client backend', 'io worker',
	'logical replication apply worker', 'logical replication launcher',
	'parallel worker', 'walsender',
	'walsummarizer', 'walwriter');
check_threads($standby, 'slotsync worker', 'startup', 'walreceiver');

is(proc_status($primary->pid_of('checkpointer'), 'Name'),
	'checkpointer', 'a thread is named after its role');
is($primary->session->query('SELECT pg_backend_pid() = ' . $leader->pid),
	'f', 'sessions have different pids');
is(scalar(children_of($primary->supervisor_pid)),
	3, 'the logger is a process of its own');
is(scalar(children_of($standby->supervisor_pid)),
	2, 'without it there are only the server and the sentinel');

# During a smart shutdown, a new connection gets a dead-end backend.
my $server = $standby->server_pid;
my $holder = $standby->session;
kill 'TERM', $standby->supervisor_pid;
$standby->wait_for_log(qr/received smart shutdown request/);
my %known = map { $_ => 1 } slurp_dir("/proc/$server/task");
my $dead_end = ThreadTest::Session->new($standby);
wait_until(
	'a thread has started',
	sub {
		grep { !$known{$_} } slurp_dir("/proc/$server/task");
	});
is_deeply([ children_of($server) ], [], 'a dead-end backend is no process');
is( $dead_end->send_startup->answer,
	'FATAL: the database system is shutting down',
	'and it refuses its client');
$standby->stop;

$primary->append_conf('postgresql.conf', 'multithreaded = off');
$primary->restart;
my $session = $primary->session;
my @pids = split /\n/,
  $session->query_safe(
	q{SELECT pid FROM pg_stat_activity
	   WHERE backend_type ~ 'checkpointer|launcher' OR pid = pg_backend_pid()});
cmp_ok(scalar @pids, '>=', 2, 'the same data directory runs without threads');
is_deeply(
	[ map { proc_status($_, 'Tgid') . ' ' . proc_status($_, 'PPid') } @pids ],
	[ map { "$_ " . $primary->supervisor_pid } @pids ],
	'backends are then child processes of the postmaster');
is( $session->query('SET multithreaded = on'),
	'ERROR: parameter "multithreaded" cannot be changed without restarting the server',
	'the mode is fixed at start');
$primary->stop;

done_testing();
