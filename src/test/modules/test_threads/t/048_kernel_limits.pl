
# Copyright (c) 2026, PostgreSQL Global Development Group

# The server warns of a limit on memory that cannot hold max_connections, and
# names the limit that has kept a thread from starting.

use strict;
use warnings FATAL => 'all';

use Config;
use File::Basename qw(dirname);
use File::Path qw(make_path);
use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'a sanitizer cannot run out of memory' if sanitized();

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
max_connections = 100
max_worker_processes = 2
log_statement = none
});
my $offset;

# What has been logged since the last call or start
sub new_log
{
	my $text = slurp_file($node->logfile, $offset);

	$offset += length $text;
	return $text;
}

# Start the server by way of a command.
sub start_with
{
	$offset = $node->log_size // 0;
	system_or_bail(@_, 'prlimit', '--stack=8388608:', 'pg_ctl', 'start', '--wait',
		'--pgdata' => $node->data_dir,
		'--log' => $node->logfile);
	$node->_update_pid(1);
	return;
}

# Connect until that fails.  Returns the error and the sessions.
sub fill
{
	my @sessions;

	while (@sessions < 100)
	{
		my $session = ThreadTest::Session->new($node);
		my $error = $session->send_startup->answer;

		return ($error, @sessions) if $error;
		push @sessions, $session;
	}
	return ('', @sessions);
}

# Connect, once no thread is starting that a shortage could make fail.
sub first_session
{
	my $session = $node->session;

	wait_until('all threads have started', sub { $node->is_settled($session, 1) });
	return $session;
}

# Call a function while the server has a lower limit, and return what is logged.
sub with_limit
{
	my ($pid, $resource, $value, $function) = @_;
	my $before = `prlimit --pid $pid --$resource -o SOFT --noheadings` =~ s/\s//gr;

	new_log();
	system_or_bail('prlimit', "--pid=$pid", "--$resource=$value:");
	$function->();
	system_or_bail('prlimit', "--pid=$pid", "--$resource=$before:");
	return new_log();
}

sub named_limits
{
	return join ' ',
	  $_[0] =~ /The limit of \d+ [\w ]+ \((\S+)\) has been reached/g;
}

my $warning = qr/WARNING: +(\S+) leaves room for about (\d+) connections?, but "max_connections" is 100/;

start_with();
unlike(new_log(), qr/leaves room/, 'there is no warning without a limit')
  if slurp_file('/proc/sys/vm/overcommit_memory') != 2;
$node->query(
	q{CREATE EXTENSION test_threads;
	  CREATE ROLE hungry LOGIN;
	  DO $$ BEGIN
	      EXECUTE format('ALTER ROLE hungry SET a.b = %L', repeat('x', 5000000));
	  END $$});

# Use up the mappings, while there are no stacks to reuse.
SKIP:
{
	my $limit = 0 + slurp_file('/proc/sys/vm/max_map_count');
	skip 'the limit on mappings is too high to reach', 2 if $limit > 2**20;

	my $session = first_session();
	$session->query_safe("SELECT test_threads_hold_mappings($limit)");
	my ($error, @sessions) = fill();
	$_->quit foreach @sessions;
	wait_until('the mappings are given back',
		sub { $session->query('SELECT test_threads_hold_mappings(0)') eq 'f' });
	like(named_limits(new_log()), qr/^vm\.max_map_count( vm\.max_map_count)*$/,
		'vm.max_map_count is named');
	is($node->query('SELECT 1'), 1, 'and the server carries on');
}
$node->stop;

foreach my $case ([ data => 400, 'RLIMIT_DATA', '-d' ], [ as => 900, 'RLIMIT_AS', '-v' ])
{
	my ($resource, $megabytes, $name, $option) = @$case;
	my @command = ('env', 'MALLOC_ARENA_MAX=6', 'prlimit');

	start_with(@command, "--$resource=" . $megabytes * 2**20);
	my $log = new_log();
	my ($named, $fit) = $log =~ $warning;
	my ($needed) = $log =~ /It must be (\d+) kB/;
	is($named, $name, "a low $name draws a warning");
	like($log, qr/HINT: +Raise "ulimit $option"/, 'that says what to raise');

	# The forecast allows for two threads that are not running.
	first_session()->quit;
	my ($error, @sessions) = fill();
	ok(@sessions >= $fit && @sessions <= $fit + 5, 'and how many connections fit')
	  or diag "forecast $fit, found " . @sessions;

	my $started = time;
	$node->connection_error foreach 1 .. 50;
	$log = new_log();
	like(named_limits($log), qr/^$name( $name)*$/, "$name is named when it is hit");
	cmp_ok(scalar(() = $log =~ /has been reached/g),
		'<=', 4 + (time - $started) / 2, 'but not for each connection');
	$node->stop;

	start_with(@command, "--$resource=" . ($needed + 1024) * 1024);
	unlike(new_log(), $warning, 'the limit that the warning asks for draws none');
	($error, @sessions) = fill();
	is($error, '', 'and holds max_connections');
	$node->stop;
}

{
	start_with();
	my $pid = $node->server_pid;
	$node->fill_pools(3);
	my $session = first_session();

	# This thread gets a used stack, and then needs megabytes for its settings.
	my $log = with_limit($pid, data => 4096,
		sub { $node->connection_error(user => 'hungry') });
	like($log, qr/FATAL: +out of memory\n.*DETAIL: .*\n.*HINT: .*\(RLIMIT_DATA\)/,
		'a thread that starts without memory names the limit');
	unlike($log, qr/TopMemoryContext: \d+ total/, 'and does not list its contexts');

	$log = with_limit($pid, nproc => 1,
		sub { $session->query('SET debug_parallel_query = on; SELECT 1') });
	like(
		$log,
		qr/could not fork background worker process: .*\n.*DETAIL: .*\(RLIMIT_NPROC\).*\n.*HINT: +Raise "ulimit -u"/,
		'the limit is named for a worker, too');
	$node->stop;

	# A new server has not yet explained any failure.
	start_with();
	$pid = $node->server_pid;
	$session = first_session();
	$session->query('SELECT test_threads_exhaust_in_init(32)');
	like(new_log(), qr/TopMemoryContext: \d+ total/,
		'a thread that holds much does list its contexts');

	# errno outlasts a failure.
	$session->query_safe('DO $$ BEGIN END $$');
	$log = with_limit(
		$pid,
		data => (proc_status($pid, 'VmData') =~ s/ kB//r) * 1024 + 32 * 2**20,
		sub {
			$session->query(
				q{DO $$ BEGIN PERFORM repeat('x', 500000000);
				  EXCEPTION WHEN out_of_memory THEN
				  PERFORM pg_terminate_backend(pg_backend_pid()); END $$});
		});
	ok($log =~ /FATAL: +terminating connection/ && named_limits($log) eq '',
		'no limit is blamed for an end that has another cause') or diag $log;
	$node->stop;
}

# The other limits belong to the machine.  Show the server files of our own in
# their place, and make it fail.
SKIP:
{
	skip 'needs injection points', 1 if $ENV{enable_injection_points} ne 'yes';

	my $dir = PostgreSQL::Test::Utils::tempdir;
	my ($group) = slurp_file('/proc/self/cgroup') =~ /:pids:(.*)/;
	my $top = defined $group ? 'cgroup/pids' : 'cgroup';
	my %ample = (
		'proc/meminfo' => slurp_file('/proc/meminfo') =~
		  s/^CommitLimit:.*/CommitLimit: 9000000 kB/mr =~
		  s/^Committed_AS:.*/Committed_AS: 1000000 kB/mr,
		'proc/loadavg' => '0.00 0.00 0.00 1/5000 1',
		'proc/sys/vm/overcommit_memory' => 2,
		'proc/sys/vm/admin_reserve_kbytes' => 10000,
		'proc/sys/vm/user_reserve_kbytes' => 90000,
		'proc/sys/vm/max_map_count' => 65530,
		'proc/sys/kernel/threads-max' => 100000,
		'proc/sys/kernel/pid_max' => 100000,
		"$top/pids.max" => 'max',
		"$top/pids.current" => 500);

	my $show = sub {
		my %files = (%ample, @_);

		foreach my $name (keys %files)
		{
			make_path(dirname("$dir/$name"));
			open my $file, '>', "$dir/$name" or die $!;
			print $file "$files{$name}\n";
			close $file;
		}
	};
	my $commit_limit = sub {
		return ('proc/meminfo' => $ample{'proc/meminfo'} =~ s/^CommitLimit: \K\d+/$_[0]/mr);
	};

	# The inner namespace gives back the user's own ID, as the server demands.
	my @command = (
		qw(unshare --map-root-user --mount sh -ec),
		join('; ',
			(map { "mount --bind '$dir/$_' /$_" } grep { /^proc/ } keys %ample),
			"mount --bind '$dir/cgroup' /sys/fs/cgroup",
			"exec unshare --map-user=$> \"\$@\""),
		'sh');
	$show->();
	skip 'cannot make a mount namespace', 1 unless run_log([ @command, 'true' ]);

	$node->append_conf('postgresql.conf', 'shared_preload_libraries = injection_points');

	# Half a gigabyte is left after the reserves, for 9 threads and 44 more.
	$show->($commit_limit->(1600000));
	start_with(@command);
	my ($named, $fit) = new_log() =~ $warning;
	is($named, 'CommitLimit', 'strict overcommit draws a warning');
	ok($fit >= 40 && $fit <= 48, 'that allows for the reserves') or diag $fit;
	$node->stop;

	$show->($commit_limit->(1600000), 'proc/sys/vm/overcommit_memory' => 0,
		'proc/sys/vm/max_map_count' => 200);
	start_with(@command);
	is(join(' ', new_log() =~ /(\S+) leaves room/g),
		'vm.max_map_count', 'so does vm.max_map_count, but not heuristic overcommit');

	my $session = $node->session;
	$session->query_safe('CREATE EXTENSION injection_points');
	foreach my $case (
		[ 'CommitLimit', 'stack', $commit_limit->(1105000) ],
		[ 'pids.max', 'create', "$top/pids.max" => 500 ],
		[ 'kernel.threads-max', 'create', 'proc/sys/kernel/threads-max' => 5000 ],
		[ 'kernel.pid_max', 'create', 'proc/sys/kernel/pid_max' => 5200 ],
		[ '', 'stack' ])
	{
		my ($name, $step, %files) = @$case;

		$show->(%files);
		$session->query_safe("SELECT injection_points_attach('thread-$step-failure', 'notice')");
		my $error = $node->connection_error;
		$session->query_safe("SELECT injection_points_detach('thread-$step-failure')");
		like($error, qr/could not fork new process/, 'a connection is refused');
		is(named_limits($error) . '|' . named_limits(new_log()), "$name|$name",
			$name ? "$name is named" : 'a limit with room is not named');
	}
	$node->stop;

	# On other processors, libraries get no instances.
	if ($Config{archname} =~ /^(?:x86_64|aarch64)-/)
	{
		$node->append_conf('postgresql.conf', 'shared_preload_libraries = test_threads_unmarked');
		$show->('proc/sys/vm/max_map_count' => 200);
		start_with(@command, 'env', 'MALLOC_ARENA_MAX=6');
		my ($needed) = new_log() =~ /It must be (\d+) to hold/;
		my ($error, @sessions) = fill();
		my $pid = proc_status($sessions[0]->pid, 'Tgid');
		my $found = slurp_file("/proc/$pid/maps") =~ tr/\n//;
		ok(abs($needed - $found) < $found / 6, 'the forecast includes instances of preloaded libraries')
		  or diag "forecast $needed mappings, found $found";
		$node->stop;
	}
}

ok(!$node->log_contains(qr/PANIC|terminated by/), 'the server never crashed');

done_testing();
