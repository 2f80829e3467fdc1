
# Copyright (c) 2026, PostgreSQL Global Development Group

# Which libraries load in which mode, on processors where they get no instances

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Config;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'see test_instances for this processor'
  if $Config{archname} =~ /^(x86_64|aarch64)-/;

my $node = ThreadTest::Cluster->create('main');
my $unmarked = qr/incompatible library ".*": not marked as thread-safe/;
my $foreign = qr/incompatible library ".*": built for a server without threads/;
my $initialized = qr/test_threads_unmarked was initialized/;

my $vanilla;
if ($ENV{VANILLA_PREFIX})
{
	($vanilla) =
	  run_command([ "$ENV{VANILLA_PREFIX}/bin/pg_config", '--pkglibdir' ]);
	$vanilla .= '/plpgsql.so';
}

sub check_vanilla
{
	my ($mode, $run) = @_;

  SKIP:
	{
		skip 'VANILLA_PREFIX is not set', 1 unless $vanilla;
		like($run->("LOAD '$vanilla'"),
			$foreign, "$mode: a library built for vanilla is refused");
	}
	return;
}

$node->start;
my $session = $node->session;
is($session->query("LOAD 'test_threads'"), '', 'threads: a marked one loads');
like($session->query("LOAD 'test_threads_unmarked'"),
	$unmarked, "threads: an unmarked one is refused, attempt $_")
  foreach 1 .. 2;
like(
	$session->query(
		"CREATE FUNCTION f() RETURNS void LANGUAGE C AS 'test_threads_unmarked'"
	),
	$unmarked,
	'threads: also for a function');
like(
	$node->connection_error(
		session_preload_libraries => 'test_threads_unmarked'),
	$unmarked,
	'threads: also at login');
check_vanilla('threads', sub { $session->query(@_) });
is($session->query('SELECT 1'), 1, 'threads: the session goes on');
$node->stop;

$node->append_conf('postgresql.conf',
	'shared_preload_libraries = test_threads_unmarked');
my $offset = $node->log_size;
ok(!$node->start(fail_ok => 1), 'threads: preloading it prevents the start');
ok($node->log_contains(qr/FATAL:  $unmarked/, $offset), 'with the reason');
ok(!$node->log_contains($initialized), 'threads: its _PG_init() never ran');

sub single_user
{
	my ($sql) = @_;
	my $output;

	IPC::Run::run([ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
		'<', \"$sql\n", '>&', \$output)
	  or die $output;
	return $output;
}

like(single_user("LOAD 'test_threads_unmarked'"),
	$initialized, 'single user: an unmarked library loads');
check_vanilla('single user', \&single_user);

$node->append_conf('postgresql.conf', 'multithreaded = off');
$node->start;
ok($node->log_contains($initialized), 'processes: an unmarked library loads');
$session = $node->session;
is($session->query("LOAD 'test_threads'"), '', 'processes: so does a marked one');
check_vanilla('processes', sub { $session->query(@_) });
$node->stop;

done_testing();
