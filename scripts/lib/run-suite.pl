# Run one test suite, applying test-exceptions.conf, and record the result.
#
# Usage: run-suite.pl RUN-DIRECTORY MODE SUITE [VAR=VALUE]... COMMAND...
#        run-suite.pl --validate EXCEPTIONS SOURCE-DIRECTORY
#
# scripts/check has upstream's makefiles put this in front of prove and
# pg_regress.  A copy runs as the server's user, so it loads no module of ours.

use strict;
use warnings FATAL => 'all';

# Return a hash from test to {treatment, reason}.
sub read_exceptions
{
	my ($path) = @_;
	my %exceptions;
	open my $in, '<', $path or die "error: could not read $path: $!\n";
	while (my $line = <$in>)
	{
		next if $line =~ /^\s*(?:#|$)/;
		$line =~ /^(\S+)\s+(skip|process)\s+(\S.*)$/
		  or die "error: $path, line $.: expected TEST skip|process REASON\n";
		$exceptions{$1} = { treatment => $2, reason => $3 };
	}
	close $in;
	return %exceptions;
}

if ($ARGV[0] eq '--validate')
{
	my (undef, $path, $source) = @ARGV;
	my %exceptions = read_exceptions($path);
	for my $test (sort keys %exceptions)
	{
		die "error: $path: \"$test\" is neither a suite nor a TAP script\n"
		  unless $test =~ m{/t/[^/]+\.pl$}
		  ? -f "$source/$test"
		  : $test !~ m{/$} && grep { -f "$source/$test/$_" }
		  qw(Makefile GNUmakefile);
	}
	exit 0;
}

my ($run, $mode, $suite, @command) = @ARGV;

# At the top level, where $(subdir) is empty, the command is initdb.
exec $suite, @command
  or die "could not run initdb: $!\n"
  if $suite eq 'initdb';

# The file "omitted" names directories whose suites are no part of this run.
open my $list, '<', "$run/omitted" or die "could not read omitted: $!\n";
my @omitted = map { split } <$list>;
close $list;
exit 0 if grep { index("$suite/", "$_/") == 0 } @omitted;

my %exceptions = $mode eq 'process' ? () : read_exceptions("$run/exceptions");

sub record
{
	my ($line) = @_;
	open my $out, '>>', "$run/results" or die "could not open results: $!\n";
	print {$out} "$line\n";
	close $out or die "could not write results: $!\n";
	return;
}

# Return "normal", "process" or "skip", and record an exception.
sub treatment
{
	my ($test) = @_;
	my $exception = $exceptions{$test} or return 'normal';
	my $label =
	  $exception->{treatment} eq 'skip' ? 'skipped' : 'in process mode:';
	record("$label $test ($exception->{reason})");
	return $exception->{treatment};
}

sub run_in
{
	my ($treatment, @args) = @_;
	my $config = "$run/process.conf";
	if ($treatment eq 'process')
	{
		s/^--temp-config=\Q$ENV{TEMP_CONFIG}\E$/--temp-config=$config/
		  for @args;
		unshift @args, "TEMP_CONFIG=$config";
	}
	return system('env', @args) == 0;
}

my $whole_suite = treatment($suite);
exit 0 if $whole_suite eq 'skip';

my $tap_script = qr{^t/[^/]+\.pl$};
my @scripts = grep { /$tap_script/ } @command;
my $ok = 1;
if (@scripts && $whole_suite eq 'normal')
{
	my @prove = grep { !/$tap_script/ } @command;
	my %scripts;
	push @{ $scripts{ treatment("$suite/$_") } }, $_ for @scripts;
	for my $treatment (grep { $scripts{$_} } qw(normal process))
	{
		run_in($treatment, @prove, @{ $scripts{$treatment} }) or $ok = 0;
	}
}
else
{
	$ok = run_in($whole_suite, @command);
}
record(($ok ? 'passed' : 'failed') . " $suite");
exit !$ok;
