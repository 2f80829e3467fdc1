# Copyright (c) 2026, PostgreSQL Global Development Group

# Plan templates change nothing that a client can see, and are used when they
# should be.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Wire;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 1, extra => [ '--encoding=UTF8', '--no-locale' ]);
$node->append_conf(
	'postgresql.conf', q{
shared_preload_libraries = 'test_plans'
autovacuum = off
compute_query_id = on
max_connections = 30
max_prepared_transactions = 1
debug_verify_plan_templates = off
});
$node->start;

plan skip_all => 'this test needs raw connections' unless $node->raw_connect_works;

$node->safe_psql(
	'template1', q{
CREATE EXTENSION test_plans;
CREATE ROLE visitor;
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TABLE t (id int PRIMARY KEY, big bigint UNIQUE, code varchar(8) UNIQUE,
	u uuid UNIQUE, n int, small smallint, price numeric(6,2), at timestamptz,
	m mood, live boolean, gone date, span interval,
	twice int GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO t SELECT i, i + 5000000000, 'c' || i, md5(i::text)::uuid, i % 3, 0, 1,
	'2020-01-01', 'ok', true FROM generate_series(-5, 1000) i;
CREATE INDEX ON t (lower(code));
CREATE INDEX ON t (small) WHERE price > 100;
CREATE TABLE pair (tenant int, id int, v text, PRIMARY KEY (tenant, id));
INSERT INTO pair SELECT i % 7 / 2, i, 'v' || i FROM generate_series(1, 2000) i;
CREATE SCHEMA other;
CREATE TABLE other.t (id int PRIMARY KEY, n text);
INSERT INTO other.t SELECT i, 'other' FROM generate_series(1, 9) i;
GRANT SELECT ON t, other.t TO visitor;
GRANT USAGE ON SCHEMA other TO visitor;
ANALYZE t, pair;
});

# Each mode has a database of its own, and all go through the same steps.
my %modes = (
	off => { plan_templates => 'off' },
	on => {},
	verify => { debug_verify_plan_templates => 'on' });
$node->safe_psql('postgres', qq{CREATE DATABASE "$_"}) for keys %modes;

sub session
{
	my ($mode, $server) = @_;
	my $session = Wire->new($server // $node, database => $mode, %{ $modes{$mode} });

	$session->{mode} = $mode;
	return $session;
}

sub hits { return $_[0]->row('SELECT public.template_hits()'); }

# Checks that the steps get the same replies in each mode, and that those match
# the pattern, or else have no error.  The hits are counted in verifying mode,
# where every statement but the first of its kind can be one.
sub check
{
	my ($name, $hits, @steps) = @_;
	my $pattern = ref $steps[0] eq 'Regexp' ? shift @steps : qr/\A(?!.*^E )/ms;
	my %transcripts;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $mode (qw(off on verify))
	{
		my $session = session($mode);

		$session->step($_) for @steps;
		$transcripts{$mode} = $session->{transcript};
		is(hits($session), $hits, "$name: hits") if $mode eq 'verify';
	}
	like($transcripts{off}, $pattern, "$name: outcome");
	is($transcripts{$_}, $transcripts{off}, "$name: replies, $_") for qw(on verify);
	return;
}

# The statement with each of the values in place of "?"
sub simple
{
	my ($sql, @values) = @_;

	return map { $sql =~ s/\?/$_/gr } @values ? @values : (11 .. 14);
}

sub unnamed
{
	my ($sql, @values) = @_;

	return map { [ $sql, ref $_ ? @$_ : $_ ] } @values ? @values : (11 .. 14);
}

# A step that another session takes
sub elsewhere
{
	my ($sql) = @_;

	return sub { $_[0]->{transcript} .= session($_[0]->{mode})->query($sql) };
}

my $lookup = 'SELECT n FROM t WHERE id = ?';
my $bound = 'SELECT n FROM t WHERE id = $1';

note 'Forms of statement';

check($_, 3, simple($_))
  for $lookup,
  'select * from public.t where ? = id;',
  'SELECT id FROM ONLY t WHERE (id = ?)',
  'SELECT "t"."id", "t"."m"::text FROM "t" WHERE "t"."id" = ? ORDER BY "t"."id" LIMIT 1 OFFSET 0',
  'SELECT 1 AS one FROM t x WHERE x.id = ? AND gone IS NULL AND live = true FOR UPDATE',
  'SELECT n FROM t WHERE id = ? AND n = 2',
  'SELECT n FROM t WHERE big = 50000000?',
  q{SELECT n FROM t WHERE code = 'c?'},
  q{SELECT n FROM t WHERE u = '6512bd43-d9ca-a6e0-2c99-0b0a82652d?'::uuid},
  q{/* ? */ SELECT n -- ?
	FROM t WHERE id = '?' /*traceparent='?'*/;},
  'UPDATE t SET n = n + -?, big = big-?000, price = price + 1.? WHERE id = ? RETURNING *',
  q{UPDATE t SET at = now(), m = 'sad', code = 'it''s ?', gone = NULL, live = NOT live WHERE id = ?},
  q{UPDATE t SET at = '2021-01-?', small = COALESCE(small, 0) + 1, price = ? WHERE id = ?},
  'DELETE FROM t WHERE id = 9? RETURNING old.code, twice';

check($_, 0, simple($_))
  for 'SELECT n FROM t WHERE n = ?',
  'SELECT v FROM pair WHERE id = ?',
  'SELECT n FROM t WHERE id = ? + 1',
  'SELECT n FROM t WHERE id = ?.0',
  'SELECT n FROM t WHERE id = - ?',
  'SELECT n FROM t WHERE id = ? AND id = 12',
  'SELECT n FROM t WHERE id = ? AND n > 1',
  'SELECT n FROM t WHERE id = ? AND price = 1',
  'SELECT n FROM t WHERE id = ? ORDER BY big',
  'SELECT n FROM t WHERE id = 11 LIMIT ?',
  'SELECT n FROM t WHERE id = 0x?',
  'SELECT n FROM t WHERE id = ?; SELECT 1',
  'SELECT n FROM t WHERE id = ? /* /* */ */',
  q{SELECT n FROM t WHERE code = E'c?'},
  q{SELECT n FROM t WHERE code = $$c?$$},
  qq{SELECT n FROM t WHERE code = 'c'\n'?'},
  'SELECT at::timestamptz(7) FROM t WHERE id = ?',
  'SELECT n AS ' . 'x' x 70 . ' FROM t WHERE id = ?';

check('types of number', 3,
	simple($lookup, qw(1 2147483647 2147483648 2147483649 9223372036854775807
		  9223372036854775808 -1 -2147483647 -2147483648)));
check('bitmap and sequential scans', 6,
	'SET enable_indexscan = off', simple($lookup),
	'SET enable_bitmapscan = off', simple($lookup));
check('escapes in strings', 2,
	simple(q{UPDATE t SET code = 'a\b?' WHERE id = ? RETURNING code}, 21, 22),
	'SET standard_conforming_strings = off',
	simple(q{UPDATE t SET code = 'a\b?' WHERE id = ? RETURNING code}, 23, 24),
	simple(q{UPDATE t SET code = 'ab?' WHERE id = ? RETURNING code}, 25, 26));

# Zero reads the same with any unit, so the first statements give nothing away.
check("unit of an interval in $_->[1]", $_->[0], qr/D 05:00:00/,
	simple($_->[1], 0, 0, 0, 5))
  for [ 0, q{UPDATE t SET span = interval '?' hour WHERE id = 30 RETURNING span} ],
  [ 0, q{SELECT '?'::interval hour::interval FROM t WHERE id = 30} ],
  [ 3, q{UPDATE t SET at = at + interval '?' hour WHERE id = 30 RETURNING at - timestamptz '2020-01-01'} ],
  [ 3, q{UPDATE t SET span = interval '? hours' WHERE id = 30 AND gone IS NULL RETURNING span} ];

check('input that depends on the clock', 3,
	'BEGIN', simple(q{UPDATE t SET at = 'now' WHERE id = ?}, 31, 32), 'COMMIT',
	'BEGIN', simple(q{UPDATE t SET at = 'now' WHERE id = ?}, 33, 34),
	'SELECT count(*) FROM t WHERE at >= now()', 'COMMIT');

note 'Errors';

check('bad literal', 2, qr/invalid input syntax for type integer.* P42 /,
	simple("SELECT /* \xc3\xa9\xc3\xa9 */ n FROM t WHERE id = /**/ '?'", 1, 2, 3, 'x'));
check('failing casts', 2, qr/smallint out of range.*too long/s,
	simple('UPDATE t SET small = ? WHERE id = 0', 1, 2, 70000),
	simple(q{UPDATE t SET code = '?' WHERE id = 0}, 'a', 'b', 'much too long'));
check('uncommitted enum label', 1, qr/unsafe use of new value/,
	'BEGIN', q{ALTER TYPE mood ADD VALUE 'new'},
	simple(q{UPDATE t SET m = '?' WHERE id = 1}, 'ok', 'sad', 'new'), 'ROLLBACK');
check('aborted transaction', 4, qr/transaction is aborted/,
	simple($lookup, 1, 2), unnamed($bound, 1, 2, 3), 'BEGIN', 'SELECT 1/0',
	simple($lookup, 3), unnamed($bound, 4), 'ROLLBACK',
	simple($lookup, 5), unnamed($bound, 6));
check('read-only transaction', 3, qr/read-only transaction/,
	simple('DELETE FROM t WHERE id = 99?', 11, 12, 13), 'BEGIN READ ONLY',
	'DELETE FROM t WHERE id = 1', 'ROLLBACK');
check('privileges', 3, qr/denied for table t.*denied for schema other.* P15 /s,
	'SET ROLE visitor', simple('DELETE FROM t WHERE id = ?', 1, 2),
	simple('SELECT n FROM other.t WHERE id = ?'),
	elsewhere('REVOKE USAGE ON SCHEMA other FROM visitor'),
	'SELECT n FROM other.t WHERE id = 1');
check('statistics of a column that the role may not read', 3, qr/D v14\n.*denied for table pair/s,
	'GRANT SELECT (tenant, id, v) ON pair TO visitor', 'SET ROLE visitor',
	simple('SELECT v FROM pair WHERE tenant = 0 AND id = ?'),
	elsewhere('REVOKE SELECT (tenant) ON pair FROM visitor'),
	simple('SELECT v FROM pair WHERE tenant = 0 AND id = ?'),
	unnamed('SELECT v FROM pair WHERE tenant = $1 AND id = 7', 0 .. 3));
check('lock timeout', 3, qr/lock timeout.* P15 /,
	simple($lookup), 'SET lock_timeout = 1',
	elsewhere(q{BEGIN; LOCK t; PREPARE TRANSACTION 'p'}),
	simple($lookup, 1), elsewhere(q{ROLLBACK PREPARED 'p'}));

my $locks = q{SELECT relation::regclass::text, mode FROM pg_locks
	WHERE pid = pg_backend_pid() AND relation > 16383 ORDER BY 1, 2};
check("locks of $_->[0]", 3, qr/t_lower_idx\|$_->[1]/,
	simple($_->[0], 1, 2, 3), 'BEGIN', simple($_->[0], 4), $locks, 'COMMIT')
  for [ $lookup, 'AccessShareLock' ], [ "$lookup FOR SHARE", 'RowShareLock' ],
  [ 'UPDATE t SET n = 1 WHERE id = ?', 'RowExclusiveLock' ];

note 'Changes that a template must notice';

check('search path', 6, qr/D other/,
	simple($lookup), 'SET search_path = other', simple($lookup, 1 .. 4));
check('new table earlier in the path', 3, qr/D shadow/,
	'SET search_path = other, public', simple('SELECT v FROM pair WHERE id = ? AND tenant = 0'),
	elsewhere(q{CREATE TABLE other.pair AS SELECT 1 id, 0 tenant, 'shadow' v}),
	'SELECT v FROM pair WHERE id = 1 AND tenant = 0', 'DROP TABLE other.pair');
check('temporary table', 6, qr/temporary objects/,
	simple($lookup), 'CREATE TEMP TABLE t (id int PRIMARY KEY, n text)',
	simple($lookup, 1, 2, 3), 'BEGIN', simple($lookup, 4), q{PREPARE TRANSACTION 'p'},
	'DROP TABLE t');
check('new operator', 3, qr/D 1\nD 1/,
	'SET search_path = other, pg_catalog', simple('SELECT 1 FROM t WHERE id = ?'),
	elsewhere('CREATE OPERATOR other.= (leftarg = int, rightarg = int, function = int4ne)'),
	'SELECT 1 FROM t WHERE id = 1', 'DROP OPERATOR other.= (int, int)');
check('settings that do not matter', 3,
	map { ("SET application_name = a$_; SET my.tenant = $_; SET statement_timeout = '${_}h'",
		simple($lookup, $_)) } 1 .. 4);
check('a setting that ends with its transaction', 2,
	'BEGIN', 'SET LOCAL random_page_cost = 9', simple($lookup, 1, 2), 'COMMIT',
	simple($lookup, 3, 4));
check('RESET ALL', 2,
	'SET random_page_cost = 9', simple($lookup, 1, 2), 'RESET ALL', simple($lookup, 3, 4));
check($_, 0, "SET $_", simple($lookup))
  for 'constraint_exclusion = on', 'debug_parallel_query = on', 'log_planner_stats = on';

# After each change, the templates must be made again, or refused.  There are
# five hits before it.  Growth shows later: at Bind, and in the index's height
# only once it has been searched.
my $scratch = 'SELECT * FROM s WHERE id = ?';
for (
	[ 5, 'ALTER TABLE s ADD COLUMN w int' ],
	[ 5, 'ALTER TABLE s ALTER id TYPE bigint' ],
	[ 5, 'ANALYZE s' ],
	[ 3, 'INSERT INTO s SELECT generate_series(101, 5000)' ],
	[ 5, 'TRUNCATE s' ],
	[ 5, 'CREATE INDEX ON s (id, v)' ],
	[ 5, 'CREATE INDEX ON s USING hash (id)' ],
	[ 0, 'CREATE INDEX ON s USING brin (id)' ],
	[ 0, 'CREATE INDEX ON s (v) WHERE id = 12' ],
	[ 0, 'CREATE INDEX ON s ((id = 12))' ],
	[ 0, 'ALTER TABLE s DROP CONSTRAINT s_pkey' ],
	[ 0, 'ALTER TABLE s ADD COLUMN g int GENERATED ALWAYS AS (id + 1)' ],
	[ 0, 'ALTER TABLE s ENABLE ROW LEVEL SECURITY' ],
	[ 0, 'CREATE RULE r AS ON DELETE TO s DO INSTEAD NOTHING' ],
	[ 0, 'CREATE TABLE child () INHERITS (s); INSERT INTO child VALUES (12)' ],
	[ 0, 'ALTER TABLE s RENAME TO s2; CREATE VIEW s AS TABLE s2', 's2' ])
{
	my ($hits, $change, $table) = @$_;

	check($change, 5 + $hits,
		'CREATE TABLE s (id int PRIMARY KEY, v int)',
		'INSERT INTO s SELECT generate_series(1, 100), 0', 'ANALYZE s',
		simple($scratch), unnamed($scratch =~ s/\?/\$1/r), elsewhere($change),
		simple($scratch), unnamed($scratch =~ s/\?/\$1/r),
		'DROP TABLE ' . ($table // 's') . ' CASCADE');
}
check('DDL that is rolled back', 6,
	'BEGIN', 'ALTER TABLE t RENAME n TO k', 'ALTER TABLE t RENAME code TO n',
	simple($lookup), 'ROLLBACK', simple($lookup));

note 'Estimates that depend on the values';

my $pair = 'SELECT v FROM pair WHERE tenant = $1 AND id = $2';
my @pairs = ([ 0, 7 ], [ 0, 8 ], [ 1, 9 ], [ 3, 13 ], [ 2, 11 ]);
check('common values that all give one row', 3, unnamed($pair, @pairs));
check('equal values', 3, unnamed($pair, @pairs, [ 1, 1 ]));
check('a value that the statistics rule out', 3, unnamed($pair, @pairs, [ 99, 1 ]));
check('an index on part of the key', 1,
	'CREATE INDEX part ON pair (tenant)',
	unnamed($pair, [ 0, 7 ], [ 0, 8 ], [ 0, 14 ], [ 3, 13 ]), 'DROP INDEX part');
check('extended statistics', 0,
	'CREATE STATISTICS st ON tenant, id FROM pair', unnamed($pair, @pairs),
	'DROP STATISTICS st');

note 'Unnamed statements';

# The first Parse starts the template, and the second Bind gives it its plan.
check('lookup', 2, unnamed($bound));
check('null key', 2, unnamed($bound, 1, 2, 3, undef, 4));
check('null in SET', 2,
	unnamed('UPDATE t SET price = $1, small = $2::int WHERE id = $3 RETURNING price, small',
		[ 1, 1, 1 ], [ undef, 2, 2 ], [ 3, undef, 3 ], [ 4.567, 4, 4 ]));
check('null operand', 1,
	unnamed('UPDATE t SET n = n + $1 WHERE id = 50 RETURNING n', 1, 2, 3, undef));
check('LIMIT', 2, unnamed("$bound LIMIT \$2", [ 1, 1 ], [ 2, 1 ], [ 3, 1 ], [ 4, 0 ], [ 5, 1 ]));
check('comments', 2, qr/D .*14 \*/,
	map { [ "SELECT current_query() FROM t WHERE id = \$1 /* $_ */", $_ ] } 11 .. 14);
check('literal that depends on the clock', 0,
	unnamed(q{UPDATE t SET at = 'now' WHERE id = $1}));
check('types of parameter', 4,
	map { my $type = $_; sub { $_[0]->parse($bound, $type)->bind_portal('', 1)->execute('')->sync } }
	  (20, 23) x 4);
check('generic plans', 0, 'SET plan_cache_mode = force_generic_plan', unnamed($bound));
check('bound many times', 4, unnamed($bound),
	sub { $_[0]->parse($bound); $_[0]->bind_portal('', $_)->execute('') for 1 .. 8; $_[0]->sync },
	unnamed($bound, 1));
check('portals that are open together', 3, qr/D c42\n.*D c43\n/s,
	unnamed('SELECT code FROM t WHERE code = $1'),
	sub {
		$_[0]->parse('SELECT code FROM t WHERE code = $1')->bind_portal("p$_", "c$_") for 42, 43;
		$_[0]->parse('DISCARD PLANS')->bind_portal('')->execute('')->parse($bound);
		$_[0]->execute('p42')->execute('p43')->sync;
	});
check('DDL between Parse and Bind', 2, qr/must not change result type/,
	unnamed('SELECT * FROM other.t WHERE id = $1'),
	sub { $_[0]->parse('SELECT * FROM other.t WHERE id = $1')->put('D', "S\0")->sync },
	elsewhere('ALTER TABLE other.t ADD COLUMN extra int'),
	sub { $_[0]->bind_portal('', 1)->execute('')->sync });
check('Parse takes the snapshot', 3, qr/D 0\nC SELECT 1 \nZ T/,
	unnamed($bound), 'BEGIN ISOLATION LEVEL REPEATABLE READ',
	sub { $_[0]->parse($bound)->sync }, elsewhere('UPDATE t SET n = 7 WHERE id = 60'),
	unnamed($bound, 60), 'COMMIT');

note 'Hooks, the verifier, and limits';

check('hook that has not opted in', 5,
	simple($lookup), unnamed($bound), 'SELECT install_planner_hook(false)',
	simple($lookup), unnamed($bound));
check('hook that has', 3, 'SELECT install_planner_hook(true)', simple($lookup));

my $session = session('verify');
$session->query($_) for 'SELECT spoil_next_plan()', simple($lookup, 1, 2);
like($session->query(simple($lookup, 3)), qr/template differs from a fresh plan/,
	'the verifier finds a wrong cost');

my $memory = q{SELECT count(*), coalesce(sum(total_bytes), 0) <= 256 * 1024
	FROM pg_backend_memory_contexts WHERE name IN ('PlanTemplate')};
$session = session('on');
$session->query(simple($lookup, 1));
is($session->row($memory), '0|t', 'no template for a statement that is seen once');
$session->query($_) for simple($lookup, 2, 3);
is(hits($session), 1, 'the third time is a hit');
$session->query($_) for map { simple("SELECT n AS a$_ FROM t WHERE id = ?") } 1 .. 50;
is($session->row($memory), '32|t', 'the number of templates is limited');
$session->query($_) for map { simple('SELECT ' . '*, ' x 9 . "n AS a$_ FROM t WHERE id = ?") } 1 .. 20;
like($session->row($memory), qr/^1?\d\|t/, 'and so is their size');
$session->query('SET plan_templates = off');
is($session->row($memory), '0|t', 'turning them off frees them');

note 'A standby';

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;

$session = session('verify', $standby);
$session->query($_) for simple($lookup);
is(hits($session), 3, 'templates are used on a standby');
$node->safe_psql('verify', 'ALTER TABLE t RENAME n TO k');
$node->wait_for_replay_catchup($standby);
like($session->query(simple($lookup, 1)), qr/column "n" does not exist/,
	'and follow the primary');

done_testing();
