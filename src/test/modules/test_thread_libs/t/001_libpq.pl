# Copyright (c) 2026, PostgreSQL Global Development Group

# Connections to other servers, and their results, end with their thread.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use IO::Socket::UNIX;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

my $node = start_node();
my ($host, $port) = ($node->host, $node->port);
my $remote = "host=$host port=$port dbname=postgres application_name=remote";

$node->safe_psql(
	'postgres', qq{
	CREATE EXTENSION dblink;
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS
		(host '$host', port '$port', dbname 'postgres', application_name 'remote');
	CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
	CREATE SERVER link FOREIGN DATA WRAPPER dblink_fdw OPTIONS
		(host '$host', port '$port', dbname 'postgres', application_name 'remote');
	CREATE USER MAPPING FOR CURRENT_USER SERVER link;
	CREATE TABLE t (i int);
	CREATE FOREIGN TABLE ft (i int) SERVER loopback OPTIONS (table_name 't');
});

my $remotes =
  "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'remote'";
my $connect = qq{
	SELECT * FROM ft;
	SELECT dblink_connect('$remote');
	SELECT dblink_connect('named', 'link');
	SELECT dblink_exec('named', 'BEGIN; LOCK t');
};

foreach my $end ('disconnection', 'FATAL')
{
	my $session = $node->background_psql('postgres');
	$session->query_safe($connect);
	is($node->safe_psql('postgres', $remotes), 3, "connected before $end");

	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	terminate_when($node, "pid = $pid") if $end eq 'FATAL';
	$session->quit if $end eq 'disconnection';
	ok( $node->poll_query_until('postgres', $remotes, '0'),
		"remote backends are gone after $end");
	$session->quit if $end eq 'FATAL';
}

leaks_nothing(
	$node, 10, 1000,
	sub {
		$node->safe_psql(
			'postgres', qq{
			BEGIN;
			ALTER SERVER loopback OPTIONS (ADD connect_timeout '1000');
			ALTER SERVER link OPTIONS (ADD connect_timeout '1000');
			SELECT dblink_exec('link', 'RESET ALL');
			ROLLBACK;
		});
	},
	'tables of options');

# The second result is more than the socket holds, so by the time of the third
# statement, dblink has the first.
leaks_nothing(
	$node, 2, 100_000,
	sub {
		my (undef, undef, $stderr) = $node->psql(
			'postgres', qq{
			SELECT dblink_exec('link', format(
				'SELECT repeat(''x'', 1000000); SELECT repeat(''x'', 2000000);
				 SELECT pg_terminate_backend(%s, 1000000)', pg_backend_pid()))
		});
		die $stderr unless $stderr =~ /FATAL:  terminating connection/;
	},
	'result held at FATAL');

# This publisher never answers.
my $dir = PostgreSQL::Test::Utils::tempdir_short();
my $listener = IO::Socket::UNIX->new(
	Local => "$dir/.s.PGSQL.$port",
	Listen => 1) or die "could not listen: $!";

my $session = $node->background_psql('postgres');
$session->query_until(
	qr/started/, qq{\\echo started
	CREATE SUBSCRIPTION s CONNECTION 'host=$dir port=$port' PUBLICATION p;
});
my $publisher = readable($listener)->accept or die "could not accept: $!";
terminate_when($node, "wait_event = 'LibpqwalreceiverConnect'");
ok(reaches_eof($publisher),
	'unfinished connection of CREATE SUBSCRIPTION is closed after FATAL');
$session->{run}->finish;

done_testing();
