# Copyright (c) 2025, PostgreSQL Global Development Group

# Test who joins a row queue, and how it moves.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use RowQueueTest;
use Test::More;

my $node = start_node();
my $value = 'SELECT v FROM t WHERE k = 1';
my $select = 'SELECT FROM t WHERE k = 1 AND gate()';
my $delete = 'DELETE FROM t WHERE k = 1 AND gate()';

scenario 'order of arrival holds across versions' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	hold($d, append('d'));
	line_up($o, append('o'), map { $_, append($_->{name}) } $a, $b, $c);
	$a->waits('transactionid', $o);
	$b->waits('rowqueue', $a);
	$c->waits('rowqueue', $a, $b);
	$o->run('COMMIT');
	is($a->result, 1, 'the head is first');
	$b->waits('transactionid', $a);
	$d->arrive;
	$d->waits('rowqueue', $b, $c);
	$a->run('COMMIT');
	$_->commits for $b, $c, $d;
	is(sql($value), 'oabcd', 'all updates are applied in order');
};

scenario 'the setting' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	hold($c, append('c'));
	$d->run('SET xact_lock_chaining = off');
	line_up($o, append('o'), map { $_, append($_->{name}) } $a, $b, $d);
	$d->waits('transactionid', $o);
	is($d->queue, '', 'off means no queue');
	$d->cancel;
	is($d->result, '57014', 'd is canceled');

	# A reload takes effect between statements.
	sql('ALTER SYSTEM SET xact_lock_chaining = off');
	$node->reload;
	$node->poll_query_until('postgres', 'SHOW xact_lock_chaining', 'off')
	  or die 'timed out waiting for the reload';
	$c->arrive;
	$c->waits('rowqueue', $a, $b);
	$o->run('COMMIT');
	$_->commits for $a, $b, $c;
	is(sql($value), 'oabc', 'a queue outlasts the setting');
	sql('ALTER SYSTEM RESET xact_lock_chaining');
	$node->reload;
	$node->poll_query_until('postgres', 'SHOW xact_lock_chaining', 'on')
	  or die 'timed out waiting for the reload';
};

for my $sql (
	"$select FOR UPDATE",
	"$select FOR NO KEY UPDATE",
	"MERGE INTO t USING (VALUES (1)) s (k) ON t.k = s.k
	 WHEN MATCHED AND gate() THEN UPDATE SET v = v || 'm'")
{
	scenario $sql =~ s/\s+/ /gr => sub {
		my ($o, $a, $b) = @_;
		line_up($o, append('o'), $a, $sql, $b, $sql);
		$b->waits('rowqueue', $a);
		is( sql("SELECT backend_xid IS NULL, wait_event_type
				 FROM pg_stat_activity WHERE pid = $b->{pid}"),
			't|Lock',
			'a member needs no XID') if $sql =~ /^SELECT/;
		$o->run('COMMIT');
		$_->commits for $a, $b;
		is(sql($value), $sql =~ /^MERGE/ ? 'omm' : 'o', 'the value is right');
	};
}

scenario 'DELETE, and a queue for each mode' => sub {
	my ($o, $a, $b, $c) = @_;
	line_up($o, append('o'), $a, $delete, $b, $delete, $c, append('c'));
	$b->waits('rowqueue', $a);
	$c->waits('transactionid', $o);
	$c->cancel;
	is($c->result, '57014', 'c is canceled');
	$o->run('COMMIT');
	$a->commits;
	is($b->result, 0, 'b finds the row gone');
};

scenario 'BEFORE triggers' => sub {
	my ($o, $a, $b) = @_;
	sql(q{CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN new.v := new.v || length(old.v); RETURN new; END';
		CREATE TRIGGER mark BEFORE UPDATE ON t
			FOR EACH ROW EXECUTE FUNCTION mark()});
	line_up($o, append('o'), $a, append('a'), $b, append('b'));
	$b->waits('rowqueue', $a);
	$o->run('COMMIT');
	$_->commits for $a, $b;
	is(sql($value), '0o1a3b5', 'each trigger sees the latest version');
};

scenario 'the head fails its recheck' => sub {
	my ($o, $a, $b) = @_;
	line_up($o, append('o'), $a, append('a') . " AND v = ''", $b,
		append('b'));
	$o->run('COMMIT');
	is($a->result, 0, 'a updates nothing');
	$b->waits('transactionid', $a);
	$a->run('COMMIT');
	$b->commits;
	is(sql($value), 'ob', 'b goes on');
};

scenario 'one owner, two rows' => sub {
	my ($o, $a, $b) = @_;
	$_->run('SET deadlock_timeout = 1') for $a, $b;
	hold($a, append('a', 1), $b, append('b', 2));
	sql('UPDATE t SET v = v');
	$o->run('UPDATE t SET v = v');
	$_->arrive for $a, $b;
	$_->waits('transactionid', $o) for $a, $b;
	$o->run('COMMIT');
	is($_->result, 1, "$_->{name} gets its row") for $a, $b;

	# This would be a deadlock if b had been chained to a.
	$a->start(append('a', 2));
	$a->waits('transactionid', $b);
	$b->run('COMMIT');
	$a->commits;
};

scenario 'unique checks do not queue' => sub {
	my ($o, $a, $b) = @_;
	$o->run('INSERT INTO t VALUES (3), (4)');
	$a->start('INSERT INTO t VALUES (3)');
	$b->start('INSERT INTO t VALUES (4)');
	$_->waits('transactionid', $o) for $a, $b;
	$o->run('ROLLBACK');
	is($_->result, 1, "$_->{name} inserts its row") for $a, $b;
};

scenario 'others that do not queue' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	hold(
		$b, "$select FOR NO KEY UPDATE NOWAIT",
		$c, "$select FOR NO KEY UPDATE SKIP LOCKED",
		$d, "$select FOR SHARE");
	line_up($o, append('o'), $a, append('a'));
	$_->release for $b, $c;
	is($b->result, '55P03', 'NOWAIT fails');
	is($c->result, 0, 'SKIP LOCKED skips');
	$d->arrive;
	is($d->queue, '', 'FOR SHARE is in no queue');
	$d->cancel;
	is($d->result, '57014', 'd is canceled');

	$c->run('COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ');
	$c->start(append('c'));
	$c->waits('transactionid', $o);
	$o->run('COMMIT');
	is($c->result, '40001', 'REPEATABLE READ fails');
	$a->commits;
};

# What the owner does, how it ends, and what the two waiters then get
for my $case (
	[ append('o'), 'ROLLBACK', 1, 'ab' ],
	[ 'SAVEPOINT s;' . append('o'), 'ROLLBACK TO s', 1, 'ab' ],
	[ append('o') . ';' . append('p'), 'COMMIT', 1, 'opab' ],
	[ "$select FOR UPDATE", 'COMMIT', 1, 'ab' ],
	[ $delete, 'COMMIT', 0, '' ],
	[ 'UPDATE t SET k = 3 WHERE k = 1', 'COMMIT', 0, '' ])
{
	my ($first, $last, $rows, $expected) = @$case;
	scenario "$first; $last" => sub {
		my ($o, $a, $b) = @_;
		line_up($o, $first, $a, append('a'), $b, append('b'));
		$b->waits('rowqueue', $a);
		$o->run($last);
		for ($a, $b)
		{
			is($_->result, $rows, "$_->{name} updates $rows rows");
			$_->run('COMMIT');
		}
		is(sql($value), $expected, 'the value is right');
	};
}

scenario 'the owner prepares' => sub {
	my ($o, $a, $b) = @_;
	line_up($o, append('o'), $a, append('a'), $b, append('b'));
	$o->run("PREPARE TRANSACTION 'p'");
	my $prepared = { name => 'a prepared transaction', pid => 0 };
	$a->waits('transactionid', $prepared);
	sql("COMMIT PREPARED 'p'");
	is($a->result, 1, 'a gets the row');
	$a->run("PREPARE TRANSACTION 'p'");
	$b->waits('transactionid', $prepared);
	sql("COMMIT PREPARED 'p'");
	$b->commits;
	is(sql($value), 'oab', 'the value is right');
};

scenario 'the row moves to another partition' => sub {
	my ($o, $a, $b) = @_;
	sql(q{DROP TABLE t;
		CREATE TABLE t (k int, v text) PARTITION BY LIST (k);
		CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
		CREATE TABLE t2 PARTITION OF t DEFAULT;
		INSERT INTO t VALUES (1, '')});
	line_up($o, 'UPDATE t SET k = 2', $a, append('a'), $b, append('b'));
	$b->waits('rowqueue', $a);
	$o->run('COMMIT');
	is($_->result, '40001', "$_->{name} fails") for $a, $b;
};

scenario 'the head sleeps on after the row is freed' => sub {
	my ($o, $a, $b) = @_;
	hold($b, append('b'));
	line_up($o, 'SAVEPOINT s; SAVEPOINT t;' . append('o') . '; RELEASE t',
		$a, append('a'));
	$o->run('ROLLBACK TO s');
	$b->release;
	$b->commits;
	$a->waits('transactionid', $o);
	$o->run('COMMIT');
	$a->commits;
	is(sql($value), 'ba', 'a newcomer is not held up');
};

scenario 'the head will sleep on, but a newcomer need not' => sub {
	my ($o, $a, $b) = @_;
	hold($b, append('b'));
	line_up($o, "SAVEPOINT s; SAVEPOINT t; $select FOR UPDATE; RELEASE t",
		$a, append('a'));
	$o->run(append('o'));
	$b->arrive;
	$b->waits('transactionid', $o);
	$o->run('ROLLBACK TO s');
	$b->commits;
	$o->run('COMMIT');
	$a->commits;
	is(sql($value), 'ba', 'the rollback frees the row for the newcomer');
};

scenario 'the head is canceled' => sub {
	my ($o, $a, $b, $c) = @_;
	hold($c, append('c'));
	line_up($o, append('o'), $a, append('a'), $b, append('b'));
	my $number = $a->queue;
	$a->cancel;
	is($a->result, '57014', 'a is canceled');
	$b->waits('transactionid', $o);
	$b->cancel;
	is($b->result, '57014', 'b is canceled');

	$o->run('ROLLBACK; BEGIN');
	outdate() for 1 .. 2;
	$o->run(append('o'));
	$c->arrive;
	is($c->queue, $number, 'the empty queue was given back');
	$o->run('COMMIT');
	$c->commits;
};

scenario 'the head and a member are terminated' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	line_up($o, append('o'), map { $_, append($_->{name}) } $a, $b, $c, $d);
	$c->terminate;
	$a->terminate;
	$b->waits('transactionid', $o);
	$d->waits('rowqueue', $b);
	$o->run('COMMIT');
	$_->commits for $b, $d;
	is(sql($value), 'obd', 'the others go on');
};

scenario 'cancellation in an exception block' => sub {
	my ($o, $a, $b, $c) = @_;
	my $block = sub {
		return "DO \$\$ BEGIN @{[ append($_[0]) ]};
			EXCEPTION WHEN query_canceled THEN NULL; END \$\$";
	};
	line_up(
		$o, append('o'), $a, $block->('a'),
		$b, $block->('b'), $c, append('c'));
	for ($b, $a)
	{
		$_->cancel;
		is($_->result, 0, "$_->{name} catches the error");
		is($_->queue, '', 'and has left the queue');
	}
	$c->waits('transactionid', $o);

	hold($a, append('a'));
	$o->run('COMMIT');
	is($c->result, 1, 'c gets the row');
	$a->arrive;
	isnt($a->queue, '', 'a can queue again');
	$c->run('COMMIT');
	$a->commits;
	is(sql($value), 'oca', 'the value is right');
};

scenario 'the map loses the row' => sub {
	my ($o, $a, $b, $c, $d) = @_;
	hold($c, append('c'));
	line_up($o, append('o'), $a, append('a'), $b, append('b'));

	# The map now has the version that is rolled back, not the one before.
	$o->run(append('p') . '; SAVEPOINT s;' . append('q') . '; ROLLBACK TO s');
	$o->run('COMMIT');
	is($a->result, 1, 'a gets the row');
	$b->waits('transactionid', $a);
	$c->arrive;
	$c->waits('rowqueue', $b);
	$a->run('COMMIT');
	$_->commits for $b, $c;
	is(sql($value), 'opabc', 'the head has put it back');
};

scenario 'the table is rewritten' => sub {
	my ($o, $a, $b, $c) = @_;
	line_up($o, append('o'), $a, append('a'), $b, append('b'));
	$c->start('COMMIT; VACUUM FULL t');
	$c->waits('relation', $o, $a, $b);
	$o->run('COMMIT');
	$_->commits for $a, $b;
	is($c->result, 0, 'the rewrite comes after the queue');

	$_->run('BEGIN') for $o, $a, $b;
	line_up($o, append('o'), $b, append('b'), $a, append('a'));
	$a->waits('rowqueue', $b);
	$o->run('COMMIT');
	$_->commits for $b, $a;
	is(sql($value), 'oaboba', 'a new queue works');
};

scenario 'waiters for the tuple lock keep their place' => sub {
	my ($o, $a, $b) = @_;
	hold($b, append('b'));
	outdate();
	$o->run("$select FOR UPDATE");
	$a->start(append('a'));
	$a->waits('transactionid', $o);
	$b->arrive;
	$b->waits('tuple', $a);
	$o->run('COMMIT');
	$_->commits for $a, $b;
};

scenario 'the head keeps its place before later arrivals' => sub {
	my ($o, $a, $b) = @_;
	line_up($o, "$select FOR UPDATE", $a, append('a'));
	$b->start(append('b'));
	$b->waits('tuple', $a);
	$o->run('COMMIT');
	$_->commits for $a, $b;
};

SKIP:
{
	skip 'injection points are not supported by this build', 1
	  unless $ENV{enable_injection_points} eq 'yes'
	  && $node->check_extension('injection_points');

	scenario 'a head that has waited long is not overtaken' => sub {
		my ($o, $a, $b) = @_;
		my $point = 'row-queue-owner-gone';
		sql("CREATE EXTENSION injection_points;
			 SELECT injection_points_attach('$point', 'wait')");
		hold($b, append('b'));
		line_up($o, append('o'), $a, append('a'));
		$o->run('COMMIT');
		$node->wait_for_event('client backend', $point);

		# The row is free.
		$b->arrive;
		$b->waits('rowqueue', $a);
		sql("SELECT injection_points_detach('$point');
			 SELECT injection_points_wakeup('$point')");
		$_->commits for $a, $b;
		is(sql($value), 'oab', 'the order is kept');
	};
}

done_testing();
