
# Copyright (c) 2026, PostgreSQL Global Development Group

# A session is to Python what its process would be, or else Python says so.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Programs;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(needs => ['python']);

$node->query(
	q{CREATE FUNCTION py(code text) RETURNS text LANGUAGE plpython3u AS $$
import os, resource, signal, subprocess, threading, time
names = dict(globals(), **locals(), result=None)
exec(code, names)
return names['result']$$});

sub call { return "SELECT py(\$p\$$_[0]\$p\$)"; }
sub py   { return $_[0]->query(call($_[1])); }

foreach my $variant (qw(python python_shared))
{
	my ($one, $two) = map { connect_for($node, $variant) } 1 .. 2;
	my @ways = (
		'subprocess.run("probe")',
		't = threading.Thread(target=subprocess.run, args=["probe"]); t.start(); t.join()');

	# Both interpreters go through the same code, and each session takes a while.
	push @ways, 'subprocess.run("probe", env=dict(os.environ))',
	  'os.system("probe")', 'os.popen("probe").read()',
	  'os.waitpid(os.posix_spawnp("probe", ["probe"], os.environ), 0)'
	  if $variant eq 'python';

	test_programs(
		$node,
		connect => sub { connect_for($node, $variant) },
		call => \&call,
		prepare => 'os.environ["MINE"] = "mine"; os.unsetenv("PGPORT")
os.environ.pop("PGPORT", None); os.environ["PATH"] = "DIR:" + os.environ["PATH"]',
		run => \@ways,
		detach => 'subprocess.Popen("probe", start_new_session=True)');

	is( py($one, q{
def start(): GD['child'] = subprocess.Popen('exit 7', shell=True)
t = threading.Thread(target=start)
t.start(); t.join()
result = GD['child'].wait()}),
		7,
		"$variant: a program's status outlasts the thread that started it");

	py($two, 'GD["child"] = subprocess.Popen("exit 7", shell=True)');
	like(
		py($one, 'os.wait()'),
		qr/^ERROR: ChildProcessError/,
		"$variant: os.wait() does not take another session's child");
	is(py($two, 'result = os.wait()[1] >> 8'), 7, "$variant: but its own");

	my $usual = py($two, 'result = time.ctime(0)');
	is( py($one, q{
import datetime
os.environ['TZ'] = 'ABC5DEF,M3.2.0,M11.1.0'
time.tzset()
summer = datetime.datetime.fromtimestamp(1690000000)
result = (time.tzname, time.timezone, summer.hour, summer.timestamp(),
          summer.strftime('%s'), time.strftime('%Z', (2023, 7, 1, 0, 0, 0, 0, 1, 1)),
          time.mktime((2023, 3, 12, 2, 30, 0, 0, 1, -1)))}),
		"(('ABC', 'DEF'), 18000, 0, 1690000000.0, '1690000000', 'DEF', 1678606200.0)",
		"$variant: time.tzset() works");
	is(py($two, 'result = time.ctime(0)'),
		$usual, "$variant: for that session alone");

	like(py($one, $_), qr/^ERROR: RuntimeError: .* would affect all sessions/,
		"$variant: $_ is refused")
	  foreach 'signal.alarm(1)', 'signal.setitimer(signal.ITIMER_PROF, 0.01)',
	  'os.execlp("true", "true")', 'os.execve("/bin/true", ["true"], {})';

	# A Python that was built for an old C library has no prlimit().
	my @limits = ('resource.setrlimit(resource.RLIMIT_CPU, (1, 1))');
	push @limits, 'resource.prlimit(os.getpid(), resource.RLIMIT_CPU, (1, 1))'
	  if py($one, 'result = hasattr(resource, "prlimit")') ne 'False';
	like(py($one, $_), qr/^ERROR: OSError: \[Errno 95\]/, "$variant: $_ fails")
	  foreach @limits;
	py($one, 'import faulthandler; faulthandler.register(signal.SIGINT)');
	like(
		$node->sleeper->cancel->answer,
		qr/^ERROR: canceling statement/,
		"$variant: C code cannot take a signal from the server");
	is( py($one, q{
resource.setrlimit(resource.RLIMIT_CPU, resource.getrlimit(resource.RLIMIT_CPU))
result = signal.alarm(0)}),
		0,
		"$variant: calls that change nothing succeed");

	like(
		py($one, 'os._exit(3)'),
		qr/^FATAL: terminating connection because Python has exited with status 3/,
		"$variant: os._exit() ends the session");
	$one = connect_for($node, $variant);
	py($one, 'threading.Thread(target=os._exit, args=[3]).start()');
	ok(wait_until('the thread is gone', sub { !is_running($one->pid) }),
		"$variant: also from another thread");
	is(py($two, 'result = 42'), 42, "$variant: and no other");
	$two->quit;
}

# C code may keep what getenv() returns, and use it in another session.  Python
# 3.10 does not export its wrapper, and has nothing to show.
my ($first, $second) = map { connect_for($node, 'python_shared') } 1 .. 2;
my $addresses = py(
	$first, q{
import ctypes
os.environ['KEPT'] = 'a value to keep'
if hasattr(ctypes.pythonapi, 'Py_GETENV'):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(('Py_GETENV', ctypes.pythonapi))
    result = {p: ctypes.string_at(p) for p in map(get, [b'KEPT', b'PGPORT'])}
del os.environ['KEPT']});
$first->quit;
wait_until('the thread is gone', sub { !is_running($first->pid) });
is( py( $second, qq{
import ctypes
result = [v for p, v in dict($addresses).items() if ctypes.string_at(p) != v]}),
	'[]',
	'a result of getenv() outlasts the variable and the session')
  if $addresses ne '';

# A thread that a library has started belongs to no session.
my $pid_file = PostgreSQL::Test::Utils::tempdir . '/pid';
$second->send_query(
	call(qq{
import ctypes
statuses = []
run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
    lambda arg: statuses.append(os.system('echo \$\$ >$pid_file; exec sleep 1000')))
libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
libc.pthread_create(ctypes.byref(thread), None, run, None)
libc.pthread_join(thread, None)
result = statuses}));
wait_until('the program runs', sub { -s $pid_file });
like(
	$node->sleeper->cancel->answer,
	qr/^ERROR: canceling statement/,
	"system() in a library's thread does not keep cancels from sessions");
kill 'TERM', 0 + slurp_file($pid_file);
is($second->answer, '[15]', 'and returns the status');

SKIP:
{
	skip 'de_DE.UTF-8 is not installed', 1 unless have_locale('de_DE.UTF-8');

	my $session = connect_for($node, 'python', lc_messages => 'de_DE.UTF-8');
	is(py($session, 'result = os.environ["LC_MESSAGES"]'),
		'de_DE.UTF-8', "os.environ starts as the session's environment");
}

$node->stop;

done_testing();
