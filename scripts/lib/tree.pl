# Maintain build/postgresql, the git repository of the patched source, and
# build/source, the copy of it that is compiled.  Run by scripts/tree.
#
#   sync [pinned|latest|FILE]  reassemble if the repository has changed, and
#                              update build/source; the argument picks upstream
#   reassemble                 the same, setting unsaved commits aside
#   save [--force]             write the commits back to the repository
#   verify                     fail if "save" would change anything
#   update-upstream [FILE]     move the pin, and rebase the commits
#   new-files                  list the files that upstream does not have
#
# A state file records the last moment at which the two agreed: the tree's
# commit, and a fingerprint of the repository's files.  That tells which side
# has changed since.  When both have, neither is overwritten unasked.

use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Digest::SHA;
use Fcntl qw(LOCK_EX);
use File::Find;
use File::Path qw(make_path);
use File::Temp;
use FindBin;
use lib $FindBin::RealBin;

use Series;
use SeriesTable;
use Util qw(fail slurp spew remove_file run git git_line try_git);

my $tree = 'build/postgresql';
my $state_file = "$tree/.git/series-state";
my $table_file = 'patches/README.md';

sub read_settings
{
	my ($path) = @_;
	return -e $path ? slurp($path) =~ /^(\w+)=(.*)$/mg : ();
}

my %pin = read_settings('upstream.conf');

# head, fingerprint; base and sha256 (upstream's commit and tarball); latest
my %state;

sub write_state
{
	my %changes = @_;
	%state = (%state, %changes);
	spew($state_file, join '', map { "$_=$state{$_}\n" } sort keys %state);
	return;
}

sub fingerprint
{
	my ($stored) = @_;
	my $sha = Digest::SHA->new(256);
	for my $path (sort keys %$stored)
	{
		my $file = $stored->{$path};
		$sha->add(
			pack '(N/a*)3',
			$path, $file->{executable} ? 'x' : '',
			$file->{content});
	}
	return $sha->hexdigest;
}

sub checksum
{
	my ($path) = @_;
	return Digest::SHA::sha256_hex(slurp($path));
}

sub head
{
	return git_line('rev-parse', 'HEAD');
}

sub fetch_upstream
{
	my ($which) = @_;
	open my $pipe, '-|', 'scripts/fetch-upstream', $which or exit 1;
	my $path = <$pipe>;
	close $pipe or exit 1;
	chomp $path;
	return $path;
}

# Store a tarball's contents as a root commit.  Returns that and the version.
sub import_upstream
{
	my ($tarball) = @_;
	print STDERR "Unpacking $tarball.\n";

	my $temp = File::Temp->newdir('unpack.XXXXXX', DIR => abs_path('build'));
	make_path("$temp/files");
	run('tar', '-xjf', $tarball, '--strip-components=1', '--no-same-owner',
		'-C', "$temp/files");
	my $configure = "$temp/files/configure";
	my ($version) = slurp($configure) =~ /^PACKAGE_VERSION='(.*)'$/m
	  or fail("\"$tarball\" is not PostgreSQL's source");

	my $env = {
		GIT_DIR => abs_path("$tree/.git"),
		GIT_INDEX_FILE => "$temp/index",
		GIT_WORK_TREE => "$temp/files"
	};
	git({ env => $env },
		'-c', 'core.looseCompression=1', 'add', '--all', '--force');
	my $commit = Series::commit_tree(
		git_line({ env => $env }, 'write-tree'),
		undef,
		'PostgreSQL Global Development Group',
		'pgsql-hackers@lists.postgresql.org',
		(stat $configure)[9],
		"PostgreSQL $version\n");
	return ($commit, $version);
}

sub require_no_operation
{
	fail("finish or abort the rebase, cherry-pick or merge in $tree first")
	  if grep { -e "$tree/.git/$_" }
	  qw(rebase-merge rebase-apply CHERRY_PICK_HEAD MERGE_HEAD);
	return;
}

# Bring the tree up to date with the repository, or end without changing it.
sub assemble
{
	my (%options) = @_;
	my $upstream = $options{upstream};
	my $stored = Series::read_stored();

	# "latest" stays in force until ./configure is run without it.
	my $latest = defined $upstream ? $upstream eq 'latest' : $state{latest};
	my $tarball;
	$tarball = fetch_upstream($upstream)
	  if defined $upstream && $upstream ne 'pinned';
	my $sha256 =
		$tarball ? checksum($tarball)
	  : $latest  ? $state{sha256}
	  :            $pin{sha256};
	my $same_base = $sha256 eq ($state{sha256} // '');
	$latest = $sha256 eq $pin{sha256} ? 0 : 1;

	return write_state(latest => $latest)
	  if $same_base
	  && fingerprint($stored) eq $state{fingerprint}
	  && !$options{set_aside};

	if ($state{head})
	{
		require_no_operation();
		set_commits_aside($options{set_aside}) if head() ne $state{head};
	}

	my $base = $state{base};
	if (!$same_base)
	{
		$tarball //= fetch_upstream('pinned');
		if (!-d "$tree/.git")
		{
			make_path($tree);
			git('init', '--quiet');
			git('symbolic-ref', 'HEAD', 'refs/heads/series');
		}
		($base) = import_upstream($tarball);
	}

	# Checking out only the result leaves unchanged files their times, and
	# keeps uncommitted changes, or refuses if they are in the way.
	print STDERR "Assembling $tree.\n";
	my $head = Series::to_commits($stored, $base, $latest ? '-C1' : ());
	my (undef, $branch) = try_git('symbolic-ref', '--short', '-q', 'HEAD');
	chomp $branch;
	my ($ok, undef, $errors) =
	  try_git('checkout', '--quiet', '--no-overwrite-ignore',
		$branch ne '' ? ('-B', $branch) : '--detach', $head);
	$ok
	  or fail("the series has changed, but uncommitted work in $tree is in "
		  . "the way; stash it there and try again:\n"
		  . join('', $errors =~ /^(\t.*\n)/mg));
	git('tag', '--force', 'upstream', $base);
	write_state(
		head => $head,
		fingerprint => fingerprint($stored),
		base => $base,
		sha256 => $sha256,
		latest => $latest);
	return;
}

sub set_commits_aside
{
	my ($allowed) = @_;
	$allowed or fail(<<"END");
the series has changed in the repository, and $tree has unsaved commits.
"make reassemble" takes the repository's series and keeps those commits on a branch.
"make save FORCE=1" takes the commits and overwrites the repository's series.
END
	my $branch = 'unsaved-' . git_line('rev-parse', '--short', 'HEAD');
	git('update-ref', "refs/heads/$branch", 'HEAD');
	print STDERR "Your commits are on the branch $branch in $tree.\n";
	return;
}

sub files_under
{
	my ($dir) = @_;
	my @files;
	my $wanted = sub {
		if    (m{/\.git\z}) { $File::Find::prune = 1 }
		elsif (-f)          { push @files, substr $_, length "$dir/" }
	};
	find({ wanted => $wanted, no_chdir => 1 }, $dir) if -d $dir;
	return @files;
}

sub update_source
{
	my $annotate = "$tree/src/tools/varclass/annotate.pl";
	return run($^X, $annotate, '--source', $tree, '--output', 'build/source')
	  if -e $annotate;

	my %files = map { $_ => 1 } files_under($tree);
	remove_file("build/source/$_")
	  for grep { !$files{$_} } files_under('build/source');
	spew("build/source/$_", slurp("$tree/$_"), (stat "$tree/$_")[2] & oct 100)
	  for keys %files;
	return;
}

# The files in the repository that "save" is in charge of.
sub stored_files
{
	return (
		(map { "patches/$_" } grep { /\.patch\z/ } files_under('patches')),
		(map { "src/$_" } files_under('src')),
		(map { "contrib/$_" } files_under('contrib')));
}

sub verify
{
	assemble();
	my $old = Series::read_stored();
	my $new = Series::from_commits($state{base}, head());
	my %paths = map { $_ => 1 } stored_files(), keys %$new;
	my @changes = grep {
			 !$old->{$_}
		  || !$new->{$_}
		  || fingerprint({ $_ => $old->{$_} }) ne
		  fingerprint({ $_ => $new->{$_} })
	} sort keys %paths;
	push @changes, $table_file
	  if -e $table_file
	  && slurp($table_file) ne SeriesTable::text($state{base}, head());
	fail(join "\n  ", '"make save" would change or refuse:', @changes)
	  if @changes;
	print "The series is saved.\n";
	return;
}

sub save
{
	my ($force) = @_;
	assemble() unless $force && $state{head};
	require_no_operation();
	fail(   "$tree is not based on the pinned release; run ./configure "
		  . "without --with-upstream=latest, or \"make update-upstream\"")
	  if $state{sha256} ne $pin{sha256};

	my $head = head();
	my $new = Series::from_commits($state{base}, $head);
	my $check = Series::to_commits($new, $state{base});
	git('diff-tree', '-r', $head, $check) eq ''
	  or fail("the patches would not reproduce the commits; nothing saved");

	# Overwrite or remove only what the series accounts for, unless forced.
	my @old = stored_files();
	if (!$force)
	{
		my $old = Series::read_stored();
		for my $path (grep { !$old->{$_} } @old)
		{
			fail("$path belongs to no patch; move it to $tree, or remove it")
			  if !$new->{$path} || slurp($path) ne $new->{$path}{content};
		}
	}
	remove_file($_) for grep { !$new->{$_} } @old;
	spew($_, @{ $new->{$_} }{qw(content executable)}) for keys %$new;
	spew($table_file, SeriesTable::text($state{base}, $head));
	write_state(head => $head, fingerprint => fingerprint($new));

	my $dirty = git('status', '--short');
	print STDERR "warning: not committed in $tree, so not saved:\n$dirty"
	  if $dirty ne '';
	printf "Saved %d patches.\n", scalar Series::patch_names($new);
	return;
}

sub update_upstream
{
	my ($tarball) = @_;
	assemble();
	require_no_operation();
	fail("commit and save your work in $tree first")
	  if head() ne $state{head} || git('status', '--short') ne '';

	$tarball //= fetch_upstream('latest');
	my $sha256 = checksum($tarball);
	return print "PostgreSQL $pin{version} is pinned already.\n"
	  if $sha256 eq $pin{sha256};

	my $old_base = $state{base};
	my ($base, $version) = import_upstream($tarball);
	spew('upstream.conf',
		slurp('upstream.conf') =~ s/^version=.*/version=$version/mr =~
		  s/^sha256=.*/sha256=$sha256/mr);
	%pin = read_settings('upstream.conf');
	git('tag', '--force', 'upstream', $base);
	write_state(base => $base, sha256 => $sha256, latest => 0);

	print "Pinned PostgreSQL $version.\n";
	system('git', '-C', $tree, 'rebase', '--onto', $base, $old_base) == 0
	  or fail("finish the rebase in $tree, then run \"make save\"");
	return save();
}

my %commands = (
	'sync' => sub { assemble(upstream => shift); update_source() },
	'reassemble' => sub { assemble(set_aside => 1); update_source() },
	'save' => \&save,
	'verify' => \&verify,
	'update-upstream' => \&update_upstream,
	'new-files' => sub {
		print git(
			'diff', '--name-only',
			'--no-renames', '--diff-filter=A',
			'upstream'),
		  git('ls-files', '--others', '--exclude-standard');
	});
my $command = $commands{ shift // '' }
  or fail('usage: scripts/tree ' . join '|', sort keys %commands);

# Ending through exit removes temporary files.
local @SIG{qw(HUP INT TERM)} = (sub { exit 1 }) x 3;

open my $lock, '<', 'build' or fail("could not open build: $!");
flock $lock, LOCK_EX or fail("could not lock build: $!");
%state = read_settings($state_file);
$command->(@ARGV);
