
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the window between the reset of shared memory after a crash and the
# start of WAL redo.  The postmaster must act on shutdown requests, and on the
# failure of a child, as it does at any other time.

use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 1);
my $data = $node->data_dir;

# An injection point would not survive the crash.  But archive recovery asks
# for a timeline history file before redo starts, so restore_command can hold
# the startup process in the window, for as long as the file "hold" exists.
my $perl = $^X;
$perl =~ s!\\!/!g if $windows_os;
append_to_file(
	"$data/hold.pl", q{
print STDERR "startup process is held\n";
select(undef, undef, undef, 0.01) while -e 'hold' && -e 'postmaster.pid';
exit 1;
});
$node->append_conf(
	'postgresql.conf', qq{
restart_after_crash = on
restore_command = '"$perl" hold.pl'
});
$node->start;
$node->safe_psql('postgres', 'CREATE TABLE t (mode text)');

# Crash the server, and return the size that its log had before.
sub crash
{
	my $offset = -s $node->logfile;
	my $pid = $node->safe_psql('postgres',
		"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
	);

	system_or_bail('pg_ctl', 'kill', 'QUIT', $pid);
	return $offset;
}

sub wait_for_exit
{
	foreach (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		last unless -e "$data/postmaster.pid";
		usleep(10_000);
	}
	die 'timed out waiting for the postmaster to exit'
	  if -e "$data/postmaster.pid";
	$node->_update_pid(0);
	return;
}

foreach my $mode ('fast', 'smart')
{
	$node->safe_psql('postgres', "INSERT INTO t VALUES ('$mode')");
	append_to_file("$data/$_", '') foreach 'recovery.signal', 'hold';
	my $offset = crash();
	$node->wait_for_log(qr/startup process is held/, $offset);

	$node->connect_fails(
		'dbname=postgres',
		"$mode: clients are told of the recovery",
		expected_stderr => qr/the database system is in recovery mode/);

	system_or_bail(
		'pg_ctl', 'stop', '--no-wait',
		'--pgdata' => $data,
		'--mode' => $mode);
	$node->wait_for_log(qr/received $mode shutdown request/, $offset);
	unlink "$data/hold" or die "unlink: $!";
	wait_for_exit();
	unlike(
		slurp_file($node->logfile, $offset),
		qr/abnormal database system shutdown/,
		"$mode: the shutdown is orderly");

	# Recovery may have beaten the signal, and removed the file itself.
	unlink "$data/recovery.signal";
	$node->start;
	is( $node->safe_psql(
			'postgres', "SELECT count(*) FROM t WHERE mode = '$mode'"),
		1,
		"$mode: the next start completes the recovery");
}

# The startup process fails as it reads this file.
append_to_file("$data/backup_label", "nonsense\n");
my $offset = crash();
wait_for_exit();
like(
	slurp_file($node->logfile, $offset),
	qr/reinitializing.*shutting down due to startup process failure/s,
	'a failure of the startup process stops the server');

done_testing();
