# Run one test suite, and record its result and what it skipped.
#
# Usage: run-suite.pl RUN-DIRECTORY SUITE [VAR=VALUE]... COMMAND...
#
# scripts/check has upstream's makefiles put this in front of prove and
# pg_regress.  A copy runs as the server's user, so it loads no module of ours.
#
# It appends to RUN-DIRECTORY/results, which summarize.pl reads:
#
#   passed|failed|skipped SUITE SECONDS    "skipped" if all its scripts were
#   skip-all SCRIPT MESSAGE                a TAP script ran no test
#   skip-some SCRIPT MESSAGE               or left some out

use strict;
use warnings FATAL => 'all';

use File::Temp;
use List::Util qw(uniq);
use TAP::Parser;

my ($run, $suite, @command) = @ARGV;

# At the top level, where $(subdir) is empty, the command is initdb.
exec $suite, @command
  or die "could not run initdb: $!\n"
  if $suite eq 'initdb';

sub read_lines
{
	my ($path) = @_;
	open my $in, '<', $path or die "could not read $path: $!\n";
	my @lines = <$in>;
	close $in;
	return @lines;
}

# The file "omitted" names directories whose suites are no part of this run.
exit 0
  if grep { index("$suite/", "$_/") == 0 }
  map { split } read_lines("$run/omitted");

# Return the records of what a script skipped, given the file with its output.
sub skips
{
	my ($script, $path) = @_;
	my $parser = TAP::Parser->new({ tap => join '', read_lines($path), "\n" });
	my @records;
	while (my $line = $parser->next)
	{
		next unless $line->has_skip || $line->is_plan && $line->directive;
		push @records, join ' ', ($line->is_plan ? 'skip-all' : 'skip-some'),
		  $script, $line->explanation;
	}
	return uniq @records;
}

# prove copies each script's output there.
my $output = File::Temp->newdir;
my $start = time;
my $ok = system('env', "PERL_TEST_HARNESS_DUMP_TAP=$output", @command) == 0;

my @outputs = glob "$output/t/*.pl";
my @records = map { skips(s/^\Q$output\E/$suite/r, $_) } @outputs;
my $result =
	!$ok ? 'failed'
  : @outputs && @outputs == grep({ /^skip-all / } @records) ? 'skipped'
  :                                                           'passed';

# One write, since other suites are running.
open my $out, '>>', "$run/results" or die "could not open results: $!\n";
syswrite $out, join '', map { "$_\n" } @records,
  "$result $suite " . (time - $start)
  or die "could not write results: $!\n";
close $out;
exit !$ok;
