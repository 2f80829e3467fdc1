# Copyright (c) 2025, PostgreSQL Global Development Group

# Transactions that take rows in order must not deadlock or lose an update.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf',
	"deadlock_timeout = 5ms\nmax_connections = 30\nlog_statement = none");
$node->start;

# Updates of v are never HOT.  Those of w often are.
$node->safe_psql(
	'postgres', q{
		CREATE TABLE t (k int PRIMARY KEY, v int, w int);
		CREATE INDEX ON t (v);
		INSERT INTO t SELECT generate_series(1, 4), 0, 0});

# Each of these adds 1 to v + w in row :k.
my @ways = (
	'UPDATE t SET v = v + 1 WHERE k = :k;',
	'UPDATE t SET w = w + 1 WHERE k = :k;',
	'SELECT v AS old FROM t WHERE k = :k FOR NO KEY UPDATE \gset
	 UPDATE t SET v = :old + 1 WHERE k = :k;',
	'SELECT FROM t WHERE k = :k FOR KEY SHARE;
	 UPDATE t SET w = w + 1 WHERE k = :k;',
	'SAVEPOINT s;
	 UPDATE t SET v = v + 100 WHERE k = :k;
	 ROLLBACK TO s;
	 UPDATE t SET v = v + 1 WHERE k = :k;',
	'MERGE INTO t USING (SELECT) s ON k = :k
	 WHEN MATCHED THEN UPDATE SET v = v + 1;',
	'INSERT INTO t VALUES (:k) ON CONFLICT (k) DO UPDATE SET v = t.v + 1;',
	'INSERT INTO t VALUES (:k) ON CONFLICT (k) DO UPDATE SET w = t.w + 1;',);

my $add =
	"\\set way random(0, $#ways)\n\\if :way < 0\n"
  . join('', map { "\\elif :way = $_\n$ways[$_]\n" } 0 .. $#ways)
  . "\\endif\n";

$node->pgbench(
	'--no-vacuum --client=20 --transactions=50 --random-seed=1',
	0,
	[ qr{processed: 1000/1000}, qr{failed transactions: 0 } ],
	[qr{^(?:pgbench: setting random seed to 1\s*)?$}],
	'no transaction fails',
	{
			'003_stress' => "BEGIN;\n\\set k random(1, 2)\n$add"
		  . "\\set k random(3, 4)\n${add}COMMIT;\n"
	});

is( $node->safe_psql(
		'postgres', 'SELECT count(*), sum(v + w) FROM t GROUP BY k > 2'),
	"2|1000\n2|1000",
	'the totals are exact');

done_testing();
