# Copyright (c) 2025, PostgreSQL Global Development Group

# Crash recovery, standbys, parallel workers and logical decoding

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = PostgreSQL::Test::Cluster->new('primary');
$primary->init(allows_streaming => 'logical');
$primary->start;
$primary->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $subscriber = PostgreSQL::Test::Cluster->new('subscriber');
$subscriber->init;
$subscriber->append_conf('postgresql.conf',
	'wal_retrieve_retry_interval = 100ms');
$subscriber->start;

$primary->safe_psql(
	'postgres', q{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD custom TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE tab (id int, a text COMPRESSION zlib, b text COMPRESSION zstd,
		c text COMPRESSION custom);
	ALTER TABLE tab REPLICA IDENTITY FULL;
	CREATE PUBLICATION pub FOR TABLE tab;
	CREATE VIEW source AS SELECT i, t, t a, t b FROM generate_series(1, 12) i,
		coalesce(CASE i % 2 WHEN 0 THEN varied(30000, i) END, repetitive(5000, i)) t;
	INSERT INTO tab SELECT * FROM source WHERE i <= 4;
});
my $connstr = $primary->connstr . ' dbname=postgres';
$subscriber->safe_psql(
	'postgres', qq{
	CREATE TABLE tab (id int, a text COMPRESSION zstd, b text, c text COMPRESSION zlib);
	CREATE SUBSCRIPTION sub CONNECTION '$connstr' PUBLICATION pub;
});
$subscriber->wait_for_subscription_sync($primary, 'sub');

$primary->safe_psql(
	'postgres', q{
	SELECT pg_create_logical_replication_slot('late', 'test_decoding');
	INSERT INTO tab SELECT * FROM source WHERE i > 4;
	UPDATE tab SET id = -id WHERE id IN (1, 2);
	DELETE FROM tab WHERE id IN (3, 4);
});

my $digest = q{SELECT count(*), sum(id), sha256(string_agg(a || b || c, '' ORDER BY abs(id))::bytea) FROM tab};
my $methods = q{SELECT DISTINCT pg_column_compression(a), pg_column_compression(b), pg_column_compression(c) FROM tab};
my $expected = $primary->safe_psql('postgres',
	q{SELECT 10, 65, sha256(string_agg(t || t || t, '' ORDER BY i)::bytea) FROM source WHERE i NOT IN (3, 4)}
);

$primary->wait_for_catchup('sub');
is($subscriber->safe_psql('postgres', $digest), $expected, 'subscriber');
is($subscriber->safe_psql('postgres', $methods),
	'zstd|pglz|zlib', 'the subscriber uses its own methods');
$subscriber->stop;

$primary->wait_for_replay_catchup($standby);
is($standby->safe_psql('postgres', $digest), $expected, 'standby');
is($standby->safe_psql('postgres', $methods),
	'zlib|zstd|custom', 'methods on the standby');
$standby->stop;

$primary->stop('immediate');
$primary->start;
is($primary->safe_psql('postgres', $digest), $expected, 'crash recovery');

is( $primary->safe_psql('postgres', "SET debug_parallel_query = on; $digest"),
	$expected, 'parallel query');

my ($stdout, $stderr);
$primary->psql(
	'postgres', q{
	CREATE EXTENSION amcheck;
	CREATE TABLE many (t text COMPRESSION custom) WITH (parallel_workers = 2);
	INSERT INTO many SELECT repetitive(3000, i) FROM generate_series(1, 1000) i;
	SET client_min_messages = debug1;
	CREATE INDEX many_idx ON many (t);
	SELECT count(*) FROM bt_index_parent_check('many_idx', true);
	DROP TABLE many;
}, stdout => \$stdout, stderr => \$stderr, on_error_die => 1);
like($stderr, qr/with request for \d parallel workers/, 'parallel build');
is($stdout, '1', 'the index is sound');

# Decoding sees the method as it was.
$primary->safe_psql('postgres', 'DROP TABLE tab; DROP ACCESS METHOD custom');
is( $primary->safe_psql(
		'postgres', q{
		SELECT substring(data FROM ': (\w+):'), count(*)
		FROM pg_logical_slot_get_changes('late', NULL, NULL), source
		WHERE data LIKE 'table public.tab:%' AND strpos(data, format('c[text]:%L', t)) > 0
		GROUP BY 1 ORDER BY 1}),
	"DELETE|2\nINSERT|8\nUPDATE|2",
	'decoding after DROP ACCESS METHOD');

# The old row that is logged has a dropped column, whose method is gone.
$primary->safe_psql(
	'postgres', q{
	CREATE ACCESS METHOD gone TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE holed (id int, dropped text COMPRESSION gone, t text COMPRESSION zstd);
	ALTER TABLE holed REPLICA IDENTITY FULL;
	INSERT INTO holed SELECT i, t, t FROM source WHERE i <= 4;
});
is( $primary->safe_psql(
		'postgres', q{
		SELECT pg_column_compression(dropped), count(pg_column_toast_chunk_id(dropped)), count(*)
		FROM holed GROUP BY 1}),
	'gone|2|4',
	'the column has values in line and out of line');
$primary->safe_psql(
	'postgres', q{
	ALTER TABLE holed DROP dropped;
	DROP ACCESS METHOD gone;
});
$primary->safe_psql(
	'postgres', q{
	UPDATE holed SET id = -id WHERE id <= 2;
	DELETE FROM holed WHERE id > 2;
});
is( $primary->safe_psql(
		'postgres', q{
		SELECT substring(data FROM ': (\w+):'), i
		FROM pg_logical_slot_get_changes('late', NULL, NULL), source
		WHERE data NOT LIKE '%INSERT:%' AND
			strpos(data, format('id[integer]:%s t[text]:%L', i, t)) > 0
		ORDER BY i}),
	"UPDATE|1\nUPDATE|2\nDELETE|3\nDELETE|4",
	'old rows are decoded without the dropped column');

done_testing();
