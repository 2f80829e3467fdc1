
# Copyright (c) 2026, PostgreSQL Global Development Group

# A long run of mixed connections must not grow the server.
#
# TEST_THREADS_CONNECTIONS is how many to make after the warm-up.  With
# TEST_THREADS_LEAK set, one kind leaks on purpose, and the test must fail.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use ThreadTest::Visits;

require_threads();

my $connections = $ENV{TEST_THREADS_CONNECTIONS} // 300;

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
log_statement = none
log_min_messages = panic
log_min_error_statement = panic
shared_buffers = 16MB
wal_level = replica
max_wal_senders = 10
});
if (ssl_allowed())
{
	$node->use_certificate('server-cn-only');
	$node->append_conf('postgresql.conf',
		"ssl = on\nlisten_addresses = '127.0.0.1'");
}
$node->start;

my %visits = prepare_visits($node);
my $die = 'SELECT pg_terminate_backend(pg_backend_pid())';

$node->query(
	qq{CREATE EXTENSION postgres_fdw;
	   CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
	     OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}',
	              dbname 'postgres');
	   CREATE USER MAPPING FOR PUBLIC SERVER self;
	   CREATE FOREIGN TABLE remote (n int) SERVER self
	     OPTIONS (table_name 'numbers')});
$visits{postgres_fdw} =
  sub { expect($node->query('SELECT count(*) FROM remote'), qr/^5000$/); };
$visits{'FATAL in a foreign scan'} =
  sub { expect($node->session->query("$die FROM remote"), qr/^FATAL: /); };
$visits{'termination by another'} = sub {
	my $victim = $node->session->send_query('SELECT pg_sleep(100000)');
	$node->query('SELECT pg_terminate_backend(' . $victim->pid . ')');
	expect($victim->answer, qr/^FATAL: /);
};
$visits{leak} = sub { $node->query('SELECT test_threads_leak()') }
  if $ENV{TEST_THREADS_LEAK};

if (ssl_allowed())
{
	my $connstr = $node->connstr('postgres')
	  . ' host=127.0.0.1 sslmode=require sslcert=none sslrootcert=none';

	foreach
	  my $case ([ 'SELECT 1', qr/^1$/ ], [ $die, qr/FATAL:  terminating/ ])
	{
		my ($sql, $pattern) = @$case;

		$visits{"SSL: $sql"} = sub {
			IPC::Run::run([ 'psql', '-XAtc', $sql, $connstr ],
				'>&', \my $output);
			expect($output, $pattern);
		};
	}
}
else
{
	note 'leaving out SSL, which needs OpenSSL and "ssl" in PG_TEST_EXTRA';
}

my @visits = map { $visits{$_} } sort keys %visits;
my $monitor = $node->session;

# Make connections of each kind in turn, and measure.
sub run
{
	my ($count) = @_;

	foreach my $i (1 .. $count)
	{
		$visits[ $i % @visits ]->();
		$node->query('VACUUM') if $i % 2000 == 0;
	}

	my $usage = $node->usage($monitor);
	note "after $count: ", join ', ',
	  map { "$_ $usage->{$_}" } sort keys %$usage;
	return $usage;
}

$node->fill_pools(30);
$node->query('VACUUM');
my $before = run(5 * @visits + int($connections / 20));
my $after = run($connections);

cmp_ok($after->{$_}, '<=', $before->{$_}, "no more $_")
  foreach qw(descriptors timers);
SKIP:
{
	skip 'a sanitizer keeps memory resident', 1 if sanitized();
	cmp_ok($after->{resident} - $before->{resident},
		'<', 10_000_000, 'resident memory has grown by less than 10 MB');
}

# Allow for malloc()'s caches, and 10 MB in 100,000 connections.
cmp_ok(
	$after->{heap} - $before->{heap},
	'<',
	100_000 + 99 * $connections,
	'the heap has not grown');

# The block pool keeps a large block mapped for a while after its last use.
ok( wait_until(
		'the unused blocks are unmapped',
		sub { $node->usage($monitor)->{mappings} <= $before->{mappings} }),
	'no more mappings');
$node->stop;

done_testing();
