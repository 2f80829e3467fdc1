# Copyright (c) 2025, PostgreSQL Global Development Group

# Test row queues with INSERT ... ON CONFLICT.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use RowQueueTest;
use Test::More;

my $node = start_node();
my $rows = 'SELECT k, v FROM t WHERE k <> 2 ORDER BY k';

sub upsert
{
	my ($text, $k, $arbiter) = @_;
	$k       //= 1;
	$arbiter //= '(k)';
	return "INSERT INTO t VALUES ($k, '$text')
		ON CONFLICT $arbiter DO UPDATE SET v = t.v || excluded.v";
}

# Have the sessions line up behind an owner, with upserts of key $k.
sub queue_up
{
	my ($k, $owner, $head, @members) = @_;
	my @ahead = ($head);

	$head->start(upsert($head->{name}, $k));
	$head->waits('transactionid', $owner);
	for my $member (@members)
	{
		$member->start(upsert($member->{name}, $k));
		$member->waits('rowqueue', @ahead);
		push @ahead, $member;
	}
	return;
}

scenario 'order of arrival holds across versions' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	$o->run(upsert('o'));
	queue_up(1, $o, $a, $b, $c);
	$o->run('COMMIT');
	is($a->result, 1, 'the head is first');
	$b->waits('transactionid', $a);
	$d->start(upsert('d'));
	$d->waits('rowqueue', $b, $c);
	$a->run('COMMIT');
	$_->commits for $b, $c, $d;
	is(sql($rows), '1|oabcd', 'all updates are applied in order');
};

# The key, what the owner does, how it ends, and the rows afterwards
for my $case (
	[ 1, append('o'), 'ROLLBACK', '1|ab' ],
	[ 1, 'SELECT FROM t FOR UPDATE', 'COMMIT', '1|ab' ],
	[ 3, upsert('o', 3), 'COMMIT', "1|\n3|oab" ],
	[ 1, 'DELETE FROM t;' . upsert('o'), 'COMMIT', '1|oab' ])
{
	my ($k, $first, $last, $expected) = @$case;
	scenario "$first; $last" =~ s/\s+/ /gr => sub {
		my ($o, $a, $b) = @_;
		$o->run($first);
		queue_up($k, $o, $a, $b);
		$o->run($last);
		$_->commits for $a, $b;
		is(sql($rows), $expected, 'the rows are right');
	};
}

# When the key is gone, either upsert may be the one that inserts.
for my $case (
	[ 3, upsert('o', 3), 'ROLLBACK' ],
	[ 1, 'DELETE FROM t', 'COMMIT' ],
	[ 1, 'UPDATE t SET k = 3 WHERE k = 1', 'COMMIT' ])
{
	my ($k, $first, $last) = @$case;
	scenario "$first; $last" =~ s/\s+/ /gr => sub {
		my ($o, $a, $b) = @_;
		$_->run('COMMIT') for $a, $b;
		$o->run($first);
		queue_up($k, $o, $a, $b);
		$o->run($last);
		is($_->result, 1, "$_->{name} succeeds") for $a, $b;
		like(sql("SELECT v FROM t WHERE k = $k"),
			qr/^(?:ab|ba)$/, 'one inserts and the other updates');
	};
}

scenario 'the old key, the new key and the row have separate queues' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	hold($d, append('d'));
	outdate();
	$o->run(append('o'));
	queue_up(1, $o, $a, $b);
	$o->run('UPDATE t SET k = 3 WHERE k = 1');
	queue_up(3, $o, $c);
	$d->arrive;
	$d->waits('transactionid', $o);
	$d->cancel;
	is($d->result, '57014', 'd is canceled');
	$b->cancel;
	is($b->result, '57014', 'b is canceled');
	$o->run('COMMIT');
	is($_->result, 1, "$_->{name} succeeds") for $a, $c;
	$_->run('COMMIT') for $a, $c;
	is(sql($rows), "1|a\n3|oc", 'the rows are right');
};

scenario 'the owner upserts again' => sub {
	my ($o, $a, $b) = @_;
	$o->run('SELECT FROM t FOR UPDATE');
	queue_up(1, $o, $a, $b);
	$o->run(upsert('o')) for 1 .. 2;
	$o->start(upsert('x') =~ s/VALUES/VALUES (1, 'y'),/r);
	is($o->result, '21000', 'but not twice in one command');
	$_->commits for $a, $b;
};

scenario 'a deadlock through a member' => sub {
	my ($o, $a, $b) = @_;
	$o->run('SET deadlock_timeout = 10;' . upsert('o'));
	$b->run(upsert('b', 2));
	queue_up(1, $o, $a, $b);
	$o->start(upsert('o', 2));
	is($o->result, '40P01', 'the owner fails');
	$_->commits for $a, $b;
};

scenario 'a partial index' => sub {
	my ($o, $a, $b) = @_;
	my $arbiter = '(k) WHERE k > 0';
	sql('ALTER TABLE t DROP CONSTRAINT t_pkey;
		 CREATE UNIQUE INDEX ON t (k) WHERE k > 0');
	$o->run(append('o'));
	$a->start(upsert('a', 1, $arbiter));
	$a->waits('transactionid', $o);
	$b->start(upsert('b', 1, $arbiter));
	$b->waits('rowqueue', $a);
	$o->run('COMMIT');
	$_->commits for $a, $b;
	is(sql($rows), '1|oab', 'the rows are right');
};

for my $case (
	[
		'DO NOTHING', 'SELECT',
		'INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING'
	],
	[ 'the setting off', 'SET xact_lock_chaining = off', upsert('a') ],
	[
		'REPEATABLE READ',
		'COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ',
		upsert('a')
	],
	[
		'an expression index',
		'CREATE UNIQUE INDEX ON t (abs(k)); COMMIT',
		upsert('a', 1, '(abs(k))')
	],
	[
		'a partial index and a key column',
		'CREATE UNIQUE INDEX ON t (v) WHERE k = 1; COMMIT',
		"INSERT INTO t VALUES (1, '') ON CONFLICT (v) WHERE k = 1
		 DO UPDATE SET k = 1"
	])
{
	my ($name, $setup, $sql) = @$case;
	scenario "no queue with $name" => sub {
		my ($o, $a) = @_;
		$a->run($setup);
		$o->run(append('o'));
		$a->start($sql);
		$a->waits('transactionid', $o);
		is($a->queue, '', 'a is in no queue');
		$o->run('ROLLBACK');
		is($a->result, $sql =~ /NOTHING/ ? 0 : 1, 'a succeeds');
	};
}

done_testing();
