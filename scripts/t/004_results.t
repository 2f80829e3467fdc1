# The record of what suites did and skipped, and its summary.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

new_project();
spew('t/whole.pl', 'print "1..0 # SKIP no llama\n"');
spew('t/part.pl',
	'print "1..3\nok 1\nok 2 # skip no alpaca\nok 3 # skip no alpaca\n"');
spew('t/good.pl', 'print "1..1\nok 1 - nothing to skip\n"');
spew('t/bad.pl', 'print "1..1\nnot ok 1\n"');
spew('run/omitted', "d e\n");
my $run = 'perl scripts/lib/run-suite.pl run';

succeeds("$run a X=1 prove --jobs=2 t/good.pl t/part.pl t/whole.pl");
succeeds("$run b prove t/whole.pl");
is(succeeds("$run $_ echo ran"), '', "$_ is omitted") for qw(d e/src);
is(succeeds("$run de echo ran"), "ran\n", 'but not de');
is(slurp('run/results') =~ s/ \d+$//mgr, <<'END', 'results');
skip-some a/t/part.pl no alpaca
skip-all a/t/whole.pl no llama
passed a
skip-all b/t/whole.pl no llama
skipped b
passed de
END

my $summarize = 'perl scripts/lib/summarize.pl run/results';
is(succeeds($summarize), <<'END', 'without a list, any skip is accepted');

skipped a/t/whole.pl: no llama
skipped b/t/whole.pl: no llama
skipped part of a/t/part.pl: no alpaca
scripts: 2 skipped, 1 skipped in part
suites: 2 passed, 0 failed, 1 skipped
END

# Return the skips that a run with these tags rejects.
sub unlisted
{
	my ($list, @tags) = @_;
	spew('list', $list);
	return [ succeeds("! $summarize list @tags") =~
		  /^skipped, but not listed in list: (.*)$/mg ];
}

my $list = "# reason\nany */whole.pl no ll\nmusl,asan a/t/part.pl no alpaca\n";
is_deeply(
	unlisted($list, qw(libs process)),
	['part of a/t/part.pl: no alpaca'],
	'an entry for another kind of run');
succeeds("$summarize list asan process", 'and for this kind');
is_deeply(
	unlisted("# reason\nany a/* no\nany b/* no vicuna\n"),
	['b/t/whole.pl: no llama'],
	'an entry for another message');

spew('list', "# reason\nany a/* no\n\nany b/* no\n");
fails("$summarize list", qr/line 4: no comment/, 'a missing reason');
spew('list', "# reason\nany a/*\n");
fails("$summarize list", qr/line 2: expected/, 'a missing message');

succeeds("! $run c prove t/bad.pl t/whole.pl", 'a failure is passed on');
like(
	succeeds("! $summarize"),
	qr/^failed c\n.*\nsuites: 2 passed, 1 failed, 1 skipped\n\z/m,
	'and fails the summary');

spew('run/results', '');
like(succeeds("! $summarize"), qr/^no suite ran$/m, 'an empty run fails');

done_testing();
