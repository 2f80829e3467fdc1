# Copyright (c) 2026, PostgreSQL Global Development Group

# Test what becomes of the limits and scores that the server is started with,
# and what tools can find out about it.

use strict;
use warnings FATAL => 'all';

use Cwd qw(realpath);
use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ServiceUtils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
my $data = $node->data_dir;
$node->append_conf(
	'postgresql.conf', qq{
external_pid_file = '$data/external.pid'
restart_after_crash = on
shared_buffers = 64MB
});

# The postmaster itself runs this command, for a key with a passphrase.
my $ssl = ($ENV{with_ssl} // '') eq 'openssl';
if ($ssl)
{
	append_to_file("$data/server.crt",
		slurp_file('../ssl/ssl/server-cn-only.crt'));
	append_to_file("$data/server.key",
		slurp_file('../ssl/ssl/server-password.key'));
	chmod 0600, "$data/server.key" or die "chmod: $!";
	$node->append_conf(
		'postgresql.conf', q{
ssl = on
ssl_passphrase_command = 'ulimit -Sn >passphrase_limit; echo secret1'
});
}

# Only root can lower an OOM score, so have the children raise theirs.
my $score = proc_file($$, 'oom_score_adj') + 0;
my $child_score = $score == 1000 ? $score : $score + 1;
$ENV{PG_OOM_ADJUST_FILE} = '/proc/self/oom_score_adj';
$ENV{PG_OOM_ADJUST_VALUE} = $child_score;

system_or_bail(
	'sh', '-c',
	'ulimit -Sn 500 && echo 0x31 >/proc/self/coredump_filter && exec "$@"',
	'sh', 'pg_ctl', 'start',
	'--pgdata' => $data,
	'--log' => $node->logfile);
$node->_update_pid(1);

my $threaded = $node->safe_psql('postgres', 'SHOW multithreaded') eq 'on';
my $postmaster = postmaster_pid($node);
my @identity = (split /\n/, slurp_file("$data/postmaster.pid"))[ 0 .. 2 ];

is(slurp_file("$data/passphrase_limit"),
	"500\n", 'ssl_passphrase_command gets the original limit on open files')
  if $ssl;

sub check_environment
{
	my ($when) = @_;
	my $session = $node->background_psql('postgres');
	my $backend = process_of($session->query_safe('SELECT pg_backend_pid()'));

	is_deeply([ (split /\n/, slurp_file("$data/postmaster.pid"))[ 0 .. 2 ] ],
		\@identity, "$when: the pid file keeps its pid and start time");
	is(slurp_file("$data/external.pid"),
		"$postmaster\n", "$when: external_pid_file has the same pid");
	like(
		slurp_file($node->host . '/.s.PGSQL.' . $node->port . '.lock'),
		qr/^$postmaster\n/,
		"$when: so has the socket's lock file");

	foreach my $pid ($postmaster, $backend)
	{
		is(proc_file($pid, 'comm'), "postgres\n", "$when: process name");
		is(readlink("/proc/$pid/cwd"),
			realpath($data), "$when: working directory");
	}
	like(
		proc_file($postmaster, 'cmdline'),
		qr{^[^\0]*\bpostgres\0-D\0},
		"$when: the postmaster keeps its command line");

	is(proc_file($postmaster, 'oom_score_adj'),
		"$score\n", "$when: the postmaster keeps its OOM score");
	is(proc_file($backend, 'oom_score_adj'),
		"$child_score\n", "$when: backends get PG_OOM_ADJUST_VALUE");

	# This filter leaves out shared mappings, unless they are of huge pages.
	is(hex proc_file($backend, 'coredump_filter') =~ s/\n//r,
		0x31, "$when: backends inherit the core dump filter");
	ok( ( grep {
				/^(\w+)-(\w+) rw-s /
				  && do { no warnings 'portable'; hex($2) - hex($1) }
				  > 64 * 1024 * 1024
			} split /\n/,
			proc_file($backend, 'maps')),
		"$when: the buffers are in a shared mapping");

	my ($soft, $hard) =
	  proc_file($backend, 'limits') =~ /^Max open files +(\d+) +(\d+)/m;
	is($soft, $threaded ? $hard : 500, "$when: limit on open files");
	is( $session->query_safe(
			q{CREATE TEMP TABLE output (line text);
			  COPY output FROM PROGRAM 'ulimit -Sn';
			  TABLE output}),
		500,
		"$when: programs get the original limit");

	$session->quit;
	return;
}

check_environment('at first');

my $offset = -s $node->logfile;
kill 'KILL',
  $node->safe_psql('postgres',
	"SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
$node->wait_for_log(qr/reinitializing.*ready to accept connections/s, $offset);
check_environment('after a crash');

# The CPU time in the log is one session's, not the whole server's.
my $slow_query = 'SELECT count(*) FROM generate_series(1, 500000)';
my ($alone) = ($node->psql('postgres', <<"END"))[2] =~ /\[([\d.]+) s user/;
SET client_min_messages = log;
SET log_statement_stats = on;
$slow_query;
END
my ($fresh) = ($node->psql('postgres', <<'END'))[2] =~ /\[([\d.]+) s user/;
SET client_min_messages = log;
SET log_statement_stats = on;
SELECT;
END
cmp_ok($fresh, '<', $alone, "a session's usage leaves out earlier ones'");

# Patroni drops the settings that this does not list.
my ($described) = run_command([ 'postgres', '--describe-config' ]);
like($described, qr/^multithreaded\tpostmaster\t/m,
	'--describe-config lists multithreaded');
my @settings = split /\n/, $node->safe_psql(
	'postgres', q{
	SELECT name FROM pg_settings
	WHERE NOT pg_settings_get_flags(name) && '{NOT_IN_SAMPLE}'
	  AND name NOT LIKE '%.%' AND name <> 'config_file'});
is_deeply(
	[ sort $described =~ /^(\w+)\t/mg ],
	[ sort @settings ],
	'--describe-config lists all other settings too');
command_like(
	[ 'postgres', '-D' => $data, '-C' => 'multithreaded' ],
	$threaded ? qr/^on$/ : qr/^off$/,
	'-C works beside a running server');

$node->stop;
ok(!-e "$data/postmaster.pid" && !-e "$data/external.pid",
	'a clean stop removes the pid files');

done_testing();
