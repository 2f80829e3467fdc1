# Copyright (c) 2025, PostgreSQL Global Development Group

# Cache flushes, cancellation, the end of a session, and damaged pages

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(no_data_checksums => 1);
$node->append_conf('postgresql.conf', 'autovacuum = off');
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION test_compression;
	CREATE EXTENSION amcheck;
	CREATE ACCESS METHOD custom TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE tab (a text COMPRESSION zlib, b text COMPRESSION zstd, c text COMPRESSION custom);
});

SKIP:
{
	skip 'debug_discard_caches needs assertions', 1
	  unless check_pg_config('#define USE_ASSERT_CHECKING 1');

	is( $node->safe_psql(
			'postgres', q{
			SET debug_discard_caches = 1;
			INSERT INTO tab VALUES (repeat('a', 5000), repeat('b', 5000), repeat('c', 5000));
			SELECT pg_column_compression(c), right(a, 1), right(b, 1), right(c, 1) FROM tab}),
		'custom|a|b|c',
		'invalidations at every opportunity');
}

# A cancel leaves the libraries in mid-stream, and the session goes on.
$node->safe_psql(
	'postgres', q{
	CREATE UNLOGGED TABLE big (t text STORAGE external);
	INSERT INTO big SELECT string_agg(translate(encode(sha256(int4send(i)), 'hex'),
		'0123456789abcdef', 'aaaaaaaabbbbbbbb'), '') FROM generate_series(1, 100000) i;
});
for my $method ("zlib WITH (level '9')", "zstd WITH (level '19')")
{
	my (undef, $stdout, $stderr) = $node->psql(
		'postgres', qq{
		CREATE TEMP TABLE slow (t text COMPRESSION $method);
		SET statement_timeout = '200ms';
		INSERT INTO slow SELECT t FROM big, generate_series(1, 1000);
		RESET statement_timeout;
		INSERT INTO slow VALUES (varied(9000));
		SELECT pg_column_compression(t), t = varied(9000) FROM slow;
	}, on_error_stop => 0);
	like($stderr, qr/statement timeout/, "$method is canceled");
	like($stdout, qr/^z...\|t$/, "$method works afterwards");
}

# Where sessions share a process, one that ends must give its contexts back.
SKIP:
{
	my $in_use = sub { $node->safe_psql('postgres', 'SELECT malloc_bytes()') };
	my $session = sub {
		$node->psql(
			'postgres', q{
			INSERT INTO tab SELECT t, t, t FROM repetitive(1000000) t;
			SELECT substr(a, 1, 9), substr(b, 1, 9) FROM tab ORDER BY pg_column_size(b) DESC LIMIT 1;
			SELECT pg_terminate_backend(pg_backend_pid());
		});
	};

	skip 'malloc() keeps no statistics', 2 if $in_use->() eq '';

	like(($session->())[2], qr/FATAL/, 'the session ends with FATAL');
	my $before = $in_use->();
	$session->() for 1 .. 20;

	# Each had over 2 MB in zstd's contexts.  The last few may not be gone yet.
	cmp_ok($in_use->() - $before, '<', 15_000_000, 'contexts are freed');
}

# amcheck sees a bad tag, in line and out of line, and a missing flag.
my ($heap, $toast) = split /\|/, $node->safe_psql(
	'postgres', q{
	CREATE TABLE damaged (t text COMPRESSION zlib);
	INSERT INTO damaged VALUES (repetitive(5000)), (repetitive(5000)), (varied(30000));
	SELECT pg_relation_filepath(oid), pg_relation_filepath(reltoastrelid)
	FROM pg_class WHERE relname = 'damaged'});
my $verify = q{SELECT offnum, regexp_replace(msg, 'value \d+', 'value')
	FROM verify_heapam('damaged', check_toast => true) ORDER BY 1};
is($node->safe_psql('postgres', $verify), '', 'the table is sound');
$node->stop;

# XOR a byte at some distance from the start of an item on the first page.
sub flip
{
	my ($path, $item, $distance, $bits) = @_;

	open my $file, '+<:raw', $node->data_dir . "/$path" or die "$path: $!";
	read $file, my $page, 8192 or die "$path: $!";
	my $line_pointer = unpack 'L', substr $page, 20 + 4 * $item, 4;
	vec($page, ($line_pointer & 0x7FFF) + $distance, 8) ^= $bits;
	seek $file, 0, 0 or die "$path: $!";
	print $file $page;
	close $file or die "$path: $!";
	return;
}

SKIP:
{
	skip 'the offsets are for little-endian machines and 8 kB pages', 2
	  unless pack('S', 1) eq "\1\0" && check_pg_config('#define BLCKSZ 8192');

	flip($heap, 1, 24 + 8, 0x80);    # the tag
	flip($heap, 2, 20, 0x04);        # HEAP_HASEXTERNAL
	flip($toast, 1, 24 + 8 + 8, 0x80);    # the tag
	$node->start;
	is( $node->safe_psql('postgres', $verify),
		join("\n",
			'1|compressed value has invalid method tag 0x70',
			'2|value is compressed by an access method but tuple header flag HEAP_HASEXTERNAL not set',
			'3|toast value does not start with the header of a compression access method'
		),
		'amcheck reports the damage');
	like(
		($node->psql('postgres', 'TABLE damaged'))[2],
		qr/unknown method tag 0x70/,
		'so does a query');
}

done_testing();
