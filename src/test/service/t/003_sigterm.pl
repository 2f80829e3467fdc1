# Copyright (c) 2026, PostgreSQL Global Development Group

# SIGTERM to all of the server's processes, as from pkill or systemd's default
# KillMode, ends the sessions.  SIGTERM to the postmaster alone does not.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ServiceUtils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;

my ($session, $backend, $postmaster, $offset);

sub start_with_session
{
	$node->start;
	$session = $node->background_psql('postgres', on_error_stop => 0);
	$backend = $session->query_safe('SELECT pg_backend_pid()');
	$postmaster = postmaster_pid($node);
	$offset = -s $node->logfile;
	return;
}

sub stops_cleanly
{
	my ($name) = @_;

	wait_until('the server has stopped', sub { !is_running($postmaster) });
	$node->_update_pid(0);
	command_like([ 'pg_controldata', $node->data_dir ],
		qr/cluster state: +shut down$/m, $name);
	return;
}

foreach my $order ('first', 'last')
{
	start_with_session();
	my %children = child_titles($postmaster);

	kill 'TERM', $order eq 'first'
	  ? ($postmaster, keys %children)
	  : (keys %children, $postmaster);
	stops_cleanly("SIGTERM to all processes, the postmaster $order");
	$session->quit;
}

# Someone else's signal to a backend does not make a smart shutdown fast.
start_with_session();
my $threaded = $session->query_safe('SHOW multithreaded') eq 'on';
kill 'TERM', $postmaster;
$node->wait_for_log(qr/received smart shutdown request/, $offset);
if ($threaded)
{
	system_or_bail('sh', '-c', "kill -TERM $backend");
	$node->wait_for_log(qr/ignored signal/, $offset);

	# Nor does the same sender's, later on.
	sleep 2;
	$offset = -s $node->logfile;
	kill 'TERM', $backend;
	$node->wait_for_log(qr/ignored signal/, $offset);
}
is($session->query_safe('SELECT 1 FROM pg_sleep(0.2)'),
	1, 'a smart shutdown waits for the session');
$session->quit;
stops_cleanly('and ends with it');

done_testing();
