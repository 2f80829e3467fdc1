# Copyright (c) 2025, PostgreSQL Global Development Group

# psql's tab completion

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'readline is not supported by this build'
  unless ($ENV{with_readline} // '') eq 'yes';
plan skip_all => 'SKIP_READLINE_TESTS is set'
  if defined $ENV{SKIP_READLINE_TESTS};
plan skip_all => 'IO::Pty is needed to run this test'
  unless eval { require IO::Pty; };

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD heavy TYPE COMPRESSION HANDLER my_compression_handler;
});

my $psql = $node->interactive_psql('postgres');
my $alter = 'ALTER TABLE t ALTER c SET COMPRESSION';

# "hea" would be ambiguous if the table access method "heap" were offered.
for my $case (
	[ "$alter ZL", qr/ZLIB / ],
	[ "$alter zs", qr/zstd / ],
	[ "$alter hea", qr/heavy / ],
	[ "$alter zstd W", qr/WITH \(/ ],
	[ 'ALTER TABLE t ALTER COLUMN c SET COMPRESSION hea', qr/heavy / ],
	[ 'CREATE ACCESS METHOD m TYPE C', qr/COMPRESSION / ])
{
	my ($typed, $completed) = @$case;

	like($psql->query_until($completed, "$typed\t"), $completed, $typed);

	# Control-U discards the line.
	$psql->query_until(qr/postgres=# /, "\025\n");
}

$psql->quit;

done_testing();
