
# Copyright (c) 2026, PostgreSQL Global Development Group

# Whatever keeps Python from starting costs the session an error and no more,
# and Python starts once the cause is gone.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(needs => ['python'], conf => 'wal_writer_delay = 10ms');
my $directory = PostgreSQL::Test::Utils::tempdir;

$node->query(
	q{CREATE FUNCTION py(code text) RETURNS text LANGUAGE plpython3u AS $$
names = dict(globals(), result=None)
exec(code, names)
return names['result']$$});

sub py { return $_[0]->query("SELECT py(\$p\$$_[1]\$p\$)"); }

# Connect, and do all that needs a file, short of starting Python.
sub prepare
{
	my $session = connect_for($node, $_[0]);

	$session->query_safe("LOAD 'plpython3'; DO 'BEGIN END'");

	# The WAL writer could not do without its segment, so have it open that.
	my $lsn = $session->query_safe(
		"SET synchronous_commit = off; SELECT pg_logical_emit_message(true, '', '')");
	wait_until(
		'the WAL is flushed',
		sub {
			$session->query_safe("SELECT pg_current_wal_flush_lsn() >= '$lsn'") eq 't';
		});
	return $session;
}

sub start_python { return $_[0]->query("DO LANGUAGE plpython3u 'pass'"); }

sub start_with_limit
{
	my ($session, $resource, $value) = @_;
	my $pid = proc_status($session->pid, 'Tgid');
	my ($before) = run_command(
		[ 'prlimit', "--pid=$pid", "--$resource", '-oSOFT', '--noheadings', '--raw' ]);

	system_or_bail('prlimit', "--pid=$pid", "--$resource=$value:");
	my $answer = start_python($session);
	system_or_bail('prlimit', "--pid=$pid", "--$resource=$before:");
	return $answer;
}

my $failed = qr/^ERROR: could not initialize Python:/;
my $no_descriptors =
  qr/$failed .*(?:evaluating path|random numbers|Too many open files)/;

# Without PYTHONHOME, each interpreter looks for files that describe its paths.
$node->restart;
foreach my $what ('main interpreter', 'subinterpreter')
{
	my $session = prepare('python');

	like(
		start_with_limit($session, nofile => 3),
		$no_descriptors,
		"$what: no descriptors for the paths");
	is( py($session, 'import sys; result = sys.stdout.fileno()'),
		1, "$what: which is soon forgotten");
}
is( py(connect_for($node, 'python_shared'), q{
import ctypes, sys
result = sys.stdout.fileno(), any((ctypes.c_ubyte * 24).in_dll(ctypes.pythonapi, '_Py_HashSecret'))}),
	'(1, True)',
	'the shared interpreter has its streams, and random hashes');

# What a script might notice of how its interpreter was started
my $inspect = q{
import encodings, io, site, sys, warnings
print(chr(0xe9), file=sys.stderr)
result = ascii((
    [m.__file__.split('/')[-2:] for m in (encodings, io, site, warnings)],
    [(s.encoding, s.errors) for s in (sys.stdin, sys.stdout, sys.stderr)],
    sys.flags.no_site, sys.path, len(sys.meta_path), len(sys.path_hooks),
    sys.customized, warnings.filters[0], isinstance(sys.stdout, io.TextIOBase),
    sys.stdin.read(), chr(0xe9).encode('cp850')))};

# Python finds its library by way of a link, and runs a file of ours that runs
# another.
my $prefix = py($node->session, 'import sys; result = sys.base_prefix');
symlink $prefix, "$directory/home" or die "symlink: $!";
append_to_file("$directory/sitecustomize.py",
	"import sys\nsys.customized = True\n"
	  . "with open('$directory/code') as f: exec(f.read())\n");

sub at_start
{
	unlink "$directory/code";
	append_to_file("$directory/code", $_[0]);
	return;
}

sub restart_in
{
	local @ENV{qw(PYTHONHOME PYTHONPATH PYTHONWARNINGS)} =
	  ("$directory/home", $directory, 'error::BytesWarning');

	# The streams' error handlers follow the server's locale in threads, and
	# the database's in a process.
	local $ENV{LC_CTYPE} = 'C';

	$node->stop;
	$node->append_conf('postgresql.conf', "multithreaded = $_[0]");
	$node->start;
	return;
}

at_start('');
restart_in('off');

# Threads always have UTF-8, and a process has what its database has.
my $expected = py($node->session, $inspect) =~ s/'ascii'/'utf-8'/gr;
like($expected, qr/^\(\[\['encodings', '__init__.py'\]/,
	'a process can be inspected');

# The main interpreter gets a little further with each of these.
sub try_all_failures
{
	my ($what) = @_;
	my $session = prepare('python');

	like(
		start_with_limit($session, nproc => 1),
		qr/^ERROR: could not start a thread for Python/,
		"$what: no thread");
	like(
		start_with_limit($session, data => 4096),
		qr/^ERROR: out of memory/,
		"$what: no memory") unless sanitized();
	like(
		start_with_limit($session, nofile => 3),
		$no_descriptors,
		"$what: no descriptors");

	rename "$directory/home", "$directory/away" or die "rename: $!";
	like(
		start_python($session),
		qr/$failed ModuleNotFoundError: No module named 'encodings'/,
		"$what: no library");
	rename "$directory/away", "$directory/home" or die "rename: $!";

	like(
		start_with_limit($session, nofile => 3),
		qr/$failed .*Too many open files/,
		"$what: no descriptors for the library");

	at_start('sys.exit(3)');
	like(start_python($session), qr/$failed SystemExit: 3/, "$what: site exits");
	at_start('raise KeyboardInterrupt(chr(0xe9))');
	like(
		start_python($session),
		qr/$failed KeyboardInterrupt: \\xe9/,
		"$what: site raises an exception");
	at_start('');

	is(py($session, $inspect), $expected, "$what: the session recovers");
	is(py(connect_for($node, $_), $inspect),
		$expected, "$what: a new $_ session works")
	  foreach qw(python python_shared);
	return;
}

restart_in('on');
my $bystander = $node->session;
try_all_failures('main interpreter');
try_all_failures('subinterpreter');

like(
	start_with_limit(prepare('python_shared'), nproc => 1),
	qr/^ERROR: could not start a thread for Python/,
	'shared interpreter: no thread');

at_start('import os; sys.forked = os.fork');
like(
	py(connect_for($node, 'python'), 'import sys; sys.forked()'),
	qr/^ERROR: RuntimeError: Python cannot run in a forked process/,
	'what site runs is confined');
at_start('import os; os._exit(3)');
like(
	start_python(prepare('python')),
	qr/^FATAL: terminating connection because Python has exited/,
	'and can end no more than its session');
at_start('');

my $shared = connect_for($node, 'python_shared');
py($shared, "import os; GD['stdin'] = os.dup(0); os.dup2(os.open('/', 0), 0)");
like(
	start_python(prepare('python')),
	qr/$failed a standard stream of the server is a directory/,
	'Python needs its standard streams');
py($shared, "import os; os.dup2(GD['stdin'], 0)");

$shared->query_safe(
	q{DO LANGUAGE plpython3u $$
import sys
def forbid(event, args):
    if event == 'cpython.PyInterpreterState_New': raise RuntimeError
sys.addaudithook(forbid)$$});
is(start_python(prepare('python')),
	'', "an audit hook cannot refuse another session's interpreter");

is($bystander->query('SELECT 42'), 42, 'no other session has noticed');

# What site does to the environment counts once in each session that uses
# Python, although the main interpreter runs it outside any session.
at_start(
	q{
import os, time
os.environ['ADDED'] = os.environ.get('ADDED', '') + 'x'
del os.environ['REMOVED']
os.environ['TZ'] = 'ABC5'
time.tzset()});
{
	local $ENV{REMOVED} = 'y';
	restart_in('on');
}
is( py(connect_for($node, $_), q{
import os, time
result = os.environ['ADDED'], os.popen('printf %s $ADDED$REMOVED').read(), time.tzname[0], time.ctime(0)}),
	"('x', 'x', 'ABC', 'Wed Dec 31 19:00:00 1969')",
	"$_: site changes the session's environment")
  foreach qw(python python_shared);
is( $node->session->query(
		q{CREATE TEMP TABLE seen (v text);
		  COPY seen FROM PROGRAM 'echo $ADDED$REMOVED'; TABLE seen}),
	'y',
	"and not the server's");
at_start('');

SKIP:
{
	skip 'Injection points not supported by this build', 3
	  if $ENV{enable_injection_points} ne 'yes';

	# Other sessions take all memory just after Python has begun to start.
	restart_in('on');
	$node->query(
		q{CREATE EXTENSION injection_points;
		  SELECT injection_points_attach('plpython-starve', 'notice')});
	foreach my $variant (qw(python python_shared python))
	{
		my $session = connect_for($node, $variant);

		is(py($session, $inspect), $expected, "$variant starts on its reserve");
		$session->quit;
		wait_until('the thread is gone', sub { !is_running($session->pid) });
	}
}

$node->stop;
ok(!$node->log_contains(qr/Fatal Python error|terminated by|could not free/),
	'nothing has crashed or been left behind');

done_testing();
