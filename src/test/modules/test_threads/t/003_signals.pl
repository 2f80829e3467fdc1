
# Copyright (c) 2026, PostgreSQL Global Development Group

# Signals and timeouts reach the backend that they are meant for, and no
# other.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $node = ThreadTest::Cluster->create('main', conf => 'autovacuum = off');
$node->start;
$node->query('CREATE TABLE t (n int)');
my $admin = $node->session;

# Sessions that nothing may disturb.  One has a timer running.
my @idle = map { $node->session } 1 .. 2;
$idle[0]->query_safe('BEGIN');
my @sleeping = ($node->sleeper, $node->sleeper(statement_timeout => '1h'));

# Check the answer that a session gets, and that the others get nothing.
sub only
{
	my ($session, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($session->answer, $expected, $name);
	is_deeply(
		[   (map { $_->query('SELECT 1') } @idle),
			grep { $_->has_input } @sleeping
		],
		[ 1, 1 ],
		"$name: others are undisturbed");
	return;
}

my $canceled = 'ERROR: canceling statement due to';
my $terminated = 'FATAL: terminating connection due to';

only($node->sleeper->cancel, "$canceled user request", 'cancel request');
foreach my $case (
	[ 'pg_cancel_backend', 'INT', "$canceled user request" ],
	[ 'pg_terminate_backend', 'TERM', "$terminated administrator command" ])
{
	my ($function, $signal, $expected) = @$case;

	my $session = $node->sleeper;
	$admin->query_safe("SELECT $function(" . $session->pid . ')');
	only($session, $expected, $function);

	$session = $node->sleeper;
	signal_thread($signal, $session->pid);
	only($session, $expected, "pg_ctl kill $signal");
}

my $session = $node->session;
$session->send_query($busy_loop)->read_message;
only($session->cancel, "$canceled user request", 'cancel of a busy loop');

is($admin->query('SELECT pg_terminate_backend(' . $session->pid . ', 500000)'),
	't', 'pg_terminate_backend can wait for the end');
only($session, "$terminated administrator command", 'idle session ends');

$node->query('CREATE DATABASE doomed');
$session = $node->sleeper(database => 'doomed');
$admin->query_safe('DROP DATABASE doomed (FORCE)');
only($session, "$terminated administrator command", 'DROP DATABASE (FORCE)');

# Timeouts
$admin->query_safe('SELECT pg_advisory_lock(1)');
foreach my $case (
	[ 'statement', 'SELECT pg_sleep(100000)', "$canceled statement timeout" ],
	[ 'lock', 'SELECT pg_advisory_lock(1)', "$canceled lock timeout" ],
	[   'transaction',
		'BEGIN; SELECT pg_sleep(100000)',
		"$terminated transaction timeout"
	])
{
	my ($name, $sql, $expected) = @$case;
	only($node->session->send_query("SET ${name}_timeout = 20; $sql"),
		$expected, "${name}_timeout");
}

$session = $node->session(idle_in_transaction_session_timeout => 20);
$session->query_safe('BEGIN');
only(
	$session,
	"$terminated idle-in-transaction timeout",
	'idle_in_transaction_session_timeout');
only(
	$node->session(idle_session_timeout => 20),
	"$terminated idle-session timeout",
	'idle_session_timeout');

my $patient = $node->session(deadlock_timeout => '1h');
$session = $node->session(deadlock_timeout => 20);
$patient->query_safe('SELECT pg_advisory_lock(2)');
$session->query_safe('SELECT pg_advisory_lock(3)');
$node->block($patient, 'SELECT pg_advisory_lock(3)', 'advisory');
only(
	$session->send_query('SELECT pg_advisory_lock(2)'),
	'ERROR: deadlock detected',
	'deadlock_timeout');
$session->quit;
only($patient, '', 'the other party gets its lock');

$session = $node->sleeper(client_connection_check_interval => 20);
$session->hang_up;
wait_until('the backend is gone', sub { !is_running($session->pid) });
ok( $node->log_contains(
		qr/\[@{[ $session->pid ]}\].*FATAL:  connection to client lost/),
	'client_connection_check_interval');

# Many timers at once, each with its own deadline
my @timed = map { $node->session } 1 .. 20;
$timed[$_]->send_query(
	"SET statement_timeout = @{[ 10 + 10 * $_ ]};
	 DO 'BEGIN PERFORM pg_sleep(100000); END'") foreach 0 .. $#timed;
is(scalar(grep { $_->answer eq "$canceled statement timeout" } @timed),
	20, 'concurrent timeouts all fire');
$_->quit foreach @timed;

# LISTEN and NOTIFY.  The listeners are idle, and must be woken.
my @listeners = map { $node->session } 0 .. 2;
$listeners[$_]->query_safe('LISTEN channel' . $_ % 2) foreach 0 .. 2;
$admin->query_safe("NOTIFY channel0, 'hello'");
wait_until('both are notified',
	sub { $listeners[0]->has_input && $listeners[2]->has_input });
$_->query_safe('') foreach @listeners, @idle;
is_deeply(
	[ map { $_->notifications } @listeners, @idle ],
	[ map { $_ ? $admin->pid . ' channel0 hello' : '' } 1, 0, 1, 0, 0 ],
	'NOTIFY reaches the listeners of its channel');

my $offset = $node->log_size;
my $checkpointer = $node->pid_of('checkpointer');
$admin->query_safe("SELECT pg_log_backend_memory_contexts($checkpointer)");
$node->wait_for_log(qr/Grand total/, $offset);
is_deeply(
	[   slurp_file($node->logfile, $offset) =~
		  /\[(\d+)\] LOG:  logging memory contexts/g
	],
	[$checkpointer],
	'a procsignal reaches one auxiliary backend');

# SIGHUP to one backend, and then to the postmaster
$node->append_conf('postgresql.conf',
	"work_mem = 1234\nauthentication_timeout = 1");
$session = $node->session;
signal_thread('HUP', $session->pid);
is($session->query('SHOW work_mem'), '1234kB', 'SIGHUP reloads one backend');
is($_->query('SHOW work_mem'), '4MB', 'and no other') foreach $admin, $node;
$admin->query_safe('SELECT pg_reload_conf()');
wait_until('all have reloaded',
	sub { $_->query('SHOW work_mem') eq '1234kB' })
  foreach $admin, @idle, $node;

only(ThreadTest::Session->new($node), 'closed', 'authentication_timeout');
$node->adjust_conf('postgresql.conf', 'authentication_timeout', undef);
$node->reload_and_wait;

# kill(2) cannot address a thread, so what it sends must have no effect.
if (threaded())
{
	foreach my $pid ($sleeping[0]->pid, $checkpointer, $node->server_pid)
	{
		foreach my $signal (qw(HUP INT TERM USR1 USR2))
		{
			$offset = $node->log_size;
			kill $signal, $pid or die "kill: $!";
			$node->wait_for_log(
				qr/ignored signal \d+ sent by PID $$\n.*\n.*HINT: .*pg_terminate_backend/,
				$offset);
		}
	}
	only($admin->send_query('CHECKPOINT'), '', 'kill(2) is logged and ignored');
	is($node->pid_of('checkpointer'), $checkpointer, 'by the checkpointer too');
}

sub cluster_state
{
	my ($out) = run_command([ 'pg_controldata', $node->data_dir ]);
	return $out =~ /^Database cluster state: +(.*)$/m ? $1 : $out;
}

# The shutdown modes
my @processes =
  ($node->supervisor_pid, children_of($node->supervisor_pid));
$offset = $node->log_size;
system_or_bail('pg_ctl', '--no-wait', '-D', $node->data_dir, '-m', 'smart',
	'stop');
$node->wait_for_log(qr/received smart shutdown request/, $offset);
is( $node->connection_error,
	'FATAL: the database system is shutting down',
	'smart shutdown refuses new sessions');
only($admin->send_query('INSERT INTO t VALUES (1)'),
	'', 'smart shutdown lets old ones work');
$_->cancel->answer foreach @sleeping;
$_->quit foreach $admin, $session, $patient, @idle, @sleeping, @listeners;
wait_until(
	'the server has stopped',
	sub {
		!grep { is_running($_) } @processes;
	});
$node->_update_pid(0);
is(cluster_state(), 'shut down', 'smart shutdown ends with the last session');

$node->start;
my @sessions = ($node->session, $node->session, $node->sleeper);
$sessions[0]->query_safe('BEGIN; INSERT INTO t VALUES (2)');
my $silent = ThreadTest::Session->new($node);
$node->query('');
$node->stop('fast');
is($_->answer, "$terminated administrator command", 'fast shutdown')
  foreach @sessions;
is($silent->answer, 'closed', 'fast shutdown, before authentication');
is(cluster_state(), 'shut down', 'fast shutdown is clean');

$node->start;
@sessions = ($node->session, $node->sleeper);
$sessions[0]->query_safe('INSERT INTO t VALUES (3)');
$node->stop('immediate');
is( $_->answer . ', ' . $_->notices,
	'closed, WARNING: terminating connection due to immediate shutdown command',
	'immediate shutdown') foreach @sessions;
is(cluster_state(), 'in production', 'immediate shutdown leaves recovery');

$node->start;
is($node->query('SELECT n FROM t ORDER BY n'), "1\n3", 'commits are kept');
$node->stop;

done_testing();
