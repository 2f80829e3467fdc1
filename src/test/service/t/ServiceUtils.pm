# Copyright (c) 2026, PostgreSQL Global Development Group

# Looking at a server from outside, through /proc.

package ServiceUtils;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(child_titles is_running postmaster_pid proc_file process_of
  wait_until);

INIT
{
	plan skip_all => 'needs Linux' unless $^O eq 'linux';
}

# The contents of a process's file, or an empty string if the process is gone
sub proc_file
{
	my ($pid, $name) = @_;

	return eval { slurp_file("/proc/$pid/$name") } // '';
}

sub is_running
{
	my ($pid) = @_;

	return scalar(proc_file($pid, 'status') =~ /^State:\s+[^ZX\s]/m);
}

sub postmaster_pid
{
	my ($node) = @_;

	return (split /\n/, slurp_file($node->data_dir . '/postmaster.pid'))[0];
}

# The process that a backend is, or is a thread of
sub process_of
{
	my ($pid) = @_;

	return (proc_file($pid, 'status') =~ /^Tgid:\s+(\d+)$/m)[0];
}

# A hash from pid to title, for the children of a process
sub child_titles
{
	my ($parent) = @_;

	return map { $_ => proc_file($_, 'cmdline') =~ s/\0.*//sr }
	  grep { /^\d+$/ && proc_file($_, 'status') =~ /^PPid:\s+$parent$/m }
	  slurp_dir('/proc');
}

sub wait_until
{
	my ($what, $condition) = @_;

	foreach (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return if $condition->();
		usleep(10_000);
	}
	confess "timed out waiting until $what";
}

1;
