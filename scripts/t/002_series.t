# Saving and reassembling the series.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

my $history = q{git log --format='%T %an %ae%n%B' upstream..};
my $snapshot = 'find patches src contrib -type f | sort | xargs cksum';

new_project();
succeeds('make source save');
is(slurp('patches/series'), '', 'the empty series');

commit('locks/one',
	'sed -i s/^a5$/five/ src/a.c && seq 20 >src/new.c && echo x >src/brief.c'
);
commit('locks/two',
	q{mkdir -p contrib/m && printf '\0\1\377' >contrib/m/data.bin && : >contrib/m/empty}
	  . ' && echo true >contrib/m/run && chmod +x contrib/m/run');
commit('threads/three',
		q{sed -i s/^9$/nine/ src/new.c && printf '\0\2' >contrib/m/data.bin}
	  . ' && git mv src/brief.c src/moved.c && rm src/b.c && chmod +x src/a.c'
);
commit('threads/four',
	'sed -i s/^10$/ten/ src/new.c && sed -i s/^a25$/x/ src/a.c');
my $commits = in_tree($history);
fails('scripts/tree verify', qr/would change/, 'unsaved work is noticed');
succeeds('make save && scripts/tree verify');

is( slurp('patches/locks/one.patch'),
	<<'END' =~ s/^\|//mgr, 'the form of a patch');
|From: Test <test@example.org>
|Subject: [PATCH] Do locks/one
|
|Because.
|---
|New-File: src/brief.c
|New-File: src/new.c
|
|diff --git a/src/a.c b/src/a.c
|--- a/src/a.c
|+++ b/src/a.c
|@@ -2,7 +2,7 @@ a1
| a2
| a3
| a4
|-a5
|+five
| a6
| a7
| a8
END
like(slurp('src/new.c'), qr/^nine\nten$/m, 'new files are in final form');
ok(!-e 'src/brief.c' && !-e 'src/a.c', 'and nothing else is stored');

my $saved = succeeds($snapshot);
succeeds('rm -r build/* && make source');
is(in_tree($history), $commits, 'every commit is reproduced');
is(succeeds("make -s save >/dev/null && $snapshot"),
	$saved, 'saving is stable');
succeeds('diff -r -x .git build/postgresql build/source');

like(
	slurp('patches/README.md'),
	qr{^\| \[threads/four\]\(threads/four.patch\) \| Do threads/four \| 2 \| 2 \|}m,
	'the table has a row for each patch');

# Changes in the repository
utime 1, 1, 'build/postgresql/src/a.c', 'build/source/src/a.c'
  or die "utime: $!";
in_tree('echo dirty >>GNUmakefile.in && echo untracked >src/notes');
spew('contrib/m/run', "false\n", 1);
succeeds('make source');
is(slurp('build/source/contrib/m/run'), "false\n", 'reassembly is automatic');
is((stat 'build/source/src/a.c')[9], 1, 'unchanged files keep their times');
is( in_tree('git status --short'),
	" M GNUmakefile.in\n?? src/notes\n",
	'uncommitted work survives');
like(succeeds('make save'), qr/not saved:\n M GNUmakefile/,
	'and is reported');

in_tree('git checkout -q . && rm src/notes && echo mine >contrib/m/run');
spew('contrib/m/run', "theirs\n", 1);
fails(
	'make source',
	qr/in the way.*contrib\/m\/run/s,
	'conflicting uncommitted work');
is(slurp('build/postgresql/contrib/m/run'), "mine\n", 'is kept');

commit('threads/five', 'true');
fails("make $_", qr/has unsaved commits/, "$_ with changes on both sides")
  for qw(source save);
my ($branch) = succeeds('make reassemble') =~ /(unsaved-\w+)/;
is(in_tree("git show $branch:contrib/m/run; cat contrib/m/run"),
	"mine\ntheirs\n", 'reassemble keeps both');
ok(!-e 'build/source/src/notes', 'removed files leave the copy');

in_tree('git reset -q --hard HEAD~3');
spew('contrib/m/run', "again\n", 1);
succeeds('make save FORCE=1');
is( succeeds(
		'find patches src -type f | sort; ls -d contrib 2>/dev/null || true'),
	"patches/README.md\npatches/locks/one.patch\npatches/series\nsrc/brief.c\nsrc/new.c\n",
	'dropped patches take their files along');

# A damaged series
my $patch = slurp('patches/locks/one.patch');
spew('patches/locks/one.patch', $patch =~ s/^ a2$/ other/mr);
fails('make source', qr{patches/locks/one\.patch does not apply:.*src/a\.c}s,
	'no fuzz');
fails(
	'rm -r build/* && ./configure',
	qr/does not apply/,
	'on first assembly too');
spew('patches/locks/one.patch', $patch =~ s{src/brief}{src/../../brief}r);
fails('make source', qr/not in the form/, 'a path outside the tree');
spew('patches/locks/one.patch', $patch);
fails(
	'mv src/new.c .. && make source',
	qr{src/new\.c, which .* is missing},
	'a missing file');
succeeds('mv ../new.c src && ./configure', 'the next try works');

# Commits that cannot be saved
for my $case (
	[
		'echo x >NEWS', 'Patch: a/b',
		qr/adds NEWS, but new files must be under/
	],
	[ 'ln -s a.c src/link', 'Patch: a/b', qr/not a plain file/ ],
	[ 'true', 'No trailer', qr/needs one trailer/ ],
	[ 'true', 'Patch: ../b', qr/needs one trailer/ ],
	[ 'true', 'Patch: locks/one', qr/two commits/ ],
	[ 'true', "---\nPatch: a/b", qr/starts a diff/ ])
{
	my ($command, $body, $message) = @$case;
	in_tree(
		"$command && git add -A && git commit -q --allow-empty -m Subject -m '$body'"
	);
	fails('make save', $message, "refused: $message");
	in_tree('git reset -q --hard HEAD^');
}
in_tree('echo more >>src/new.c && git commit -qa --fixup HEAD');
fails('make save', qr/autosquash/, 'a fixup');
in_tree('git rebase -qi --autosquash upstream');
spew('src/stray.c', "precious\n");
fails('make save', qr{src/stray\.c belongs to no patch}, 'a stray file');
succeeds('rm src/stray.c && make save');
is(slurp('patches/locks/one.patch'),
	$patch, 'editing a new file leaves its patch alone');

# Exports, with an annotation tool
spew('build/postgresql/src/tools/varclass/annotate.pl', <<'END');
system "@ARGV" =~ /--in-place/ ? "echo annotated >>$ARGV[1]/src/b.c"
  : "cp -R $ARGV[1]/src $ARGV[3] && echo annotated >>$ARGV[3]/src/b.c";
END
commit('threads/tool', 'true');
spew('patches/locks/cover-letter.txt', "Fair locks\n\nThey are fair.\n");
spew('doc/links.md',
	"[a](threads.md#x) [b](../patches/series) [c](https://example.org/) [d](#e) [f](../src/b.c)\n"
);
succeeds('make save series dist');
is(slurp('build/source/src/b.c'),
	"b\nannotated\n", 'the compiled copy is annotated');
is(slurp('build/postgresql/src/b.c'), "b\n", 'the edited tree is not');
like(
	slurp('build/series/locks/0000-cover-letter.patch'),
	qr{^Subject: \[PATCH 0/1\] Fair locks\n\nThey are fair\.$}m,
	'cover letter');
succeeds('git clone -q -b upstream build/postgresql ../am && cd ../am && '
	  . 'git am --empty=drop ../project/build/series/all/* && grep annotated src/b.c'
);
is( succeeds(
			'tar -xOjf build/dist/postgresql-18.6-threads-1.0.tar.bz2 '
		  . 'postgresql-18.6-threads-1.0/src/b.c'),
	"b\nannotated\n",
	'the tarball is annotated');
is( succeeds('tar -xOjf build/dist/*.bz2 --wildcards "*/README.threads"'),
	slurp('README.threads'),
	'and has the design notes');
is( slurp('../am/doc/links.md'),
	"[a](threads.md#x) b [c](https://example.org/) [d](#e) [f](../src/b.c)\n",
	'the series has the manual, without links to what it lacks');
like(
	succeeds('tar -xOjf build/dist/*.bz2 --wildcards "*/configure"'),
	qr/^PG_VERSION="\$PACKAGE_VERSION \(threads 1\.0\)"$/m,
	'and has our version');

# CI's checks of the series
succeeds('.ci/steps.d/16-topics && .ci/steps.d/17-upstream-tests');
commit('numeric/dependent', 'sed -i s/^a6$/six/ src/a.c');
fails(
	'.ci/steps.d/16-topics',
	qr/with only: numeric/,
	'a topic that needs another');
for my $file (qw(int4.out int4_1.out))
{
	commit('threads/cheat', "echo 2 >src/test/regress/expected/$file");
	fails('.ci/steps.d/17-upstream-tests', qr/\Q$file/, "a patch to $file");
	in_tree('git reset -q --hard HEAD^');
}

# Dependencies in the table
new_project();
succeeds('make source');
commit('x/declare', 'echo "extern int f(void);" >src/f.h');
commit('x/use', 'echo "int y = f() + z;" >>src/b.c');
commit('y/touch', 'echo "f();" >>src/b.c');
commit('y/alone', 'echo "/* not g() */" >src/g.c');
commit('y/repeat', 'echo "SELECT 1, 2;" >>src/q.sql');
commit('y/near', 'sed -i "1a done" src/q.sql');
commit('y/suite', 'mkdir -p src/test/y/t && echo >src/test/y/Makefile');
commit('y/script', 'echo 1 >src/test/y/t/1.pl');
succeeds('make save');
is_deeply(
	[ slurp('patches/README.md') =~ /^\| \[.*\| (.*) \|$/mg ],
	[ '', 'declare', 'x/use', '', '', '', '', 'suite' ],
	'only direct dependencies are listed');
spew('patches/README.md', "old\n");
fails('scripts/tree verify', qr/README/, 'a stale table is noticed');

done_testing();
