# Copyright (c) 2026, PostgreSQL Global Development Group

# Modules that initialize something, or call a library that does.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

my $node = start_node("shared_preload_libraries = 'test_slru'");

# Run a query from several new connections at once; it fails by an error.
sub in_parallel
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name, $query) = @_;

	$node->pgbench('--no-vacuum --connect --client=4 --jobs=4 --transactions=5',
		0, [qr{processed: 20/20}], [qr/^$/], $name, { $name => $query });
	return;
}

my $tranche = $node->safe_psql('postgres', 'SELECT new_tranche_id()');
is($node->safe_psql('postgres', 'SELECT new_tranche_id()'),
	$tranche + 1, 'a connection takes no tranche ID for test_slru');

SKIP:
{
	skip 'pgcrypto is not built', 1 unless built_with('USE_OPENSSL');

	$node->safe_psql('postgres', 'CREATE EXTENSION pgcrypto');
	in_parallel('des',
		"SELECT 1 / (crypt('foox', 'NB') = 'NB53EGGqrrb5E')::int");
}

SKIP:
{
	skip 'uuid-ossp is not built with libuuid', 1
	  unless built_with('HAVE_UUID_E2FS');

	my $status = '/proc/' . server_pid($node) . '/status';
	my ($umask) = slurp_file($status) =~ /^(Umask:.*)/m;

	$node->safe_psql('postgres',
		'CREATE EXTENSION "uuid-ossp"; CREATE TABLE ids (id uuid PRIMARY KEY)'
	);
	in_parallel('uuid',
		'INSERT INTO ids SELECT uuid_generate_v1() FROM generate_series(1, 20)'
	);
	like(slurp_file($status), qr/^$umask$/m, 'libuuid leaves the umask');

	# A new thread's state in libuuid would have a new, random clock sequence.
	cmp_ok(
		$node->safe_psql(
			'postgres',
			"SELECT count(DISTINCT split_part(id::text, '-', 4)) FROM ids"),
		'<', 10,
		'sessions share the state of libuuid');
}

done_testing();
