
# Copyright (c) 2026, PostgreSQL Global Development Group

# A session's handler for SIGSEGV and its kin gets that session's faults, and
# keeps no other session from crashing.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use POSIX qw(SIGABRT SIGBUS SIGFPE SIGILL SIGPIPE SIGSEGV SIGSYS SIGTRAP);

my $node = ThreadTest::Cluster->create('main',
	conf => "restart_after_crash = on\nautovacuum = off");
$node->start;
$node->query(
	q{CREATE EXTENSION test_threads;
	  CREATE FUNCTION set_action(text, int, text) RETURNS void
	    AS 'test_threads_faults' LANGUAGE C;
	  CREATE FUNCTION provoke(text) RETURNS int
	    AS 'test_threads_faults' LANGUAGE C});

my @signals = (SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP);

# Return a session that has set these actions for all of the signals.
sub with_action
{
	my ($function, @actions) = @_;
	my $session = $node->session;

	foreach my $action (@actions)
	{
		$session->query_safe("SELECT set_action('$function', $_, '$action')")
		  foreach @signals;
	}
	return $session;
}

sub provoke { return $_[0]->query("SELECT provoke('$_[1]')"); }

# Check that a query is reported as the session's crash by $signal.
sub crashes
{
	my ($session, $sql, $signal, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $offset = $node->log_size;
	my $pid = $session->pid;

	$sql = "SELECT provoke('$sql')" unless $sql =~ /^SELECT/;
	my $answer = $session->query($sql);
	return is($answer, 'closed', $name) if $answer ne 'closed';

	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });
	return like(
		slurp_file($node->logfile, $offset),
		qr/client backend \(PID $pid\) was terminated by signal (?:$signal):/,
		$name);
}

# Another session's actions make no difference.
foreach my $case (
	[ 'pqsignal', 'return' ],
	[ 'pqsignal', 'return', 'default' ],
	[ 'signal', 'return' ],
	[ 'signal', 'ignore' ],
	[ 'sysv_signal', 'jump' ],
	[ 'sigaction', 'return' ],
	[ 'sigaction', 'default' ],
	[ 'sigaction', 'return with info' ],
	[ 'sigaction and back', 'repair' ])
{
	my $other = with_action(@$case);
	crashes($node->session, 'bad pointer', SIGSEGV, "beside @$case");
}
foreach my $case (
	[ 'end of file', SIGBUS ],
	[ 'trap', SIGILL . '|' . SIGTRAP ],
	[ 'abort', SIGABRT ],
	[ SIGSYS, SIGSYS ],
	[ SIGTRAP, SIGTRAP ],
	[ "SELECT test_threads_crash('stack overflow')", SIGSEGV ])
{
	my $other = with_action('pqsignal', 'return');
	crashes($node->session, @$case, "$case->[0], beside a handler");
}
{
	my $other = with_action('signal', 'ignore');
	is( provoke($node->session, SIGFPE),
		'ERROR: floating-point exception',
		'SIGFPE stays an error for others');
}

# A session's own actions hold.
is(provoke(with_action($_, 'jump'), 'bad pointer'),
	SIGSEGV, "a handler set by $_() gets a fault")
  foreach qw(pqsignal signal sysv_signal sigaction);

my $session = with_action('pqsignal', 'jump');
is(provoke($session, 'end of file'), SIGBUS, 'and SIGBUS in the C library');
is(provoke($session, $_), $_, "and signal $_, if the session sends it")
  foreach grep { $_ != SIGABRT } @signals;
is(provoke(with_action('sigaction', 'repair'), 'bad pointer'),
	SIGSEGV, 'a handler can mend the fault, and return');
is(provoke(with_action('signal', 'ignore'), SIGSEGV),
	0, 'a signal that is sent can be ignored');
is( provoke(with_action('sigaction and back', 'return'), SIGFPE),
	'ERROR: floating-point exception',
	'the old action can be restored');

$session->query_safe("SELECT set_action('pqsignal', @{[SIGPIPE]}, 'return')");
is(provoke($session, 'broken pipe'), SIGPIPE, 'SIGPIPE reaches the writer');

crashes(with_action('pqsignal', 'ignore'),
	'bad pointer', SIGSEGV, 'a fault cannot be ignored');
crashes(with_action('pqsignal', 'raise'),
	'bad pointer', SIGSEGV, 'a handler can pass the signal on');
crashes(with_action('sigaction', 'raise with info'),
	'bad pointer', SIGSEGV, 'so can one with SA_SIGINFO');
crashes(with_action('sysv_signal', 'return'),
	'bad pointer', SIGSEGV, 'a System V handler is called once');
crashes(
	with_action('signal', 'jump', 'default'),
	"SELECT test_threads_crash('stack overflow')",
	SIGSEGV, 'a stack overflow is reported once the handler is gone');

# Other sessions cannot take away a handler with SA_SIGINFO.
my $owner = with_action('sigaction', 'repair');
$session = with_action('sigaction and back', 'return');
$session->query_safe("SELECT set_action('signal', @{[SIGSEGV]}, 'return')");
is(provoke($owner, 'bad pointer'),
	SIGSEGV, 'a handler outlasts one that another session sets');

$owner = with_action('sigaction', 'repair');
$session = with_action('sigaction', 'default');
is(provoke($owner, 'bad pointer'), SIGSEGV, "and another session's SIG_DFL");
crashes($session, 'bad pointer', SIGSEGV, 'which holds for that session');

if (threaded())
{
	with_action('sigaction', 'repair', 'return')->quit;
	is(provoke($node->session, 'bad pointer'),
		SIGSEGV, 'a handler with SA_SIGINFO serves all threads');

	crashes(with_action('signal', 'jump'),
		@$_, "$_->[0] may mean a damaged heap, and cannot be survived")
	  foreach [ 'bad pointer in libc', SIGSEGV ], [ 'abort', SIGABRT ];

	$owner = with_action('sigaction', 'return with info');
	crashes(with_action('sigaction and back', 'return'),
		'bad pointer', SIGSEGV, 'to put a handler back is not to adopt it');
}

$node->append_conf('postgresql.conf',
	'shared_preload_libraries = test_threads_faults');
$node->restart;
is(provoke($node->session, 'bad pointer'),
	SIGSEGV, "sessions inherit a preloaded library's handler");

$node->stop;

done_testing();
