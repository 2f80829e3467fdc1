
# Copyright (c) 2026, PostgreSQL Global Development Group

# A remembered size never outlives a change to the file.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;

FdCacheNode::require_injection_points();

my $node = FdCacheNode->launch('main', '', allows_streaming => 1);
my ($writer, $reader) = map { $node->session } 1 .. 2;
my $w = $writer->query_safe("SELECT open_file('file', true)");
my $r = $reader->query_safe("SELECT open_file('file')");

sub size { return $reader->query_safe("SELECT size_of_file($r)"); }

# Make the file ten bytes long, with its size unknown.
sub reset_file { return $writer->query_safe("SELECT truncate_file($w, 10)"); }

# A size that is known takes no descriptor.
sub is_remembered
{
	$reader->query_safe('SELECT evict_files()');
	size();
	return !$node->descriptors_of($reader, 'file');
}

reset_file();
ok(!is_remembered(), 'the first to want a size asks the kernel');
ok(is_remembered(), 'the next does not');
$writer->query_safe("SELECT write_file($w, 5, 'fives')");
ok(is_remembered(), 'nor after an overwrite');

foreach my $case (
	[ "write_file($w, 8, 'four')", 12 ],
	[ "zero_file($w, 10, 10, false)", 20 ],
	[ "zero_file($w, 10, 20, true)", 30 ],
	[ "truncate_file($w, 3)", 3 ])
{
	my ($change, $after) = @$case;

	reset_file();
	size();
	$writer->query_safe("SELECT $change");
	is(size(), $after, "$change changes a known size");

	reset_file();
	$node->pause($reader, 'fdcache-measured', "size_of_file($r)");
	$writer->query_safe("SELECT $change");
	is($node->resume($reader), 10, 'a measurement that it overtakes');
	is(size(), $after, 'is not remembered');

	reset_file();
	size();
	$node->pause($writer, 'fdcache-changed', $change);
	is(size(), $after, 'the new size shows as soon as the kernel has it');
	ok(!is_remembered(), 'but is not remembered while the change lasts');
	$node->resume($writer);
	is(size(), $after, 'and stays');
	ok(is_remembered(), 'remembered');
}

reset_file();
$node->pause($reader, 'fdcache-measured', "size_of_file($r)");
$writer->query_safe("SELECT unlink_file('file'), open_file('file', true)");
$node->resume($reader);
is(size(), 0, 'the size of an unlinked file does not pass to its successor');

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

sub on_standby { return $reader->query("SELECT count_blocks('t'), count(*) FROM t"); }

my $insert = 'INSERT INTO t SELECT generate_series(1, 1000)';

is(on_standby(), '0|0', 'a standby knows the size of an empty table');
my $expected = replay($insert);
is(on_standby(), $expected, 'and sees it grow');

my ($before) = split /\|/, replay($insert);
$reader->query_safe("SELECT forget_file(pg_relation_filepath('t'))");
$standby->pause($reader, 'fdcache-measured', "count_blocks('t')");
$expected = replay($insert);
is($standby->resume($reader), $before, 'replay overtakes a measurement');
is(on_standby(), $expected, 'which is not remembered');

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
$r = $reader->query_safe("SELECT open_file('$index', true)");
is(size(), 0, 'an unlogged index is empty during recovery');
unlink $standby->data_dir . "/$index" or die "unlink: $!";
$standby->promote;
is(size(), -s $standby->data_dir . "/${index}_init", 'and not after it');

$standby->stop;
$node->stop;
done_testing();
