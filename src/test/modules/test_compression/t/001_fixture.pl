# Copyright (c) 2025, PostgreSQL Global Development Group

# Read a table that the first version with compression access methods wrote.
#
# data/sample.txt has the table's pages, its TOAST table's, and its columns'
# catalog entries.  Users have such files, so it must never be regenerated:
# for a new format, add another.

use strict;
use warnings FATAL => 'all';

use Config;
use MIME::Base64;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the sample is from a 64-bit little-endian machine'
  unless $Config{byteorder} eq '12345678'
  && check_pg_config('#define BLCKSZ 8192');

my %sample = slurp_file('data/sample.txt') =~ /^\[(\w+)\]\n([^\[]*)/mg;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(no_data_checksums => 1);
$node->append_conf('postgresql.conf', 'autovacuum = off');
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD pglz1 TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE sample (id int, zlib text, zstd text, custom text,
		retained text, brotli text);
	CREATE VIEW expected (id, t) AS
		VALUES (1, 'short'), (2, repetitive(5000)), (3, varied(16000));
});
for (split /\n/, $sample{columns})
{
	my ($name, $attcompression, $attoptions) = split /\|/;
	$node->safe_psql(
		'postgres', qq{
		UPDATE pg_attribute
		SET attcompression = '$attcompression', attoptions = \$\$$attoptions\$\$
		WHERE attrelid = 'sample'::regclass AND attname = '$name'});
}
my ($toast_oid, $heap_path, $toast_path) = split /\|/, $node->safe_psql(
	'postgres', q{
	SELECT reltoastrelid, pg_relation_filepath(oid), pg_relation_filepath(reltoastrelid)
	FROM pg_class WHERE relname = 'sample'});
$node->stop;

# Only the LSNs and the TOAST table's OID are adapted to this cluster.
sub install_pages
{
	my ($path, $base64) = @_;
	my $pages = decode_base64($base64);
	my ($old_oid, $new_oid) = map { pack 'L', $_ } $sample{toast_oid}, $toast_oid;

	$pages =~ s/.{8}(.{8184})/\0\0\0\0\0\0\0\0$1/gs;
	$pages =~ s/(\x01\x12.{12})\Q$old_oid\E/$1$new_oid/gs;

	open my $file, '>:raw', $node->data_dir . "/$path" or die "$path: $!";
	print $file $pages;
	close $file or die "$path: $!";
	return;
}
install_pages($heap_path, $sample{heap});
install_pages($toast_path, $sample{toast});

$node->start;
$node->safe_psql('postgres', 'REINDEX TABLE sample');

sub reads_back
{
	my ($column, $method) = @_;
	is( $node->safe_psql(
			'postgres', qq{
			SELECT pg_column_compression($column),
				pg_column_toast_chunk_id($column) IS NOT NULL,
				$column = t, substr($column, 3, 999) = substr(t, 3, 999)
			FROM sample JOIN expected USING (id) ORDER BY id}),
		"|f|t|t\n$method|f|t|t\n$method|t|t|t",
		"column $column");
	return;
}
reads_back('zlib', 'zlib');
reads_back('zstd', 'zstd');
reads_back('custom', 'pglz1');
reads_back('retained', 'zlib');

$node->safe_psql('postgres',
	'INSERT INTO sample (id, zlib, zstd, custom, retained) SELECT 4, t, t, t, t FROM repetitive(5000) t'
);
is( $node->safe_psql(
		'postgres', q{
		SELECT pg_column_compression(zlib), pg_column_compression(zstd),
			pg_column_compression(custom), pg_column_compression(retained)
		FROM sample WHERE id = 4}),
	'zlib|zstd|pglz1|pglz',
	'the catalog entries still choose the methods');

my (undef, undef, $stderr) =
  $node->psql('postgres', 'SELECT brotli FROM sample');
like(
	$stderr,
	qr/needs a compression method that does not exist/,
	'a missing method is an error');

SKIP:
{
	skip 'brotli is not installed', 2
	  unless $node->check_extension('brotli');

	$node->safe_psql('postgres', 'CREATE EXTENSION brotli');
	reads_back('brotli', 'brotli');

	is( $node->safe_psql(
			'postgres', q{
			SELECT count(decompress_bytes(substr(b, 1, n / 8), 5000)),
				count(*) FILTER (WHERE decompress_bytes(bad, 5000) <> repetitive(5000)::bytea),
				bool_and(length(decompress_bytes(bad, 5000, 100)) = 100)
			FROM sample, compressed_bytes(brotli) b,
				generate_series(0, length(b) * 8 - 1) n,
				set_bit(b, n, 1 - get_bit(b, n)) bad
			WHERE id = 2}),
		'0|0|t',
		'brotli detects truncation and flipped bits');
}

done_testing();
