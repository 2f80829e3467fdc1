# Copyright (c) 2025, PostgreSQL Global Development Group

# Test deadlock detection and lock_timeout in row queues.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use RowQueueTest;
use Test::More;
use Time::HiRes qw(time usleep);

my $node = start_node();
my $select = 'SELECT FROM t WHERE k = 1 AND gate()';
my $eager = 'SET deadlock_timeout = 10';

# Wait until a session has checked for deadlock and found none.
sub has_checked
{
	my ($session, $lock, $offset) = @_;
	$node->wait_for_log(
		qr/process $session->{pid} still waiting for \w+ on $lock/, $offset);
	return;
}

scenario 'a member closes the cycle' => sub {
	my ($o, $a, $b) = @_;
	$b->run("$eager;" . append('b', 2));
	hold($b, append('b'));
	line_up($o, append('o'), $a, append('a'));
	$o->start(append('o', 2));
	$o->waits('transactionid', $b);
	$b->release;
	is($b->result, '40P01', 'the member fails');
	like(
		$b->{messages},
		qr/ExclusiveLock on row queue \d+ of relation.*while queued for tuple/s,
		'the report names the queue');
	$_->commits for $o, $a;
};

scenario "the owner closes the cycle after the member's check" => sub {
	my ($o, $a, $b) = @_;
	my $offset = -s $node->logfile;
	$_->run($eager) for $o, $a, $b;
	$b->run(append('b', 2));
	line_up($o, append('o'), $a, append('a'), $b, append('b'));
	has_checked($a, 'transaction', $offset);
	has_checked($b, 'row queue', $offset);
	$o->start(append('o', 2));
	is($o->result, '40P01', 'the owner fails');
	$_->commits for $a, $b;
};

# The head waits for the share lockers o and c in turn, and c for the member.
for my $member_has_checked (1, 0)
{
	my $when = $member_has_checked ? 'after' : 'before';
	scenario "the head closes the cycle $when the member's check" => sub {
		my ($o, $a, $b, $c) = @_;
		my $offset = -s $node->logfile;
		$a->run($eager);
		$b->run($eager) if $member_has_checked;
		$b->run(append('b', 2));
		hold($a, append('a'), $b, append('b'));
		outdate();
		$_->run("$select FOR SHARE") for $o, $c;
		$_->arrive for $a, $b;
		$c->start(append('c', 2));
		$c->waits('transactionid', $b);
		has_checked($a, 'transaction', $offset);
		has_checked($b, 'row queue', $offset) if $member_has_checked;

		$offset = -s $node->logfile;
		$o->run('COMMIT');
		if ($member_has_checked)
		{
			is($b->result, '40P01', 'the member checks again and fails');
		}
		else
		{
			has_checked($a, 'transaction', $offset);
			$b->cancel;
			is($b->result, '57014', 'the member keeps to its own timeout');
		}
		$_->commits for $c, $a;
	};
}

scenario 'the new head is part of the deadlock' => sub {
	my ($o, $a, $b, $c) = @_;
	my $offset = -s $node->logfile;
	$b->run("$eager;" . append('b', 2));
	line_up($o, append('o'), map { $_, append($_->{name}) } $a, $b, $c);
	has_checked($b, 'row queue', $offset);
	$o->start(append('o', 2));
	$o->waits('transactionid', $b);
	$a->cancel;
	is($a->result, '57014', 'a is canceled');
	is($b->result, '40P01', 'b takes over and fails');
	$_->commits for $o, $c;
};

# The DELETE holds the tuple lock, and waits for the member.
scenario 'a key-share locker queues while a DELETE waits for it' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	$_->run($eager) for @_;
	$b->run("DECLARE cur CURSOR FOR $select FOR NO KEY UPDATE");
	hold($a, append('a'), $d, append('d'));
	outdate();
	$b->run("$select FOR KEY SHARE");
	$o->run("$select FOR NO KEY UPDATE");
	$_->arrive for $d, $a;
	$b->start('FETCH cur');
	$b->waits('rowqueue', $d, $a);
	$c->start('DELETE FROM t WHERE k = 1');
	$c->waits('tuple', $d);
	$d->cancel;
	is($d->result, '57014', 'the first head is canceled');
	$c->waits('transactionid', $b);
	$a->waits('transactionid', $o);
	$o->run('COMMIT');
	$_->commits for $a, $b, $c;
};

scenario 'a share locker upgrades' => sub {
	my ($o, $a, $b, $c) = @_;
	$_->run($eager) for @_;

	# A cursor has an old snapshot too, and lets c take a lock meanwhile.
	$c->run("DECLARE cur CURSOR FOR $select FOR NO KEY UPDATE");
	hold($a, append('a'), $b, append('b'));
	outdate();
	$_->run("$select FOR SHARE") for $o, $c;
	$_->arrive for $a, $b;
	$c->start('FETCH cur');
	$c->waits('transactionid', $o);
	is($c->queue, '', 'c stays out of the queue');
	$o->run('COMMIT');
	$_->commits for $c, $a, $b;
};

scenario 'lock_timeout in a queue that is stuck' => sub {
	my ($o, $a, $b, $c) = @_;
	$_->run(
		"SET lock_timeout = 20; DECLARE cur CURSOR FOR $select FOR UPDATE")
	  for $b, $c;
	line_up($o, append('o'), $a, "$select FOR UPDATE");
	$b->start('FETCH cur');
	is($b->result, '55P03', 'a member times out');
	like($b->{messages}, qr/lock timeout.*while queued/s, 'in the queue');
	$a->cancel;
	is($a->result, '57014', 'a is canceled');
	$c->start('FETCH cur');
	is($c->result, '55P03', 'the head times out');
	like($c->{messages}, qr/lock timeout.*while rechecking/s, 'at the row');
};

scenario 'lock_timeout in a queue that moves' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	my $timeout = 1;
	$d->run(
		"SET lock_timeout = '${timeout}s';
		DECLARE cur CURSOR FOR $select FOR NO KEY UPDATE");
	line_up($o, append('o'), map { $_, append($_->{name}) } $a, $b, $c);

	# Each of four owners keeps the row for 0.3 of the timeout.
	my @times = (time);
	$d->start('FETCH cur');
	for my $pair ([ $o, $a ], [ $a, $b ], [ $b, $c ], [ $c, $d ])
	{
		usleep(300_000 * $timeout);
		$pair->[0]->run('COMMIT');
		$pair->[1]{rows} = $pair->[1]->result;
		push @times, time;
	}

  SKIP:
	{
		skip 'the machine is too slow', 1
		  if grep { $times[$_] - $times[ $_ - 1 ] > $timeout / 2 } 1 .. 4;
		is($d->{rows}, 1, 'the timeout starts afresh with each owner');
	}
};

done_testing();
