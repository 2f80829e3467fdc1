
# Copyright (c) 2026, PostgreSQL Global Development Group

# The ways in which a connection can acquire resources and end, for the tests
# that look for leaks.

package ThreadTest::Visits;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use ThreadTest::Session;
use ThreadTest::Utils;

our @EXPORT = qw(expect prepare_visits);

sub expect
{
	my ($answer, $pattern) = @_;

	confess "got \"$answer\", expected $pattern" unless $answer =~ $pattern;
	return;
}

# Set up a node, and return a hash from name to a function that makes one
# connection to it.  Each dies unless the connection ends as it is meant to.
sub prepare_visits
{
	my ($node) = @_;
	my $locale = have_locale('de_DE.UTF-8') ? 'de_DE.UTF-8' : 'C';
	my $die = 'SELECT pg_terminate_backend(pg_backend_pid())';
	my $died = qr/^FATAL: terminating connection due to administrator/;

	$node->query(
		qq{
		CREATE EXTENSION test_threads;
		CREATE TABLE numbers AS SELECT generate_series(1, 5000) AS n;
		CREATE TABLE counter AS SELECT 0 AS n;
		CREATE COLLATION from_libc (provider = libc, locale = '$locale')});
	$node->query(
		"CREATE DATABASE localized TEMPLATE template0 ENCODING 'UTF8'
		   LOCALE_PROVIDER libc LOCALE '$locale'");
	my $icu = $node->query(
		q{SELECT coalesce(min(collname), 'C') FROM pg_collation
		   WHERE collname = 'und-x-icu'});

	my $work = qq{
		SELECT test_threads_hold_resources();
		UPDATE counter SET n = n + 1;
		SET statement_timeout = '1h';
		SET timezone = 'Asia/Tokyo';
		SET lc_monetary = '$locale';
		SET lc_time = '$locale';
		SET syslog.placeholder = 'x';
		SELECT 1::money, to_char(now(), 'TMMonth'), now() AT TIME ZONE 'CET';
		SELECT 'a' < 'B' COLLATE from_libc, 'a' < 'B' COLLATE "$icu",
		       'a' COLLATE from_libc ~ '[[:alpha:]]';
		SELECT to_tsvector('english', 'threads'), pg_current_snapshot();
		PREPARE p AS SELECT count(*) FROM numbers; EXECUTE p;
		DO 'BEGIN PERFORM 1 / 0; EXCEPTION WHEN OTHERS THEN END';
		LISTEN channel};

	return (
		'a query' => sub { expect($node->query('SELECT 1'), qr/^1$/); },
		'varied work' => sub { $node->query($work); },
		'an error' => sub {
			my $session = $node->session;
			expect($session->query('SELECT 1 / 0'), qr/^ERROR: division/);
			$session->quit;
		},
		'a database with its own locale' => sub {
			$node->query("SELECT lower('A')", database => 'localized');
		},
		'a temporary table' => sub {
			$node->query(
				"CREATE TEMP TABLE t AS SELECT repeat('compressible', 1000)");
		},
		'a parallel query' => sub {
			$node->query(
				'SET debug_parallel_query = on; SELECT sum(n) FROM numbers');
		},
		'a program' => sub {
			$node->query("COPY counter TO PROGRAM 'cat >/dev/null'");
		},
		'FATAL after varied work' => sub {
			expect($node->session->query("$work; $die"), $died);
		},
		'FATAL in a subtransaction, with a sort on disk' => sub {
			expect(
				$node->session->query(
					qq{BEGIN; SET work_mem = 64;
					   DECLARE c CURSOR FOR SELECT * FROM numbers ORDER BY -n;
					   FETCH c; SAVEPOINT s;
					   DO 'BEGIN EXECUTE ''$die''; END'}),
				$died);
		},
		'FATAL from a timeout' => sub {
			expect(
				$node->session(idle_session_timeout => 1)->answer,
				qr/^FATAL: .* idle-session timeout/);
		},
		'FATAL at login' => sub {
			expect($node->connection_error(database => 'missing'),
				qr/^FATAL: database "missing"/);
		},
		'a client that vanishes in a transaction' => sub {
			my $session = $node->session;
			$session->query_safe('BEGIN; UPDATE counter SET n = n + 1');
			$session->hang_up;
		},
		'a client that sends nothing' => sub {
			ThreadTest::Session->new($node)->hang_up;
			$node->query('');    # or they would pile up
		},
		'a cancel request' => sub { $node->session->cancel->quit; },
		'a WAL sender' => sub {
			$node->query('IDENTIFY_SYSTEM', replication => 'database');
		});
}

1;
