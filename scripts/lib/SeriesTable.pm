# The text of patches/README.md: a table of the series, made from its commits.

package SeriesTable;

use strict;
use warnings FATAL => 'all';

use List::Util qw(any);
use Util       qw(git try_git);

my $introduction = <<'END';
# The patch series

`make save` writes this page, and `make series` the patches for `git am`; see [doc/hacking.md](../doc/hacking.md).
A topic's `cover-letter.txt` introduces it, and says which topics it needs.

Sizes are lines added and removed, in upstream's files and in ours. A patch depends on those whose declarations it uses, or whose
lines it touches. Lists do not count, and tests only in a patch that has nothing else: tests may need any earlier patch.
Dependencies that follow from others are left out.

| Patch | Purpose | Upstream's | Ours | Depends on |
|---|---|--:|--:|---|
END

# What a line of a header declares: a macro, function, variable or type
my $declaration = qr/^(?| \#define\ (\w+)
	| extern\ [^(\[;]*? (\w+) [(\[;]
	| (\w+) \(
	| \}\ (\w+) ;)/x;

# A line that is too common to tell which patch it came from
my $commonplace = qr/^\W*\w*\W*\w*\W*$|^#include /;

# Where patches meet without needing each other
my $test = qr{^src/test/|/t/};
my $list = qr{\.(?:list|sample)$|(?:$test).*(?:Makefile|meson\.build|README)$};

sub read_patch
{
	my ($commit, $upstream_files) = @_;
	my ($message, @diffs) = split /^diff --git /m,
	  git('show', '--no-renames', '--format=%B', $commit);
	my %patch = (upstream => 0, ours => 0);
	($patch{subject}) = $message =~ /(.*)/;
	($patch{name}) = $message =~ /^Patch: *(\S+)/m;

	my $has_code = any { m{\Aa/(\S+)} && $1 !~ /$test|$list/ } @diffs;
	for my $diff (@diffs)
	{
		my ($file) = $diff =~ m{\Aa/(\S+)};
		$diff =~ s/\A.*?(?:^@@|\z)//ms;

		# A test script needs the patch that began its suite.
		$patch{gives}{$1} = 1 if $file =~ m{^(.*/)Makefile$} && !$upstream_files->{$file};
		$patch{takes}{$1} = 1 if $file =~ m{^(.*/)t/} && !$has_code;
		while ($diff =~ /^([-+ ])(.*)/mg)
		{
			my ($sign, $line) = ($1, $2);
			$patch{ $upstream_files->{$file} ? 'upstream' : 'ours' }++
			  if $sign ne ' ';
			next
			  if $sign ne '+' && ($file =~ $list || $has_code && $file =~ $test);
			$patch{ $sign eq '+' ? 'gives' : 'takes' }{"$file $line"} = 1
			  if $line !~ $commonplace;
			next if $sign ne '+' || $file !~ /\.[ch]$/;
			$patch{takes}{$_} = 1 for $line =~ /\w+/g;
			$patch{declares}{$1} = 1 if $file =~ /\.h$/ && $line =~ $declaration;
		}
	}
	return \%patch;
}

sub text
{
	my ($base, $head) = @_;
	my %upstream_files = map { $_ => 1 } split /\0/,
	  git('ls-tree', '-r', '-z', '--name-only', $base);
	my @patches = map { read_patch($_, \%upstream_files) } split /\n/,
	  git('rev-list', '--reverse', "$base..$head");

	# A declaration that a patch only changes is still upstream's.
	my (undef, $headers) = try_git('grep', '-h', '', $base, '--', '*.h');
	my %old = map { $_ => 1 } map { $_ =~ $declaration } split /\n/, $headers;

	# So is a line that the file had before.
	my (undef, $lines) = try_git('grep', '-z', '', $base, '--',
		split /\0/,
		git('diff', '-z', '--name-only', '--diff-filter=M', $base, $head));
	$old{"$1 $2"} = 1 while $lines =~ /^\Q$base\E:([^\0]*)\0(.*)/mg;

	my $text = $introduction;
	my %giver;
	for my $n (0 .. $#patches)
	{
		my $patch = $patches[$n];
		my %direct =
		  map { $_ => 1 } grep { defined } @giver{ keys %{ $patch->{takes} } };
		$patch->{needs} =
		  { %direct, map { %{ $patches[$_]{needs} } } keys %direct };
		$giver{$_} //= $n
		  for grep { !$old{$_} } keys %{ $patch->{gives} },
		  keys %{ $patch->{declares} };

		my ($topic) = $patch->{name} =~ m{^(.*/)};
		my @needed = map { $patches[$_]{name} =~ s/^\Q$topic//r }
		  grep {
			my $other = $_;
			!any { $patches[$_]{needs}{$other} } keys %direct
		  } sort { $a <=> $b } keys %direct;
		$text .= sprintf "| [%s](%s.patch) | %s | %d | %d | %s |\n",
		  @{$patch}{qw(name name)}, $patch->{subject} =~ s/([|*<\\])/\\$1/gr,
		  @{$patch}{qw(upstream ours)}, join ', ', @needed;
	}
	return $text;
}

1;
