# test-exceptions.conf, as applied to the commands that run suites.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

new_project();
mock_program('runner',
	'echo "$TEMP_CONFIG $*"; case "$*" in *bad*) exit 1 ;; esac');
spew('run/exceptions', <<'END');
# comment
a/t/2.pl  skip     reason two
a/t/3.pl  process  reason three
b         process  reason b
c         skip     reason c
END
spew('run/omitted', "d e\n");
local $ENV{TEMP_CONFIG} = 'usual.conf';
my $run = 'perl scripts/lib/run-suite.pl run';

is( succeeds("$run default a X=1 runner t/1.pl t/2.pl t/3.pl t/4.pl"),
	"usual.conf t/1.pl t/4.pl\nrun/process.conf t/3.pl\n",
	'TAP scripts');
is( succeeds("$run default b runner --temp-config=usual.conf test"),
	"run/process.conf --temp-config=run/process.conf test\n",
	'a suite in process mode');
is(succeeds("$run default c runner"), '', 'a skipped suite');
is( succeeds("$run process c runner"),
	"usual.conf \n",
	'process mode has no exceptions');
is(succeeds("$run default $_ runner"), '', "$_ is omitted") for qw(d e/src);
is(succeeds("$run default de runner"), "usual.conf \n", 'but not de');
succeeds("! $run default a runner t/bad.pl t/3.pl", 'a failure is passed on');
is(slurp('run/results'), <<'END', 'results');
skipped a/t/2.pl (reason two)
in process mode: a/t/3.pl (reason three)
passed a
in process mode: b (reason b)
passed b
skipped c (reason c)
passed c
passed de
in process mode: a/t/3.pl (reason three)
failed a
END

my $validate = 'perl scripts/lib/run-suite.pl --validate run/exceptions .';
fails($validate, qr{"a/t/2\.pl" is neither}, 'an unknown test');
spew('run/exceptions', "a skip\n");
fails($validate, qr/line 1: expected/, 'a missing reason');

done_testing();
