# Print the summary of a run of scripts/check.  Fail if a suite did, or if a
# test was skipped that a list of expected skips does not cover.
#
# Usage: summarize.pl RESULTS [LIST TAG...]
#
# run-suite.pl describes RESULTS, and test-skips.conf describes LIST.  The tags
# say what kind of run this was.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Util qw(fail slurp);

my ($results, $list, @tags) = @ARGV;

# Return a regex for each entry of the list that applies to this run.
sub expected_skips
{
	my %tags = map { $_ => 1 } 'any', @tags;
	my ($number, $has_reason, @expected) = (0, 0);

	for my $line (split /\n/, slurp($list))
	{
		$number++;
		if ($line =~ /^\s*(#|$)/)
		{
			$has_reason = $1 eq '#';
			next;
		}
		my ($runs, $test, $message) = split ' ', $line, 3;
		fail("$list, line $number: expected RUNS TEST MESSAGE")
		  unless defined $message;
		fail("$list, line $number: no comment gives the reason")
		  unless $has_reason;

		$test = join '.*', map { quotemeta } split /\*/, $test, -1;
		push @expected, qr/^$test \Q$message\E/
		  if grep { $tags{$_} } split /,/, $runs;
	}
	return @expected;
}

my @expected = defined $list ? expected_skips() : qr/^/;
my %count = map { $_ => 0 } qw(passed failed skipped skip-all skip-some);
my (%partly_skipped, @skips, @problems);

for my $record (sort split /\n/, slurp($results))
{
	my ($kind, $test, $rest) = split / /, $record, 3;

	$count{$kind}++ unless $kind eq 'skip-some' && $partly_skipped{$test}++;
	push @problems, "failed $test\n" if $kind eq 'failed';
	next unless $kind =~ /^skip-/;

	my $text = ($kind eq 'skip-all' ? '' : 'part of ') . "$test: $rest\n";
	if (grep { "$test $rest" =~ $_ } @expected)
	{
		push @skips, "skipped $text";
	}
	else
	{
		push @problems, "skipped, but not listed in $list: $text";
	}
}

push @problems, "no suite ran\n"
  unless $count{passed} + $count{failed} + $count{skipped};

print "\n", @skips, @problems;
printf "scripts: %d skipped, %d skipped in part\n",
  @count{qw(skip-all skip-some)};
printf "suites: %d passed, %d failed, %d skipped\n",
  @count{qw(passed failed skipped)};
exit(@problems ? 1 : 0);
