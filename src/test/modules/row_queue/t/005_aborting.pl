# Copyright (c) 2025, PostgreSQL Global Development Group

# Change a key-share-locked row whose last updater is marked as aborted in
# pg_xact, but is still in the ProcArray.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use RowQueueTest;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my $node = start_node();
plan skip_all => 'the extension injection_points is not installed'
  unless $node->check_extension('injection_points');
sql('CREATE EXTENSION injection_points');

my $point = 'abort-after-clog';
my %outcomes = (
	"UPDATE t SET v = v || 'a' WHERE k = 1" => 'a',
	'DELETE FROM t WHERE k = 1' => 'gone');

for my $abort ('ROLLBACK', 'ROLLBACK TO s')
{
	for my $change (sort keys %outcomes)
	{
		scenario "$change during $abort" => sub {
			my ($o, $a) = @_;
			$a->run('SELECT FROM t WHERE k = 1 FOR KEY SHARE');
			$o->run("SAVEPOINT s; UPDATE t SET v = 'o' WHERE k = 1");
			$o->run('RELEASE s') if $abort eq 'ROLLBACK';
			$o->run(
				"SELECT injection_points_set_local();
				 SELECT injection_points_attach('$point', 'wait')");
			$o->start($abort);
			$node->wait_for_event('client backend', $point);

			$a->start($change);
			$a->waits('transactionid', $o);
			sql("SELECT injection_points_detach('$point');
				 SELECT injection_points_wakeup('$point')");
			$a->commits;
			$o->result;
			is( sql("SELECT coalesce(min(v), 'gone') FROM t WHERE k = 1"),
				$outcomes{$change}, 'only the second change is made');
		};
	}
}

done_testing();
