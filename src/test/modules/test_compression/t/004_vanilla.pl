# Copyright (c) 2025, PostgreSQL Global Development Group

# Exchange clusters and dumps with a server of the same major version that has
# no compression access methods.  VANILLA_PREFIX says where it is installed.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'VANILLA_PREFIX is not set' unless $ENV{VANILLA_PREFIX};

my $tempdir = PostgreSQL::Test::Utils::tempdir;
my $ours = PostgreSQL::Test::Cluster->new('ours');
my $vanilla = PostgreSQL::Test::Cluster->new('vanilla',
	install_path => $ENV{VANILLA_PREFIX});

sub init_vanilla
{
	my ($node) = @_;
	delete local @ENV{qw(TEMP_CONFIG INITDB_TEMPLATE)};
	$node->init;
	return;
}

# Start the other server on the same data directory.
sub hand_over
{
	my ($from, $to) = @_;

	$from->stop(undef, fail_ok => 1);
	rename $from->data_dir, $to->data_dir or die "rename: $!";

	my $conf = $to->data_dir . '/server.conf';
	unlink $conf;
	append_to_file($conf, 'port = ' . $to->port . "\n");
	append_to_file($conf, slurp_file($ENV{TEMP_CONFIG}))
	  if $to == $ours && $ENV{TEMP_CONFIG};
	$to->start;
	return;
}

# Dump one server with the pg_dump of another.
sub dump_with
{
	my ($client, $server, @options) = @_;
	my ($stdout, $stderr) = run_command(
		[
			$client->installed_command('pg_dump'), @options,
			'--dbname' => $server->connstr('postgres')
		]);
	is($stderr, '', 'pg_dump of ' . $client->name . " @options");
	return $stdout;
}

sub upgrade_command
{
	my ($old, $new) = @_;
	return [
		$new->installed_command('pg_upgrade'), '--no-sync', '--no-statistics',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => $old->config_data('--bindir'),
		'--new-bindir' => $new->config_data('--bindir'),
		'--socketdir' => $new->host,
		'--old-port' => $old->port,
		'--new-port' => $new->port
	];
}

my $rows = q{VALUES (repeat('abc', 2000)),
	((SELECT string_agg(repeat(i::text, 9), '') FROM generate_series(1, 2000) i))};
my $intact = "SELECT count(*) FROM tab WHERE t IN ($rows)";
my $methods = 'SELECT DISTINCT pg_column_compression(t) FROM tab';

init_vanilla($vanilla);
$vanilla->append_conf('postgresql.conf', "include_if_exists 'server.conf'");
$vanilla->start;
$vanilla->safe_psql('postgres', 'CREATE TABLE tab (t text)');

# Unused
hand_over($vanilla, $ours);
$ours->safe_psql('postgres', "INSERT INTO tab $rows");
hand_over($ours, $vanilla);
is($vanilla->safe_psql('postgres', $intact), 2, 'the feature unused');

# Used
hand_over($vanilla, $ours);
$ours->safe_psql(
	'postgres', qq{
	TRUNCATE tab;
	ALTER TABLE tab ALTER t SET COMPRESSION zlib WITH (level '4');
	INSERT INTO tab $rows;
	ALTER TABLE tab ALTER t SET COMPRESSION zstd WITH (level '5');
	CREATE DATABASE copy;
	CREATE DATABASE plain;
});
my $their_dump = dump_with($vanilla, $ours);
my $our_dump = dump_with($ours, $ours);
my $portable_dump = dump_with($ours, $ours, '--no-toast-compression');

$ours->safe_psql('copy', $their_dump);
is( $ours->safe_psql('copy', "$intact; $methods"),
	"2\nzstd",
	"vanilla's dump restores here");
$ours->safe_psql('postgres', 'DROP DATABASE copy');

hand_over($ours, $vanilla);
like(
	($vanilla->psql('postgres', $intact))[2],
	qr/invalid compression method id 3/,
	'vanilla reports values that it cannot read');
$vanilla->safe_psql('plain', $portable_dump);
is($vanilla->safe_psql('plain', $intact),
	2, 'a dump without compression restores there');
for my $dump ($our_dump, $their_dump)
{
	$vanilla->safe_psql('plain', 'DROP TABLE tab');
	like(($vanilla->psql('plain', $dump, on_error_stop => 0))[2],
		qr/ERROR: .*compression/is, 'vanilla rejects the setting');
	is($vanilla->safe_psql('plain', $intact), 2, 'but restores the data');
}
$vanilla->safe_psql('postgres', 'DROP DATABASE plain');

hand_over($vanilla, $ours);
is($ours->safe_psql('postgres', $intact), 2, 'no harm was done');
$ours->stop;

chdir $PostgreSQL::Test::Utils::tmp_check;
my $target = PostgreSQL::Test::Cluster->new('target',
	install_path => $ENV{VANILLA_PREFIX});
init_vanilla($target);
command_checks_all(
	upgrade_command($ours, $target),
	1, [qr/Restoring database schemas.*failure/s],
	[], "vanilla's pg_upgrade stops before it transfers files");

# Cleaned
$ours->start;
$ours->safe_psql(
	'postgres', q{
	CREATE TABLE holed (id int, t text COMPRESSION zstd);
	INSERT INTO holed SELECT 1, t FROM tab;
	ALTER TABLE holed DROP t;

	SELECT format('ALTER TABLE ONLY %s ALTER %I SET COMPRESSION default', attrelid::regclass, attname)
	FROM pg_attribute WHERE attcompression = 'x' AND NOT attisdropped \gexec

	SELECT DISTINCT format('VACUUM FULL %s', attrelid::regclass)
	FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
	WHERE relkind IN ('r', 'm') AND (attisdropped AND attlen = -1 OR attoptions::text LIKE '%compression_retained%') \gexec
});
hand_over($ours, $vanilla);
is( $vanilla->safe_psql(
		'postgres',
		"INSERT INTO tab SELECT * FROM tab; VACUUM FULL tab; $intact; $methods"),
	"4\npglz",
	'the way back');
is($vanilla->safe_psql('postgres', 'UPDATE holed SET id = 2 RETURNING old'),
	"(1)\n(1)", 'with a dropped column');
$vanilla->stop;

my $upgraded = PostgreSQL::Test::Cluster->new('upgraded');
$upgraded->init;
command_ok(upgrade_command($vanilla, $upgraded), 'pg_upgrade from vanilla');
$upgraded->start;
is( $upgraded->safe_psql(
		'postgres', qq{
		ALTER TABLE tab ALTER t SET COMPRESSION zstd;
		UPDATE tab SET t = t || '';
		$intact; $methods}),
	"4\nzstd",
	'an upgraded table can use zstd');

done_testing();
