# Copyright (c) 2025, PostgreSQL Global Development Group

# Sessions that contend for the rows of t (k int PRIMARY KEY, v text).
#
# A statement meets a row queue only if the row was updated after it took its
# snapshot.  To arrange that, and the order of arrival, statements call gate(),
# which stops them until the test lets them through.

package RowQueueTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time usleep);

our @EXPORT = qw(start_node scenario sql append hold outdate line_up);

my ($node, $control, %sessions);

# Start the server.  Deadlocks are found only by sessions that ask for it.
sub start_node
{
	$node = PostgreSQL::Test::Cluster->new('main');
	$node->init;
	$node->append_conf(
		'postgresql.conf', q{
autovacuum = off
deadlock_timeout = 1h
log_lock_waits = on
max_prepared_transactions = 1
});
	$node->start;
	$control = $node->background_psql('postgres');
	$control->set_query_timer_restart;
	sql(q{SET client_min_messages = warning;
		CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS $$
			SELECT pg_advisory_lock_shared(pg_backend_pid());
			SELECT pg_advisory_unlock_shared(pg_backend_pid()) $$});
	return $node;
}

# Run a statement in a transaction of its own, and return the output.
sub sql
{
	my ($sql) = @_;
	return $control->query_safe($sql);
}

# Run a subtest on a fresh table.  It is passed five sessions, named o and a to
# d, each in a transaction.
sub scenario
{
	my ($name, $code) = @_;

	sql(q{DROP TABLE IF EXISTS t;
		CREATE TABLE t (k int PRIMARY KEY, v text);
		INSERT INTO t VALUES (1, ''), (2, '')});
	my @sessions = map { $sessions{$_} //= session($_) } qw(o a b c d);
	$_->run('RESET ALL; BEGIN') for @sessions;

	subtest $name => sub {
		$code->(@sessions);
		$_->run('ROLLBACK') for values %sessions;
		is( sql("SELECT count(*) FROM pg_locks WHERE locktype = 'rowqueue'"),
			0, 'no queue remains');
	};
	return;
}

# Return a statement that appends to a row's value.
sub append
{
	my ($text, $k) = @_;
	$k //= 1;
	return "UPDATE t SET v = v || '$text' WHERE k = $k AND gate()";
}

# Given pairs of session and statement, start each and hold it at the gate.
sub hold
{
	my @pairs = @_;
	while (my ($session, $sql) = splice @pairs, 0, 2)
	{
		sql("SELECT pg_advisory_lock($session->{pid})");
		$session->start($sql);
		$session->_poll(sub { $_[0] eq 'advisory' });
	}
	return;
}

# Make the held statements' version of row 1 an old one.
sub outdate
{
	sql('UPDATE t SET v = v WHERE k = 1');
	return;
}

# The first pair takes row 1, and the others come to wait for it, in order.
sub line_up
{
	my ($owner, $sql, @pairs) = @_;
	hold(@pairs);
	outdate();
	$owner->run($sql);
	$_->arrive for grep { ref } @pairs;
	return;
}

sub session
{
	my ($name) = @_;
	my $psql = $node->background_psql('postgres', on_error_stop => 0);
	$psql->set_query_timer_restart;
	my $pid = $psql->query_safe('SELECT pg_backend_pid()');
	return bless { name => $name, psql => $psql, pid => $pid }, __PACKAGE__;
}

# The rest are methods of sessions.

sub start
{
	my ($self, $sql) = @_;
	$self->{psql}->query_until(qr/sent/, "\\echo sent\n$sql;\n");
	return;
}

# Wait for the statement to end.  Return its row count, or else its SQLSTATE.
sub result
{
	my ($self) = @_;
	my $output = $self->{psql}->query('\echo :SQLSTATE :ROW_COUNT');
	my ($state, $rows) = $output =~ /(\w{5}) (\d+)\s*\z/
	  or die "unexpected output: $output";
	$self->{messages} = $self->{psql}{stderr};
	$self->{psql}{stderr} = '';
	return $state eq '00000' ? $rows : $state;
}

# Run a statement that must succeed.
sub run
{
	my ($self, $sql) = @_;
	$self->start($sql);
	$self->result;
	die "$sql: $self->{messages}" if $self->{messages} =~ /ERROR/;
	return;
}

# Check that the statement affects one row, and commit.
sub commits
{
	my ($self) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($self->result, 1, "$self->{name} gets its row");
	$self->run('COMMIT');
	return;
}

# Let a held statement go on.
sub release
{
	my ($self) = @_;
	sql("SELECT pg_advisory_unlock($self->{pid})");
	return;
}

# The same, and wait until it is blocked again.
sub arrive
{
	my ($self) = @_;
	$self->release;
	$self->_poll(sub { $_[0] ne '' && $_[0] ne 'advisory' });
	return;
}

# Check that the session comes to wait for this type of lock and these sessions.
sub waits
{
	my ($self, $type, @blockers) = @_;
	my $pids = join ',', sort { $a <=> $b } map { $_->{pid} } @blockers;
	my $names = join ', ', map { $_->{name} } @blockers;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$self->_poll(sub { $_[0] eq $type && $_[1] eq $pids });
	pass("$self->{name} waits for $names ($type)");
	return;
}

# Return the number of the session's queue.
sub queue
{
	my ($self) = @_;
	return sql(
		"SELECT objid FROM pg_locks WHERE locktype = 'rowqueue'
		 AND relation = 't'::regclass AND pid = $self->{pid}");
}

sub cancel
{
	my ($self) = @_;
	sql("SELECT pg_cancel_backend($self->{pid})");
	return;
}

sub terminate
{
	my ($self) = @_;
	sql("SELECT pg_terminate_backend($self->{pid})");
	$self->{psql}{run}->finish;
	delete $sessions{ $self->{name} };
	return;
}

# Wait until the awaited lock's type and the blockers' PIDs satisfy a condition.
sub _poll
{
	my ($self, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (1)
	{
		my $state = sql(
			"SELECT (SELECT locktype FROM pg_locks
					 WHERE pid = $self->{pid} AND NOT granted),
					(SELECT string_agg(p::text, ',' ORDER BY p)
					 FROM unnest(pg_blocking_pids($self->{pid})) p)");
		return if $condition->(split /\|/, $state, 2);
		die "timed out with $self->{name} in state $state"
		  if time > $deadline;
		usleep(2000);
	}
}

END
{
	local $?;
	$_->{run}->kill_kill
	  for $control // (), map { $_->{psql} } values %sessions;
}

1;
