
# Copyright (c) 2026, PostgreSQL Global Development Group

# session_memory_limit, and what the log says about memory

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
autovacuum = off
jit = off
log_statement = none
restart_after_crash = on
});
$node->start;
$node->query(
	q{CREATE EXTENSION test_threads;
	  CREATE ROLE alice LOGIN;
	  ALTER ROLE alice SET session_memory_limit = '20MB';
	  CREATE TABLE t AS SELECT generate_series(1, 200000) AS n;
	  GRANT ALL ON t TO alice; ANALYZE t});

my $exceeded = 'ERROR: session memory exceeds "session_memory_limit" (20480 kB)';
my $alice = $node->session(user => 'alice');

sub take { return "SELECT test_threads_take('$_[0]', $_[1])"; }

like(
	$alice->query('SET session_memory_limit = 0'),
	qr/^ERROR: permission denied/,
	'a user cannot lift the limit');

if (!threaded())
{
	is($alice->query(take('briefly', 30)), 't', 'processes have no limit');
	$node->stop;
	done_testing();
	exit;
}

is($alice->query(take('briefly', 15)), 't', 'a request within the limit');
is($alice->query(take('briefly', 30)), $exceeded, 'a request past it');
is($alice->query(take('shared', 30)), $exceeded, 'dynamic shared memory counts');
is($alice->query(take('shared', 15) . ' FROM generate_series(1, 3)'),
	"t\nt\nt", 'until it is detached');
is($alice->query(take('if possible', 30) . ', pg_sleep(0)'),
	'f|', 'MCXT_ALLOC_NO_OOM gives NULL and no error');
is($node->query(take('briefly', 30)), 't', 'other roles have no limit');

my $grow = q{SELECT count(*) FROM (SELECT array_agg(repeat('x', 500) || n) FROM t) s, length(s::text)};
my (undef, undef, $stderr) = $node->psql('postgres', $grow,
	extra_params => [ '--username' => 'alice', '--set' => 'VERBOSITY=verbose' ]);
like(
	$stderr,
	qr/ERROR: +53200: session memory exceeds.*\nDETAIL: .* holds 2\d{4} kB, with the most in ExprContext \(\d{5} kB\), /,
	'the error names the largest contexts');

$alice->query_safe(
	qq{DO \$\$ BEGIN FOR i IN 1 .. 3 LOOP
	     BEGIN EXECUTE \$q\$$grow\$q\$; EXCEPTION WHEN out_of_memory THEN RAISE NOTICE 'caught'; END;
	   END LOOP; END \$\$});
is($alice->notices, join("\n", ('NOTICE: caught') x 3), 'it can be caught');

# Exemptions
is($alice->query(take('in a critical section', 30)), 't', 'a critical section is not refused');
is($alice->query(take('at the end', 30)), 't', 'nor is a commit');
is($alice->query('BEGIN; ' . take('at the end', 30) . '; ROLLBACK'), 't', 'nor an abort');
is($alice->query(take('for an error', 30)), 'ERROR: the original error', 'nor an error');

# Hoarding, with PREPARE and with the protocol's own message
my $statement = 'SELECT ' . join(', ', ('n + 1') x 100) . ' FROM t';
my %prepare = (
	PREPARE => sub { $alice->query("PREPARE p$_[0] AS $statement") },
	Parse => sub {
		$alice->send_message('P', "p$_[0]\0$statement\0\0\0")->send_message('S', '')->answer;
	});
foreach my $how (sort keys %prepare)
{
	my @errors = grep { $_ ne '' } map { $prepare{$how}->($_) } 1 .. 400;

	cmp_ok(scalar @errors, '>', 100, "hoarding by $how is stopped for good");
	is_deeply([ grep { $_ ne $exceeded } @errors ], [], 'by the limit');
	is($alice->query('DISCARD ALL') . $alice->query(take('briefly', 15)), 't', 'and can be undone');
}

my $session = $node->session;
$session->query_safe('BEGIN; INSERT INTO t VALUES (0); ' . take('for good', 30));
$session->query_safe(q{SET session_memory_limit = '20MB'});
is($session->query('COMMIT'), '', 'a session that is far past its limit can commit');
is($session->query('SELECT count(*) FROM t'), $exceeded, 'but not run a query');
is($session->query('RESET session_memory_limit') . $session->query('SELECT count(*) FROM t'),
	200001, 'until the limit is lifted');
$session->quit;

# A library does not ask, so it is found out later.
SKIP:
{
	skip 'a sanitizer has its own malloc()', 1 if sanitized();
	is($node->session(user => 'alice')->query(take('from the heap', 30) . ', pg_sleep(1000)'),
		$exceeded, 'what libraries take counts');
}

# The leader and its worker are each within the limit.
$alice->query_safe(take('for good', 12));
is($alice->query(take('briefly', 4)), 't', 'a leader alone');
$alice->query_safe('SET debug_parallel_query = on');
is($alice->query(take('briefly', 1)), 't', 'a leader with a small worker') for 1 .. 2;
is($alice->query(take('briefly', 12)), $exceeded, 'a worker counts towards its leader');
$alice->query_safe('RESET debug_parallel_query');
is($alice->query(take('briefly', 4)), 't', 'but not once it has ended');

unlike(slurp_file($node->logfile), qr/Grand total/, 'a limit dumps no contexts');

# Real shortage
SKIP:
{
	skip 'a sanitizer cannot run out of memory', 4 if sanitized();

	my $pid = $node->server_pid;
	my $limit = 1024 * (proc_status($pid, 'VmData') =~ s/ kB//r) + 100_000_000;
	my $before = `prlimit --pid $pid --data -o SOFT --noheadings` =~ s/\s//gr;

	$session = $node->session;
	system_or_bail('prlimit', "--pid=$pid", "--data=$limit:");
	is( $session->query('SELECT test_threads_exhaust_in_init(0)'),
		'ERROR: out of memory',
		'the system refuses memory to a new thread');
	unlike(slurp_file($node->logfile), qr/Grand total/, 'which dumps no contexts');
	is( join('|', map { $session->query(take('briefly', 300)) } 1 .. 3),
		join('|', ('ERROR: out of memory') x 3),
		'the system refuses memory to a session');
	system_or_bail('prlimit', "--pid=$pid", "--data=$before:");
	is(scalar(() = slurp_file($node->logfile) =~ /Grand total/g), 1, 'which dumps the contexts once');
}

# SIGKILL.  The session that was once the largest is no longer.
my $former = $node->session;
$former->query_safe(take('briefly', 60));
my $largest = $node->block($node->session, take('for good', 40) . ', pg_sleep(1000)', 'PgSleep');
my $pid = $largest->pid;
my $offset = $node->log_size;

kill 'KILL', $node->server_pid;
$node->wait_for_log(qr/ready to accept connections/, $offset);
like(
	slurp_file($node->logfile, $offset),
	qr/PID $pid held the most memory, 4\d{4} kB\n.*Its latest query was: SELECT test_threads_take\('for good', 40\)/,
	'after SIGKILL, the log names the largest session and its query');

$node->stop;
done_testing();
