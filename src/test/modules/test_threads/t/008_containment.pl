
# Copyright (c) 2026, PostgreSQL Global Development Group

# Recursion, a bad client or a lack of memory harms one connection at most.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
log_statement = none
restart_after_crash = on
});
{
	# With one heap for all threads, one of them can use it up.
	local $ENV{MALLOC_ARENA_MAX} = 1;
	$node->start;
}
$node->query('CREATE EXTENSION test_threads');

my $server = $node->server_pid;
my $bystander = $node->session;
my $hog = $node->session;

sub unharmed
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($bystander->query('SELECT 1') . $node->query('SELECT 2'),
		12, "$name: others are unharmed");
	return;
}

# Recursion, up to the largest stack that may be asked for
my $session = $node->session;
$session->query_safe(
	"CREATE FUNCTION recurse() RETURNS int LANGUAGE sql AS 'SELECT recurse()'"
);
my ($rlimit) =
  slurp_file("/proc/$server/limits") =~ /^Max stack size +(\d+)/m;

# ThreadSanitizer has a stack of its own, with room for fewer calls.
undef $rlimit if sanitized() eq 'thread';
foreach my $depth (100, 2048,
	$rlimit && $rlimit <= 2**24 ? $rlimit / 1024 - 512 : ())
{
	$session->query_safe("SET max_stack_depth = $depth");
	is( $session->query("SELECT repeat('[', 1000000)::jsonb"),
		'ERROR: stack depth limit exceeded',
		"recursion in C, to $depth kB");
}
is( $session->query('RESET ALL; SET max_stack_depth = 200; SELECT recurse()'),
	'ERROR: stack depth limit exceeded',
	'recursion in SQL');
is( $session->query(
		"SET debug_parallel_query = on;
		 SELECT repeat('[', n)::jsonb FROM generate_series(1000000, 1000000) n"),
	'ERROR: stack depth limit exceeded',
	'recursion in a parallel worker');
$session->quit;
unharmed('recursion');

# Bad clients
my %startups = (
	'a zero length' => pack('N', 0),
	'a huge length' => pack('N', 0x7fffffff),
	'half a packet' => pack('Nn', 100, 3),
	'an HTTP request' => "GET / HTTP/1.0\r\n\r\n",
	'an unknown protocol' => pack('Nnn', 8, 9, 9),
	'no terminator' => pack('Nnna*', 12, 3, 0, 'user'),
	'a short cancel request' => pack('Nnn', 8, 1234, 5678));
foreach my $name (sort keys %startups)
{
	$session = ThreadTest::Session->new($node)->send_bytes($startups{$name});
	$session->{socket}->shutdown(1);
	like($session->answer, qr/^(?:FATAL: |closed$)/, "startup with $name");
}
my %messages = (
	'an unknown type' => pack('aN', '?', 4),
	'a huge length' => pack('aN', 'Q', 0x7fffffff),
	'half a message' => pack('aNa*', 'Q', 100, 'SELECT'));
foreach my $name (sort keys %messages)
{
	$session = $node->session->send_bytes($messages{$name});
	$session->{socket}->shutdown(1);
	like($session->answer, qr/^(?:FATAL: |closed$)/, "message with $name");
}

$session =
  $node->block($node->session, "SELECT repeat('x', 10000000)", 'ClientWrite');
unharmed('a client that does not read');
$session->hang_up;
wait_until('its thread is gone', sub { !is_running($session->pid) });
unharmed('bad clients');

$node->append_conf('postgresql.conf', 'authentication_timeout = 1');
$node->reload_and_wait;
my @silent = map { ThreadTest::Session->new($node) } 1 .. 20;
$_->send_bytes(pack 'Nn', 100, 3) foreach @silent[ 0 .. 9 ];
is(scalar(grep { $_->answer eq 'closed' } @silent),
	20, 'silent clients are dropped');
$node->adjust_conf('postgresql.conf', 'authentication_timeout', undef);
$node->reload_and_wait;
unharmed('silent clients');

if (sanitized())
{
  SKIP: { skip 'a sanitizer cannot run out of memory', 1; }
	is($node->server_pid, $server, 'the server has never restarted');
	$node->stop;
	done_testing();
	exit;
}

# Call a function while the server has only $spare bytes of memory left.
sub with_memory
{
	my ($spare, $function) = @_;

	$hog->send_query("SELECT test_threads_hog_memory($spare)");
	until (($hog->read_message)[0] eq 'N') { }
	my $result = $function->();
	$hog->send_query('')->answer;
	$hog->answer;
	return $result;
}

$session = $node->session;
is( with_memory(
		2**22,
		sub {
			join ', ',
			  $session->query("SELECT length(repeat('x', 500000000))"),
			  $session->query('SELECT 1');
		}),
	'ERROR: out of memory, 1',
	'a session that runs out of memory goes on');
$session->quit;

# With a little more to spare each time, a new thread runs out at each stage of
# its start in turn.
my ($failures, $error) = (0);
for (my $spare = 0; $spare < 2**22; $spare += 8192)
{
	wait_until('no thread is ending',
		sub { $node->is_settled($bystander, 2) });
	$error = with_memory($spare, sub { $node->connection_error }) or last;
	note "$spare bytes: $error";
	$failures++;
}
ok($failures > 0 && !$error, 'out of memory at each stage of a login');
unharmed('out of memory');

is($node->server_pid, $server, 'the server has never restarted');

# The postmaster cannot survive an error, but it need not be the end.  It takes
# more memory to read this line than other threads could free meanwhile.
$node->append_conf('pg_hba.conf', '#' x 2**24);
wait_until('no thread is ending', sub { $node->is_settled($bystander, 2) });
my $offset = $node->log_size;
$hog->send_query('SELECT test_threads_hog_memory(0)');
until (($hog->read_message)[0] eq 'N') { }
$node->reload;
wait_until('the server is back',
	sub { $node->log_contains(qr/is ready to accept/, $offset) });
ok( $node->log_contains(
		qr/server process \(PID $server\) exited with exit code/, $offset),
	'out of memory in the postmaster restarts the server');
$node->stop;

done_testing();
