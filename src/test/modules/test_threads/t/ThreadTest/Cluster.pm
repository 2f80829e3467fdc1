
# Copyright (c) 2026, PostgreSQL Global Development Group

# A PostgreSQL::Test::Cluster that knows about threads.

package ThreadTest::Cluster;

use strict;
use warnings FATAL => 'all';

use parent 'PostgreSQL::Test::Cluster';

use Carp;
use File::Copy qw(copy);
use List::Util qw(max);
use PostgreSQL::Test::Utils qw(slurp_file);
use ThreadTest::Session;
use ThreadTest::Utils;

# Make and initialize a node.  "conf" is added to its postgresql.conf; the
# other parameters are for init().
sub create
{
	my ($class, $name, %params) = @_;
	my $node = $class->new($name);

	$node->init(%params);
	$node->append_conf('postgresql.conf',
		"authentication_timeout = 600\n" . ($params{conf} // ''));
	return $node;
}

# Connect, with the given startup parameters.
sub session
{
	my ($self, %params) = @_;
	my $session = ThreadTest::Session->new($self);
	my $error = $session->send_startup(%params)->answer;

	confess "could not connect: $error" if $error;
	return $session;
}

# Connect, and return the reason for the failure, if any.
sub connection_error
{
	my ($self, %params) = @_;
	return ThreadTest::Session->new($self)->send_startup(%params)->answer;
}

# Run a query in a new session.
sub query
{
	my ($self, $sql, %params) = @_;
	my $session = $self->session(%params);
	my $answer = $session->query_safe($sql);

	$session->quit;
	return $answer;
}

sub log_size { return -s $_[0]->logfile; }

sub supervisor_pid
{
	my ($self) = @_;
	return (split /\n/, slurp_file($self->data_dir . '/postmaster.pid'))[0];
}

# The process that holds the threads
sub server_pid
{
	my ($self) = @_;
	return proc_status($self->pid_of('checkpointer'), 'Tgid');
}

# Wait for a backend of the given type, and return its pid.
sub pid_of
{
	my ($self, $type) = @_;
	my $session = $self->session;
	my $pid = wait_until(
		"there is a $type",
		sub {
			$session->query_safe(
				"SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$type'"
			);
		});

	$session->quit;
	return $pid;
}

# Send a query, and return once it is in the given wait event.
sub block
{
	my ($self, $session, $sql, $event) = @_;
	my $observer = $self->session;
	my $pid = $session->pid;

	$session->send_query($sql);
	wait_until(
		"$sql waits for $event",
		sub {
			$observer->query_safe(
				"SELECT wait_event FROM pg_stat_activity WHERE pid = $pid") eq
			  $event;
		});
	$observer->quit;
	return $session;
}

# Start a session that sleeps in a query.
sub sleeper
{
	my ($self, %params) = @_;
	return $self->block($self->session(%params),
		'SELECT pg_sleep(100000)', 'PgSleep');
}

# Reload, and wait until the postmaster has.
sub reload_and_wait
{
	my ($self) = @_;
	my $sql = 'SELECT pg_conf_load_time()';
	my $before = $self->query($sql);

	$self->reload;
	wait_until('the reload is done', sub { $self->query($sql) ne $before });
	return;
}

# Are there just $count sessions, and no threads that are starting or ending?
sub is_settled
{
	my ($self, $monitor, $count) = @_;

	# The postmaster's thread is not in the view.  ThreadSanitizer starts a thread
	# of its own after fork(), and another at the first pthread_create().
	my $others = sanitized() eq 'thread' ? 3 : 1;
	return $monitor->query_safe(
		"SELECT count(*) + $others, count(client_port) FROM pg_stat_activity") eq
	  proc_status($monitor->pid, 'Threads') . "|$count";
}

# Measure what the server process holds, once $monitor is its only session.
# This needs the extension test_threads, and autovacuum off.
sub usage
{
	my ($self, $monitor) = @_;
	my $pid = proc_status($monitor->pid, 'Tgid');

	wait_until('all other sessions are gone',
		sub { $self->is_settled($monitor, 1) });

	# The request to close relation files wakes the replication launcher, which
	# may open pg_subscription again at once.
	my @files;
	wait_until(
		'the relation files are closed',
		sub {
			$monitor->query_safe('SELECT test_threads_release_files()');
			@files = grep { !m{/global/6100$} } values %{ { open_files($pid) } };
			return !grep { m{/(?:base/\d+|global)/\d+} } @files;
		});

	# The WAL writer, the background writer, the checkpointer and the monitor
	# may each have a segment open, or not.
	my $segments = grep { m{/pg_wal/} } @files;

	# The block pool's segments split and merge as it marks them for or against
	# huge pages.  What it has lent out counts as heap.  This leaves out the
	# stacks too, but not their guards.
	my @mappings =
	  slurp_file("/proc/$pid/smaps") =~ /^VmFlags:(?!.* wr .* (?:hg|nh) )/mg;

	# A sanitizer's private mappings cannot be told from the server's.
	@mappings = slurp_file("/proc/$pid/maps") =~ m{ /}g if sanitized();

	return {
		heap => $monitor->query_safe('SELECT test_threads_heap_in_use()'),
		resident => 1024 * (proc_status($pid, 'RssAnon') =~ s/ kB//r),
		descriptors => @files - $segments + max(0, $segments - 4),
		timers => scalar(() = slurp_file("/proc/$pid/timers") =~ /^ID:/mg),
		mappings => scalar @mappings,
	};
}

# Install one of the certificates of src/test/ssl, for the next start or reload.
sub use_certificate
{
	my ($self, $name) = @_;

	foreach my $suffix (qw(crt key))
	{
		my $path = $self->data_dir . "/server.$suffix";

		copy(certificate_dir() . "/$name.$suffix", $path) or die $!;
		chmod 0600, $path or die $!;
	}
	return;
}

# Fill the pools that grow with the number of threads at one time: eventfds,
# stacks, and the C library's arenas.
sub fill_pools
{
	my ($self, $count) = @_;

	$_->quit foreach map { $self->session } 1 .. $count;
	return;
}

1;
