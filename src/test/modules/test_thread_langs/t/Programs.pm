
# Copyright (c) 2026, PostgreSQL Global Development Group

# Tests of the programs that an untrusted language starts.

package Programs;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

our @EXPORT = qw(test_programs);

my $dir;

# Write the program that the tests run.
sub _make_probe
{
	$dir = PostgreSQL::Test::Utils::tempdir;
	append_to_file(
		"$dir/probe", qq{#!/bin/sh
echo "\$\$ \$MINE \${PGPORT-unset}" >$dir/seen
exec sleep 1000
});
	chmod 0700, "$dir/probe" or die $!;
	return;
}

# Send a query that starts the probe.  Return its pid, and what it has seen.
sub _start
{
	my ($session, $sql) = @_;

	unlink "$dir/seen";
	$session->send_query($sql);
	wait_until('the program runs', sub { -s "$dir/seen" });

	my ($pid, $seen) = slurp_file("$dir/seen") =~ /^(\d+) (.*)/;
	wait_until('it sleeps', sub { proc_status($pid, 'Name') eq 'sleep' });
	return ($pid, $seen);
}

# The parameters are:
#
#	connect    a function that opens a session
#	call       a function from code to the query that runs it
#	prepare    code that sets MINE to "mine", unsets PGPORT, and puts the
#	           directory DIR in front of PATH
#	run        pieces of code that run the program "probe" and wait for it
#	detach     code that starts it and does not wait
sub test_programs
{
	my ($node, %params) = @_;
	my $call = $params{call};
	my $open = sub {
		my $session = $params{connect}->();

		$session->query_safe($call->($params{prepare} =~ s/DIR/$dir/r));
		return $session;
	};

	_make_probe() unless $dir;
	my $bystander = $open->();
	my ($spared) = _start($bystander, $call->($params{run}[0]));

	foreach my $code (@{ $params{run} })
	{
		my $session = $open->();

		foreach my $function (qw(pg_cancel_backend pg_terminate_backend))
		{
			my ($pid, $seen) = _start($session, $call->($code));

			is($seen, 'mine unset', "$code: has the function's variables");
			$node->query("SELECT $function(" . $session->pid . ')');
			$session->answer;
			ok(wait_until('the program is gone', sub { !is_running($pid) }),
				"$code: ends with $function");
		}
	}
	ok(is_running($spared), "another session's program goes on");
	$bystander->cancel->answer;

	my (undef, $seen) = _start($bystander,
		"CREATE TEMP TABLE t (); COPY t FROM PROGRAM 'exec probe'");
	is($seen, 'mine unset', 'COPY runs programs with those variables too');
	$bystander->cancel->answer;

	my $other = $node->session;
	(undef, $seen) = _start($other,
		"CREATE TEMP TABLE t (); COPY t FROM PROGRAM 'exec $dir/probe'");
	is($seen, ' ' . $node->port, 'but not in another session');
	$other->cancel->answer;

	my ($pid) = _start($bystander, $call->($params{detach}));
	$bystander->answer;
	$bystander->quit;
	wait_until('the thread is gone', sub { !is_running($bystander->pid) });
	ok(is_running($pid), 'a program can outlive its session');
	kill 'TERM', $pid;
	ok( wait_until(
			'the server has no children',
			sub { !children_of($node->server_pid) }),
		'and does not stay a zombie');
	return;
}

1;
