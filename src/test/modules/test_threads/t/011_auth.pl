
# Copyright (c) 2026, PostgreSQL Global Development Group

# Logins with SCRAM and SSL, many at a time and during reloads

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();

my $dir = PostgreSQL::Test::Utils::tempdir;
my $node =
  ThreadTest::Cluster->create('main', conf => 'log_statement = none');
my $data = $node->data_dir;
my $hba = slurp_file("$data/pg_hba.conf");
unlink "$data/pg_hba.conf" or die $!;
$node->append_conf(
	'pg_hba.conf', qq{
local all alice,bob scram-sha-256
hostssl all alice,bob 127.0.0.1/32 scram-sha-256
$hba});
$node->start;
$node->query(
	q{SET scram_iterations = 10;
	  CREATE ROLE alice LOGIN PASSWORD 'alice';
	  CREATE ROLE bob LOGIN PASSWORD 'bob'});

# Have two users log in over and over, and reload until they are done.  A
# login fails unless $condition holds.  $prepare is called before each reload.
sub logins_during_reloads
{
	my ($name, $options, $condition, $prepare) = @_;
	my (%runs, %output);

	foreach my $user (qw(alice bob))
	{
		unlink "$dir/$user";
		append_to_file("$dir/$user",
			"SELECT 1 / (system_user = 'scram-sha-256:$user' AND $condition)::int"
		);
		$runs{$user} = IPC::Run::start(
			[
				qw(pgbench --no-vacuum --connect --client=2 --jobs=2),
				'--transactions' => 25,
				'--file' => "$dir/$user",
				$node->connstr('postgres')
				  . " user=$user password=$user $options"
			],
			'>&' => \$output{$user});
	}
	while (grep { $_->pumpable && $_->pump_nb && $_->pumpable } values %runs)
	{
		$prepare->();
		$node->reload_and_wait;
	}
	foreach my $user (qw(alice bob))
	{
		$runs{$user}->finish;
		like($output{$user}, qr{actually processed: 50/50}, "$name: $user");
	}
	return;
}

logins_during_reloads('SCRAM', '', 'true', sub { });
like(
	(   $node->psql(
			'postgres',
			'',
			connstr => $node->connstr('postgres')
			  . ' user=alice password=bob'))[2],
	qr/password authentication failed/,
	'SCRAM: the password of another is refused');

if (!ssl_allowed())
{
	note 'not testing SSL, which needs OpenSSL and "ssl" in PG_TEST_EXTRA';
	done_testing();
	exit;
}

$node->use_certificate('server-cn-only');
$node->append_conf('postgresql.conf',
	"ssl = on\nlisten_addresses = '127.0.0.1'");
$node->restart;

my $ssl = 'host=127.0.0.1 sslmode=require sslcert=none sslrootcert=none';
my $reloads = 0;
logins_during_reloads(
	'SSL',
	"$ssl channel_binding=require",
	'(SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())',
	sub {
		$node->use_certificate(
			++$reloads % 2 ? 'server-single-alt-name' : 'server-cn-only');
	});

# This accepts only the certificate server-cn-only.
my @verify = (
	'psql', '-XAtc', 'SELECT 1',
	$node->connstr('postgres')
	  . ' user=alice password=alice hostaddr=127.0.0.1 sslcert=none sslcrl=none'
	  . ' host=common-name.pg-ssltest.test sslmode=verify-full sslrootcert='
	  . certificate_dir()
	  . '/root+server_ca.crt');

$node->use_certificate('server-cn-only');
$node->reload_and_wait;
$node->use_certificate('server-single-alt-name');
command_like(\@verify, qr/^1$/,
	'a new certificate is not used before a reload');
$node->reload_and_wait;
command_fails_like(
	\@verify,
	qr/does not match host name/,
	'but is afterwards');

# A thread that has yet to shake hands keeps the context that it started with.
my $admin = $node->session;

sub reload_with
{
	my ($delay) = @_;

	$node->append_conf('postgresql.conf', "pre_auth_delay = $delay");
	$node->reload;
	wait_until('the reload is done',
		sub { $admin->query_safe('SHOW pre_auth_delay') =~ /^$delay/ });
	return;
}

$node->use_certificate('server-cn-only');
$node->append_conf('postgresql.conf', 'log_min_messages = debug2');
reload_with(2);
my $offset = $node->log_size;
my $psql = IPC::Run::start(\@verify, '>&' => \my $output);
$node->wait_for_log(qr/forked new client backend/, $offset);
$node->use_certificate('server-single-alt-name');
reload_with(0);
$psql->finish;
is($output, "1\n", 'a handshake outlasts a reload');

truncate "$data/server.key", 0 or die $!;
$offset = $node->log_size;
$node->reload_and_wait;
$node->wait_for_log(qr/SSL configuration was not reloaded/, $offset);
$node->connect_ok(
	"user=alice password=alice $ssl",
	'a broken key leaves the old one in use');
$node->stop;

done_testing();
