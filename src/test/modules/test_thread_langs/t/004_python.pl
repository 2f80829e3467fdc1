
# Copyright (c) 2026, PostgreSQL Global Development Group

# PL/Python's sessions share the GIL and C modules without harming each other.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(needs => ['python']);
my $directory = PostgreSQL::Test::Utils::tempdir;

$node->query(
	q{CREATE TABLE locked AS SELECT 1 AS v;
	  CREATE FUNCTION py(code text) RETURNS text LANGUAGE plpython3u AS $$
names = dict(globals(), result=None)
exec(code, names)
return names['result']$$;
	  CREATE FUNCTION wait_in_check() RETURNS bool
	    BEGIN ATOMIC SELECT true FROM locked; END;
	  CREATE DOMAIN checked AS int CHECK (wait_in_check());
	  CREATE FUNCTION to_domain() RETURNS checked
	    LANGUAGE plpython3u AS 'return 1';
	  CREATE FUNCTION to_row() RETURNS locked
	    LANGUAGE plpython3u AS 'return [1]';
	  CREATE FUNCTION generate(query text) RETURNS SETOF int
	    LANGUAGE plpython3u AS 'yield 1; plpy.execute(query); yield 2'});

sub call { return "SELECT py(\$p\$$_[0]\$p\$)"; }
sub py   { return $_[0]->query(call($_[1])); }

foreach my $variant (qw(python python_shared))
{
	my ($one, $two) = map { connect_for($node, $variant) } 1 .. 2;
	my $locker = $node->session;

	# The last of these waits for the row type, outside any query.
	foreach my $sql (call('plpy.execute("TABLE locked")'),
		'SELECT to_domain()', 'SELECT to_row()')
	{
		my $waiter = connect_for($node, $variant);

		$locker->query_safe('BEGIN; LOCK locked');
		$node->block($waiter, $sql, 'relation');
		is(py($two, 'result = 42'), 42, "$variant: runs while $sql waits");
		$locker->query_safe('COMMIT');
		unlike($waiter->answer, qr/ERROR|closed/, "$variant: which goes on");
		$waiter->quit;
	}

	# This ends only once the other session has run.  The busy loop looks for
	# that in a way that does not release the GIL.
	foreach my $pause ('time.sleep(0.01)', 'pass')
	{
		my $flag = "$directory/flag";
		my $map = "import mmap, time\nf = open('$flag', 'r+b')\n"
		  . "m = mmap.mmap(f.fileno(), 2)\n";

		unlink $flag;
		append_to_file($flag, '00');
		$one->send_query(
			call("${map}m[0] = 49\nwhile m[1] == 48: $pause\nresult = 'done'"));
		wait_until('the loop runs', sub { slurp_file($flag) eq '10' });
		py($two, "${map}m[1] = 49");
		is($one->answer, 'done', "$variant: a loop of $pause lets others run");
	}

	is( py($one, q{
import threading
def other():
    try: plpy.execute('SELECT 1')
    except RuntimeError as e: GD['error'] = str(e)
t = threading.Thread(target=other)
t.start(); t.join()
result = GD['error']}),
		"plpy can only be used by the session's own thread",
		"$variant: other threads cannot use plpy");

	is( py($one, q{
import sqlite3
db = sqlite3.connect(':memory:')
db.create_function('twice', 1, lambda x: 2 * x)
result = db.execute('SELECT twice(21)').fetchone()[0]}),
		42,
		"$variant: C code can call back");

	py($one, 'import os; os.environ["MINE"] = "1"');
	is( py($two,
			'import subprocess; result = subprocess.getoutput("echo x$MINE")'),
		'x',
		"$variant: the server's environment stays");

	like(py($one, "import os, subprocess; $_"),
		qr/^ERROR: RuntimeError: Python cannot run in a forked process/,
		"$variant: $_ is refused")
	  foreach 'os.fork()', 'subprocess.run("true", preexec_fn=os.getpid)';

	# system() would have the signal ignored for as long as the command runs.
	my $flag = "$directory/running_$variant";
	$one->send_query(
		call("import os; result = os.system('touch $flag; "
			  . "while test -e $flag; do sleep 0.01; done; exit 3') >> 8"));
	wait_until('the command runs', sub { -e $flag });
	like(
		$node->sleeper->cancel->answer,
		qr/^ERROR: canceling statement/,
		"$variant: queries can be canceled during os.system()");
	unlink $flag;
	is($one->answer, 3, "$variant: which returns the status");

  SKIP:
	{
		skip 'de_DE.UTF-8 is not installed', 4 unless have_locale('de_DE.UTF-8');

		my $number = 'import locale; result = locale.str(0.5)';

		is( py($one, qq{
import locale
locale.setlocale(locale.LC_TIME, 'de_DE.UTF-8')
GD['saved'] = locale.setlocale(locale.LC_ALL)
locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8')
$number}),
			'0,5',
			"$variant: a function can set the locale");
		is(py($two, $number), '0.5', "$variant: for its own session");
		is( py($one, q{
import locale
locale.setlocale(locale.LC_ALL, GD['saved'])
result = locale.str(0.5), locale.setlocale(locale.LC_TIME)}),
			"('0.5', 'de_DE.UTF-8')",
			"$variant: and restore it");
		like(
			py($one, 'import locale; locale.setlocale(locale.LC_ALL, "none")'),
			qr/^ERROR: locale.Error: unsupported/,
			"$variant: a missing locale is an error");
	}

	# PL/Python does not make an exception of this error.
	like(
		py($one, "try: plpy.notice(chr(0xd800))\nexcept: pass"),
		qr/^ERROR: could not convert Python Unicode object/,
		"$variant: an error passes through Python");
	is( py($one, q{
try: plpy.execute('SELECT py($$plpy.notice(chr(0xd800))$$)')
except plpy.SPIError:
    for result in range(5000): pass}),
		4999,
		"$variant: as far as the query that called the function");

	my $session = connect_for($node, $variant);
	like(
		py($session, 'import os; os.chdir("/"); result = os.getcwd()'),
		qr{^/$|would affect all sessions},
		"$variant: chdir is private or refused");
	is(readlink("/proc/@{[ $two->pid ]}/cwd"),
		$node->data_dir, "$variant: and leaves other sessions alone");
	$session->quit;

	$session = connect_for($node, $variant);
	like($session->query("SELECT generate('$DIE')"),
		$DIED, "$variant: FATAL in a generator");
	wait_until('the thread is gone', sub { !is_running($session->pid) });

	# These modules keep objects in static variables.
	foreach my $round (1 .. 3)
	{
		$session = connect_for($node, $variant);
		is( py($session, q{
import asyncio, datetime, decimal, numbers, pickle, socket, ssl
day = datetime.datetime.strptime('2020-02-29', '%Y-%m-%d')
half = pickle.loads(pickle.dumps(decimal.Decimal(1) / 2))
socket.socket(socket.AF_UNIX).close()
result = asyncio.run(asyncio.sleep(0, (day.day, str(half), isinstance(half, numbers.Number))))}),
			"(29, '0.5', True)",
			"$variant: the standard library works in session $round");
		$session->quit;
		wait_until('the thread is gone', sub { !is_running($session->pid) });
	}

	py($one, 'import json; json.mine = 1');
	is( py($two, 'import json; result = hasattr(json, "mine")'),
		$variant eq 'python' ? 'False' : 'True',
		"$variant: who sees a change to a module");
	$_->quit foreach $one, $two;
}

# What only one kind of interpreter can meet
my ($one, $two) = map { connect_for($node, 'python_shared') } 1 .. 2;

$one->query_safe(call(q{
import json, threading
json.plan = plpy.prepare('SELECT 1')
json.cursor = plpy.cursor('SELECT 1')
json.cursor.close()
json.rows = plpy.execute('SELECT 1')
json.error = plpy.spiexceptions.DivisionByZero
json.lock = threading.Lock()}));
like(py($two, "import json; $_"),
	qr/^ERROR: .*(?:belongs to another session|expected a query or a plan)/,
	"another session cannot $_")
  foreach 'json.plan.execute()', 'plpy.execute(json.plan)',
  'plpy.cursor(json.plan)', 'next(json.cursor)', 'json.rows.colnames()';
like(py($one, "import json\nwith json.lock: plpy.execute('$DIE')"),
	$DIED, 'a session ends with the lock of a module');
wait_until('the thread is gone', sub { !is_running($one->pid) });
is(py($two, 'import json; result = json.lock.locked()'),
	'False', 'and releases it');
is( py($two, q{
import json
del json.plan, json.cursor, json.rows
try: plpy.execute('SELECT 1 / 0')
except json.error: result = 'caught'}),
	'caught',
	'its objects can be freed, and its exceptions are everyone\'s');

$one = connect_for($node, 'python_shared');
$one->query_safe(call(q{
import gc, json
class Garbage:
    def __del__(self):
        try: json.outcome = plpy.execute('SELECT 1')
        except RuntimeError as e: json.outcome = e
gc.disable()
cycle = Garbage()
cycle.me = cycle
del cycle}));
like(
	py($two, q{
import gc, json
gc.enable(); gc.collect()
plpy.execute('SELECT 1')
result = json.outcome}),
	qr/^plpy cannot be used while/,
	"one session's garbage cannot send queries in another");

# An index raises this error with its page locked.  Meanwhile another session
# keeps the GIL, as functions from PyDLL do, until a file is removed.
my $flag = "$directory/gil";
my $locker = $node->session;
$locker->query_safe(
	'CREATE TABLE indexed (v text PRIMARY KEY); SELECT pg_advisory_lock(1)');
$node->block(
	$one, call(q{plpy.execute("""
INSERT INTO indexed SELECT string_agg(md5(i::text), '')
FROM pg_advisory_lock(1), generate_series(1, 100) i""")}),
	'advisory');
$two->send_query(
	call(qq{
import ctypes
ctypes.PyDLL(None).system(b'touch $flag; while test -e $flag; do sleep 0.01; done')}));
wait_until('the GIL is taken', sub { -e $flag });
$locker->query_safe('SELECT pg_advisory_unlock(1)');
wait_until('the session waits for the GIL',
	sub { proc_status($one->pid, 'State') =~ /^S/ });
is($locker->query("INSERT INTO indexed VALUES ('a') RETURNING v"),
	'a', 'a session keeps no LWLock while it waits for the GIL');
unlink $flag;
$two->answer;
like($one->answer, qr/^ERROR: .*index row size/, 'to report an error');

$one = connect_for($node, 'python');
like(
	py($one, 'import ctypes'),
	qr/^ERROR: ImportError: C module '_ctypes' cannot be private/,
	'a C module with static state is refused');
is(py($two, 'import ctypes; result = ctypes.c_int(42).value'),
	42, 'but works in the shared interpreter');

SKIP:
{
	my $sum = 'import numpy; result = numpy.arange(10).sum()';

	skip 'numpy is not installed', 3
	  if py($two, $sum) =~ /No module named 'numpy'/;
	like(py($one, $sum), qr/cannot be private/, 'numpy is refused');
	foreach my $round (1 .. 2)
	{
		$two->quit;
		$two = connect_for($node, 'python_shared');
		is(py($two, $sum), 45, "numpy works in shared session $round");
	}
}

$node->query('CREATE ROLE plain LOGIN');
like(
	$node->session(user => 'plain')->query(
		"SELECT py('pass'); SET plpython.shared_interpreter = on"),
	qr/^ERROR: permission denied to set/,
	'only a superuser can choose the interpreter');

# Threads that a session leaves behind
my $offset = $node->log_size;
py( $one, q{
import threading
def spin():
    while True: pass
threading.Thread(target=spin).start()});
is(py($two, 'result = 42'), 42, 'a busy thread lets others run');
$one->quit;
wait_until('the thread is gone', sub { !is_running($one->pid) });
ok(!$node->log_contains('could not free', $offset), 'and ends with its session');

$one = connect_for($node, 'python');
py($one,
	'import threading; threading.Thread(target=threading.Event().wait).start()'
);
$one->quit;
$node->wait_for_log('could not free the Python interpreter', $offset);
is(py($two, 'result = 42'), 42, 'a blocked thread is left behind');

$node->stop;

done_testing();
