
# Copyright (c) 2026, PostgreSQL Global Development Group

# A certificate that is revoked in ssl_crl_dir is refused without a reload.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;

plan skip_all => 'OpenSSL is not supported by this build'
  unless check_pg_config('#define USE_OPENSSL 1');
plan skip_all => 'ssl is not enabled in PG_TEST_EXTRA'
  unless ($ENV{PG_TEST_EXTRA} // '') =~ /\bssl\b/;

my $dir = PostgreSQL::Test::Utils::tempdir;
my $user = getpwuid($>);

sub openssl
{
	system_or_bail('openssl', @_);
	return;
}

sub make_certificate
{
	my ($name, $subject, @signer) = @_;

	openssl(
		qw(req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256),
		-subj => "/CN=$subject",
		-keyout => "$dir/$name.key",
		-out => "$dir/$name.crt",
		@signer);
	return;
}

my @ca = (
	'ca',
	-config => "$dir/ca.conf",
	-cert => "$dir/ca.crt",
	-keyfile => "$dir/ca.key");

sub publish_list
{
	openssl(@ca, '-gencrl', -out => "$dir/lists/ca.crl");
	openssl('rehash', "$dir/lists");
	return;
}

mkdir "$dir/lists" or die "mkdir: $!";
append_to_file("$dir/index", '');
append_to_file("$dir/ca.conf",
	"[ca]\ndefault_ca = ca\ndatabase = $dir/index\ndefault_md = sha256\ndefault_crl_days = 2\n"
);
make_certificate('ca', 'authority');
make_certificate($_, $user, -CA => "$dir/ca.crt", -CAkey => "$dir/ca.key")
  foreach qw(server kept revoked);
publish_list();

my $node = ThreadTest::Cluster->create(
	'main', conf => qq{
listen_addresses = '127.0.0.1'
ssl = on
ssl_cert_file = '$dir/server.crt'
ssl_key_file = '$dir/server.key'
ssl_ca_file = '$dir/ca.crt'
ssl_crl_dir = '$dir/lists'
});
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', 'hostssl all all 127.0.0.1/32 cert');
$node->start;

sub as
{
	my ($name) = @_;
	return "host=127.0.0.1 dbname=postgres sslmode=require sslrootcert=invalid "
	  . "sslcert=$dir/$name.crt sslkey=$dir/$name.key";
}

$node->connect_ok(as('revoked'), 'before the revocation');
openssl(@ca, -revoke => "$dir/revoked.crt");
publish_list();
$node->connect_fails(
	as('revoked'),
	'after it',
	expected_stderr => qr/certificate revoked/);
$node->connect_ok(as('kept'), 'another certificate');
$node->stop;

done_testing();
