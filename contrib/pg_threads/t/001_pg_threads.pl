# Copyright (c) 2026, PostgreSQL Global Development Group

# Test the pg_threads view, with backends as threads or as processes.

use strict;
use warnings FATAL => 'all';

use POSIX ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs /proc with I/O accounting'
  unless $^O eq 'linux' && -r '/proc/self/io';

my $MB = 1024 * 1024;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(extra => [ '--encoding=UTF8', '--locale=C' ]);
$node->append_conf('postgresql.conf', 'autovacuum = off');
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_threads;
	CREATE ROLE alice LOGIN;
	CREATE ROLE bob LOGIN;
	CREATE ROLE deputy LOGIN IN ROLE alice;
	CREATE ROLE heir LOGIN NOINHERIT IN ROLE alice;
	CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats;
});
my $threaded = $node->safe_psql('postgres', 'SHOW multithreaded') eq 'on';

# Open a session, and return it with its pid.
sub session_of
{
	my ($role) = @_;
	my $session = $node->background_psql('postgres',
		extra_params => [ '--username' => $role ]);

	return ($session, $session->query_safe('SELECT pg_backend_pid()'));
}

sub column_of
{
	my ($pid, $column) = @_;

	return $node->safe_psql('postgres',
		"SELECT $column FROM pg_threads WHERE pid = $pid");
}

my ($busy, $busy_pid) = session_of('alice');
my ($idle, $idle_pid) = session_of('bob');

# Rows, with more of them than a reader makes room for at first
my @crowd = map { $node->raw_connect } 1 .. ($threaded ? 20 : 0);
my $untracked = $threaded ? '' : 'peak_memory_bytes';
ok( $node->poll_query_until(
		'postgres', qq{
	SELECT bool_and(NOT jsonb_path_exists(to_jsonb(t) - '$untracked', '\$.* ? (\@ == null)')
	  AND t.pid IS NOT NULL)
	FROM pg_stat_activity LEFT JOIN pg_threads t USING (pid)}),
	'each row of pg_stat_activity has a complete row');

if ($threaded)
{
	my $server = $node->safe_psql('postgres',
		"SELECT pid FROM pg_threads WHERE title = 'postgres: main: server'");

	ok( $node->poll_query_until(
			'postgres', qq{
		SELECT array_agg(pid ORDER BY pid) =
		  ARRAY(SELECT pg_ls_dir('/proc/$server/task')::int ORDER BY 1)
		FROM pg_threads}),
		'the rows are the threads of the server process');
	ok( $node->poll_query_until(
			'postgres',
			'SELECT count(*) = 20 FROM pg_threads WHERE title IS NULL'),
		'connections that have sent nothing yet are there, with no title');
}
$_->close foreach @crowd;

# Titles
is( $node->safe_psql(
		'postgres', q{
	SELECT title FROM pg_threads JOIN pg_stat_activity USING (pid)
	WHERE backend_type = 'checkpointer'}),
	'postgres: main: checkpointer',
	'title of an auxiliary process');
like(
	$busy->query_safe(
		'SELECT title FROM pg_threads WHERE pid = pg_backend_pid()'),
	qr/^postgres: main: alice postgres \S+ SELECT$/,
	'own title');

$idle->query_safe('BEGIN; SELECT pg_advisory_xact_lock(1)');
like(
	column_of($idle_pid, 'title'),
	qr/^postgres: main: bob postgres \S+ idle in transaction$/,
	'title of another session');
$busy->query_until(qr/sent/,
	"\\echo sent\nSELECT pg_advisory_xact_lock(1);\n");
ok( $node->poll_query_until(
		'postgres',
		"SELECT title LIKE '% SELECT waiting' FROM pg_threads WHERE pid = $busy_pid"
	),
	'title with a suffix');
$idle->query_safe('COMMIT');
$busy->query_safe('SELECT');

# A role whose name is not valid in the reader's encoding
$node->safe_psql('postgres',
	"CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
$node->safe_psql('latin', 'CREATE ROLE U&"ren\00e9" LOGIN');
my ($latin, $latin_pid) = session_of("ren\xe9");
like(
	column_of($latin_pid, 'title'),
	qr/: ren\\xe9 postgres /,
	'invalid bytes in a title are escaped');
$latin->quit;

# Run $sql in the busy session.  Check that $column grows by $amount there, and
# not in the idle session.
sub charged_to_busy
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($column, $amount, $sql) = @_;
	my $busy_before = column_of($busy_pid, $column);
	my $idle_before = column_of($idle_pid, $column);

	$busy->query_safe($sql);
	cmp_ok(column_of($busy_pid, $column) - $busy_before,
		'>=', $amount, "$column counts a session's use");
	cmp_ok(column_of($idle_pid, $column) - $idle_before,
		'<', $amount / 2, "$column does not count another's");
	return;
}

# The loop ends by the session's own count, which /proc then has to confirm.
charged_to_busy(
	'user_time', 200, q{
	DO $$
	DECLARE
	  goal float8 := 200 + user_time FROM pg_threads WHERE pid = pg_backend_pid();
	BEGIN
	  WHILE user_time < goal FROM pg_threads WHERE pid = pg_backend_pid() LOOP
	    PERFORM factorial(3000);
	  END LOOP;
	END $$});
my @stat =
  split(/ /, slurp_file("/proc/$busy_pid/task/$busy_pid/stat") =~ s/.*\) //r);
my $ms_per_tick = 1000 / POSIX::sysconf(POSIX::_SC_CLK_TCK());
my ($user, $system) =
  split(/\|/, column_of($busy_pid, 'user_time, system_time'));
cmp_ok(abs($user - $stat[11] * $ms_per_tick),
	'<=', $ms_per_tick, "user_time is the kernel's, in milliseconds");
cmp_ok(abs($system - $stat[12] * $ms_per_tick),
	'<=', $ms_per_tick, "system_time is the kernel's, in milliseconds");

charged_to_busy(
	'write_bytes', 4 * $MB, q{
	SET work_mem = '64kB';
	DECLARE spilled CURSOR WITH HOLD FOR
	  SELECT repeat('x', 1000) FROM generate_series(1, 5000)});
charged_to_busy('read_bytes', 4 * $MB, 'MOVE ALL IN spilled; CLOSE spilled');

# What reaches storage depends on the file system.
my %io = slurp_file("/proc/$busy_pid/task/$busy_pid/io") =~ /(\w+): (\d+)/g;
is( column_of($busy_pid, 'storage_read_bytes, storage_write_bytes'),
	"$io{read_bytes}|$io{write_bytes}",
	"storage I/O is the kernel's");

# Sorting uses the bump and generation allocators, and repalloc().
charged_to_busy(
	'memory_bytes', 16 * $MB, q{
	BEGIN;
	SET LOCAL work_mem = '100MB';
	DECLARE sorted CURSOR FOR
	  SELECT repeat('x', 1000), count(*) OVER ()
	  FROM generate_series(1, 20000) i ORDER BY -i;
	MOVE 1 IN sorted});

# Deleted contexts that are kept for reuse are not in the system view.
sub memory_agrees
{
	my ($name) = @_;

	return unless $threaded;
	cmp_ok(
		abs($busy->query_safe(
				'SELECT memory_bytes - (SELECT context_bytes()) FROM pg_threads WHERE pid = pg_backend_pid()'
		)),
		'<', $MB,
		"memory_bytes agrees with pg_backend_memory_contexts $name");
	return;
}
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION context_bytes() RETURNS bigint SECURITY DEFINER
	RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts)});
memory_agrees('during a sort');
$busy->query_safe('COMMIT');
memory_agrees('afterwards');

# Privileges: details are shown exactly where pg_stat_activity shows them.
my %sees_alice = (alice => 1, bob => 0, deputy => 1, heir => 0, monitor => 1);
foreach my $role (sort keys %sees_alice)
{
	my @as_role = (extra_params => [ '--username' => $role ]);

	is( $node->safe_psql(
			'postgres',
			"SELECT num_nonnulls(user_time, system_time, read_bytes, write_bytes,
			   storage_read_bytes, storage_write_bytes, memory_bytes),
			   title = '<insufficient privilege>'
			 FROM pg_threads WHERE pid = $busy_pid", @as_role),
		$sees_alice{$role} ? '7|f' : '0|t',
		"what $role sees of alice's session");
	is( $node->safe_psql(
			'postgres', q{
		SELECT bool_and((title = '<insufficient privilege>') =
		                (query = '<insufficient privilege>'))
		FROM pg_threads JOIN pg_stat_activity USING (pid)}, @as_role),
		't',
		"$role sees the same sessions as in pg_stat_activity");
}
is( $idle->query_safe(
		"SELECT pid FROM pg_threads WHERE title <> '<insufficient privilege>'"),
	$idle_pid,
	'nothing that lacks an owner is shown without privileges');

$busy->quit;
$idle->quit;
ok( $node->poll_query_until(
		'postgres',
		"SELECT count(*) = 0 FROM pg_threads WHERE pid IN ($busy_pid, $idle_pid)"
	),
	'sessions that have ended are gone');

# Readers that come and go read each other.
$node->pgbench(
	'--no-vacuum --connect --client=4 --transactions=50',
	0,
	[qr{processed: 200/200}],
	[qr{^$}],
	'reading while backends start and exit',
	{
		'001_pg_threads_churn' => q{
		SELECT 1 / (count(*) = count(DISTINCT pid) AND
		            bool_and(title LIKE 'p%') AND
		            bool_or(pid = pg_backend_pid()))::int
		FROM pg_threads}
	});

$node->stop;
done_testing();
