
# Copyright (c) 2026, PostgreSQL Global Development Group

# Each session has its own settings, and starts from those of the postmaster.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
max_connections = 120
shared_preload_libraries = test_threads
work_mem = 1000
timezone = 'Europe/Paris'
timezone_abbreviations = 'India'
datestyle = 'sql, dmy'
test_threads.bool = on
test_threads.int = '2MB'
test_threads.real = 0.123456789012345
test_threads.string = 'from ''file'''
test_threads.enum = green
test_threads.backend = 1
test_threads.sighup = 2
test_threads.postmaster = 3
placeholder.name = 'from file'
});
$node->start;
$node->query('CREATE EXTENSION test_threads; CREATE ROLE alice LOGIN');
$node->query('CREATE DATABASE other');

# All 100 sessions make their settings before any looks at them.  The query
# sees the variables and what their hooks derive, not just the GUC records.
my @sessions = map { $node->session(application_name => "app$_") } 0 .. 99;
while (my ($i, $session) = each @sessions)
{
	my $hours = $i % 12;
	$session->query_safe(
		qq{SET work_mem = @{[ 100 + $i ]}; SET TIME ZONE $hours;
		   SET datestyle = @{[ $i % 2 ? 'german' : 'iso' ]};
		   SET test_threads.string = 's$i'; SET placeholder.name = 'p$i';
		   SET placeholder.only$i = 'mine';
		   CREATE SCHEMA s$i; SET search_path = s$i, public;
		   PREPARE p AS SELECT $i});
}
my (@got, @expected);
while (my ($i, $session) = each @sessions)
{
	my $hour = sprintf '%02d', $i % 12;
	push @got, $session->query(
		qq{SHOW application_name; SHOW work_mem; SHOW placeholder.name;
		   SELECT '2000-01-02 00:00+00'::timestamptz, current_schema,
		          split_part(test_threads_variables(), ' ', 4);
		   SELECT n FROM generate_series(0, 99) n
		    WHERE current_setting('placeholder.only' || n, true) IS NOT NULL;
		   EXECUTE p});
	push @expected, join "\n", "app$i", (100 + $i) . 'kB', "p$i",
	  (   $i % 2
		? "02.01.2000 $hour:00:00 +$hour"
		: "2000-01-02 $hour:00:00+$hour") . "|s$i|s$i", $i, $i;
}
is_deeply(\@got, \@expected, '100 sessions see only their own settings');

my $from_file = "1 2048 0.123456789012345 from 'file' 1 1 2 3";
my $session = $node->session;
is($session->query('SELECT test_threads_variables()'),
	$from_file, 'a new session has the custom variables of the postmaster');
is( $session->query(
		q{SELECT '2000-01-02 12:00 IST'::timestamptz; SHOW placeholder.name}),
	"02/01/2000 07:30:00 CET\nfrom file",
	'and its time zone, abbreviations, date style and placeholders');
is( $session->query(
		q{SELECT name, source, reset_val, sourcefile ~ 'postgresql.conf$',
		         sourceline > 0
		    FROM pg_settings
		   WHERE name IN ('test_threads.int', 'work_mem') ORDER BY 1}),
	"test_threads.int|configuration file|2048|t|t\n"
	  . "work_mem|configuration file|1000|t|t",
	'and their sources');
is( $session->query('SET test_threads.unknown = 1'),
	'ERROR: invalid configuration parameter name "test_threads.unknown"',
	'and its reserved prefixes');
$_->quit foreach @sessions;

foreach my $case (
	[ 'work_mem', '1000kB', '2MB', '3MB' ],
	[ 'timezone', 'Europe/Paris', 'Asia/Tokyo', 'America/Lima' ],
	[ 'test_threads.string', "from 'file'", 'a', 'b' ],
	[ 'placeholder.name', 'from file', 'a', 'b' ])
{
	my ($name, $initial, $first, $second) = @$case;
	my @seen = map { $session->query("$_; SHOW $name") } (
		"SET $name = '$first'", "BEGIN; SET LOCAL $name = '$second'",
		'COMMIT', "BEGIN; SET $name = '$second'",
		'ROLLBACK', "RESET $name",
		"SET $name = '$second'; RESET ALL");

	is_deeply(
		\@seen,
		[ $first, $second, $first, $second, $first, $initial, $initial ],
		"SET, SET LOCAL, ROLLBACK and RESET of $name");
}

is( $session->query(
		q{SET test_threads.int = 7; SET debug_parallel_query = on;
		  SELECT test_threads_variables(); RESET ALL}),
	$from_file =~ s/2048/7/r,
	'a parallel worker has the settings of its leader');

# Each source overrides those before it.
$node->query(
	q{ALTER DATABASE other SET work_mem = 101;
	  ALTER ROLE alice SET work_mem = 102;
	  ALTER ROLE alice IN DATABASE other SET work_mem = 103;
	  ALTER ROLE alice SET test_threads.enum = red});
foreach my $case (
	[ '101|database', database => 'other' ],
	[ '102|user', user => 'alice' ],
	[ '103|database user', user => 'alice', database => 'other' ],
	[ '104|client', user => 'alice', options => '-c work_mem=104' ],
	[ '105|client', options => '-e -S 105 --geqo=off' ],
	[ '106|client', work_mem => 106 ],
	['1000|configuration file'])
{
	my ($expected, %params) = @$case;
	is( $node->query(
			q{SET work_mem = 999; RESET work_mem;
			  SELECT setting, source FROM pg_settings WHERE name = 'work_mem'},
			%params),
		$expected,
		"work_mem at login: $expected");
}
is( $node->query(
		'SELECT test_threads_variables()',
		user => 'alice',
		options => '-c test_threads.backend=9'),
	"1 2048 0.123456789012345 from 'file' 0 9 2 3",
	'custom variables from the role and the startup packet');
like(
	$node->connection_error(options => '-eZ'),
	qr/^FATAL: invalid command-line argument/,
	'a bad startup option is refused');
is($node->query('SHOW work_mem', options => '-S 107'),
	'107kB', 'and does not upset the parsing of the next');

# Nothing is read at login: neither an edit nor a missing file matters.
$node->append_conf(
	'postgresql.conf', q{
work_mem = 2000
timezone = 'Asia/Tokyo'
shared_buffers = 1234
test_threads.backend = 11
test_threads.sighup = 12
test_threads.postmaster = 13
placeholder.name = 'reloaded'
});
$node->query("ALTER SYSTEM SET test_threads.string = 'auto'");
my $data = $node->data_dir;
my $hba = slurp_file("$data/pg_hba.conf");
unlink "$data/pg_hba.conf" or die $!;
$node->append_conf('pg_hba.conf', "local all alice reject\n$hba");

my $show = q{SELECT current_setting('work_mem'), current_setting('timezone'),
	current_setting('placeholder.name'), test_threads_variables()};
my $unchanged = "1000kB|Europe/Paris|from file|$from_file";
is($node->query($show), $unchanged, 'a new session sees no unreloaded edit');
is($node->connection_error(user => 'alice'), '', 'nor one of pg_hba.conf');

my @files = qw(postgresql.conf postgresql.auto.conf pg_hba.conf pg_ident.conf);
rename "$data/$_", "$data/$_.away" or die $! foreach @files;
is($node->query($show), $unchanged, 'it needs no configuration file');
rename "$data/$_.away", "$data/$_" or die $! foreach @files;

my $overriding = $node->session;
$overriding->query_safe('SET work_mem = 3000');
$node->reload_and_wait;
my $reloaded = '2000kB|Asia/Tokyo|reloaded|1 2048 0.123456789012345 auto 1';
is($node->query($show), "$reloaded 11 12 3", 'reload: a new session');
is($session->query($show), "$reloaded 1 12 3", 'reload: an old session');
is($overriding->query('SHOW work_mem; RESET work_mem; SHOW work_mem'),
	"3000kB\n2000kB", 'reload: a session with its own value');
like(
	$node->connection_error(user => 'alice'),
	qr/^FATAL: pg_hba.conf rejects/,
	'reload: pg_hba.conf');

my $pending = 'SELECT name FROM pg_settings WHERE pending_restart ORDER BY 1';
is($_->query($pending), "shared_buffers\ntest_threads.postmaster",
	'reload: pending_restart')
  foreach $session, $node->session;

$node->query('ALTER SYSTEM RESET ALL');
$node->adjust_conf('postgresql.conf', 'work_mem', undef);
$node->reload_and_wait;
is($_->query('SHOW work_mem; SHOW test_threads.string'),
	"4MB\nfrom 'file'", 'reload: a removed setting reverts')
  foreach $session, $node->session;

# A library that is loaded late takes over that session's placeholders only.
$node->adjust_conf('postgresql.conf', 'shared_preload_libraries', undef);
$node->restart;
my ($loader, $other) = map { $node->session } 1 .. 2;
is( $loader->query(
		q{SET test_threads.int = '1MB'; SELECT test_threads_variables()}),
	"1 1024 0.123456789012345 from 'file' 1 0 0 0",
	'a library takes over placeholders');
is( $other->query(
		q{SET test_threads.int = 'anything';
		  SELECT count(*) FROM pg_settings WHERE name ~ '^test_threads'}),
	0,
	'and is not loaded in other sessions');
is( $node->query('SELECT test_threads_variables()'),
	"1 2048 0.123456789012345 from 'file' 1 0 0 0",
	'until they load it for themselves');
$node->stop;

done_testing();
