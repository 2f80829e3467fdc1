# Copyright (c) 2026, PostgreSQL Global Development Group

# What the tests in this directory share.  Each has one node.

package ThreadLibs;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use IO::Select;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(built_with eventually leaks_nothing reaches_eof readable
  server_pid start_node terminate_when);

# Is this symbol defined in pg_config.h?
sub built_with
{
	my ($symbol) = @_;
	return check_pg_config("#define $symbol 1");
}

# Start a node with these settings, or skip the script if it has no threads.
sub start_node
{
	my (@settings) = @_;

	my $node = PostgreSQL::Test::Cluster->new('main');
	$node->init(allows_streaming => 1);
	$node->append_conf('postgresql.conf', join "\n", 'autovacuum = off',
		'log_statement = none', @settings);
	$node->start;
	plan skip_all => 'backends are not threads'
	  if $node->safe_psql('postgres', 'SHOW multithreaded') ne 'on';

	$node->safe_psql('postgres', 'CREATE EXTENSION test_thread_libs');
	return $node;
}

# The process that holds the threads
sub server_pid
{
	my ($node) = @_;
	my $status =
	  $node->safe_psql('postgres', "SELECT pg_read_file('/proc/self/status')");
	return ($status =~ /^Tgid:\s*(\d+)/m)[0];
}

# Does this function return true before the usual timeout?
sub eventually
{
	my ($condition) = @_;

	for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return 1 if $condition->();
		usleep(10_000);
	}
	return 0;
}

# Wait until a read or an accept on this socket would not block, and return it.
sub readable
{
	my ($socket) = @_;

	# With Utils.pm's handler, the exit of any psql would cut the wait short.
	local $SIG{CHLD} = 'DEFAULT';
	IO::Select->new($socket)
	  ->can_read($PostgreSQL::Test::Utils::timeout_default)
	  or die 'timed out waiting for a socket';
	return $socket;
}

# Does the peer close this socket before the usual timeout?
sub reaches_eof
{
	my ($socket) = @_;

	while (eval { readable($socket) })
	{
		return 1 unless sysread($socket, my $data, 8192);
	}
	return 0;
}

# Terminate a backend as soon as one matches a condition on pg_stat_activity.
sub terminate_when
{
	my ($node, $condition) = @_;

	$node->poll_query_until('postgres',
		"SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE $condition"
	) or die "timed out waiting for a backend with $condition";
	return;
}

# Check that sessions leave no thread behind, and on average less than $limit
# bytes and one descriptor.  $session runs one; the first run is a warm-up.
sub leaks_nothing
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($node, $runs, $limit, $session, $name) = @_;

	my $pid = server_pid($node);
	my $monitor = $node->background_psql('postgres');
	my $count = sub { scalar(() = glob "/proc/$pid/$_[0]/*") };
	my $idle = sub {
		my $backends = $monitor->query_safe(
			"SELECT count(*) FROM pg_stat_activity
			 WHERE backend_type NOT IN ('client backend', 'walsender')");
		my @io_uring = grep {
			(eval { slurp_file($_) } // '') =~ /^iou-/
		} glob "/proc/$pid/task/*/comm";

		# Besides those, there are the postmaster and the monitor.
		return $count->('task') - @io_uring == $backends + 2;
	};
	my $measure = sub {
		eventually($idle) or die "$name: threads are left behind";
		return ($monitor->query_safe('SELECT malloc_in_use()'),
			$count->('fd'));
	};

	$session->();
	$measure->();

	# The figure is the whole process's, and can rise once, as when a
	# background thread first works.  So one batch may be over the limit, but
	# no more; the third is needed only if one of the first two was.
	my ($bytes, $first_fds) = $measure->();
	my ($fds, @growth);
	for my $batch (1 .. 3)
	{
		my $bytes_before = $bytes;
		for (1 .. $runs)
		{
			$session->();
			eventually($idle) or die "$name: threads are left behind";
		}
		($bytes, $fds) = $measure->();
		note "$name: ", $bytes - $bytes_before, " bytes in $runs runs";
		push @growth, ($bytes - $bytes_before) / $runs;
		last if $batch == 2 && !grep { $_ >= $limit } @growth;
	}
	$monitor->quit;

	cmp_ok((sort { $a <=> $b } @growth)[1], '<', $limit, "$name: memory");
	cmp_ok($fds - $first_fds, '<', $runs, "$name: descriptors");
	return;
}

1;
