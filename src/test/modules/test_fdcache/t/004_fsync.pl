
# Copyright (c) 2026, PostgreSQL Global Development Group

# The kernel tells one thread that a file's data was lost.  No checkpoint may
# succeed for not having been that thread.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use FdCacheNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

FdCacheNode::require_injection_points();

my $node = FdCacheNode->launch('main', 'restart_after_crash = on');
$node->query('CREATE TABLE t (n int)');
my $path = $node->query("SELECT pg_relation_filepath('t')");
my $failure = qr/could not fsync file "$path": Input\/output error/;
my $fail = 'WHERE fail_next_sync() IS NOT NULL';
my $rows = 0;

# Give the next checkpoint a reason to sync the table.
sub dirty_table
{
	$node->query('INSERT INTO t VALUES (1)');
	$rows++;
	return;
}

sub panics
{
	my ($name, $function) = @_;

	dirty_table();
	my $offset = $node->log_size;

	$function->();
	$node->wait_for_log(qr/ready to accept connections/, $offset);

	my ($before) = slurp_file($node->logfile, $offset) =~ /(.*)PANIC: +$failure/s;
	ok(defined $before, "$name: PANIC");
	unlike($before, qr/checkpoint complete/, 'with no checkpoint before it');
	is($node->query('SELECT count(*) FROM t'), $rows, 'and recovery');
	return;
}

panics('a backend syncs a relation',
	sub { $node->session->query("SELECT sync_relation('t') $fail") });

panics(
	'a backend has had the error, and the file has been evicted',
	sub {
		is($node->query("SELECT sync_file(open_file('$path')) $fail"),
			'EIO', 'the backend gets the error');
		$node->query('SELECT evict_files()');
		$node->session->query('CHECKPOINT');
	});

panics(
	'a checkpoint comes while a backend is getting the error',
	sub {
		my $backend = $node->session;
		my $checkpoint = $node->session;

		$backend->query_safe('SELECT fail_next_sync()');
		$node->pause($backend, 'fdcache-synced', "sync_file(open_file('$path'))");
		$checkpoint->send_query('CHECKPOINT');

		# Its other files are done with in no time.
		my $seen = 0;
		wait_until(
			'the checkpointer is held up',
			sub {
				$node->query(
					"SELECT wait_event FROM pg_stat_activity
					  WHERE backend_type = 'checkpointer'") eq 'DataFileSync'
				  && ++$seen > 10;
			});
		$node->session->query('SELECT resume(' . $backend->pid . ')');
	});

$node->append_conf('postgresql.conf', 'data_sync_retry = on');
$node->restart;
dirty_table();

my $bystander = $node->session;
my $file = $bystander->query_safe("SELECT open_file('$path')");
like($node->session->query("SELECT sync_relation('t') $fail"),
	qr/^ERROR: $failure/, 'with data_sync_retry, a failure is an error');
like($node->session->query('CHECKPOINT'),
	qr/^ERROR: checkpoint request failed/, 'for the next checkpoint too');
is($node->session->query('CHECKPOINT'), '', 'but not for the one after');
is($bystander->query("SELECT sync_file($file), sync_file($file)"),
	'EIO|ok', 'whoever had the file open hears of it once');
is($node->query("SELECT sync_file(open_file('$path'))"),
	'ok', 'and whoever opens it later does not');

$node->stop;
done_testing();
