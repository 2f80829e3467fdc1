
# Copyright (c) 2026, PostgreSQL Global Development Group

# Replication, backups and upgrades between this server and an unmodified one

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'VANILLA_PREFIX is not set' unless $ENV{VANILLA_PREFIX};

# TEMP_CONFIG may have parameters that only this server knows.
delete $ENV{TEMP_CONFIG};

my %paths = (threads => undef, vanilla => $ENV{VANILLA_PREFIX});

sub new_node
{
	my ($kind, $name) = @_;
	return ThreadTest::Cluster->new("${name}_$kind",
		install_path => $paths{$kind});
}

# Start a node, and make sure that it is the kind of server that it should be.
sub start_as
{
	my ($node, $kind) = @_;

	$node->start;
	$node->query("SELECT current_setting('multithreaded', true)") eq
	  ($kind eq 'threads' ? 'on' : '')
	  or die $node->name . " is not a $kind server";
	return;
}

my $contents =
  q{SELECT count(*), md5(string_agg(t::text, '' ORDER BY id)) FROM t};
my $next_id = 1;

sub change
{
	my ($node) = @_;
	my $last = $next_id + 499;

	$node->query(
		qq{INSERT INTO t SELECT n, repeat(md5(n::text), n % 100 * 3), n / 7.0
		     FROM generate_series($next_id, $last) n;
		   UPDATE t SET amount = amount + 1 WHERE id % 3 = 0;
		   DELETE FROM t WHERE id % 17 = $next_id % 17});
	$next_id = $last + 1;
	return $node->query($contents);
}

my $table = 'CREATE TABLE t (id int PRIMARY KEY, body text, amount numeric)';

foreach my $pair ([qw(threads vanilla)], [qw(vanilla threads)])
{
	my ($from, $to) = @$pair;
	my $name = "$from to $to";

	my $primary = new_node($from, 'primary');
	$primary->init(
		allows_streaming => 'logical',
		force_initdb => $from eq 'vanilla');
	$primary->append_conf('postgresql.conf', 'wal_keep_size = 256MB');
	start_as($primary, $from);
	$primary->query("$table; CREATE PUBLICATION pub FOR TABLE t");
	change($primary);

	# Base backup and physical replication
	my $standby = new_node($to, 'standby');
	my $backup = $primary->backup_dir . '/backup';
	$standby->command_ok(
		[
			$standby->installed_command('pg_basebackup'), '--no-sync',
			'--checkpoint=fast',
			'--dbname' => $primary->connstr,
			'--pgdata' => $backup
		],
		"$name: base backup");
	$standby->command_ok(
		[ $standby->installed_command('pg_verifybackup'), $backup ],
		"$name: it verifies");
	$standby->init_from_backup($primary, 'backup', has_streaming => 1);
	start_as($standby, $to);
	my $expected = change($primary);
	$primary->wait_for_replay_catchup($standby);
	is($standby->query($contents), $expected, "$name: physical replication");

	# Logical replication
	my $subscriber = new_node($to, 'subscriber');
	$subscriber->init;
	start_as($subscriber, $to);
	$subscriber->query($table);
	$subscriber->query("CREATE SUBSCRIPTION sub CONNECTION '"
		  . $primary->connstr
		  . " dbname=postgres' PUBLICATION pub");
	$subscriber->wait_for_subscription_sync($primary, 'sub');
	$expected = change($primary);
	$primary->wait_for_catchup('sub');
	is($subscriber->query($contents), $expected,
		"$name: logical replication");
	$subscriber->query('DROP SUBSCRIPTION sub');
	$subscriber->stop;

	# Fail over, and rewind the old primary from the new.
	$primary->wait_for_replay_catchup($standby);
	$standby->promote;
	change($primary);
	$expected = change($standby);
	$standby->query('CHECKPOINT');
	$primary->stop('immediate');

	my $conf = $primary->data_dir . '/postgresql.conf';
	my $saved = slurp_file($conf);
	$primary->command_ok(
		[
			$primary->installed_command('pg_rewind'), '--no-sync',
			'--target-pgdata' => $primary->data_dir,
			'--source-server' => $standby->connstr('postgres')
		],
		"$name: pg_rewind");
	unlink $conf or die $!;
	append_to_file($conf, $saved);
	$primary->enable_streaming($standby);
	start_as($primary, $from);
	$standby->wait_for_replay_catchup($primary);
	is($primary->query($contents),
		$expected, "$name: the rewound node follows");
	$primary->stop;
	$standby->stop;

	# Upgrade what is now the primary, which is of the other kind.
	my $upgraded = new_node($from, 'upgraded');
	$upgraded->init;
	chdir $upgraded->basedir or die $!;
	$upgraded->command_ok(
		[
			$upgraded->installed_command('pg_upgrade'), '--no-sync', '--link',
			'--old-datadir' => $standby->data_dir,
			'--new-datadir' => $upgraded->data_dir,
			'--old-bindir' => $standby->config_data('--bindir'),
			'--new-bindir' => $upgraded->config_data('--bindir'),
			'--socketdir' => $upgraded->host,
			'--old-port' => $standby->port,
			'--new-port' => $upgraded->port
		],
		"$to to $from: pg_upgrade");
	chdir $FindBin::RealBin or die $!;
	start_as($upgraded, $from);
	is($upgraded->query($contents),
		$expected, "$to to $from: the data is there");
	$upgraded->stop;
}

done_testing();
