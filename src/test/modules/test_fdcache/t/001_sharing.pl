
# Copyright (c) 2026, PostgreSQL Global Development Group

# A relation file has one descriptor, and a deleted one has none.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = FdCacheNode->launch('main', 'allow_in_place_tablespaces = on');
my $main = $node->session;

sub path_of { return $main->query_safe("SELECT pg_relation_filepath('$_[0]')"); }
sub counter { return $main->query_safe("SELECT $_[0] FROM pg_fd_cache"); }

sub relation_files
{
	my %files = $node->descriptors($main);
	return grep { m{^(base|global|pg_tblspc)/} } values %files;
}

$main->query_safe(
	q{CREATE TABLE parts (n int) PARTITION BY LIST (n);
	  DO $$ BEGIN FOR i IN 1 .. 50 LOOP
	      EXECUTE format('CREATE TABLE p%s PARTITION OF parts FOR VALUES IN (%s)', i, i);
	      INSERT INTO parts VALUES (i);
	  END LOOP; END $$});

my @idle = map { $node->session } 1 .. 10;
$_->query_safe('SELECT sum(n) FROM parts') foreach @idle;

my %count;
$count{$_}++ foreach relation_files();
is($count{ path_of('p1') }, 1, 'ten readers of a table have one descriptor');
is_deeply([ grep { $count{$_} > 1 } keys %count ], [], 'no file has two');
counter('open_files');
is(counter('open_files'), scalar(relation_files()), 'the view counts them');

my ($hits, $misses) = split /\|/, counter('hits, misses');
$idle[0]->query_safe('SELECT sum(n) FROM parts');
cmp_ok(counter('hits'), '>=', $hits + 50, 'reading them again hits');
is(counter('misses, evictions'), "$misses|0", 'and opens nothing');

# Statements that delete files which idle sessions have used
$main->query_safe("CREATE TABLESPACE other LOCATION ''");
foreach my $statement (
	'DROP TABLE t', 'TRUNCATE t', 'VACUUM FULL t',
	'ALTER TABLE t SET TABLESPACE other')
{
	$main->query_safe($_)
	  foreach 'DROP TABLE IF EXISTS t',
	  'CREATE TABLE t AS SELECT generate_series(1, 1000) n', 'VACUUM t';
	$_->query_safe('UPDATE t SET n = n') foreach @idle;

	my $path = path_of('t');
	is(scalar(grep { /^$path(_|$)/ } relation_files()),
		3, "three forks are open before $statement");
	$main->query_safe($statement);
	is_deeply([ grep { /^$path\b|^${path}_|deleted/ } relation_files() ],
		[], 'and none after it');

	# The checkpoint syncs the main fork, and then removes it.
	$main->query_safe('CHECKPOINT');
	is_deeply([ grep { /deleted/ } relation_files() ],
		[], 'nor after the next checkpoint');
}

# A database's files come back under the same names.
foreach my $round (1, 2)
{
	$main->query_safe('CREATE DATABASE again OID 50000 STRATEGY file_copy');
	is( $node->query(
			"CREATE TABLE t AS SELECT generate_series(1, $round * 1000) n;
			 SELECT count(*) FROM t", database => 'again'),
		$round * 1000,
		"round $round: a database with a reused OID starts out empty");

	foreach my $tablespace (qw(other pg_default))
	{
		$main->query_safe("ALTER DATABASE again SET TABLESPACE $tablespace");
		is_deeply([ grep { /deleted/ } relation_files() ],
			[], "a move to $tablespace leaves no descriptor");
		$node->query('INSERT INTO t TABLE t', database => 'again');
	}
	$main->query_safe('CHECKPOINT; SELECT pg_buffercache_evict_all()');
	is($node->query('SELECT count(*) FROM t', database => 'again'),
		$round * 4000, 'writes went to the new files');

	$main->query_safe('DROP DATABASE again');
	is_deeply([ grep { m{/50000/} } relation_files() ],
		[], 'DROP DATABASE leaves no descriptor');
}

# An administrator replaces a file without stopping the server.
$main->query_safe(
	'CREATE TABLE small AS SELECT 1 n;
	 CREATE TABLE large AS SELECT generate_series(1, 1000) n');
$main->query_safe('CHECKPOINT; SELECT pg_buffercache_evict_all()');
my ($small, $large) = map { $node->data_dir . '/' . path_of($_) } qw(small large);
is($node->query("SELECT count_blocks('small')"), 1, 'a file is open');
rename $large, $small or die "rename: $!";
is($node->query('SELECT count(*) FROM small'),
	1000, 'a new session notices that it has been replaced');
unlink $small or die "unlink: $!";
like(
	$node->session->query('TABLE small'),
	qr/^ERROR: could not open file/,
	'or removed');
$main->query_safe('DROP TABLE small, large');

$node->append_conf('postgresql.conf', 'shared_fd_cache_size = 0');
$node->restart;
($main, @idle) = map { $node->session } 1 .. 4;
$_->query_safe('TABLE p1') foreach @idle;
cmp_ok(scalar($node->descriptors_of($main, path_of('p1'))),
	'>=', 3, 'without the cache, each reader has its own descriptor');
is(counter('*'), '0|0|0|0|0', 'and the view shows zeroes');

$node->stop;
done_testing();
