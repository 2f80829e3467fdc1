# Copyright (c) 2026, PostgreSQL Global Development Group

# PAM's modules run apart from the server, and from each other.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'PAM is not supported by this build'
  unless built_with('USE_PAM');

my $node = start_node('log_min_messages = debug2');
$node->safe_psql('postgres', 'CREATE USER app');

my $module = $node->config_data('--pkglibdir') . '/test_thread_pam.so';
my $dir = PostgreSQL::Test::Utils::tempdir();
append_to_file("$dir/postgresql",
	"auth required $module\naccount required pam_permit.so\n");
append_to_file("$dir/closed",
	"auth required $module\naccount required pam_deny.so\n");

unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf(
	'pg_hba.conf', q{
local template1 app pam pamservice=closed
local all app pam
local all all trust
});
$node->stop;
{
	local $ENV{LD_PRELOAD} = $module;
	local $ENV{TEST_PAM_DIR} = $dir;
	$node->start;
}

my $login = 'dbname=postgres user=app';

$node->connect_ok(
	"$login password=app", "login $_ finds the module unused",
	sql => 'SELECT system_user',
	expected_stdout => qr/^pam:app$/) for 1, 2;
$node->connect_fails(
	"$login password=wrong",
	'wrong password',
	log_like => [qr/pam_authenticate failed: Authentication failure/]);
$node->connect_fails(
	"$login dbname=template1 password=app",
	'closed account',
	log_like => [qr/pam_acct_mgmt failed/]);
$node->connect_fails(
	$login, 'no password',
	expected_stderr => qr/no password supplied/,
	log_unlike => [qr/pam_authenticate failed/]);

my $bystander = $node->background_psql('postgres');
$node->connect_fails(
	"$login password=crash",
	'module that crashes',
	expected_stderr => qr/PAM authentication failed/,
	log_like => [qr/PAM helper process exited unexpectedly/]);
is($bystander->query_safe('SELECT 1'), 1, 'other sessions survive the crash');
$bystander->quit;

leaks_nothing(
	$node, 3, 2000,
	sub {
		$node->psql('postgres', 'SELECT',
			connstr => $node->connstr . " $login password=$_")
		  for qw(app wrong);
	},
	'logins');

my $slow = IPC::Run::start(
	[ 'psql', '-Xw', '-c', 'SELECT', $node->connstr . " $login password=hang" ]);
$node->wait_for_log(qr/hanging in process \d+/);
my ($helper) = slurp_file($node->logfile) =~ /hanging in process (\d+)/;
$node->connect_ok("$login password=app", 'login while another hangs');

$node->stop('fast');
$slow->finish;
ok(!kill(0, $helper), 'shutdown ends a helper that ignores SIGTERM');

done_testing();
