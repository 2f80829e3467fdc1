
# Copyright (c) 2026, PostgreSQL Global Development Group

# DDL and DML at once, with four descriptors and few buffers, for each
# io_method.  TEST_FDCACHE_SECONDS says for how long.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;

my $seconds = $ENV{TEST_FDCACHE_SECONDS} // 3;
my $node = FdCacheNode->launch(
	'main', q{
shared_fd_cache_size = 4
shared_buffers = 2MB
allow_in_place_tablespaces = on
autovacuum = on
autovacuum_naptime = 1
bgwriter_lru_maxpages = 100
deadlock_timeout = 50ms
log_statement = none
synchronous_commit = off
});

# Each table's balances add up to zero, whatever else happens to it.  A row that
# is lost, stale or another table's shows in the sum or the count.
$node->query("CREATE TABLESPACE other LOCATION ''");
$node->query(
	q{CREATE EXTENSION amcheck;
	  DO $$ BEGIN FOR i IN 1 .. 10 LOOP
	      EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, owner int, balance int, filler text)', i);
	      EXECUTE format('INSERT INTO t%s SELECT g, %s, 0, repeat(''x'', 200) FROM generate_series(1, 1000) g', i, i);
	  END LOOP; END $$;
	  CREATE FUNCTION is_sound(i int, OUT sound boolean) LANGUAGE plpgsql AS $$ BEGIN
	      EXECUTE format('SELECT count(*) FILTER (WHERE id > 0) = 1000 AND sum(balance) = 0
	                             AND bool_and(owner = %s) FROM t%s', i, i) INTO sound;
	  END $$});

my $pick = "\\set t random(1, 10)\n";
my %scripts = (
	'transfer@20' => $pick . q{
		\set a random(1, 999)
		\set b random(:a + 1, 1000)
		UPDATE t:t SET balance = balance + CASE id WHEN :a THEN 7 ELSE -7 END WHERE id IN (:a, :b);},
	'scan@10' => $pick . 'SELECT 1 / is_sound(:t)::int;',
	'grow_and_shrink@2' => $pick . q{
		\set low -1000 * (:client_id + 1)
		INSERT INTO t:t SELECT :low - g, :t, 0, repeat('y', 200) FROM generate_series(1, 500) g;
		DELETE FROM t:t WHERE id BETWEEN :low - 500 AND :low - 1;
		VACUUM t:t;},
	'rewrite@1' => $pick . 'VACUUM FULL t:t;',
	'move@1' => $pick . q{
		ALTER TABLE t:t SET TABLESPACE other;
		ALTER TABLE t:t SET TABLESPACE pg_default;},
	'scratch@2' => q{
		CREATE TABLE s:client_id AS SELECT generate_series(1, 2000) n;
		TRUNCATE s:client_id;
		INSERT INTO s:client_id SELECT generate_series(1, 3000);
		SELECT 1 / (count(*) = 3000)::int FROM s:client_id;
		DROP TABLE s:client_id;},
	'checkpoint@1' => 'CHECKPOINT;');

foreach my $method (FdCacheNode::io_methods())
{
	$node->append_conf('postgresql.conf', "io_method = $method");
	$node->restart;

	$node->pgbench(
		"--no-vacuum --client=8 --time=$seconds --random-seed=1",
		0,
		[qr{number of failed transactions}],
		[qr{\Apgbench: setting random seed to 1\n\z}],
		"$method: the load",
		{ map { ("${method}_$_" => $scripts{$_}) } keys %scripts });

	my $session = $node->session;
	is($session->query('SELECT evictions > 0 FROM pg_fd_cache'), 't', 'evicted');

	$session->query_safe('CHECKPOINT; SELECT pg_buffercache_evict_all()');
	is($session->query('SELECT bool_and(is_sound(i)) FROM generate_series(1, 10) i'),
		't', 'the balances are right');
	$node->command_ok([ 'pg_amcheck', '--heapallindexed', 'postgres' ],
		'amcheck is clean');

	$node->stop;
	command_ok([ 'pg_checksums', '--check', '--pgdata' => $node->data_dir ],
		'the checksums are right');
}

done_testing();
