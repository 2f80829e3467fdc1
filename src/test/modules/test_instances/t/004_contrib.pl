
# Copyright (c) 2026, PostgreSQL Global Development Group

# Vanilla's own binaries, where they rely on the end of a process

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'VANILLA_PREFIX is not set' unless $ENV{VANILLA_PREFIX};

my $dir = library_dir();
symlink(pg_config('vanilla', '--pkglibdir') . "/$_.so", "$dir/$_.so") or die $!
  foreach qw(auto_explain dblink pg_stat_statements postgres_fdw);

my $node = ThreadTest::Cluster->create(
	'main',
	conf => qq{
autovacuum = off
max_connections = 30
dynamic_library_path = '$dir:\$libdir'
extension_control_path = '\$system:@{[ pg_config('vanilla', '--sharedir') ]}'
shared_preload_libraries = 'pg_stat_statements, auto_explain'
});
$node->start;

my $monitor = $node->session;
my ($host, $port) = ($node->host, $node->port);
$monitor->query_safe("CREATE EXTENSION $_")
  foreach qw(pg_threads test_threads dblink pg_stat_statements postgres_fdw);
$monitor->query_safe(
	qq{
	CREATE TABLE t AS SELECT 1 AS i;
	CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '$host', port '$port', dbname 'postgres', application_name 'remote');
	CREATE USER MAPPING FOR CURRENT_USER SERVER self;
	CREATE FOREIGN TABLE f (i int) SERVER self OPTIONS (table_name 't')});

is( $monitor->query(
		"SELECT count(*) FROM pg_libraries WHERE mode = 'private' AND built_for_vanilla"),
	4,
	"vanilla's binaries are the ones in use");

sub remote_sessions
{
	return $monitor->query_safe(
		"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'remote'");
}

my %uses = (
	postgres_fdw => 'SELECT * FROM f',
	dblink =>
	  "SELECT dblink_connect('self'); SELECT dblink_exec('BEGIN; LOCK t IN SHARE MODE')");

foreach my $module (sort keys %uses)
{
	foreach my $ending (qw(quits is_terminated))
	{
		my $session = $node->session;

		$session->query_safe($uses{$module});
		is(remote_sessions(), 1, "$module has a remote session");
		$ending eq 'quits'
		  ? $session->quit
		  : $monitor->query_safe('SELECT pg_terminate_backend(' . $session->pid . ')');
		ok(wait_until('the remote session ends', sub { remote_sessions() == 0 }),
			"which ends when the local one $ending");
	}
}

sub visit
{
	my ($count) = @_;

	$node->query('SELECT i AS visit FROM f') for 1 .. $count;
	return $node->usage($monitor);
}

$node->fill_pools(20);
my $before = visit(50);
my $after = visit(300);

cmp_ok($after->{heap} - $before->{heap}, '<', 100_000, 'sessions leave no memory');
is($after->{descriptors}, $before->{descriptors}, 'and no descriptors');

my $calls = "SELECT sum(calls) FROM pg_stat_statements WHERE query ~ 'FROM f\$'";
is($node->query($calls), 352, 'pg_stat_statements has counted them all');
$node->restart;
is($node->query($calls), 352, "and the postmaster's instance has saved that");

done_testing();
