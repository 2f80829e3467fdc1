# Conversion between the two forms of the patch series.
#
# In build/postgresql it is a run of commits, each with a trailer such as
# "Patch: threads/launch".  In the repository it is patches/series, a patch per
# commit, and the files that the commits add.  A patch names those files on
# "New-File:" lines below its "---", and holds the rest of the commit as a diff.
#
# An added file is stored as the last commit leaves it.  If later patches change
# it, its first form is found by undoing their hunks.
#
# The stored form is passed around as a hash from path to {content, executable}.
# Nothing here touches a work tree or moves a ref.

package Series;

use strict;
use warnings FATAL => 'all';

use File::Temp;
use Util qw(fail slurp git git_line try_git);

my $patch_name = qr{[\w-]+/\w[\w.-]*}a;
my $file_name = qr{(?:src|contrib)(?:/(?!\.\.?(?:/|$))[\w.+@=,-]+)+}a;

sub patch_names
{
	my ($stored) = @_;
	my @names;
	for my $line (split /\n/, $stored->{'patches/series'}{content})
	{
		next if $line =~ /^\s*$/;
		$line =~ /^($patch_name)\.patch$/
		  or fail("patches/series: \"$line\" is not TOPIC/NAME.patch");
		push @names, $1;
	}
	return @names;
}

sub parse_patch
{
	my ($stored, $name) = @_;
	my $path = "patches/$name.patch";
	my %patch = (name => $name, path => $path);

	(@patch{qw(author email message)}, my $new_files, $patch{diff}) =
	  $stored->{$path}{content} =~ m{
		\A From:\ ([^\n]*)\ <([^\n]*)>\n
		Subject:\ \[PATCH\]\ (.*?\n)
		---\n
		((?:New-File:\ $file_name\n)*)
		\n? (diff\ --git\ .*|) \z}xs
	  or fail("$path is not in the form that \"make save\" writes");
	$patch{new_files} = [ $new_files =~ /^New-File: (.*)$/mg ];
	return \%patch;
}

# Read the stored form from the repository.
sub read_stored
{
	my %stored;
	my $read = sub {
		my ($path) = @_;
		$stored{$path} = {
			content => slurp($path),
			executable => (stat $path)[2] & oct 100
		};
	};

	$read->('patches/series');
	for my $name (patch_names(\%stored))
	{
		$read->("patches/$name.patch");

		# A file may be absent because a later patch deletes it.
		$read->($_)
		  for grep { -e } @{ parse_patch(\%stored, $name)->{new_files} };
	}
	return \%stored;
}

# Make a commit whose hash depends on nothing but the arguments.
sub commit_tree
{
	my ($tree, $parent, $author, $email, $date, $message) = @_;
	my %env = map {
		(   "GIT_${_}_NAME" => $author,
			"GIT_${_}_EMAIL" => $email,
			"GIT_${_}_DATE" => "\@$date +0000")
	} qw(AUTHOR COMMITTER);
	return git_line({ env => \%env, input => $message },
		'commit-tree', $tree, $parent ? ('-p', $parent) : ());
}

sub apply_diff
{
	my ($env, $patch, @options) = @_;
	return if $patch->{diff} eq '';
	my ($ok, undef, $errors) =
	  try_git({ env => $env, input => $patch->{diff} },
		'apply', '--cached', '--whitespace=nowarn', @options);
	$ok
	  or fail("$patch->{path} does not apply:\n"
		  . ($errors =~ s/^(?:error: )?/  /mgr));
	return;
}

# Set each patch's "entries" to the index entries of the files that it adds.
sub find_first_forms
{
	my ($stored, $patches, $env) = @_;

	my $entries = '';
	for my $path (grep { !m{^patches/} } keys %$stored)
	{
		my $blob = git_line({ input => $stored->{$path}{content} },
			'hash-object', '-w', '--stdin');
		my $mode = $stored->{$path}{executable} ? 100755 : 100644;
		$entries .= "$mode $blob 0\t$path\n";
	}
	git({ env => $env, input => $entries }, 'update-index', '--index-info');

	my %ours;
	for my $patch (@$patches)
	{
		$patch->{changes_ours} =
		  [ grep { $ours{$_} } $patch->{diff} =~ m{^diff --git a/(\S+) }mg ];
		$ours{$_} = 1 for @{ $patch->{new_files} };
	}

	for my $patch (reverse @$patches)
	{
		my @undo = map { "--include=$_" } @{ $patch->{changes_ours} };
		apply_diff($env, $patch, '--reverse', @undo) if @undo;

		my %index = map { /\t(.*)/ => $_ }
		  split /^/, git({ env => $env }, 'ls-files', '--stage');
		my @files = @{ $patch->{new_files} };
		$patch->{entries} = join '', map {
			$index{$_} // fail("$_, which $patch->{path} names, is missing")
		} @files;
		git({ env => $env }, 'update-index', '--force-remove', '--', @files);
	}
	return;
}

# Turn the stored form into commits on top of $base, and return the last.
sub to_commits
{
	my ($stored, $base, @apply_options) = @_;
	my @patches = map { parse_patch($stored, $_) } patch_names($stored);
	my $temp = File::Temp->newdir;
	my $env = { GIT_INDEX_FILE => "$temp/index" };
	my $date = git_line('log', '-1', '--format=%ct', $base);

	find_first_forms($stored, \@patches, $env);

	my $head = $base;
	git({ env => $env }, 'read-tree', $base);
	for my $patch (@patches)
	{
		my @files = @{ $patch->{new_files} };
		my $clash = @files && git({ env => $env }, 'ls-files', '--', @files);
		fail("$patch->{path} adds a file that exists already: $clash")
		  if $clash;

		apply_diff($env, $patch, @apply_options);
		git({ env => $env, input => $patch->{entries} },
			'update-index', '--index-info');
		$head = commit_tree(
			git_line({ env => $env }, 'write-tree'),
			$head,
			$patch->{author},
			$patch->{email},
			$date,
			"$patch->{message}\nPatch: $patch->{name}\n");
	}
	return $head;
}

# Return a commit's patch name, the patch's text, and the files that it adds.
sub format_patch
{
	my ($commit) = @_;
	my ($short, $parents, $author, $subject, $body) = split /\0/,
	  git('log', '-1', '--format=%h%x00%p%x00%an <%ae>%x00%s%x00%b', $commit);
	my $what = "commit $short (\"$subject\")";

	fail("$what is a merge; the series must be linear") if $parents =~ / /;
	fail(   "$what is not folded in; run \"git rebase -i --autosquash "
		  . "upstream\" in build/postgresql")
	  if $subject =~ /^(?:fixup|squash|amend)! /;
	my @names = $body =~ /^Patch: *(.*?) *$/mg;
	fail("$what needs one trailer of the form \"Patch: TOPIC/NAME\"")
	  if @names != 1 || $names[0] !~ /^$patch_name$/;
	$body =~ s/^Patch:.*\n//m;
	$body =~ s/\A\n+|\s+\z//g;
	fail("$what has a line in its message that starts a diff: \"$1\"")
	  if $body =~ /^(---\s*?|--- \S.*|diff -.*|Index: .*)$/m;

	my @diff = ('diff-tree', '-r', '--no-renames', "$commit^", $commit);
	my %added = split /\0/,
	  git(@diff, '-z', '--diff-filter=A') =~
	  s/:\d+ (\d+) [^\0]*\0([^\0]*)/$2\0$1/gr;
	for my $path (sort keys %added)
	{
		fail("$what adds $path, but new files must be under src/ or contrib/")
		  if $path !~ m{^(?:src|contrib)/};
		fail(
			"$what adds \"$path\", which is not a plain file with a plain name"
		) if $path !~ /\A$file_name\z/ || $added{$path} !~ /^100/;
	}

	# Blob hashes change with every earlier patch; only binary diffs need them.
	my $diff = git(@diff, '--patch', '--binary', '--diff-filter=a');
	$diff =~ s/^index \w+\.\.\w+.*\n(?!GIT binary patch)//mg;

	my $text = "From: $author\nSubject: [PATCH] $subject\n";
	$text .= "\n$body\n" if $body ne '';
	$text .= "---\n";
	$text .= "New-File: $_\n" for sort keys %added;
	$text .= "\n$diff" if $diff ne '';
	return ($names[0], $text, keys %added);
}

# Turn the commits from $base to $head into the stored form.
sub from_commits
{
	my ($base, $head) = @_;
	my %stored = ('patches/series' => { content => '' });
	my %ours;

	(try_git('merge-base', '--is-ancestor', $base, $head))[0]
	  or
	  fail("HEAD in build/postgresql is not based on the tag \"upstream\"");
	for my $commit (split /\n/, git('rev-list', '--reverse', "$base..$head"))
	{
		my ($name, $text, @added) = format_patch($commit);
		fail("two commits have the trailer \"Patch: $name\"")
		  if $stored{"patches/$name.patch"};
		$stored{"patches/$name.patch"} = { content => $text };
		$stored{'patches/series'}{content} .= "$name.patch\n";
		$ours{$_} = 1 for @added;
	}

	for my $entry (split /\0/, git('ls-tree', '-r', '-z', $head))
	{
		my ($mode, undef, $blob, $path) = split ' ', $entry, 4;
		next unless $ours{$path};
		$stored{$path} = {
			content => git('cat-file', 'blob', $blob),
			executable => $mode eq '100755'
		};
	}
	return \%stored;
}

1;
