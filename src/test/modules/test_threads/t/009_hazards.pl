
# Copyright (c) 2026, PostgreSQL Global Development Group

# State that belongs to the whole process, and that a backend used to have to
# itself.  Where possible, one session is held at the point where it would do
# the harm while another looks.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use Digest::MD5 qw(md5);
use IO::Select;
use IO::Socket::INET;
use POSIX qw(mkfifo SIGINT SIGPIPE SIGQUIT);

require_threads();

my $dir = PostgreSQL::Test::Utils::tempdir;
my $node = ThreadTest::Cluster->create(
	'main',
	allows_streaming => 1,
	conf => qq{
max_connections = 40
autovacuum = off
archive_mode = on
archive_command = 'while test -f $dir/hold; do sleep 0.05; done'
});
my $data = $node->data_dir;
$node->start;
$node->query(
	q{CREATE EXTENSION test_threads; CREATE TABLE t (line text);
	  CREATE ROLE alice LOGIN PASSWORD 'right'; CREATE ROLE remote LOGIN});
my $server = $node->server_pid;
my $admin = $node->session;

# Run PL/pgSQL statements over and over in a new session, while we call
# $function.  Returns the first error that they raise, if any.
sub meanwhile
{
	my ($statements, $function) = @_;
	my $session = $node->session;

	$admin->query_safe('SELECT pg_advisory_lock(1)');
	$session->send_query(
		qq{DO \$\$ BEGIN
		     RAISE NOTICE 'go';
		     LOOP $statements; EXIT WHEN pg_try_advisory_xact_lock(1); END LOOP;
		   END \$\$})->read_message;
	$function->();
	$admin->query_safe('SELECT pg_advisory_unlock(1)');
	return $session->answer;
}

sub churn { $node->query('') foreach 1 .. 40; return; }

sub ignores
{
	my ($signal) = @_;
	return (hex(substr proc_status($server, 'SigIgn'), -8) >> ($signal - 1))
	  & 1;
}

is( meanwhile(
		q{ASSERT current_setting('max_connections') = '40'
		     AND current_setting('cluster_name') = 'main'},
		\&churn),
	'',
	'a new thread does not reset the parameters that all share');

# A reload replaces pg_hba.conf while a thread is authenticating by it.
my $hba = slurp_file("$data/pg_hba.conf");

sub load_hba
{
	unlink "$data/pg_hba.conf" or die $!;
	$node->append_conf('pg_hba.conf', "$_[0]\n$hba");
	$node->reload_and_wait;
	return;
}

# Begin a login, up to the request for a password.
sub asked_for_password
{
	my $session =
	  ThreadTest::Session->new($node)->send_startup(user => $_[0]);
	my ($type, $body) = $session->read_message;

	die "unexpected message $type" unless "$type$body" eq pack('aN', 'R', 3);
	return $session;
}

load_hba('local all alice password');
my ($right, $wrong) = map { asked_for_password('alice') } 1 .. 2;
load_hba("local all alice reject # $_") foreach 1 .. 2;
is($right->send_message('p', "right\0")->answer,
	'', 'a login outlasts reloads of pg_hba.conf');
like(
	$wrong->send_message('p', "wrong\0")->answer,
	qr/^FATAL: password authentication failed/,
	'so does a failing one');
ok($node->log_contains(qr/line 1: "local all alice password"/),
	'which logs the line that it began with');
$right->quit;

# The same for pg_ident.conf.  Connections are accepted in order, so the first
# has its thread once the second is served.
$node->append_conf('pg_ident.conf', 'anyone /^.+$ alice');
load_hba('local all alice peer map=anyone');
my $mapped = ThreadTest::Session->new($node);
$node->query('');
unlink "$data/pg_ident.conf" or die $!;
$node->append_conf('pg_ident.conf', 'anyone /^.+$ remote');
$node->reload_and_wait foreach 1 .. 2;
is($mapped->send_startup(user => 'alice')->answer,
	'', 'a login outlasts reloads of pg_ident.conf');
like(
	ThreadTest::Session->new($node)->send_startup(user => 'alice')->answer,
	qr/^FATAL: Peer authentication failed/,
	'which the next login follows');
$mapped->quit;

# RADIUS, with a socket whose number is beyond FD_SETSIZE
SKIP:
{
	my ($limit) =
	  slurp_file("/proc/$server/limits") =~ /^Max open files +(\d+)/m;
	skip 'the limit on open files is too low', 2 if $limit < 3000;

	my $radius = IO::Socket::INET->new(
		Proto => 'udp',
		LocalAddr => '127.0.0.1') or die $!;
	load_hba('local all remote radius radiusservers=127.0.0.1'
		  . ' radiussecrets=secret radiusports='
		  . $radius->sockport);
	my $holder = $node->session;
	$holder->query_safe('SELECT test_threads_open_files(2000)');

	my $session = asked_for_password('remote')->send_message('p', "any\0");

	# With Utils.pm's handler, the exit of a child would cut the wait short.
	local $SIG{CHLD} = 'DEFAULT';
	IO::Select->new($radius)
	  ->can_read($PostgreSQL::Test::Utils::timeout_default)
	  or die 'no RADIUS request';
	my $peer = $radius->recv(my $request, 4096);
	my (undef, $id, undef, $nonce) = unpack 'CCna16', $request;
	my $accept = pack 'CCn', 2, $id, 20;
	$radius->send($accept . md5($accept . $nonce . 'secret'), 0, $peer);

	is($session->answer, '', 'RADIUS works with thousands of open files');
	like(
		asked_for_password('remote')->send_message('p', "any\0")->answer,
		qr/^FATAL: RADIUS authentication failed/,
		'and times out if there is no reply');
	$_->quit foreach $holder, $session;
}

# system() would have the process ignore SIGINT and SIGQUIT.
append_to_file("$dir/hold", '');
$admin->query_safe("INSERT INTO t VALUES ('a'); SELECT pg_switch_wal()");
wait_until('archive_command runs', sub { scalar children_of($server) });
ok(!ignores(SIGINT) && !ignores(SIGQUIT),
	'archive_command ignores no signal');
is( $node->sleeper->cancel->answer,
	'ERROR: canceling statement due to user request',
	'a query can be canceled during archive_command');
is( $node->session(statement_timeout => 100)
	  ->query('SELECT pg_sleep(100000)'),
	'ERROR: canceling statement due to statement timeout',
	'or time out');
unlink "$dir/hold" or die $!;

# popen() would need SIGPIPE to be deadly for a moment.
my $deadly = 0;
is( meanwhile(
		q{COPY t FROM PROGRAM 'true'},
		sub {
			foreach (1 .. 20)
			{
				$deadly += !ignores(SIGPIPE) foreach 1 .. 50;
				$node->session->send_query("SELECT repeat('x', 100000)")
				  ->hang_up;
			}
		}),
	'',
	'broken sockets do no harm while programs are being started');
is($deadly, 0, 'SIGPIPE is ignored throughout');

# The postmaster reaps its children, but must leave shells to their threads.
# This shell stays a zombie for as long as its own child holds the pipe.
append_to_file("$dir/linger", '');
$admin->send_query(
	"COPY t FROM PROGRAM 'while test -f $dir/linger; do sleep 0.05; done & exit 3'"
);
wait_until(
	'the shell has exited',
	sub {
		grep { proc_status($_, 'State') =~ /^Z/ }
		  grep { proc_status($_, 'Name') eq 'sh' } children_of($server);
	});
churn();
unlink "$dir/linger" or die $!;
like(
	$admin->answer,
	qr/^ERROR: program ".*" failed/,
	'a thread gets the exit status of its program');

# fflush(NULL) would wait for the stream that another thread is reading.
my $reader = $node->session;
$reader->send_query("COPY t FROM PROGRAM 'exec sleep 1000'");
wait_until(
	'the thread reads from the program',
	sub {
		proc_status($reader->pid, 'State') =~ /^S/
		  && grep { proc_status($_, 'Name') eq 'sleep' } children_of($server);
	});
like(
	$node->session->query('SELECT pg_terminate_backend(pg_backend_pid())'),
	qr/^FATAL: terminating/,
	'FATAL does not wait for a stalled COPY');
is($admin->query("COPY t TO PROGRAM 'cat >/dev/null'"),
	'', 'nor does another program');
kill 'TERM', grep { proc_status($_, 'Name') eq 'sleep' } children_of($server);
$reader->answer;

# Files for the user get a laxer mode, which must not involve the umask.
# Opening a FIFO blocks at the very point where it would be changed.
mkfifo("$dir/fifo", 0600) or die $!;
my $object = $admin->query_safe("SELECT lo_from_bytea(0, 'x')");
foreach my $case ([ 'COPY', "COPY t TO '$dir/fifo'" ],
	[ 'lo_export', "SELECT lo_export($object, '$dir/fifo')" ])
{
	my ($name, $sql) = @$case;
	my $session = $node->session;
	my $pid = $session->pid;

	$session->send_query("DO 'BEGIN RAISE NOTICE ''go''; END'; $sql")
	  ->read_message;
	wait_until('the thread is in open()',
		sub { proc_status($pid, 'State') =~ /^S/ });
	is(proc_status($server, 'Umask'), '0077', "$name leaves the umask alone");
	slurp_file("$dir/fifo");
	$session->answer;
}

# SetLatch() may write to the eventfd of a thread that has just ended, so the
# number must never come to mean a file.
sub eventfds
{
	my %files = open_files($server);
	return [ sort grep { $files{$_} =~ /eventfd/ } keys %files ];
}
my @sessions = map { $node->session } 1 .. 20;
my $eventfds = eventfds();
cmp_ok(scalar @$eventfds, '>', 20, 'each thread has an eventfd');
$_->quit foreach @sessions;
wait_until(
	'the threads are gone',
	sub {
		!grep { is_running($_->pid) } @sessions;
	});
is_deeply(eventfds(), $eventfds, 'which stays open after it');
is($node->server_pid, $server, 'none of this has restarted the server');

# New WAL and history files are written under a temporary name, which threads
# must not derive from the pid of their process.  Make that name unusable.
sub obstruct_wal
{
	my ($n) = @_;

	mkdir $n->data_dir . "/pg_wal/xlogtemp.$_"
	  or die $!
	  foreach $n->server_pid, $n->supervisor_pid;
	return;
}

$node->backup('backup');
my $standby = ThreadTest::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
obstruct_wal($_) foreach $node, $standby;
is( $admin->query(
		"INSERT INTO t VALUES ('a'); SELECT pg_switch_wal() IS NULL;" x 2),
	"f\nf",
	'a new WAL segment has a temporary name of its own');
$node->wait_for_replay_catchup($standby);

$node->stop;
rmdir $_ foreach glob "$data/pg_wal/xlogtemp.*";
$node->set_standby_mode;
$node->start;
obstruct_wal($node);

# With replay paused, the standby's WAL receiver will wait at the end of the
# timeline.  If it then sees the request to stop before the signal that goes
# with it, it must end only itself.
my $receiver = 'SELECT status FROM pg_stat_wal_receiver';
wait_until('the standby streams',
	sub { $standby->query($receiver) eq 'streaming' });
$standby->query('SELECT pg_wal_replay_pause()');
wait_until(
	'replay is paused',
	sub {
		$standby->query('SELECT pg_get_wal_replay_pause_state()') eq 'paused';
	});
is($node->query('SELECT pg_promote()'),
	't', 'so have the files that a promotion writes');
$node->query("INSERT INTO t VALUES ('promoted')");
wait_until('the WAL receiver waits',
	sub { $standby->query($receiver) eq 'waiting' });
ok( -f $standby->data_dir . '/pg_wal/00000002.history',
	'and the history file that a standby fetches');

my $session = $standby->session;
$session->query_safe('SELECT test_threads_stop_walreceiver()');
wait_until('the WAL receiver is gone',
	sub { $session->query_safe($receiver) eq '' });
$session->query_safe('SELECT pg_wal_replay_resume()');
$node->wait_for_replay_catchup($standby);
is($session->query("SELECT count(*) FROM t WHERE line = 'promoted'"),
	1, 'a waiting WAL receiver can be stopped');
$standby->stop;

# openlog() keeps a pointer to the tag, and LOG_PID would name the process.
my $library =
  $node->query("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")
  . '/test_threads_syslog.so';
$node->stop;
{
	local $ENV{LD_PRELOAD} = $library;
	$node->start;
}
slurp_file('/proc/' . $node->server_pid . '/maps') =~ /test_threads_syslog/
  or die 'the stand-in for syslog() is not loaded';
$node->append_conf('postgresql.conf',
	"log_destination = syslog\nsyslog_ident = tag");
$node->reload_and_wait;
my ($first, $second) = map { $node->session } 1 .. 2;
$first->query_safe("SELECT 'first'");
$second->query_safe("SELECT 'second'");
$second->quit;
wait_until('the thread is gone', sub { !is_running($second->pid) });
$first->query_safe("SELECT 'third'");
is_deeply(
	[ $node->log_content =~ /^syslog (.*?): .*statement: SELECT '\w+'$/mg ],
	[ map { 'tag[' . $_->pid . ']' } $first, $second, $first ],
	'syslog messages carry the tag and pid of their thread');
$node->stop;

done_testing();
