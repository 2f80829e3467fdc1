# Copyright (c) 2025, PostgreSQL Global Development Group

# Test the number of fast-path slots.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

# The shared lock table is made as small as it can be.
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf(
	'postgresql.conf', q{
autovacuum = off
max_connections = 5
autovacuum_worker_slots = 1
max_worker_processes = 0
max_locks_per_transaction = 10
max_prepared_transactions = 1
});
$node->start;

# Views are the cheapest relations that can be locked.  Each takes four OIDs;
# use up a fifth, so that how the groups are chosen does not matter.
my $nviews = 3000;
$node->safe_psql(
	'postgres', qq{
DO \$\$ BEGIN
	FOR i IN 1 .. $nviews LOOP
		EXECUTE format('CREATE VIEW v%s AS SELECT', i);
		PERFORM lo_create(0);
		COMMIT;
	END LOOP;
END \$\$});

# Return a script that locks the first $n views and counts the fast locks.
sub lock_views
{
	my ($n) = @_;
	my $views = join ',', map { "v$_" } 1 .. $n;
	return qq{
		BEGIN;
		LOCK $views IN ACCESS SHARE MODE;
		SELECT count(*) FROM pg_locks WHERE fastpath AND relation >= 16384;};
}

cmp_ok(
	$node->safe_psql('postgres', lock_views($nviews)),
	'>=',
	0.95 * $nviews,
	'by default, thousands of locks take the fast path');

my ($ret, $stdout, $stderr) = $node->psql(
	'postgres',
	lock_views($nviews) . q{
		CREATE TABLE lost ();
		LOCK } . join(',', map { "v$_" } 1 .. 50) . q{;
		PREPARE TRANSACTION 'big';
		SELECT count(*) FROM pg_locks WHERE relation >= 16384;
		SELECT count(*), to_regclass('lost') FROM pg_prepared_xacts;},
	on_error_stop => 0);
like(
	$stderr,
	qr/ERROR:  out of shared memory\nHINT: .*max_locks_per_transaction/,
	'PREPARE fails if the locks do not fit the shared table');
like($stdout, qr/\n0\n0\|$/, 'and leaves nothing behind');
is($node->safe_psql('postgres', lock_views(50)),
	50, 'its strong locks no longer close the fast path');

is( $node->safe_psql(
		'postgres',
		lock_views(50) . q{
			PREPARE TRANSACTION 'small';
			SELECT count(*) FROM pg_locks WHERE relation >= 16384 AND pid IS NULL;
			COMMIT PREPARED 'small';}),
	"50\n50",
	'PREPARE keeps locks that do fit');

# A group has 16 slots.
my $cycle = lock_views(50) . "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';";
is( $node->safe_psql('postgres', $cycle x 17),
	join("\n", (50) x 17),
	'PREPARE frees the slots that it empties');

# With this many locks, every slot is taken.
for my $case ([ 0, 16 ], [ 17, 32 ])
{
	my ($setting, $slots) = @$case;
	$node->append_conf('postgresql.conf',
		"max_locks_per_transaction = 64\nfast_path_lock_slots = $setting");
	$node->restart;
	is($node->safe_psql('postgres', lock_views(200)),
		$slots, "fast_path_lock_slots = $setting gives $slots slots");
}
$node->stop;

# Return the megabytes of shared memory that a server would need.
sub memory_with
{
	my ($size) = run_command(
		[
			'postgres',
			'-C' => 'shared_memory_size',
			'-D' => $node->data_dir,
			map { "--$_" } @_
		]);
	$size =~ /^\d+$/ or die "could not get the size of shared memory";
	return $size;
}

SKIP:
{
	skip 'postgres does not run with administrator rights', 2 if $windows_os;

	for my $case ([ 'max_connections=10000', 1024 ],
		[ 'max_locks_per_transaction=8192', 8192 ])
	{
		my ($setting, $slots) = @$case;
		my @common = ('max_connections=200', $setting);
		is( memory_with(@common, 'fast_path_lock_slots=-1'),
			memory_with(@common, "fast_path_lock_slots=$slots"),
			"$setting makes the default $slots slots");
	}
}

done_testing();
