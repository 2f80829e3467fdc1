# Copyright (c) 2026, PostgreSQL Global Development Group

# A login that is terminated closes its connection to the directory.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'LDAP is not supported by this build'
  unless built_with('USE_LDAP');

my $node = start_node();

# This directory never answers.
my $listener = IO::Socket::INET->new(
	LocalAddr => '127.0.0.1',
	Listen => 1) or die "could not listen: $!";
my $port = $listener->sockport;

unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf(
	'pg_hba.conf', qq{
local template1 all ldap ldapserver=127.0.0.1 ldapport=$port ldapprefix="uid="
local all all trust
});
$node->restart;

my $login = IPC::Run::start(
	[
		'psql', '-Xw', '-c', 'SELECT',
		$node->connstr('template1') . ' password=secret'
	]);
my $directory = readable($listener)->accept or die "could not accept: $!";
sysread(readable($directory), my $request, 8192)
  or die "could not read request: $!";

terminate_when($node, "state = 'starting'");
$login->finish;
$node->wait_for_log(qr/FATAL:  canceling authentication/);
ok(reaches_eof($directory), 'connection to the directory is closed');

done_testing();
