# Copyright (c) 2026, PostgreSQL Global Development Group

# During a shutdown, the children of the postmaster that are not titled as
# auxiliary processes must last as long as the sessions do, and no longer.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ServiceUtils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 1);
my $data = $node->data_dir;

# Archiving holds up the end of a shutdown, for as long as a file exists.
$node->append_conf(
	'postgresql.conf', q{
archive_mode = on
archive_command = 'while [ -e hold_archiver ]; do sleep 0.05; done'
restart_after_crash = on
update_process_title = off
});
$node->start;
plan skip_all => 'needs threads'
  if $node->safe_psql('postgres', 'SHOW multithreaded') eq 'off';

sub sentinels
{
	my %titles = child_titles(postmaster_pid($node));

	return grep { $titles{$_} eq 'postgres: main: sentinel ' } keys %titles;
}

sub the_sentinel
{
	wait_until('there is one sentinel', sub { sentinels() == 1 });
	return (sentinels())[0];
}

sub the_server
{
	return process_of(
		$node->safe_psql(
			'postgres',
			"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
		));
}

sub finish_shutdown
{
	unlink "$data/hold_archiver";
	wait_until('the server has stopped', sub { !-e "$data/postmaster.pid" });
	$node->_update_pid(0);
	return;
}

my $sentinel = the_sentinel();
is(scalar(() = glob "/proc/$sentinel/fd/*"),
	1, 'the sentinel holds only its pipe');
unlike(proc_file($sentinel, 'maps'),
	qr/SYSV/, 'the sentinel is not attached to shared memory');

kill 'KILL', the_server();
$node->wait_for_log(qr/reinitializing.*ready to accept connections/s);
wait_until('the old sentinel is gone', sub { !is_running($sentinel) });
isnt(the_sentinel(), $sentinel, 'a new server process has a new sentinel');
$sentinel = the_sentinel();
my $server = the_server();

# A session that is slow to end: it waits for a program that ignores SIGTERM.
append_to_file("$data/hold_$_", '') foreach qw(archiver session);
my $session = $node->background_psql('postgres', on_error_stop => 0);
$session->query_until(
	qr/sent/, q{\echo sent
COPY (SELECT) TO PROGRAM 'trap "" TERM; : >running; while [ -e hold_session ]; do sleep 0.05; done';
});
wait_until('the program runs', sub { -e "$data/running" });

kill $_, $sentinel foreach qw(HUP INT QUIT TERM);
kill 'INT', postmaster_pid($node);
$node->wait_for_log(qr/background worker .* exited with exit code 1/);
like(
	proc_file($server, 'cmdline'),
	qr/^postgres: .*: checkpointer /,
	'in a shutdown, the server is titled as an auxiliary process');
ok(is_running($sentinel), 'the sentinel stays while a session does');

unlink "$data/hold_session";
wait_until('the sentinel is gone', sub { !is_running($sentinel) });
ok(is_running($server), 'the sentinel does not wait for the rest');
finish_shutdown();
$session->{run}->finish;

# With no sentinel, the server must go on counting as a session.
$node->start;
($sentinel, $server) = (the_sentinel(), the_server());
kill 'KILL', $sentinel;
wait_until('the sentinel is gone', sub { !is_running($sentinel) });
is(the_server(), $server, 'the server survives its sentinel');

my $offset = -s $node->logfile;
append_to_file("$data/hold_archiver", '');
$node->safe_psql('postgres', 'CREATE TABLE to_archive ()');
kill 'INT', postmaster_pid($node);
$node->wait_for_log(qr/LOG: +shutting down/, $offset);
like(
	proc_file($server, 'cmdline'),
	qr/^postgres: main: server \0/,
	'without a sentinel, the server keeps its title');
finish_shutdown();

done_testing();
