
# Copyright (c) 2026, PostgreSQL Global Development Group

# total_memory_limit stops the largest session, and the others carry on.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Path qw(make_path);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'a sanitizer takes memory of its own' if sanitized();

my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
jit = off
log_statement = none
max_wal_senders = 1
wal_level = replica
total_memory_limit = 100MB
});
$node->start;
$node->query('CREATE EXTENSION test_threads; CREATE ROLE alice LOGIN');

my $exceeds = qr/because server memory exceeds "total_memory_limit" \(\d+ MB\)$/;
my $canceled = qr/^ERROR: canceling statement $exceeds/;
my $terminated = qr/^FATAL: terminating connection $exceeds/;

sub take { return "SELECT test_threads_take('$_[0]', $_[1])"; }

sub set_limit
{
	$node->append_conf('postgresql.conf', "total_memory_limit = $_[0]");
	$node->reload_and_wait;
	return;
}

my $small = $node->session;
my $large = $node->session;
my $control = $node->session;

# The largest session's time runs out when we say so, however slow the machine.
sub set_grace { return $control->query_safe("SELECT test_threads_set_grace($_[0])"); }

sub end_grace
{
	my $sql = sprintf 'SELECT test_threads_end_grace(%d, %s)', $large->pid, $_[0];

	return wait_until('the largest session has a deadline', sub { $control->query_safe($sql) eq 't' });
}

set_grace(600_000);

like($large->query(take('briefly', 150)), $canceled, 'a request past the limit fails') for 1 .. 3;
like($large->query(take('shared', 150)), $canceled, 'one for dynamic shared memory too');
is($large->query(take('if possible', 150) . ', pg_sleep(0)'), 'f|', 'MCXT_ALLOC_NO_OOM gives NULL and no error');
is($large->query(take('briefly', $_)), 't', "what is pooled makes way for $_ MB") for 50, 60, 70;
is($node->query(take('untouched', 40) . ' FROM generate_series(1, 5)'),
	join("\n", ('t') x 5), 'memory that is not touched does not count');

is( $node->query(
		q{CREATE TABLE wide AS SELECT repeat(repeat('x', 1000), n) FROM generate_series(26000, 26000) n}),
	'', 'nor does most of a buffer for compression');

# The one who asks is not the largest.
my $hold = q{SELECT octet_length(s), pg_sleep(1000), octet_length(s)
	FROM (SELECT repeat(repeat('x', 1000), n) s FROM generate_series(70000, 70000) n OFFSET 0) x};
$node->block($large, $hold, 'PgSleep');
is($small->query(take('briefly', 40)), 't', 'a smaller session gets its memory');
like($large->answer, $canceled, 'from the statement of the largest');
is($large->query('SELECT 1'), 1, 'which goes on');

$large->query_safe(take('for good', 70));
is($small->query(take('briefly', 40)), 't', 'a smaller session gets its memory');
like($large->answer, $terminated, 'from one that is idle');

$large = $node->session;
$large->query_safe(take('for good', 70));
$node->block(
	$large, q{DO $$ BEGIN LOOP
	  BEGIN PERFORM pg_sleep(1000); EXCEPTION WHEN out_of_memory THEN RAISE NOTICE 'caught'; END;
	END LOOP; END $$}, 'PgSleep');
$small->send_query(take('briefly', 40));
end_grace('true');
is($small->answer, 't', 'a smaller session gets its memory');
like($large->answer, $terminated, 'from one that does not shrink');
is($large->notices, 'NOTICE: caught', 'after one error');

$large = $node->session;
$large->query_safe(take('for good', 70));
$node->block($large, q{SELECT repeat('x', 1000) FROM generate_series(1, 10000)}, 'ClientWrite');
$small->send_query(take('briefly', 40));
end_grace('false');
is($small->answer, 't', 'a smaller session gets its memory');
wait_until('the stuck session has ended', sub { !is_running($large->pid) });
pass('from one whose client does not read');

$large = $node->session;
$large->query_safe('SET debug_parallel_query = on');
$large->send_query(take('for good', 70) . ', pg_sleep(1000)');
wait_until('the worker sleeps',
	sub { $small->query_safe(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND leader_pid > 0}) });
is($small->query(take('briefly', 40)), 't', 'a smaller session gets its memory');
like($large->answer, $canceled, 'from a parallel worker, through its leader');

# A commit that waits for a standby outlasts the deadline, and is not cut short.
$node->append_conf('postgresql.conf', "synchronous_standby_names = 'none'\nsynchronous_commit = local");
$node->reload_and_wait;
$node->query('CHECKPOINT');    # the checkpointer publishes the setting
$large = $node->session;
$node->block($large,
	'SET synchronous_commit = on; DROP TABLE wide; ' . take('until the end', 70), 'SyncRep');
set_grace(100);
like($small->query(take('briefly', 40)), $canceled, 'a commit gives way to no one');
$node->append_conf('postgresql.conf', "synchronous_standby_names = ''");
$node->reload;
is($large->answer . $large->notices . $large->query('SELECT 1'), 't1', 'and its session goes on');
set_grace(600_000);

$large = $node->session;
like($large->query(take('from the heap', 120) . ', pg_sleep(1000)'),
	$canceled, 'a session that grows in a library is found');
like($large->answer, $terminated, 'and ends if it keeps the memory');
wait_until('that session has ended', sub { !is_running($large->pid) });
set_grace(2000);

# No session is large enough to stop.
set_limit('1MB');
like(
	$node->connection_error(user => 'alice'),
	qr/^FATAL: only superusers can connect while server memory exceeds/,
	'a full server refuses an ordinary user');
is($node->query('CREATE TABLE t (); SELECT 1'), 1, 'but not a superuser');
is($small->query('CHECKPOINT'), '', 'nor a small session, nor the checkpointer');

set_limit(0);
is($node->query(take('briefly', 150), user => 'alice'), 't', 'a reload lifts the limit');

# The error for a request that no machine can meet shows the default limit.
set_limit(-1);
my $default = sub { ($small->query(take('shared', 2**30)) =~ /\((\d+) MB\)$/)[0] };
my $before = $default->();
$small->query_safe(take('with aliases', 4));
cmp_ok($before - $default->(), '<', 200, 'shared memory does not count once for each mapping');

# Control groups, as imitated by ordinary files
my $dir = PostgreSQL::Test::Utils::tempdir;
my %files = (
	'v 2/memory.max' => 900,
	'v 2/a/memory.max' => 500,
	'v 2/a/memory.swap.max' => 'max',
	'v 2/a/b/memory.max' => 'max',
	'v 2/a/b/memory.swap.max' => 70,
	'memory.max' => 1,
	'v1/c/memory.stat' => "cache 1\nhierarchical_memory_limit 300\nhierarchical_memsw_limit 400",
	'v1/memory.stat' => 'hierarchical_memory_limit 9223372036854771712');
make_path("$dir/v 2/a/b", "$dir/v 2/d/memory.max", "$dir/v1/c");
append_to_file("$dir/$_", "$files{$_}\n") foreach keys %files;

sub cgroup_limits
{
	my ($groups, $root) = @_;

	unlink "$dir/cgroup", "$dir/mountinfo";
	append_to_file("$dir/cgroup", $groups);
	append_to_file(
		"$dir/mountinfo", <<~END);
		1 0 0:1 / $dir/cpu rw - cgroup cgroup rw,cpu
		2 0 0:2 $root $dir/v1 rw shared:1 - cgroup cgroup rw,blkio,memory
		3 0 0:3 $root $dir/v\\0402 rw - cgroup2 cgroup2 rw
		END
	return $small->query("SELECT test_threads_cgroup_limits('$dir/cgroup', '$dir/mountinfo')");
}

is(cgroup_limits("0::/a/b\n", '/'), '500 70 0', 'version 2 takes the least of the ancestors');
is(cgroup_limits("0::/\n", '/'), '900 0 0', 'in a namespace');
is(cgroup_limits("0::/pod/a\n", '/pod'), '500 0 0', 'with only a part mounted');
is(cgroup_limits("0::/pods/a\n", '/pod'), '0 0 0', 'with another part mounted');
is(cgroup_limits("0::/a\n2:blkio,memory:/c\n1:cpu:/\n", '/'), '300 0 400', 'version 1 comes first');
is(cgroup_limits("2:blkio,memory:/\n", '/'), '0 0 0', 'version 1 with no limit');
is(cgroup_limits("0::/d\n", '/'), 'incomplete', 'a failure to read is not taken for no limit');
$node->stop;

# With the default under an rlimit, runaways fail while others work and log in.
my $grow = q{SELECT cardinality(array_agg(repeat('x', 100000) || n)) FROM generate_series(1, 100000) n};
my $statement = q{SELECT '} . 'x' x 300_000 . q{'};

foreach my $resource (qw(data as))
{
	my $megabytes = $resource eq 'data' ? 350 : 650;

	system_or_bail('prlimit', "--$resource=" . $megabytes * 1024 * 1024, '--stack=' . 8 * 1024 * 1024,
		'pg_ctl', 'start', '--wait', '--pgdata' => $node->data_dir, '--log' => $node->logfile);
	$node->_update_pid(1);

	my @others = map { $node->session(user => 'alice') } 1 .. 5;
	my @failures;
	my $work = sub {
		my $newcomer = ThreadTest::Session->new($node);

		push @failures, $newcomer->send_startup(user => 'alice')->answer || ();
		$_->send_query('SELECT count(*) FROM (SELECT * FROM pg_proc ORDER BY prosrc OFFSET 0) s') foreach @others, $newcomer;
		push @failures, grep { !/^\d+$/ } map { $_->answer } @others, $newcomer;
		$newcomer->quit;
	};

	$large = $node->session(user => 'alice');
	foreach (1 .. 2)
	{
		$large->send_query($grow);
		$work->() until $large->has_input;
		like($large->answer, $canceled, "--$resource: a query that grows fails");
	}

	my $answer = '';
	for (my $i = 0; $answer !~ /^FATAL|^closed/ && $i < 5000; $i++)
	{
		$answer = $large->query("PREPARE p$i AS $statement");
		$work->() if $answer ne '' || $i % 50 == 0;
	}
	like($answer, $terminated, "--$resource: a session that keeps hoarding ends");
	is_deeply(\@failures, [], "--$resource: no one else fails");

	my $refusal;
	until ($refusal)
	{
		push @others, ThreadTest::Session->new($node);
		$refusal = $others[-1]->send_startup(user => 'alice')->answer;
	}
	like($refusal, qr/^FATAL: only superusers/, "--$resource: stacks fill the server");
	is($node->query('SELECT 1'), 1, "--$resource: and a superuser can log in");
	$node->stop;
}

done_testing();
