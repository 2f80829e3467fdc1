
# Copyright (c) 2026, PostgreSQL Global Development Group

# Threads share the deadlock checker's workspace, but each reports its own find.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my $node = ThreadTest::Cluster->create('main', conf => 'deadlock_timeout = 1h');
$node->start;
$node->query('CREATE EXTENSION injection_points');

# Have each of some sessions but the last wait for the next one.  Returns them,
# and the query with which the last closes the ring.
sub almost_ring
{
	my @keys = @_;
	my @sessions = map { $node->session } @keys;

	$sessions[$_]->query_safe("SELECT pg_advisory_lock($keys[$_])")
	  foreach 0 .. $#keys;
	$node->block($sessions[ $_ - 1 ],
		"SELECT pg_advisory_lock($keys[$_])", 'advisory')
	  foreach 1 .. $#keys;
	$sessions[-1]->query_safe('SET deadlock_timeout = 1');
	return (\@sessions, "SELECT pg_advisory_lock($keys[0])");
}

# The sessions that the log's last report of a deadlock says are waiting
sub reported
{
	my $report = (split /deadlock detected/, slurp_file($node->logfile))[-1];
	return [ $report =~ /Process (\d+) waits for/g ];
}

my ($three, $close_three) = almost_ring(1, 2, 3);
my ($two, $close_two) = almost_ring(4, 5);

$three->[-1]->query_safe(
	q{SELECT injection_points_set_local();
	  SELECT injection_points_attach('deadlock-report', 'wait')});
$node->block($three->[-1], $close_three, 'deadlock-report');

is($two->[-1]->query($close_two),
	'ERROR: deadlock detected',
	'a deadlock is found before an earlier one is reported');
is_deeply(reported(), [ map { $_->pid } @$two[ 1, 0 ] ], 'with its sessions');

$node->query("SELECT injection_points_wakeup('deadlock-report')");
is($three->[-1]->answer, 'ERROR: deadlock detected', 'the earlier follows');
is_deeply(
	reported(),
	[ map { $_->pid } @$three[ 2, 0, 1 ] ],
	'with its own sessions');
$node->stop;

done_testing();
