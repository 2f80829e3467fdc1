
# Copyright (c) 2026, PostgreSQL Global Development Group

# A walsender that has streamed does not later close the number of its segment.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;

my $node = ThreadTest::Cluster->create('main', allows_streaming => 'logical');
$node->start;

# With assertions, closing a number that is not open is a crash.
my $sender = $node->session(replication => 'database');
my (undef, $start) = split /\|/,
  $sender->query_safe('CREATE_REPLICATION_SLOT slot LOGICAL pgoutput');
$node->query('CREATE PUBLICATION none');

foreach my $command (
	"SLOT slot LOGICAL $start (proto_version '1', publication_names 'none')",
	"PHYSICAL $start")
{
	$sender->send_query("START_REPLICATION $command");
	is(($sender->read_message)[0], 'W', "$command starts");
	$sender->send_message('c', '')->answer;

	foreach (1, 2)
	{
		is( $sender->query('SELECT 1 / 0'),
			'ERROR: division by zero',
			'an error after it');
		is($sender->query('SELECT 1'), 1, 'does no harm');
	}
}
$node->stop;

done_testing();
