
# Copyright (c) 2026, PostgreSQL Global Development Group

# Sessions see every change to a file's size, whoever made it.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

FdCacheNode::require_injection_points();

# Without checksums, a copy of a page is valid anywhere in its file.
my $node = FdCacheNode->launch(
	'main', '',
	allows_streaming => 1,
	no_data_checksums => 1);
my ($writer, $reader) = map { $node->session } 1 .. 2;

$writer->query_safe($_)
  foreach 'CREATE TABLE loaded AS SELECT generate_series(1, 100) n',
  'VACUUM FREEZE loaded', 'CHECKPOINT';
my $path = $writer->query_safe("SELECT pg_relation_filepath('loaded')");
my $page = slurp_file($node->data_dir . "/$path");

# Add pages of 100 rows each, as a bulk loader would.
sub load { return append_to_file($node->data_dir . "/$path", $page x $_[0]); }

sub loaded_rows { return $reader->query('SELECT count(*) FROM loaded WHERE n > 0'); }
sub estimate { return $reader->query("SELECT estimate_blocks('loaded')"); }
sub blocks { return (-s $node->data_dir . "/$path") / length $page; }

is(loaded_rows(), 100, 'a session has measured a table');
load(10);
is(loaded_rows(), 1100, 'and sees the pages that are appended behind its back');

load(10);
$reader->query_safe('INSERT INTO loaded SELECT -generate_series(1, 5000)');
is(loaded_rows(), 2100, 'an insert does not overwrite them');

# A size that the planner reuses takes no descriptor.  It is reused only within
# a second, so this may take more than one try.
wait_until(
	'the planner reuses a size',
	sub {
		$reader->query_safe($_)
		  foreach 'EXPLAIN TABLE loaded', 'SELECT evict_files()', 'EXPLAIN TABLE loaded';
		return !$node->descriptors_of($reader, $path);
	});

# Enough rounds that the passing of a second cannot stand in for the rule.
foreach my $case (
	[ 'an insert', sub { 'INSERT INTO loaded SELECT -generate_series(1, 500)' } ],
	[ 'a load under a lock', sub {
		$writer->query_safe('BEGIN; LOCK loaded IN SHARE MODE');
		estimate();
		load(1);
		return 'COMMIT';
	} ])
{
	my ($name, $prepare) = @$case;
	my (@estimates, @sizes);

	foreach (1 .. 3)
	{
		estimate();
		$writer->query_safe($prepare->());
		push @estimates, estimate();
		push @sizes, blocks();
	}
	is("@estimates", "@sizes", "the planner sees $name at once");
}

load(1);
wait_until('it sees any other change soon', sub { estimate() == blocks() });

my $before = blocks();
$reader->query_safe("SELECT forget_file('$path')");
$node->pause($reader, 'fdcache-measured', "estimate_blocks('loaded')");
$writer->query_safe('INSERT INTO loaded SELECT -generate_series(1, 500)');
is($node->resume($reader), $before, 'an extension overtakes a measurement');
is(estimate(), blocks(), 'which is not reused');

# On a standby, it is replay that resizes the files.
$writer->query_safe('CREATE TABLE t (n int)');
$node->backup('backup');
my $standby = FdCacheNode->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
$reader = $standby->session;

sub replay
{
	$writer->query_safe($_) foreach @_;
	$node->wait_for_replay_catchup($standby);
	return $writer->query_safe("SELECT count_blocks('t'), count(*) FROM t");
}

sub on_standby { return $reader->query("SELECT estimate_blocks('t'), count(*) FROM t"); }

my $insert = 'INSERT INTO t SELECT generate_series(1, 1000)';

is(on_standby(), '0|0', 'a standby knows the size of an empty table');
my $expected = replay($insert);
is(on_standby(), $expected, 'and sees it grow');

$expected = replay("DELETE FROM t WHERE ctid >= '(2,0)'", 'VACUUM t',
	'SELECT pg_switch_wal()');
like($expected, qr/^2\|/, 'VACUUM truncates the table');
is(on_standby(), $expected, 'and the standby sees that');

replay('DROP TABLE t', 'CREATE TABLE t ()');
is_deeply([ grep { /deleted/ } $standby->descriptors($reader) ],
	[], 'replay closes the files that it deletes');

replay('CREATE DATABASE doomed');
$standby->query('SELECT count(*) FROM pg_class', database => 'doomed');
replay('DROP DATABASE doomed');
is_deeply([ grep { /deleted/ } $standby->descriptors($reader) ],
	[], "and a database's");

# Promotion makes an unlogged table's main fork anew.
replay('CREATE UNLOGGED TABLE u (n int PRIMARY KEY)');
my $index = $writer->query_safe("SELECT pg_relation_filepath('u_pkey')");
my $file = $reader->query_safe("SELECT open_file('$index', true)");

sub size { return $reader->query("SELECT size_of_file($file)"); }

is(size(), 0, 'an unlogged index is empty during recovery');
unlink $standby->data_dir . "/$index" or die "unlink: $!";
$standby->promote;
is(size(), -s $standby->data_dir . "/${index}_init", 'and not after it');

$standby->stop;
$node->stop;
done_testing();
