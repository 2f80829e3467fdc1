# Copyright (c) 2026, PostgreSQL Global Development Group

# Each session has its own delegated credentials.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Kerberos;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'GSSAPI is not supported by this build'
  unless built_with('ENABLE_GSS');
plan skip_all =>
  'Potentially unsafe test GSSAPI/Kerberos not enabled in PG_TEST_EXTRA'
  unless ($ENV{PG_TEST_EXTRA} // '') =~ /\bkerberos\b/;

my $host = 'auth-test-localhost.postgresql.example.com';
my $krb = PostgreSQL::Test::Kerberos->new($host, '127.0.0.1', 'EXAMPLE.COM');
my $node = start_node(
	"listen_addresses = '127.0.0.1'",
	"krb_server_keyfile = '$krb->{keytab}'",
	'gss_accept_delegation = on');

$node->safe_psql('postgres',
	'CREATE EXTENSION dblink; CREATE USER app SUPERUSER');
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf',
	"local all all trust\nhost all app 127.0.0.1/32 gss map=anyone");
$node->append_conf('pg_ident.conf', 'anyone /^ app');
$node->restart;

my %caches;
foreach my $user (qw(first second))
{
	local $ENV{KRB5CCNAME} = $caches{$user} = $node->basedir . "/$user.cache";
	$krb->create_principal($user, 'secret');
	$krb->create_ticket($user, 'secret', forwardable => 1);
}

my $connstr =
  "host=$host hostaddr=127.0.0.1 dbname=postgres user=app port=" . $node->port;
my $remote_user =
  "SELECT * FROM dblink('$connstr', 'SELECT system_user') AS t (u text)";

foreach my $mode (qw(require disable))
{
	my $delegating = "$connstr gssdelegation=1 gssencmode=$mode";
	my %sessions;

	foreach my $user (qw(first second))
	{
		local $ENV{KRB5CCNAME} = $caches{$user};
		$sessions{$user} =
		  $node->background_psql('postgres', connstr => $delegating);
	}

	my (undef, undef, $stderr) = $node->psql('postgres', $remote_user);
	like(
		$stderr,
		qr/could not establish connection.*No Kerberos credentials/s,
		"gssencmode=$mode: a session that delegates nothing has no ticket");

	foreach my $user (qw(first second))
	{
		is($sessions{$user}->query_safe($remote_user),
			"gss:$user\@EXAMPLE.COM",
			"gssencmode=$mode: $user user's session has that user's ticket");
		$sessions{$user}->quit;
	}

	local $ENV{KRB5CCNAME} = $caches{first};
	leaks_nothing(
		$node, 10, 500,
		sub {
			$node->safe_psql('postgres', 'SELECT', connstr => $delegating);
		},
		"gssencmode=$mode");
}

done_testing();
