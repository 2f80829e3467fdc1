
# Copyright (c) 2026, PostgreSQL Global Development Group

# The supervisor reports a crash as a postmaster would, and restarts the
# server.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use POSIX qw(SIGABRT SIGBUS SIGKILL SIGQUIT SIGSEGV);

require_threads();

my $primary = ThreadTest::Cluster->create(
	'primary',
	allows_streaming => 'logical',
	has_archiving => 1,
	conf => q{
restart_after_crash = on
summarize_wal = on
io_method = worker
autovacuum_naptime = 1
});
$primary->start;
$primary->query(
	'CREATE EXTENSION test_threads; CREATE TABLE commits (n serial)');

my $commits = 0;

sub commit
{
	$primary->query('INSERT INTO commits DEFAULT VALUES');
	$commits++;
	return;
}

# Run $action, which is to crash the node, and return what has been logged by
# the time that it has recovered.
sub crash
{
	my ($node, $action) = @_;
	my $offset = $node->log_size;

	$action->();
	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });
	return slurp_file($node->logfile, $offset);
}

my $restart = qr/LOG:\ \ terminating\ any\ other\ active\ server\ processes\n
	.*LOG:\ \ all\ server\ processes\ terminated;\ reinitializing\n/sx;

# What the log must say when a thread gets a signal
sub obituary
{
	my ($node, $name, $pid, $signal) = @_;
	my $server = $node->server_pid;

	# SIGKILL gives the thread no chance to identify itself.
	return
	  qr/LOG:  server process \(PID $server\) was terminated by signal 9/
	  if $signal == SIGKILL;
	return qr/LOG:  $name \(PID $pid\) exited with exit code 2\n/
	  if $signal == SIGQUIT;
	return
	  qr/LOG:\ \ (?-x:$name)\ \(PID\ $pid\)\ was\ terminated\ by\ signal\ $signal:
		.*LOG:\ \ backtrace\ of\ (?-x:$name)\ \(PID\ $pid\)\n[^\n]*DETAIL:\ \ \S/sx;
}

# $find returns the pid of the thread that the log will call $name.
sub kill_with_each_signal
{
	my ($node, $name, $find, @signals) = @_;

	foreach my $signal (@signals)
	{
		commit();
		my $pid = $find->();
		my $obituary = obituary($node, $name, $pid, $signal);
		my $log = crash(
			$node,
			sub {
				$node->session->query(
					"SELECT test_threads_signal($pid, $signal)");
			});
		like($log, qr/$obituary.*$restart/s, "signal $signal to $name");
	}
	return;
}

my @signals = (SIGSEGV, SIGBUS, SIGABRT, SIGQUIT, SIGKILL);
my $supervisor = $primary->supervisor_pid;
my $start_time = $primary->query('SELECT pg_postmaster_start_time()');
my $session;

my %names = (
	'archiver' => 'archiver process',
	'autovacuum launcher' => 'autovacuum launcher process',
	'background writer' => 'background writer process',
	'checkpointer' => 'checkpointer process',
	'io worker' => 'io worker',
	'logical replication launcher' =>
	  'background worker "logical replication launcher"',
	'walsummarizer' => 'WAL summarizer process',
	'walwriter' => 'WAL writer process');
foreach my $type (sort keys %names)
{
	kill_with_each_signal($primary, $names{$type},
		sub { $primary->pid_of($type) }, @signals);
}
kill_with_each_signal(
	$primary,
	'client backend',
	sub { ($session = $primary->sleeper)->pid }, @signals);

# A postmaster takes a WAL sender for a client backend.
kill_with_each_signal(
	$primary,
	'client backend',
	sub { ($session = $primary->session(replication => 'database'))->pid },
	@signals);
kill_with_each_signal(
	$primary,
	'background worker "parallel worker"',
	sub {
		$session = $primary->session(debug_parallel_query => 'on');
		$session->send_query('SELECT pg_sleep(100000)');
		$primary->pid_of('parallel worker');
	},
	@signals);
kill_with_each_signal(
	$primary,
	'server process',
	sub { $primary->server_pid },
	SIGSEGV, SIGBUS, SIGABRT, SIGKILL);
kill_with_each_signal(
	$primary,
	'autovacuum worker',
	sub {
		$primary->query(
			q{CREATE TABLE slow WITH (autovacuum_vacuum_cost_delay = 100,
			      autovacuum_vacuum_cost_limit = 1, fillfactor = 10)
			    AS SELECT generate_series(1, 20000)});
		wait_until(
			'the table is being vacuumed',
			sub {
				$primary->query(
					q{SELECT pid FROM pg_stat_progress_vacuum
					   WHERE relid = 'slow'::regclass});
			});
	},
	SIGSEGV);
$primary->query('DROP TABLE slow');

# Real faults.  The log names the thread, its query and the function.
foreach my $case (
	[ 'bad pointer', 'was terminated by signal 11' ],
	[ 'stack overflow', 'was terminated by signal 11' ],
	[ 'panic', 'was terminated by signal 6' ],
	[ 'exit', 'exited with exit code 2' ],
	[ 'proc_exit', 'exited with exit code 7' ])
{
	my ($how, $end) = @$case;
	my $sql = "SELECT test_threads_crash('$how')";
	my $bystander = $primary->session;

	commit();
	$bystander->query_safe('BEGIN; INSERT INTO commits DEFAULT VALUES');
	$session = $primary->session;

	# A backend cannot warn its client until it is back from sending an answer.
	wait_until(
		'the bystander waits for a query',
		sub {
			$session->query_safe(
				'SELECT wait_event FROM pg_stat_activity WHERE pid = '
				  . $bystander->pid) eq 'ClientRead';
		});
	my $pid = $session->pid;
	my $log = crash($primary, sub { $session->query($sql) });

	# proc_exit() has withdrawn the query from shared memory.
	my $detail =
	  $how eq 'proc_exit' ? '' : "Failed process was running: $sql";

	like(
		$log,
		qr/LOG:  client backend \(PID $pid\) $end.*\n.*\Q$detail\E(?s:.*)$restart/,
		"$how: the thread and its query are logged");
	is($bystander->answer, 'closed', "$how: other sessions end");
	if ($how =~ /exit/)
	{
		is( $bystander->notices,
			'WARNING: terminating connection because of crash of another server process',
			"$how: with a warning");
	}
	else
	{
		like(
			$log,
			qr/backtrace of client backend \(PID $pid\)\n.*DETAIL: (?:.*\n\t)*.*test_threads\.so\(/,
			"$how: the backtrace shows the library");
	}
}

# Damage to shared memory tends to bring down several threads at once.
{
	my @victims = map { $primary->sleeper } 1 .. 8;
	my $pids = join ',', map { $_->pid } @victims;
	my $sql = "SELECT test_threads_signal(pid, @{[SIGSEGV]})
	             FROM unnest(ARRAY[$pids]) pid";

	like(
		crash($primary, sub { $primary->session->query($sql) }),
		qr/backtrace of client backend.*\n.*DETAIL: (?:.*\n\t)*.*\(PostgresMain\+/,
		'a second crash does not cut short the backtrace of the first');
}

is($primary->supervisor_pid, $supervisor, 'postmaster.pid has not changed');
is($primary->query('SELECT pg_postmaster_start_time()'),
	$start_time, 'nor has the start time');
is($primary->query('SELECT count(*) FROM commits'),
	$commits, 'all commits, and nothing else, have survived');

my $offset = $primary->log_size;
$primary->session(backtrace_functions => 'int4div')->query('SELECT 1 / 0');
ok( $primary->log_contains(
		qr/BACKTRACE: (?:.*\n\t)*.*\(int4div\+(?s:.*)\(PostgresMain\+/,
		$offset),
	'backtrace_functions');

my $segfault = "SELECT test_threads_crash('bad pointer')";

# The new server has the last configuration that was loaded.
$primary->append_conf('postgresql.conf', 'work_mem = 1234');
$primary->reload_and_wait;
$primary->query('ALTER SYSTEM SET temp_buffers = 2000');
$primary->query('SELECT pg_reload_conf()');
wait_until('the reload is done',
	sub { $primary->query('SHOW temp_buffers') eq '16000kB' });
crash($primary, sub { $primary->session->query($segfault) });
is($primary->query('SHOW work_mem; SHOW temp_buffers'),
	"1234kB\n16000kB", 'reloads by pg_ctl and by SQL outlast a crash');

$primary->append_conf('postgresql.conf', 'work_mem = broken');
crash($primary, sub { $primary->session->query($segfault) });
is($primary->query('SHOW work_mem'),
	'1234kB', 'a configuration file that has since been broken is not read');
$primary->adjust_conf('postgresql.conf', 'work_mem', undef);

# A PANIC flushes stdio, but must not wait for the stream of a stalled COPY.
foreach my $kind ('bad pointer', 'panic')
{
	$session = $primary->session;
	$session->send_query("COPY commits FROM PROGRAM 'exec sleep 1000'");
	my $reader = $session->pid;
	my $parent = $primary->server_pid;
	my $program = wait_until(
		'the thread reads from the program',
		sub {
			my ($sleep) =
			  grep { proc_status($_, 'Name') eq 'sleep' }
			  children_of($parent);
			proc_status($reader, 'State') =~ /^S/ && $sleep;
		});
	crash(
		$primary,
		sub {
			$primary->session->send_query(
				"SELECT test_threads_crash('$kind')");
		});
	ok( wait_until('the program is gone', sub { !is_running($program) }),
		"$kind: a crash ends the programs that threads have started");
}

# The threads of a standby
$primary->query("SELECT pg_create_physical_replication_slot('standby')");
$primary->backup('backup');
my $standby = ThreadTest::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf(
	'postgresql.conf', qq{
primary_conninfo = '@{[ $primary->connstr ]} dbname=postgres'
primary_slot_name = standby
hot_standby_feedback = on
sync_replication_slots = on
wal_retrieve_retry_interval = 50ms
});
$standby->start;
kill_with_each_signal(
	$standby,
	'WAL receiver process',
	sub { $standby->pid_of('walreceiver') }, @signals);
kill_with_each_signal(
	$standby,
	'slot sync worker process',
	sub { $standby->pid_of('slotsync worker') }, @signals);
wait_until('the standby has caught up',
	sub { $standby->query('SELECT count(*) FROM commits') == $commits });

# Run $action, which is to end the node, and return what it has logged.
sub fatal_crash
{
	my ($node, $action) = @_;
	my $pid = $node->supervisor_pid;
	my $from = $node->log_size;

	$action->();
	wait_until('the supervisor has exited', sub { !is_running($pid) });
	$node->_update_pid(0);    # fails if postmaster.pid is left
	return slurp_file($node->logfile, $from);
}

foreach my $signal (SIGSEGV, SIGQUIT)
{
	my $pid = $standby->pid_of('startup');
	my $obituary = obituary($standby, 'startup process', $pid, $signal);

	like(
		fatal_crash(
			$standby,
			sub {
				$standby->session->query(
					"SELECT test_threads_signal($pid, $signal)");
			}),
		qr/$obituary.*shutting down due to startup process failure/s,
		"signal $signal to the startup process stops the server");
	$standby->start;
}

# An immediate shutdown does not wait for ever.  (After a clean one, pg_ctl
# would take the failures below for a recovery target.)
$offset = $standby->log_size;
kill 'STOP', $standby->server_pid;
$standby->stop('immediate');
ok($standby->log_contains(qr/issuing SIGKILL to recalcitrant/, $offset),
	'a server that ignores an immediate shutdown is killed');

$standby->append_conf('backup_label', 'nonsense');
$offset = $standby->log_size;
ok(!$standby->start(fail_ok => 1), 'FATAL in recovery fails the start');
ok( $standby->log_contains(
		qr/startup process \(PID \d+\) exited with exit code 1\n.*shutting down due to startup process failure/s,
		$offset),
	'and is not retried');

$primary->append_conf('postgresql.conf', 'restart_after_crash = off');
$primary->reload_and_wait;
like(
	fatal_crash($primary, sub { $primary->session->query($segfault) }),
	qr/shutting down because "restart_after_crash" is off/,
	'restart_after_crash = off');

# When the supervisor dies, each thread ends as it next waits.  One that does
# not wait keeps a new server out, even after a vacuum has noticed the death.
$primary->append_conf('postgresql.conf', 'autovacuum = off');
$primary->start;
$primary->query('CREATE TABLE slow AS SELECT generate_series(1, 100000)');
my $server = $primary->server_pid;
my $idle = $primary->session;
my $vacuum = $primary->block(
	$primary->session(vacuum_cost_delay => 100, vacuum_cost_limit => 1),
	'VACUUM slow', 'VacuumDelay');
my $busy = $primary->session;
$busy->send_query($busy_loop)->read_message;

$primary->kill9;
is( $idle->answer,
	'FATAL: terminating connection due to unexpected postmaster exit',
	'death of the supervisor: an idle session ends');
is($vacuum->answer, 'closed', 'so does a vacuum');
wait_until('the vacuum is gone', sub { !is_running($vacuum->pid) });
ok(!eval { $primary->raw_connect }, 'the socket is closed');
ok(!$busy->has_input, 'a busy session goes on');

# The pid file counts as valid until init has reaped the supervisor.
unlink $primary->host . '/.s.PGSQL.' . $primary->port . '.lock';
unlink $primary->data_dir . '/postmaster.pid';
$offset = $primary->log_size;
ok( !$primary->start(fail_ok => 1)
	  && $primary->log_contains(qr/pre-existing shared memory block/,
		$offset),
	'and keeps a new server out');

signal_thread('TERM', $busy->pid);
wait_until('the server process is gone', sub { !is_running($server) });
$primary->start;
is($primary->query('SELECT count(*) FROM commits'),
	$commits, 'after which one starts, with all commits');
$primary->stop;

done_testing();
