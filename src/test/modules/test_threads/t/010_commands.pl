
# Copyright (c) 2026, PostgreSQL Global Development Group

# Other processes: the programs that backends run, and the logging collector

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $dir = PostgreSQL::Test::Utils::tempdir;
my $node = ThreadTest::Cluster->create(
	'main',
	allows_streaming => 1,
	has_archiving => 1,
	conf => 'restart_after_crash = on');

# The server may raise its own limit on open files, but not that of programs.
system_or_bail('sh', '-c', 'ulimit -Sn 500 && exec "$@"',
	'sh', 'pg_ctl', '-D', $node->data_dir, '-l', $node->logfile, 'start');
$node->_update_pid(1);

my $session = $node->session;
$session->query_safe(
	'CREATE EXTENSION test_threads; CREATE TABLE t (line text)');

sub output_of
{
	return $session->query(
		"TRUNCATE t; COPY t FROM PROGRAM \$\$$_[0]\$\$ (DELIMITER '~'); TABLE t"
	);
}

is( $session->query(
		"COPY (SELECT generate_series(1, 100000)) TO PROGRAM 'wc -l >$dir/count'"
	  )
	  . slurp_file("$dir/count"),
	"100000\n",
	'COPY TO PROGRAM');
is(output_of(q{printf '%s\n' "a  'b'" $#}), "a  'b'\n0", 'COPY FROM PROGRAM');
is(output_of('exit 3'), 'ERROR: program "exit 3" failed',
	'a failing program');
like(
	$session->query(
		"COPY (SELECT generate_series(1, 100000)) TO PROGRAM 'true'"),
	qr/^ERROR: could not write to COPY program: Broken pipe/,
	'a program that does not read');
is(output_of('ulimit -Sn'), 500, 'programs have the original limit on files');
is(output_of('exec 3>&1; (yes; echo $? >&3) | true'),
	128 + 13, 'and the default action for SIGPIPE');
is( output_of(
		q{read pid name state parent group rest </proc/self/stat; echo $((pid == group))}
	),
	0,
	'a program does not lead its process group, and so can call setsid()');

SKIP:
{
	skip 'a process has only its own descriptors', 1 unless threaded();
	is(output_of('ls /proc/self/fd'),
		"0\n1\n2\n3", 'programs inherit no descriptor of any thread');
}

# Start a program that does not end, and return its session and its pid.
sub start_program
{
	my $owner = $node->session;

	unlink "$dir/pid";
	$owner->send_query(
		"COPY t FROM PROGRAM 'echo \$\$ >$dir/pid; exec sleep 1000'");
	return ($owner, started_program());
}

sub started_program
{
	wait_until('the program runs', sub { -s "$dir/pid" });
	my $pid = 0 + slurp_file("$dir/pid");
	wait_until('it sleeps', sub { proc_status($pid, 'Name') eq 'sleep' });
	return $pid;
}

SKIP:
{
	skip 'ThreadSanitizer holds signals back during fread()', 4
	  if sanitized() eq 'thread';

	my ($bystander, $spared) = start_program();
	foreach my $function (qw(pg_cancel_backend pg_terminate_backend))
	{
		my ($owner, $pid) = start_program();

		$session->query_safe("SELECT $function(" . $owner->pid . ')');
		like($owner->answer, qr/^(?:ERROR|FATAL): /, "$function ends a COPY");
		wait_until('its program is gone', sub { !is_running($pid) });
		ok(is_running($spared), 'and the program of that session alone');
	}
	$bystander->cancel->answer;
}

# Is the process gone, and not even a zombie?
sub is_reaped { return !-e "/proc/$_[0]"; }

# A program's background job stays within reach of the session.
my $owner = $node->session;
unlink "$dir/pid";
$owner->query_safe(
	"COPY t FROM PROGRAM 'sleep 1000 >/dev/null & echo \$! >$dir/pid'");
my $pid = started_program();
$session->query_safe('SELECT pg_terminate_backend(' . $owner->pid . ')');
ok(wait_until('the job is gone', sub { !is_running($pid) }),
	'termination ends a background job');

# Streams that are left open
$owner = $node->session;
unlink "$dir/pid";
is( $owner->query(
		"SELECT test_threads_popen(
			'cat >$dir/piped; echo \$\$ >$dir/pid; exec sleep 1000', 'line')"),
	threaded() ? 't' : 'f',
	'a thread knows the streams of its commands');
$owner->quit;
$pid = started_program();
is(slurp_file("$dir/piped"), 'line',
	'a stream is flushed and closed when its session ends');
wait_until('the session is gone', sub { !is_running($owner->pid) });
ok(is_running($pid), 'which does not wait for the command');
kill 'TERM', $pid;

SKIP:
{
	skip 'a process leaves its children to init', 2 unless threaded();

	ok(wait_until('it is reaped', sub { is_reaped($pid) }),
		'the command does not stay a zombie');
	ok( wait_until(
			'the server has no children',
			sub { !children_of($node->server_pid) }),
		'nor does any other process');
}

SKIP:
{
	skip 'ThreadSanitizer holds signals back during fclose()', 1
	  if sanitized() eq 'thread';

	$owner = $node->session;
	unlink "$dir/pid";
	$owner->query_safe(
		"SELECT test_threads_popen(
			'head -c 1 >/dev/null; echo \$\$ >$dir/pid; exec sleep 1000',
			repeat('x', 2000000))");
	$owner->hang_up;
	$pid = started_program();
	$node->restart;
	ok(wait_until('the command is gone', sub { !is_running($pid) }),
		'a shutdown ends a command that holds up the last flush');
	$session = $node->session;
}

# This takes a while to clean up after SIGQUIT, and a second one would stop it.
append_to_file(
	"$dir/tidy.sh", qq{
ulimit -c 0
trap 'sleep 0.2 && echo cleaned >>$dir/cleaned; exit 1' QUIT
sh -c 'echo \$\$ >$dir/pid; exec sleep 1000'
});

# The outer shell does not outlive SIGQUIT.
my $tidy = "ulimit -c 0; sh $dir/tidy.sh; exit";

sub cleaned { return -e "$dir/cleaned" ? slurp_file("$dir/cleaned") : ''; }

# Archiving, and recovery from the archive
$node->backup('backup');
$session->query_safe("TRUNCATE t; INSERT INTO t VALUES ('before')");
$session->query_safe("SELECT pg_create_restore_point('point')");
$session->query_safe("INSERT INTO t VALUES ('after')");
my $segment = $session->query_safe('SELECT pg_walfile_name(pg_switch_wal())');
wait_until(
	'the segment is archived',
	sub {
		$session->query_safe('SELECT last_archived_wal FROM pg_stat_archiver')
		  ge $segment;
	});

my $copy = ThreadTest::Cluster->new('copy');
$copy->init_from_backup($node, 'backup', has_restoring => 1, standby => 0);
$copy->append_conf(
	'postgresql.conf', qq{
archive_mode = off
recovery_target_name = point
recovery_target_action = promote
recovery_end_command = 'touch $dir/ended'
});
$copy->start;
wait_until('recovery has ended',
	sub { $copy->query('SELECT pg_is_in_recovery()') eq 'f' });
is($copy->query('TABLE t'), 'before', 'archive_command and restore_command');
ok(-f "$dir/ended", 'recovery_end_command');
$copy->stop;

# Start the copy with a restore_command that goes to sleep, and return its pid.
sub start_restoring
{
	unlink "$dir/pid", "$dir/cleaned";
	$copy->append_conf('postgresql.conf', "restore_command = '$_[0]'");
	system_or_bail('pg_ctl', '--no-wait', '-D', $copy->data_dir, '-l',
		$copy->logfile, 'start');
	my $program = started_program();
	$copy->_update_pid(1);
	return $program;
}

$copy->set_standby_mode;
my $offset = $copy->log_size;
$pid = start_restoring("echo \$\$ >$dir/pid; exec sleep 1000");
$copy->stop('fast');
wait_until('the command is gone', sub { !is_running($pid) });
unlike(
	slurp_file($copy->logfile, $offset),
	qr/abnormal|terminating any other/,
	'a shutdown interrupts restore_command');

SKIP:
{
	skip 'a process waits only for the outer shell', 1 unless threaded();

	start_restoring($tidy);
	$copy->stop('immediate');
	is(cleaned(), "cleaned\n",
		'an immediate shutdown waits for restore_command to clean up');
}

$pid = start_restoring(qq{trap "" QUIT; echo \$\$ >$dir/pid; exec sleep 1000});
$copy->stop('immediate');
ok(wait_until('the command is gone', sub { !is_running($pid) }),
	'a restore_command that ignores SIGQUIT is killed');

SKIP:
{
	skip 'a process and its commands share a group', 1 unless threaded();

	# A command is in the server's group for the first moments of its life.
	append_to_file("$dir/early.pl",
		'setpgrp 0, getppid or die; exec @ARGV');
	$pid = start_restoring(
		"ulimit -c 0; echo \$\$ >$dir/pid; exec $^X $dir/early.pl sleep 1000");
	$copy->stop('immediate');
	ok(wait_until('the command is gone', sub { !is_running($pid) }),
		'so is one that has yet to join its group');
}

# This expands to more than the kernel takes for an argument.
$offset = $copy->log_size;
$copy->append_conf('postgresql.conf',
	"restore_command = '" . '%f' x 200000 . "'");
run_log([ 'pg_ctl', '-D', $copy->data_dir, '-l', $copy->logfile, 'start' ]);
$copy->_update_pid(-1);
ok( $copy->log_contains(
		qr/FATAL:  could not restore file .* command not found/, $offset),
	'a command that cannot be started does not pass for the end of the archive'
);

# Crashes come after archiving, as they can keep the archiver away for a minute.
foreach my $signal (qw(QUIT KILL))
{
	$offset = $node->log_size;
	unlink "$dir/pid", "$dir/cleaned";
	$owner = $node->session;
	$owner->send_query("COPY t FROM PROGRAM '$tidy'");
	started_program();
	signal_thread($signal, $session->pid);
	is(wait_until('the trap has run', \&cleaned),
		"cleaned\n", "a program can clean up after a crash by SIG$signal");
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	$session = $node->session;
}

# The logging collector
$node->append_conf(
	'postgresql.conf', q{
logging_collector = on
log_filename = 'first.log'
log_destination = 'stderr, jsonlog'
log_statement = none
});
$node->restart;

sub collected
{
	my ($file, $pattern) = @_;
	my $path = $node->data_dir . "/log/$file";

	return wait_until(
		"$file has $pattern",
		sub { -f $path && slurp_file($path) =~ $pattern && slurp_file($path) }
	);
}

sub log_message
{
	$node->query("DO 'BEGIN RAISE LOG ''$_[0]''; END'");
	return;
}

# A message goes through the pipe in pieces, which are told apart by pid.
my @sessions = map { $node->session } 0 .. 5;
$sessions[$_]->send_query(
	"DO 'BEGIN FOR i IN 1..20 LOOP RAISE LOG ''<%>'', repeat(''$_'', 20000);
	     END LOOP; END'") foreach 0 .. 5;
$_->answer foreach @sessions;
log_message('the end');
my @pids = map { $_->pid } @sessions;
my %intact;
my $text = collected('first.log', qr/LOG:  the end/);
$intact{"$1 $2"}++ while $text =~ /\[(\d+)\].*LOG:  <(\d)\2{19999}>$/mg;
is_deeply(
	\%intact,
	{ map { ("$pids[$_] $_" => 20) } 0 .. 5 },
	'long messages from many sessions arrive whole');
like(
	collected('first.json', qr/the end/),
	qr/"pid":$pids[0],[^\n]*"ps":"DO"[^\n]*"message":"<0/,
	'with the pid and title of their session');

sub logger_pid
{
	return wait_until(
		'there is a logger',
		sub {
			(   grep {
					(eval { slurp_file("/proc/$_/cmdline") } // '') =~
					  /logger/
				} children_of($node->supervisor_pid))[0];
		});
}

my $logger = logger_pid();
kill 'KILL', $logger;
collected('first.log',
	qr/system logger process \(PID $logger\) was terminated/);
is($sessions[0]->query("DO 'BEGIN RAISE LOG ''still here''; END'"),
	'', 'sessions outlive the logger');
ok(collected('first.log', qr/LOG:  still here/), 'and log through the next');

$node->append_conf('postgresql.conf', "log_filename = 'second.log'");
$node->reload_and_wait;
wait_until('the new file is in use',
	sub { $node->query("SELECT pg_current_logfile('stderr')") =~ /second/ });
my $second = $node->data_dir . '/log/second.log';
rename $second, "$second.old" or die $!;
$node->query('SELECT pg_rotate_logfile()');
ok( wait_until('the log is rotated', sub { -f $second }),
	'reload and rotation reach the new logger');

$logger = logger_pid();
signal_thread('ABRT', $sessions[0]->pid);
like(
	collected('second.log', qr/is ready to accept/),
	qr/client backend \(PID $pids[0]\) was terminated by signal 6/,
	'a crash is collected');
is(logger_pid(), $logger, 'by the same logger');
$node->stop;

done_testing();
