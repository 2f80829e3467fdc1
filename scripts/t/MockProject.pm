# A copy of the build system in a temporary directory, pinned to a tiny mock of
# upstream, with a mock apt-get and a local directory for postgresql.org.

package MockProject;

use strict;
use warnings FATAL => 'all';

use Cwd         qw(abs_path);
use Digest::SHA qw(sha256_hex);
use Exporter    qw(import);
use File::Temp;
use FindBin;
use lib "$FindBin::RealBin/../lib";
use Test::More;
use Util qw(slurp spew);

our @EXPORT = qw(new_project make_tarball mock_program succeeds fails
  commit in_tree slurp spew);

my $project = abs_path("$FindBin::RealBin/../..");
my $temp = File::Temp->newdir;
my $projects = 0;
END { chdir '/' }

## no critic (RequireLocalizedPunctuationVars)
delete @ENV{ grep { /^(?:GIT_|MAKE|MFLAGS$|CFLAGS$|CC$)/ } keys %ENV };
@ENV{qw(GIT_AUTHOR_NAME GIT_COMMITTER_NAME)} = ('Test') x 2;
@ENV{qw(GIT_AUTHOR_EMAIL GIT_COMMITTER_EMAIL)} = ('test@example.org') x 2;
@ENV{qw(GIT_CONFIG_GLOBAL GIT_EDITOR LC_ALL)} = ('/dev/null', ':', 'C');
my $path = $ENV{PATH};

# The mock's configure keeps its arguments; its targets report what they see.
my $configure = <<'END';
case "$*" in *--fail*) echo "configure: error: as asked" >&2; exit 1 ;; esac
PG_VERSION="$PACKAGE_VERSION"
printf '%s\n' "$@" >arguments
cp "$(dirname "$0")/GNUmakefile.in" GNUmakefile
END
my $makefile = <<'END';
all world-bin install-world-bin:
	@echo "made $@ level=$(MAKELEVEL) destdir=$(DESTDIR) flags=$(MAKEFLAGS)"
END

# Write a mock release, changing the given files, and return its path.
sub make_tarball
{
	my ($version, %changes) = @_;
	my %files = (
		'configure' => "#!/bin/sh\nPACKAGE_VERSION='$version'\n$configure",
		'GNUmakefile.in' => $makefile,
		'config/prep_buildtree' =>
		  'cd "$1" && find . -type d | (cd "$OLDPWD" && xargs mkdir -p)',
		'src/a.c' => join('', map { "a$_\n" } 1 .. 30),
		'src/b.c' => "b\n",
		'src/q.sql' => "SELECT 1, 2;\n",
		'src/test/regress/Makefile' => "\n",
		'src/test/regress/expected/int4.out' => "1\n",
		%changes);
	my $dir = File::Temp->newdir;
	spew("$dir/postgresql-$version/$_", $files{$_}, $_ eq 'configure')
	  for keys %files;
	my $tarball = abs_path('..') . "/postgresql-$version.tar.bz2";
	system('tar', '-cjf', $tarball, '-C', "$dir", "postgresql-$version") == 0
	  or BAIL_OUT('tar failed');
	return $tarball;
}

# Put a shell script on PATH in place of a program.
sub mock_program
{
	my ($name, $script) = @_;
	spew("../bin/$name", "#!/bin/sh\n$script\n", 1);
	return;
}

# Create a project and enter it.  Returns the pinned tarball.
sub new_project
{
	my $dir = "$temp/" . ++$projects;
	spew("$dir/project/patches/series", '');
	chdir "$dir/project" or BAIL_OUT("chdir: $!");
	mkdir 'build';
	system(
		'cp', '-R',
		(   map { "$project/$_" }
			  qw(configure Makefile GNUmakefile.in scripts .ci doc README.threads)),
		'.') == 0
	  or BAIL_OUT('cp failed');

	@ENV{qw(XDG_CACHE_HOME PATH)} = ("$dir/cache", "$dir/bin:$path");
	mock_program('apt-get', 'exit 1');

	my $tarball = make_tarball('18.6');
	my $sha256 = sha256_hex(slurp($tarball));
	spew('../site/v18.6/postgresql-18.6.tar.bz2', slurp($tarball));
	spew('upstream.conf',
		"version=18.6\nsha256=$sha256\nsite=file://$dir/site\n");
	return $tarball;
}

# Test that a shell command succeeds, and return its output.
sub succeeds
{
	my ($command, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $output = `($command) 2>&1 </dev/null`;
	is($?, 0, $name // $command) or diag($output);
	return $output;
}

# Test that a shell command fails with one error message, which matches.
sub fails
{
	my ($command, $message, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $output = `($command) 2>&1 </dev/null`;
	my $status = $?;
	my $errors = () = $output =~ /error: /g;
	ok($status != 0 && $errors == 1 && $output =~ $message, $name)
	  or diag($output);
	return;
}

# Run a shell command in build/postgresql, and return its output.
sub in_tree
{
	my ($command) = @_;
	my $output = `(cd build/postgresql && $command) 2>&1 </dev/null`;
	$? == 0 or BAIL_OUT("$command: $output");
	return $output;
}

# Run a shell command in build/postgresql, and commit the result as a patch.
sub commit
{
	my ($patch, $command) = @_;
	return in_tree("$command && git add -A && git commit -q --allow-empty "
		  . "-m 'Do $patch' -m 'Because.' -m 'Patch: $patch'");
}

1;
