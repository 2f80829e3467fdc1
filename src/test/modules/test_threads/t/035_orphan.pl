
# Copyright (c) 2026, PostgreSQL Global Development Group

# Threads exit when the supervisor dies.  A postmaster that is just then
# reaping must not take that for a crash, and cut off the busy sessions.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my $node = ThreadTest::Cluster->create(
	'node',
	conf => q{
shared_preload_libraries = test_threads_orphan
autovacuum = off
});
$node->start;
my $supervisor = $node->supervisor_pid;
my $server = $node->server_pid;

my $busy = $node->session;
$busy->send_query($busy_loop)->read_message;

my $trigger = $node->session;
my $checkpointer = $node->pid_of('checkpointer');
$trigger->query_safe(
	q{CREATE FUNCTION arm() RETURNS void
		AS 'test_threads_orphan', 'kill_supervisor_at_next_reaping' LANGUAGE C}
);

# If the exit of an earlier session springs the trap, this one is ended for us.
$trigger->query('SELECT arm()');
$trigger->hang_up;

wait_until('the supervisor is gone', sub { !is_running($supervisor) });
$node->{_pid} = undef;
wait_until(
	'the checkpointer has been reaped',
	sub { !is_running($checkpointer) });
wait_until('the socket is closed', sub { !eval { $node->raw_connect } });

ok(is_running($busy->pid) && !$busy->has_input, 'a busy session goes on');
unlike(
	slurp_file($node->logfile),
	qr/exited with exit code|terminating any other/,
	'no crash is logged');

signal_thread('TERM', $busy->pid);
wait_until('the server process is gone', sub { !is_running($server) });

# A start is what removes the shared memory.
wait_until('init has reaped the supervisor', sub { !kill(0, $supervisor) });
$node->start;
$node->stop;

done_testing();
