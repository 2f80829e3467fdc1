#!/usr/bin/perl
#----------------------------------------------------------------------
#
# check_calls.pl
#    Check that backend code avoids functions that are unsafe in a thread
#
# This reads the object files of the server and of the annotated modules, in
# a tree built with make.  calls.list has the exceptions.
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/check_calls.pl
#
#----------------------------------------------------------------------

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename dirname);
use Getopt::Long;

use FindBin;
use lib $FindBin::RealBin;

use SourceTree
  qw(is_module_file is_server_file list_files parse_tree read_file run_nm);
use VariableList;

my %banned = (
	(map { $_ => 'addresses the whole process' } qw(kill setitimer)),
	raise => 'bypasses the per-thread signal handlers',
	(map { $_ => 'is unsafe in a threaded process' } qw(fork popen system)),
	(   map { $_ => 'changes the state of the whole process' }
		  qw(getopt putenv setenv setlocale strtok umask unsetenv)),
	(map { $_ => 'ends the whole process' } qw(exit _exit)),
	getpid => 'does not identify a thread',
	memfd_create => 'kills the server under some seccomp filters',
	(   map { $_ => 'returns memory that outlives the thread' }
		  qw(calloc malloc realloc strdup)));

my $usage = "Usage: check_calls.pl [--source DIR] BUILD_DIR\n";
my $source = "$FindBin::RealBin/../../..";

GetOptions('source=s' => \$source) or die $usage;
die $usage unless @ARGV == 1;
my ($build) = @ARGV;

my $list = VariableList->load("$source/src/tools/varclass/variables.list");
my $allowed = load_exceptions("$source/src/tools/varclass/calls.list");
my $objects = backend_objects();
my $failures = 0;

die "\"$build\" has no object files of the backend\n" unless %$objects;
chdir $build or die "could not change directory to \"$build\": $!\n";

foreach my $line (
	run_nm(qw(--undefined-only --print-file-name), sort keys %$objects))
{
	my ($object, $symbol) = $line =~ /^(.*):\s+\w (\S+)$/ or next;
	my $file = $objects->{$object};

	# glibc's headers can substitute an internal name.
	$symbol =~ s/^__(?:posix_)?(?=getopt$|strdup$)//;

	next if !$banned{$symbol} || $allowed->{$file}{$symbol};
	print "$file: $symbol() $banned{$symbol}\n";
	$failures++;
}

die "avoid these calls, or add them to calls.list\n" if $failures;
exit 0;


sub load_exceptions
{
	my ($path) = @_;
	my ($lineno, %exceptions);

	foreach my $line (split /\r?\n/, read_file($path))
	{
		$lineno++;
		next if $line =~ /^\s*(?:#|$)/;

		my ($symbol, $file, $reason) = split ' ', $line, 3;
		die "$path:$lineno: expected \"SYMBOL FILE REASON\"\n" unless $reason;
		die "$path:$lineno: $symbol is not banned\n" unless $banned{$symbol};
		die "$path:$lineno: \"$file\" does not exist\n"
		  unless -f "$source/$file";
		$exceptions{$file}{$symbol} = 1;
	}
	return \%exceptions;
}

# Has the file that an object was compiled from been removed since?
sub is_leftover
{
	my ($stem) = @_;
	my $directory = dirname($stem);
	my $rules = "$directory/.deps/" . basename($stem) . '.Po';

	return 0 unless -f $rules;
	my ($file) = read_file($rules) =~ /:[\s\\]+(\S+)/ or return 0;
	return !-e ($file =~ m{^/} ? $file : "$directory/$file");
}

# Map each object file that we must check to its source file.
sub backend_objects
{
	my $parsed = parse_tree($source, list_files($source), {});
	my %found;

	foreach my $object (keys %{ list_files($build) })
	{
		next unless is_server_file($object) || is_module_file($object);

		# These two directories are also compiled as frontend code.
		my $suffix = $object =~ m{^src/(?:common|port)/} ? '_srv.o' : '.o';
		my ($stem) = $object =~ /^(.*)\Q$suffix\E\z/s or next;

		# configure links pg_sema.c and pg_shmem.c to the platform's versions.
		my $link = readlink "$build/$stem.c";
		$stem = dirname($stem) . '/' . basename($link, '.c') if defined $link;

		my ($file) = grep { $parsed->{$_} } map { "$stem.$_" } qw(c y l);

		next if defined $file && $parsed->{$file}{frontend};
		next if !defined $file && is_leftover("$build/$stem");
		$file //= "$stem.c";    # generated
		$found{$object} = $file unless $list->is_skipped($file);
	}
	return \%found;
}
