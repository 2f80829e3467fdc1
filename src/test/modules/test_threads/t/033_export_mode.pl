
# Copyright (c) 2026, PostgreSQL Global Development Group

# Exported files get the permissions that the umask 022 would give them, also
# where a default ACL takes the place of the umask.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;

my $dir = PostgreSQL::Test::Utils::tempdir;
my $node = ThreadTest::Cluster->create('main');
$node->start;
$node->query('SELECT lo_create(42)');

sub exported_modes
{
	$node->query(
		"COPY (SELECT 1) TO '$dir/copy'; SELECT lo_export(42, '$dir/lo')"
	);
	my $modes = sprintf '%o %o', map { (stat "$dir/$_")[2] & 0777 } qw(copy lo);
	unlink "$dir/copy", "$dir/lo";
	return $modes;
}

is(exported_modes(), '644 644', 'without an ACL');
SKIP:
{
	skip 'setfacl is not installed', 1 unless can_run('setfacl');
	skip 'cannot set a default ACL', 1
	  unless system_log('setfacl', '--default', '--modify=u::rwx,g::rwx,o::rwx', $dir) == 0;
	is(exported_modes(), '666 644', 'with one, lo_export() keeps its own mode');
}
$node->stop;

done_testing();
