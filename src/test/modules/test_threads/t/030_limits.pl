
# Copyright (c) 2026, PostgreSQL Global Development Group

# At a limit that threads share, a new connection is refused with the name of
# the limit, and the others carry on.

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
max_connections = 60
synchronous_commit = off
log_statement = none
authentication_timeout = 600
});

sub start_with
{
	system_or_bail('prlimit', @_, 'pg_ctl', 'start', '--wait',
		'--pgdata' => $node->data_dir,
		'--log' => $node->logfile);
	$node->_update_pid(1);
	return;
}

# A refusal is in the format of protocol version 2.
sub refusal
{
	my ($session) = @_;
	1 while defined $session->read_bytes(1e6);
	return $session->{input};
}

# Open silent connections until one is refused.  Return its message, and them.
sub flood
{
	my @silent;

	until (grep { $_->has_input } @silent)
	{
		die 'no connection was refused' if @silent > 800;
		push @silent, ThreadTest::Session->new($node);
	}
	return (refusal((grep { $_->has_input } @silent)[0]), @silent);
}

# Make every writer of WAL open a new segment.
sub write_wal
{
	my ($session) = @_;

	$session->query_safe(
		'INSERT INTO t VALUES (1); SELECT pg_switch_wal(); INSERT INTO t VALUES (2)'
	);
	return $session->query('CHECKPOINT; SELECT count(*) % 2 FROM t');
}

sub wait_for_room
{
	wait_until('there is room', sub { $node->psql('postgres', 'SELECT') == 0 });
	return;
}

start_with('--nofile=256');
ok( $node->log_contains(
		qr/WARNING: +the limit of 256 open files may not suffice/),
	'a limit that is too low for max_connections draws a warning');

my $session = $node->session;
$session->query_safe(
	q{CREATE TABLE t (n int);
	  CREATE TABLE parts (n int) PARTITION BY LIST (n);
	  DO $$ BEGIN FOR i IN 1 .. 100 LOOP
	      EXECUTE format('CREATE TABLE p%s PARTITION OF parts FOR VALUES IN (%s)', i, i);
	      INSERT INTO parts VALUES (i);
	  END LOOP; END $$});

my ($message, @silent) = flood();
like($message, qr/limit of 256 open files \(RLIMIT_NOFILE\)/,
	'silent clients are refused before they use up the descriptors');
is(write_wal($session), 0, 'WAL can still be written');
is($session->query('SELECT sum(n) FROM parts'), 5050, 'and tables be read');
$_->hang_up foreach @silent;
wait_for_room();
$node->stop;

start_with('--nofile=512');
my @sessions = map { $node->session } 1 .. 50;
is_deeply(
	[ map { $_->query('UPDATE parts SET n = n; SELECT sum(n) FROM parts') } @sessions ],
	[ (5050) x 50 ],
	'idle sessions leave descriptors for the others');
$_->quit foreach @sessions;

# Each cursor keeps a file open.
$session = $node->session;
append_to_file($node->data_dir . '/lines', "1\n2\n");
$session->query_safe(
	q{CREATE EXTENSION file_fdw;
	  CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	  CREATE FOREIGN TABLE lines (n int) SERVER files OPTIONS (filename 'lines')}
);
@sessions = map { $node->session } 1 .. 4;
my @answers = map {
	$_->query(join ';', 'BEGIN',
		map { "DECLARE c$_ CURSOR FOR TABLE lines" } 1 .. 120)
} @sessions;
like("@answers", qr/Too many open files/, 'cursors run out of descriptors');
is(write_wal($session), 0, 'and still WAL can be written');
$_->quit foreach @sessions;
$node->stop;

# Declare up to $count cursors, and return whether all of them got a descriptor.
sub hoard
{
	my ($hoarder, $count) = @_;

	foreach my $i (1 .. $count)
	{
		next
		  if $hoarder->query("SAVEPOINT s; DECLARE c$i CURSOR FOR TABLE lines") eq '';
		$hoarder->query_safe('ROLLBACK TO s');
		return 0;
	}
	return 1;
}

my $new_segment = q{SELECT pg_switch_wal() IS NULL,
	pg_logical_emit_message(false, '', '', true) IS NULL};
foreach my $size (0, -1)
{
	$node->append_conf('postgresql.conf', "shared_fd_cache_size = $size");
	start_with('--nofile=512');
	my @enders = map { $node->session } 1 .. 2;
	my @hoarders = map { $node->session } 1 .. 8;
	my @latecomers = map { $node->session } 1 .. 40;

	$session = $node->session;
	$session->query_safe('CREATE TABLE doomed AS SELECT 1');
	$session->query_safe($new_segment);    # reads the catalogs that it needs
	$_->query_safe('TABLE lines') foreach @enders, @hoarders, @latecomers;
	$_->query_safe('BEGIN') foreach @enders, @hoarders, @latecomers;
	$enders[0]->query_safe('DROP TABLE doomed');
	$enders[1]->query_safe('CREATE TABLE stillborn AS SELECT 1');

	# Leave these two without any file that they could close to make room.
	hoard($_, 120) foreach @hoarders[ 0 .. 3 ];
	foreach my $i (0, 1)
	{
		hoard($enders[$i], 120);
		$enders[$i]->query_safe('CLOSE ALL');
		hoard($hoarders[ 4 + $i ], 120);
	}
	my $refused = grep { !hoard($_, 1) } @latecomers;
	hoard($_, 120) foreach @hoarders[ 6, 7 ];

	# Without the shared cache, each has a file of its own to close instead.
	ok($refused > 0, 'even a first cursor is refused') if $size != 0;
	is($enders[0]->query('COMMIT') . $enders[1]->query('ROLLBACK'),
		'', "cache size $size: transactions that remove files can end");
	is($session->query($new_segment),
		'f|f', "cache size $size: WAL can be written");
	$node->stop;
}
start_with('--nofile=512');
$session = $node->session;

# A segment that cannot be opened must not pass for the end of its table.
my ($path, $segment_size) = split /\|/, $session->query_safe(
	q{CREATE TABLE big (n int);
	  SELECT pg_relation_filepath('big'), pg_size_bytes(current_setting('segment_size'))}
);
$node->stop;
truncate $node->data_dir . "/$path", $segment_size or die "truncate: $!";
start_with('--nofile=512');
$session = $node->session;
$session->query_safe('EXPLAIN TABLE big');
append_to_file($node->data_dir . "/$path.1", '');
system_or_bail('prlimit', '--pid=' . proc_status($session->pid, 'Tgid'), '--nofile=5:');
my $answer = $session->query('EXPLAIN TABLE big');
system_or_bail('prlimit', '--pid=' . proc_status($session->pid, 'Tgid'), '--nofile=512:');
like($answer, qr/^ERROR: could not open file "$path\.1": Too many open files/,
	'a table is not cut short for want of a descriptor');
$node->stop;

# The kernel counts the signals of all of this user's processes, so a server
# with a lower limit would depend on what else is running.
start_with('--sigpending=1000', '--nofile=' . `prlimit --nofile -o HARD --noheadings` =~ s/\s//gr);
$session = $node->session;
SKIP:
{
	skip 'needs a higher limit on open files', 2
	  if `prlimit --nofile -o HARD --noheadings` < 8000;

	($message, @silent) = flood();
	like($message, qr/limit of 1000 queued signals \(RLIMIT_SIGPENDING\)/,
		'connections are refused before their timers use up the signals');
	is( $session->query('SET statement_timeout = 10; SELECT pg_sleep(1000)'),
		'ERROR: canceling statement due to statement timeout',
		'timeouts still work');
	$_->hang_up foreach @silent;
	wait_for_room();
}

my $pid = $node->server_pid;
my $mapped = 1024 * (proc_status($pid, 'VmSize') =~ s/ kB//r);
foreach my $case ([ nproc => 1, 'RLIMIT_NPROC' ], [ as => $mapped / 2, 'RLIMIT_AS' ])
{
	my ($resource, $value, $name) = @$case;
	my $before = `prlimit --pid $pid --$resource -o SOFT --noheadings` =~ s/\s//gr;

  SKIP:
	{
		skip 'a sanitizer cannot run out of memory', 2
		  if $resource eq 'as' && sanitized();

		system_or_bail('prlimit', "--pid=$pid", "--$resource=$value:");
		($message, @silent) = flood();
		system_or_bail('prlimit', "--pid=$pid", "--$resource=$before:");
		like($message, qr/could not fork new process for connection: .*\n.*$name/,
			"a thread that cannot be created for $name");
		$_->hang_up foreach @silent;
		is(write_wal($session), 0, 'harms no other');
	}
}
$node->stop;

ok(!$node->log_contains(qr/PANIC|terminated by|ignored signal/),
	'the server never crashed or lost a signal');

done_testing();
