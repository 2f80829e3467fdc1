
# Copyright (c) 2026, PostgreSQL Global Development Group

# However many descriptors the server has, those that select() can take are free.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

plan skip_all => 'needs a higher limit on open files'
  if `prlimit --nofile -o HARD --noheadings` < 4096;

my $node = FdCacheNode->launch('main',
	"max_connections = 30\nlog_statement = none\nwork_mem = 64kB");

append_to_file($node->data_dir . '/lines', "1\n2\n");
$node->query(
	q{CREATE EXTENSION file_fdw;
	  CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	  CREATE FOREIGN TABLE lines (n int) SERVER files OPTIONS (filename 'lines');
	  CREATE TABLE parts (n int)});

# Partitions would take quadratic time, and one statement could time out.
my $setup = $node->session;
$setup->query_safe("CREATE TABLE p$_ () INHERITS (parts)") foreach 1 .. 1100;
$setup->quit;
$node->stop;

sub start_with_limit
{
	system_or_bail('prlimit', "--nofile=$_[0]", 'pg_ctl', 'start', '--wait',
		'--pgdata' => $node->data_dir,
		'--log' => $node->logfile);
	$node->_update_pid(1);
	return;
}

# Return a session that holds a WAL segment, a temporary file and a stream.
sub busy_session
{
	my $session = $node->session;

	$session->query_safe($_)
	  foreach 'INSERT INTO p1 VALUES (1)',
	  'DECLARE held CURSOR WITH HOLD FOR SELECT generate_series(1, 10000)',
	  'BEGIN; DECLARE c CURSOR FOR TABLE lines';
	return $session;
}

sub low_files
{
	my %files = open_files($_[0]->pid);

	return map { $files{$_} } grep { $_ < 1024 } keys %files;
}

start_with_limit(4096);
my @sessions = busy_session();
my $before = low_files($sessions[0]);

# A background thread has a low number for a moment whenever it opens a file.
sub takes_no_more
{
	return wait_until('the low numbers are free',
		sub { low_files($sessions[0]) <= $before });
}

push @sessions, map { busy_session() } 1 .. 20;
ok(takes_no_more(), 'sessions take no low numbers');
is($sessions[1]->query('SELECT count(*) FROM parts'), 21, 'many tables are read');
ok(takes_no_more(), 'and their files take none');
$node->stop;

# Here the high numbers are too few, and must not be all that the server uses.
start_with_limit(1200);
@sessions = map { busy_session() } 1 .. 20;
is($sessions[0]->query('SELECT count(*) FROM parts'),
	41, 'a limit just above 1,024 is no worse than that');
$node->stop;

done_testing();
