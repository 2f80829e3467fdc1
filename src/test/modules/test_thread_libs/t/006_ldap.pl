# Copyright (c) 2026, PostgreSQL Global Development Group

# Each login sees ldap.conf and its certificates as they are, and leaves nothing
# behind, however it ends.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Copy qw(copy);
use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'LDAP is not supported by this build'
  unless built_with('USE_LDAP');

my $dir = PostgreSQL::Test::Utils::tempdir;
$ENV{LDAPCONF} = "$dir/ldap.conf";

# connect_fails() looks for the end of the backend in the log.
my $node = start_node('log_min_messages = debug2');
my $server = server_pid($node);

# The server's helpers that are running
sub helpers
{
	return grep {
		(eval { slurp_file("/proc/$_/status") } // '') =~ /^PPid:\s*$server$/m
		  && (eval { slurp_file("/proc/$_/cmdline") } // '') =~ /--ldap-helper/
	} grep { /^\d+$/ } slurp_dir('/proc');
}

# Have logins to template1 use LDAP with these options.
sub use_directory
{
	my ($options) = @_;

	unlink $node->data_dir . '/pg_hba.conf';
	$node->append_conf('pg_hba.conf',
		"local template1 all ldap ldapserver=127.0.0.1 $options\nlocal all all trust"
	);
	$node->restart;
	$server = server_pid($node);
	return;
}

# This directory never answers.
my $listener = IO::Socket::INET->new(
	LocalAddr => '127.0.0.1',
	Listen => 1) or die "could not listen: $!";
use_directory('ldapprefix="uid=" ldapport=' . $listener->sockport);

# Returns the client, and the directory's end of a connection that awaits a reply.
sub start_login
{
	my $login = IPC::Run::start(
		[
			'psql', '-Xw', '-c', 'SELECT',
			$node->connstr('template1') . ' password=secret'
		]);
	my $directory = readable($listener)->accept or die "could not accept: $!";

	sysread(readable($directory), my $request, 8192)
	  or die "could not read request: $!";
	return ($login, $directory);
}

my ($login, $directory) = start_login();
my ($helper) = helpers();
terminate_when($node, "state = 'starting'");
$login->finish;
$node->wait_for_log(qr/FATAL:  canceling authentication/);
ok(reaches_eof($directory), 'connection to the directory is closed');
ok($helper && eventually(sub { !-e "/proc/$helper" }), 'helper is reaped');

($login, $directory) = start_login();
is(kill('KILL', helpers()), 1, 'a helper is killed');
close $directory;
ok(!$login->finish, 'its login fails');
ok( $node->log_contains(
		qr/LDAP helper process exited unexpectedly.*FATAL:  LDAP authentication failed/s
	),
	'the log says why');
is(server_pid($node), $server, 'the server goes on');

SKIP:
{
	skip 'Potentially unsafe test LDAP not enabled in PG_TEST_EXTRA', 1
	  unless ($ENV{PG_TEST_EXTRA} // '') =~ /\bldap\b/;
	skip 'OpenLDAP server installation not found', 1
	  unless -x '/usr/sbin/slapd';

	# Each certificate is its own authority.
	foreach my $name (qw(old new))
	{
		system_or_bail(
			qw(openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256),
			-subj => "/CN=$name",
			-addext => 'subjectAltName=IP:127.0.0.1',
			-keyout => "$dir/$name.key",
			-out => "$dir/$name.crt");
	}

	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $slapd;
	END { local $? = $?; $slapd->kill_kill if $slapd; }

	my $serve_with = sub {
		my ($name) = @_;

		$slapd->kill_kill if $slapd;
		append_to_file(
			"$dir/$name.conf", join "\n",
			"TLSCertificateFile $dir/$name.crt",
			"TLSCertificateKeyFile $dir/$name.key",
			'database ldif', "directory $dir",
			'suffix cn=test', 'rootdn cn=app,cn=test',
			"rootpw secret\n");
		$slapd = IPC::Run::start(
			[
				qw(/usr/sbin/slapd -d0 -s0),
				-f => "$dir/$name.conf",
				-h => "ldap://127.0.0.1:$port"
			]);
		eventually(sub { IO::Socket::INET->new("127.0.0.1:$port") })
		  or die 'slapd does not answer';
	};

	my $app = 'dbname=template1 user=app password=secret';
	my $refused =
	  [qr/could not start LDAP TLS session: .*\n.*DETAIL:  LDAP diagnostics: /];

	$node->safe_psql('postgres', 'CREATE USER app');
	use_directory(
		qq{ldapport=$port ldaptls=1 ldapprefix="cn=" ldapsuffix=",cn=test"});
	append_to_file($ENV{LDAPCONF}, "TLS_CACERT $dir/ca.crt\n");

	$serve_with->('old');
	copy("$dir/old.crt", "$dir/ca.crt") or die $!;
	$node->connect_ok($app, 'the first authority is trusted');

	$serve_with->('new');
	$node->connect_fails($app, 'the second is not', log_like => $refused);
	copy("$dir/new.crt", "$dir/ca.crt") or die $!;
	$node->connect_ok($app, 'until it is in the file');

	append_to_file($ENV{LDAPCONF}, "TLS_CACERT $dir/old.crt\n");
	$node->connect_fails($app, 'ldap.conf is read again',
		log_like => $refused);
	ok(eventually(sub { !helpers() }), 'no helper is left');
}

done_testing();
