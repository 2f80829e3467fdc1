
# Copyright (c) 2026, PostgreSQL Global Development Group

# conda-forge's pgvector gives the results that it gives in vanilla.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my ($node, $start_vanilla) = conda_nodes(
	q{
max_worker_processes = 8
max_parallel_maintenance_workers = 3
min_parallel_table_scan_size = 0
maintenance_work_mem = 256MB
enable_seqscan = off});

$node->start;
my $session = $node->session;
$session->query_safe(
	q{CREATE EXTENSION vector;
	SELECT setseed(0.5);
	CREATE TABLE hnsw WITH (parallel_workers = 3) AS
		SELECT id, array(SELECT random() FROM generate_series(1, 48) WHERE id > 0)::vector(48) AS v
		FROM generate_series(1, 10000) id;
	CREATE TABLE ivfflat WITH (parallel_workers = 3) AS TABLE hnsw;
	SET client_min_messages = debug1});

foreach my $index ('hnsw (v vector_l2_ops) WITH (m = 4, ef_construction = 16)',
	'ivfflat (v vector_l2_ops) WITH (lists = 64)')
{
	my ($method) = split ' ', $index;

	$session->query_safe("CREATE INDEX ON $method USING $index");
	like($session->notices, qr/using 3 parallel workers/, "parallel build of $method");
}

my $vanilla = $start_vanilla->();

# Every session has its own settings, and all of them search at once.
sub search
{
	my ($server, $table) = @_;
	my @sessions = map { $server->session } 1 .. 32;

	$sessions[ $_ - 1 ]->query_safe(
		"LOAD 'vector'; SET hnsw.ef_search = @{[ 3 * $_ ]}; SET ivfflat.probes = $_")
	  foreach 1 .. @sessions;
	$_->send_query(
		qq{SELECT md5(string_agg(array(
				SELECT id FROM $table ORDER BY v <-> q.v LIMIT 100)::text, '' ORDER BY id))
			FROM $table q WHERE id <= 50}) foreach @sessions;

	my @results = map { $_->answer } @sessions;
	$_->quit foreach @sessions;
	return \@results;
}

foreach my $table (qw(hnsw ivfflat))
{
	my $expected = search($vanilla, $table);
	my %distinct = map { $_ => 1 } grep { /^[0-9a-f]{32}$/ } @$expected;

	cmp_ok(keys %distinct, '>', 16, "$table: the settings change the results");
	is_deeply(search($node, $table), $expected, "$table: 32 sessions get vanilla's");
}

done_testing();
