# Copyright (c) 2025, PostgreSQL Global Development Group

# pg_dump, pg_restore and pg_upgrade

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $tempdir = PostgreSQL::Test::Utils::tempdir;

my $node = PostgreSQL::Test::Cluster->new('old');
$node->init;
$node->start;

# takes_row() makes pg_dump move its table ahead of where methods would go.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD "table" TYPE COMPRESSION HANDLER any_options_handler;
	CREATE ACCESS METHOD former TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE builtin (t text COMPRESSION zlib WITH (level '4'));
	CREATE TABLE custom (
		t text COMPRESSION "table" WITH (a '), b=$$; DROP TABLE x; --', "order" ''),
		u text COMPRESSION former);
	CREATE FUNCTION takes_row(custom) RETURNS int RETURN 1;
	CREATE TABLE unmarked (t text);
	CREATE FUNCTION takes_row(unmarked) RETURNS int RETURN 1;
	CREATE TABLE marked (t text COMPRESSION pglz);
	CREATE TABLE child () INHERITS (unmarked, marked);
	INSERT INTO builtin VALUES (varied(20000));
	INSERT INTO custom VALUES (varied(20000), repetitive(5000));
	ALTER TABLE custom ALTER u SET COMPRESSION zstd, ALTER u SET (n_distinct = 3);
});

my $settings = 'SELECT * FROM column_settings';
my $contents = q{
	SELECT pg_column_compression(b.t), pg_column_compression(c.t), pg_column_compression(u),
		b.t = varied(20000) AND c.t = varied(20000) AND u = repetitive(5000)
	FROM builtin b, custom c};

my $original = $node->safe_psql('postgres', $settings);
like($original, qr/compression_retained='former'/, 'a method is retained');
(my $restored = $original) =~ s/,compression_retained='former'//;

# The order of attoptions has no meaning.
sub sorted
{
	my ($text) = @_;
	return join ' ', sort split /[{},\n]/, $text;
}

sub check_restored
{
	my ($db, $name) = @_;
	is(sorted($node->safe_psql($db, $settings)),
		sorted($restored), "$name: settings");
	is($node->safe_psql($db, $contents), 'zlib|table|zstd|t', "$name: data");
	return;
}

$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(plain archive);

# A restore must ignore this.  The method would not exist yet when "unmarked" is
# created, and any default would make the parents of "child" conflict.
$node->append_conf('postgresql.conf', 'default_column_compression = former');
$node->restart;

$node->command_ok([ 'pg_dump', '--file' => "$tempdir/plain.sql" ], 'dump');
like(
	slurp_file("$tempdir/plain.sql"),
	qr/ALTER COLUMN t SET COMPRESSION zlib WITH \(level '4'\);/,
	'the dump has the usual syntax');
$node->safe_psql('plain', "\\i $tempdir/plain.sql");
check_restored('plain', 'plain');

$node->command_ok(
	[ 'pg_dump', '--format=directory', '--jobs=2', '--file' => "$tempdir/dir" ],
	'parallel dump');
for my $options (['--jobs=2'], [ '--clean', '--single-transaction' ])
{
	$node->command_ok(
		[ 'pg_restore', '--dbname=archive', @$options, "$tempdir/dir" ],
		"restore with @$options");
	check_restored('archive', "@$options");
}

$node->command_ok(
	[ 'pg_dump', '--table=builtin', '--clean', '--file' => "$tempdir/one.sql" ],
	'dump of one table');
$node->safe_psql('plain', "\\i $tempdir/one.sql");
check_restored('plain', 'one table');

$node->command_ok(
	[ 'pg_dump', '--no-toast-compression', '--file' => "$tempdir/none.sql" ],
	'dump without compression');
my $none = slurp_file("$tempdir/none.sql");
unlike($none, qr/ALTER COLUMN.*compression/i, 'no column has a method');
like($none, qr/SET \(n_distinct=3\)/, 'other options remain');

$node->stop;

my $new = PostgreSQL::Test::Cluster->new('new');
$new->init;
$new->append_conf('postgresql.conf', 'default_column_compression = zlib');
chdir $PostgreSQL::Test::Utils::tmp_check;
command_ok(
	[
		'pg_upgrade', '--no-sync', '--no-statistics',
		'--old-datadir' => $node->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => $node->config_data('--bindir'),
		'--new-bindir' => $new->config_data('--bindir'),
		'--socketdir' => $new->host,
		'--old-port' => $node->port,
		'--new-port' => $new->port
	],
	'pg_upgrade');
$new->start;
is(sorted($new->safe_psql('postgres', $settings)),
	sorted($original), 'upgrade: settings, with the retained method');
is($new->safe_psql('postgres', $contents),
	'zlib|table|former|t', 'upgrade: data');

done_testing();
