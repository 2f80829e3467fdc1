
# Copyright (c) 2026, PostgreSQL Global Development Group

# What the build and the machine offer, and what /proc says.

package ThreadTest::Utils;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use FindBin;
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(certificate_dir children_of have_locale is_running open_files
  proc_status require_threads sanitized signal_thread ssl_allowed threaded
  wait_until $busy_loop);

# This sends a notice, and then never waits.  It reads the clock because
# ThreadSanitizer holds a signal back until the next call of the C library.
our $busy_loop = q{DO 'BEGIN RAISE NOTICE ''spinning'';
	WHILE clock_timestamp() IS NOT NULL LOOP END LOOP; END'};

# The value of "multithreaded" given this configuration
sub _mode
{
	my $dir = PostgreSQL::Test::Utils::tempdir;

	append_to_file("$dir/postgresql.conf", $_[0]);
	return (run_command([ 'postgres', '-C' => 'multithreaded', '-D' => $dir ]))
	  [0];
}

my ($threaded, $cflags);

INIT
{
	plan skip_all => 'threads are not supported by this build'
	  if _mode('') eq 'off';
	$threaded = !$ENV{TEMP_CONFIG} || _mode(slurp_file($ENV{TEMP_CONFIG})) eq 'on';
}

# Does a node use threads, unless the test says otherwise?
sub threaded { return $threaded; }

sub require_threads
{
	plan skip_all => 'testing "multithreaded = off"' unless $threaded;
	return;
}

# "address" or "thread" if the server has that sanitizer, else an empty string.
# Both use much memory of their own, and end the process if they can get no more.
sub sanitized
{
	$cflags //= (run_command([ 'pg_config', '--cflags' ]))[0];
	return $cflags =~ /-fsanitize=\S*\b(address|thread)\b/ ? $1 : '';
}

sub have_locale
{
	my ($name) = @_;
	my $saved = POSIX::setlocale(POSIX::LC_TIME);
	my $found = defined POSIX::setlocale(POSIX::LC_TIME, $name);

	POSIX::setlocale(POSIX::LC_TIME, $saved);
	return $found;
}

# SSL needs a TCP port, which other users of the machine can reach.
sub ssl_allowed
{
	return ($ENV{PG_TEST_EXTRA} // '') =~ /\bssl\b/
	  && check_pg_config('#define USE_OPENSSL 1');
}

sub certificate_dir { return "$FindBin::RealBin/../../../ssl/ssl"; }

# Call a function until it returns something true, and return that.
sub wait_until
{
	my ($what, $function) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my $result = $function->();
		return $result if $result;
		usleep(10_000);
	}
	confess "timed out waiting until $what";
}

# A field of the status of a process or thread; empty if that is gone
sub proc_status
{
	my ($pid, $field) = @_;
	my $status = eval { slurp_file("/proc/$pid/status") } // '';

	return $status =~ /^$field:\s*(.*)$/m ? $1 : '';
}

sub is_running
{
	return scalar(proc_status($_[0], 'State') =~ /^[^ZX]/);
}

# The processes that any thread of a process has started
sub children_of
{
	my ($pid) = @_;

	return grep { proc_status($_, 'PPid') eq $pid }
	  grep { /^\d+$/ } slurp_dir('/proc');
}

# A hash from each descriptor of a process to what it has open
sub open_files
{
	my ($pid) = @_;
	my %files;

	foreach my $fd (slurp_dir("/proc/$pid/fd"))
	{
		my $target = readlink "/proc/$pid/fd/$fd";
		$files{$fd} = $target if defined $target;
	}
	return %files;
}

# Send a signal to one backend, even if it is a thread.
sub signal_thread
{
	my ($signal, $pid) = @_;

	system_or_bail('pg_ctl', 'kill', $signal, $pid);
	return;
}

1;
