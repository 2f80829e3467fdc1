
# Copyright (c) 2026, PostgreSQL Global Development Group

# What a thread makes on first use is what a process makes at its start.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
max_connections = 100
shared_preload_libraries = test_threads_hooks
});
$node->start;
$node->query(
	q{CREATE EXTENSION test_threads; CREATE TABLE t (n int);
	  CREATE TYPE mood AS ENUM ('sad')});

# Start a session that has loaded the init files, not made them.
sub fresh_session
{
	$node->query('SELECT');
	return $node->session;
}

# The relcache

my $loaded =
  "SELECT count(*) FROM pg_get_backend_memory_contexts() WHERE ident ~ '^pg_ts_'";
my $stem = "SELECT to_tsvector('english', 'threads')";
my $session = fresh_session();
SKIP:
{
	skip 'a process loads all entries', 2 unless threaded();
	is($session->query($loaded), 0, 'unused catalogs are not loaded');
	$session->query_safe($stem);
	cmp_ok($session->query($loaded), '>', 0, 'used ones are');
}

foreach my $command ('VACUUM FULL pg_ts_dict', 'REINDEX TABLE pg_ts_config')
{
	$session = fresh_session();
	$node->query($command);
	is($session->query($stem), "'thread':1", "first use after $command");
}

# More invalidations than the queue holds reset the cache, naming no relation.
$session = fresh_session();
my $lock = $node->session;
$lock->query_safe('SELECT pg_advisory_lock(1)');
$node->block($session, 'SELECT pg_advisory_lock(1)', 'advisory');
$node->query('VACUUM FULL pg_ts_dict');
$node->query(
	q{DO $$ BEGIN FOR i IN 1 .. 500 LOOP
	    CREATE TEMP TABLE brief (n int); DROP TABLE brief; END LOOP; END $$});
$lock->quit;
$session->answer;
is($session->query($stem), "'thread':1", 'first use after a cache reset');

my $init_file = $node->data_dir . '/base/5/pg_internal.init';
fresh_session();
my $size = -s $init_file;
foreach my $length (0, 3, 11, 1001, int($size / 2) | 1, $size - 1)
{
	truncate $init_file, $length or die "could not truncate: $!";
	is($node->query($stem), "'thread':1", "an init file of $length bytes");
	is(-s $init_file, $size, 'is written again');
}

# The catalog caches

my $reader = $node->session;
my $label = 'SELECT enum_first(NULL::mood)';
is($reader->query($label), 'sad', 'a label is cached');
fresh_session()->query_safe("UPDATE pg_enum SET enumlabel = 'glad'");
is($reader->query($label), 'glad',
	'a session invalidates caches that it never used');

$session = fresh_session();
$session->query_safe('SELECT test_threads_cache_flushes(true)');
$node->query('VACUUM FULL pg_ts_template');
is($session->query('SELECT test_threads_cache_flushes(false)'),
	1, 'and runs their callbacks');

# Hash tables

is($node->query('SELECT test_threads_fill_hash(5000)'),
	5000, 'a table with its own allocator grows');

# Settings

$session = fresh_session();
my $calls = 'SELECT test_threads_hook_calls()';
my $before = $session->query_safe($calls);
$session->query_safe('SET application_name = hooked');
is($session->query($calls), $before + 1, "a library's assign hook runs");
is( $session->query(
		'SELECT application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()'
	),
	'hooked',
	'and finds the built-in one to call');

$session = fresh_session();
is( $session->query(
		"SET CURSOR_tuple_fraction = 0.5; RESET ALL; SHOW cursor_tuple_fraction"
	),
	'0.1',
	'a record that is made late knows its default');

$session = fresh_session();
$node->append_conf('postgresql.conf',
	"from_collapse_limit = 3\ndefault_table_access_method = 'heap'");
$node->reload_and_wait;
wait_until('the session has reloaded',
	sub { $session->query('SHOW from_collapse_limit') == 3 });
$node->adjust_conf('postgresql.conf', $_, undef)
  foreach qw(from_collapse_limit default_table_access_method);
$node->reload_and_wait;
wait_until('the session has reloaded again',
	sub { $session->query('SHOW from_collapse_limit') == 8 });

my $settings =
  "SELECT string_agg(s::text, ' ') FROM pg_settings s WHERE source = 'default'";
is( $session->query($settings),
	$node->query($settings),
	'reloads leave an old session like a new one');

cmp_ok(
	$node->query('SELECT test_threads_count_int_gucs()'),
	'>=',
	$node->query(
		"SELECT count(*) FROM pg_settings WHERE vartype = 'integer'"),
	'a library finds the tables of parameters complete');

# Snapshots

my $writer = $node->session;
my ($exporter, $importer) = map { $node->session } 1 .. 2;
$writer->query_safe(
	'BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2)');
$node->query('SELECT pg_current_xact_id()');
my $snapshot = $exporter->query_safe(
	'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
$writer->query_safe('COMMIT');
like(slurp_file($node->data_dir . "/pg_snapshots/$snapshot"),
	qr/^sxcnt:1$/m, 'a snapshot lists a subtransaction');
$importer->query_safe(
	"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$snapshot'"
);
is($_->query('SELECT count(*) FROM t'), 0, 'and hides its row')
  foreach $exporter, $importer;
$_->quit foreach $exporter, $importer;

# Compression of WAL

my %bytes;
$session = $node->session;
foreach my $method (qw(off pglz))
{
	$session->query_safe(
		'TRUNCATE t; INSERT INTO t SELECT 0 FROM generate_series(1, 200)');
	$session->query_safe("SET wal_compression = $method; CHECKPOINT");
	($bytes{$method}) =
	  $session->query_safe('EXPLAIN (ANALYZE, WAL) INSERT INTO t VALUES (0)')
	  =~ /fpi=1 bytes=(\d+)/;
}
cmp_ok($bytes{pglz}, '<', $bytes{off} / 2,
	'a session can start to compress page images');

# Dynamic shared memory

is($node->query('SELECT test_threads_dsa_segments(40)'),
	80, 'an area can have many segments');

# With many threads, each starts on an emptied stack.  The first few of these
# leave deep ones behind.

my $recurse = q{SELECT repeat('[', 100000)::json};
$node->session->query($recurse) foreach 1 .. 3;
my @crowd = map { $node->session } 1 .. 80;
is( $crowd[-1]->query($settings),
	$crowd[0]->query($settings),
	'a session in a crowd has its settings');
is( $crowd[-1]->query($recurse),
	'ERROR: stack depth limit exceeded',
	'and its whole stack');
is(scalar(uniq map { $_->{key} } @crowd), 80, 'cancel keys differ');

SKIP:
{
	skip 'processes have a mapping each', 2 unless threaded();
	my @segments =
	  slurp_file('/proc/' . $node->server_pid . '/maps') =~
	  m{/PostgreSQL\.(\d+)}g;
	cmp_ok(scalar(@segments), '>', 0, 'segments are mapped');
	is(scalar(@segments), scalar(uniq @segments),
		'each segment is mapped once');
}
$node->stop;

done_testing();
