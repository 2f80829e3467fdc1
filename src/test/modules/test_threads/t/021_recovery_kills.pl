
# Copyright (c) 2026, PostgreSQL Global Development Group

# SIGKILL does not say which thread it was meant for.  The supervisor starts
# recovery again, unless that has proved to be futile.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

# The number of attempts after which the supervisor gives up
my $limit = 5;

my $primary = ThreadTest::Cluster->create(
	'primary',
	allows_streaming => 1,
	conf => q{
restart_after_crash = on
autovacuum = off
shared_preload_libraries = test_threads_restart
wal_retrieve_retry_interval = 50ms
});
$primary->start;
$primary->query(
	q{CREATE FUNCTION log_poison(text) RETURNS void
	    AS 'test_threads_restart' LANGUAGE C});
$primary->backup('backup');

# Write a WAL record that the node will fail to replay $count times.
sub poison
{
	my ($node, $name, $count) = @_;

	append_to_file($node->data_dir . "/$name.poison", 'x' x $count);
	$primary->query("SELECT log_poison('$name.poison')");
	return;
}

sub kill_server { return kill 'KILL', $_[0]->server_pid; }

# Run $action, and wait until the log matches $done, or the node has stopped.
# Returns which it was, and after how many crashes.
sub outcome
{
	my ($node, $action, $done) = @_;
	my $offset = $node->log_size;
	my $supervisor = $node->supervisor_pid;

	$action->($node);
	wait_until(
		'the server is back or gone',
		sub {
			!is_running($supervisor)
			  || ($done && $node->log_contains($done, $offset));
		});

	my $log = slurp_file($node->logfile, $offset);
	my $crashes = () = $log =~ /was terminated by signal/g;

	return "up after $crashes" if is_running($supervisor);
	$node->_update_pid(0);
	return "down after $crashes"
	  if $log =~ /cut short $limit times.*due to startup process failure/s;
	return "down without explanation after $crashes";
}

my $ready = qr/is ready to accept/;

poison($primary, $_, $limit - 1) foreach 'first', 'second', 'postmaster';
is( outcome($primary, \&kill_server, $ready),
	'up after ' . (1 + 3 * ($limit - 1)),
	'crash recovery is repeated while it gets further');

foreach my $name ('always', 'postmaster always')
{
	poison($primary, $name, 1000);
	is( outcome($primary, \&kill_server, $ready),
		'down after ' . (1 + $limit),
		"$name: but not forever");
	unlink $primary->data_dir . "/$name.poison" or die "unlink: $!";
	$primary->start;
}

my $standby = ThreadTest::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;
$primary->wait_for_replay_catchup($standby);

# A standby that has nothing to replay gets no further, but is not to blame.
sub wait_until_idle
{
	return wait_until(
		'the standby is idle',
		sub {
			$standby->query(
				q{SELECT wait_event FROM pg_stat_activity
				   WHERE backend_type = 'startup'}) eq 'RecoveryWalStream';
		});
}

my @outcomes;
foreach (0 .. $limit)
{
	wait_until_idle();
	push @outcomes, outcome($standby, \&kill_server, $ready);
}
is_deeply(
	\@outcomes,
	[ ('up after 1') x ($limit + 1) ],
	'an idle standby comes back each time');

# Nor is recovery to blame if a query might have used up the memory.  A dry run
# and a restart keep the point of consistency from moving past the slow record.
poison($standby, 'slow', 0);
$primary->wait_for_replay_catchup($standby);
$standby->restart;

my $slow = qr/(?=.*replay is slow)(?=.*is ready to accept)/s;
outcome($standby, sub { poison($standby, 'slow', $limit) }, qr/replay is slow/);
@outcomes = ();
foreach my $attempt (1 .. $limit)
{
	my $session = $standby->session;

	$session->query_safe('BEGIN');
	push @outcomes,
	  outcome($standby, \&kill_server, $attempt < $limit ? $slow : $ready);
}
is_deeply(
	\@outcomes,
	[ ('up after 1') x $limit ],
	'so does one that is killed during transactions');

is( outcome($standby, sub { poison($standby, 'standby', 1000) }),
	"down after $limit",
	'a consistent standby does not try forever either');

$primary->stop;

done_testing();
