
# Copyright (c) 2026, PostgreSQL Global Development Group

# A ThreadTest::Cluster that knows about the shared fd cache.

package FdCacheNode;

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/../../test_threads/t";

use parent 'ThreadTest::Cluster';

use Cwd qw(realpath);
use PostgreSQL::Test::Utils qw(check_pg_config);
use Test::More;
use ThreadTest::Utils;

sub require_injection_points
{
	plan skip_all => 'injection points are not supported by this build'
	  if $ENV{enable_injection_points} ne 'yes';
	return;
}

# The values of io_method that this build and kernel have
sub io_methods
{
	my $disabled = eval {
		PostgreSQL::Test::Utils::slurp_file(
			'/proc/sys/kernel/io_uring_disabled') + 0;
	};

	return (qw(sync worker),
		check_pg_config('#define USE_LIBURING 1')
		  && !$disabled ? 'io_uring' : ());
}

# Start a new node, in which nothing but the test touches relation files.
sub launch
{
	my ($class, $name, $conf, %params) = @_;

	require_threads();

	my $node = $class->create(
		$name, %params,
		conf => "autovacuum = off\nbgwriter_lru_maxpages = 0\n"
		  . "checkpoint_timeout = 1h\nfsync = on\n$conf\n");

	$node->start;
	$node->query(
		'CREATE EXTENSION test_fdcache; CREATE EXTENSION pg_threads;
		 CREATE EXTENSION pg_buffercache');
	return $node;
}

# A hash from each of the server's descriptors for a file in the data directory
# to its relative path.  Any session identifies the server.
sub descriptors
{
	my ($self, $session) = @_;
	my %files = open_files($session->pid);
	my $prefix = realpath($self->data_dir);

	return map { $files{$_} =~ m{^\Q$prefix\E/(.*)} ? ($_ => $1) : () }
	  keys %files;
}

# The numbers of the descriptors for one path
sub descriptors_of
{
	my ($self, $session, $path) = @_;
	my %files = $self->descriptors($session);

	return grep { $files{$_} eq $path } sort keys %files;
}

# Have a session evaluate an expression as far as an injection point.
sub pause
{
	my ($self, $session, $point, $expression) = @_;

	return $self->block($session,
		"SELECT $expression WHERE pause_at('$point') IS NOT NULL",
		'Extension');
}

# Let it finish, and return its answer.
sub resume
{
	my ($self, $session) = @_;

	$self->query('SELECT resume(' . $session->pid . ')');
	return $session->answer;
}

1;
