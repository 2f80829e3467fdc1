
# Copyright (c) 2026, PostgreSQL Global Development Group

# Kill the server at random moments under write load.  No commit that was
# acknowledged may be lost.
#
# TEST_THREADS_KILLS is the number of kills, and TEST_THREADS_SEED chooses
# their times and victims.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use Time::HiRes qw(time);

require_threads();

my $kills = $ENV{TEST_THREADS_KILLS} // 6;
note 'seed ', srand($ENV{TEST_THREADS_SEED} // 1);

# What the kernel has been given survives a kill, so fsync can stay off.
my $node = ThreadTest::Cluster->create(
	'main', conf => q{
restart_after_crash = on
log_statement = none
shared_buffers = 4MB
autovacuum_naptime = 1
});
$node->start;
$node->query(
	q{CREATE EXTENSION amcheck;
	  CREATE TABLE ledger (id int PRIMARY KEY, body text);
	  CREATE INDEX ON ledger (md5(body))});
$node->command_ok([qw(pgbench --initialize --quiet)], 'pgbench is set up');

my $last_id = 0;
my %acknowledged;

# pgbench does not say which of its commits were acknowledged, so sessions of
# our own write beside it.  Now and then one asks for a checkpoint.
sub send_work
{
	my ($writer) = @_;
	my $id = $writer->{id} = ++$last_id;

	$writer->{session}->send_query(
		"INSERT INTO ledger VALUES ($id, repeat('$id', $id % 500))"
		  . ($id % 400 ? '' : '; CHECKPOINT'));
	return;
}

# Note the outcome of a writer's transaction.  Returns false if it has none.
sub collect
{
	my ($writer) = @_;

	return 0 if $writer->{session}->answer ne '';
	return $acknowledged{ $writer->{id} } = 1;
}

my @methods = (
	sub { signal_thread('KILL', $_[0]) },
	sub { kill 'SEGV', $_[0] },
	sub { signal_thread('QUIT', $_[0]) },
	sub { signal_thread('ABRT', $_[0]) },
	sub { kill 'KILL', $node->server_pid },
	sub {
		my ($supervisor, $server) =
		  ($node->supervisor_pid, $node->server_pid);

		$node->kill9;
		kill 'KILL', $server;
		wait_until('both are gone', sub { !kill 0, $supervisor, $server });
		$node->start;
	});

foreach my $round (0 .. $kills - 1)
{
	my $pgbench = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --time=100000),
			$node->connstr('postgres')
		],
		'>&' => \my $output);
	wait_until(
		'pgbench is running',
		sub {
			$node->query(
				"SELECT count(*) FROM pg_stat_activity WHERE query ~ '^(UPDATE|END)'"
			);
		});

	my @writers = map { { session => $node->session } } 1 .. 3;

	# Leave out threads that may be ending, like pgbench's first session.
	my @victims = split /\n/, $node->query(
		"SELECT pid FROM pg_stat_activity
		  WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'
		    AND query !~ 'partstrat'");
	my $deadline = time + rand 0.5;
	my $offset = $node->log_size;

	send_work($_) foreach @writers;
	while (time < $deadline)
	{
		foreach my $writer (@writers)
		{
			collect($writer) or die 'a writer failed before the kill';
			send_work($writer);
		}
	}
	$methods[ $round % @methods ]->($victims[ rand @victims ]);

	collect($_) foreach @writers;
	$pgbench->finish;
	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });

	my %present = map { $_ => 1 } split /\n/,
	  $node->query('SELECT id FROM ledger');
	is_deeply([ grep { !$present{$_} } keys %acknowledged ],
		[], "kill $round loses no commit");
}

note scalar(keys %acknowledged), ' commits were acknowledged';
cmp_ok(scalar keys %acknowledged, '>', $kills, 'there were commits to lose');
is(scalar(() = $node->log_content =~ /automatic recovery in progress/g),
	$kills, 'each kill led to recovery');
is( $node->query(
		q{SELECT count(*) FROM ledger WHERE body <> repeat(id::text, id % 500)}
	),
	0,
	'the rows are intact');
is( $node->query(
		q{SELECT sum(delta) = ALL (ARRAY[
		           (SELECT sum(abalance) FROM pgbench_accounts),
		           (SELECT sum(tbalance) FROM pgbench_tellers),
		           (SELECT sum(bbalance) FROM pgbench_branches)])
		    FROM pgbench_history}),
	't',
	'the balances of pgbench agree');
$node->command_checks_all(
	[qw(pg_amcheck --heapallindexed --parent-check --checkunique postgres)],
	0, [qr/^$/], [qr/^$/], 'amcheck finds nothing');
$node->stop;

done_testing();
