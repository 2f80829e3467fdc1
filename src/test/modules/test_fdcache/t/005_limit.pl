
# Copyright (c) 2026, PostgreSQL Global Development Group

# With far more tables than descriptors, the cache makes way for connections.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my $node = FdCacheNode->launch('main',
	"max_connections = 200\nsynchronous_commit = off\nlog_statement = none");

$node->query(
	q{CREATE TABLE parts (n int, v int) PARTITION BY LIST (n);
	  DO $$ BEGIN FOR i IN 1 .. 300 LOOP
	      EXECUTE format('CREATE TABLE p%s PARTITION OF parts FOR VALUES IN (%s)', i, i);
	      INSERT INTO parts VALUES (i, 0);
	  END LOOP; END $$});
$node->stop;

system_or_bail('prlimit', '--nofile=256', 'pg_ctl', 'start', '--wait',
	'--pgdata' => $node->data_dir,
	'--log' => $node->logfile);
$node->_update_pid(1);

my $main = $node->session;
my $update = 'UPDATE parts SET v = v + 1';
$main->query_safe($update);
is($main->query('SELECT open_files = budget FROM pg_fd_cache'),
	't', 'the cache fills up');
my $budget = $main->query_safe('SELECT budget FROM pg_fd_cache');

my (@sessions, $refusal);
until ($refusal)
{
	my $session = ThreadTest::Session->new($node);

	$refusal = $session->send_startup->answer;
	push @sessions, $session unless $refusal;
}
like($refusal, qr/limit of 256 open files/, 'in the end a connection is refused');
cmp_ok(2 * @sessions + $budget,
	'>', 192, 'but not before the cache has given up its descriptors');

# The reserve starts at 224, and connections are to stop 32 before it.
my %files = open_files($main->pid);
cmp_ok(max(grep { $files{$_} =~ /socket|eventfd/ } keys %files),
	'<', 200, 'connections keep clear of the reserve');

# ThreadSanitizer would take minutes to open every table in every session.
my $tables = sanitized() eq 'thread' ? 20 : 300;
is_deeply(
	[
		map { $_->query("SELECT count(*) FROM parts WHERE n <= $tables") }
		  @sessions
	],
	[ ($tables) x @sessions ],
	'all the others can read');
is($main->query("$update; CHECKPOINT; SELECT sum(v) FROM parts"),
	600, 'and tables can be written');

$node->stop;
ok(!$node->log_contains(qr/PANIC|ERROR/), 'the server logs no error');
done_testing();
