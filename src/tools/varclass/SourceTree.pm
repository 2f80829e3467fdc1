#----------------------------------------------------------------------
#
# SourceTree.pm
#    List the files of a source or build tree, and read those of the backend
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/SourceTree.pm
#
#----------------------------------------------------------------------

package SourceTree;

use strict;
use warnings FATAL => 'all';

use Declarations qw(parse_source);
use Exporter 'import';
use Time::HiRes ();

our @EXPORT_OK = qw(is_module_file is_postgres_tree is_server_file list_files
  parse_tree read_file run_nm stamp);

# Where PostgreSQL has code for the executable, and for loadable modules
my $SERVER_RE = qr{^src/(?:backend|common|include|port|timezone)/};
my $MODULE_RE = qr{^(?:contrib|src/(?:pl|tutorial|test/(?:modules|regress))
					 |src/backend/(?:jit/llvm|snowball|utils/mb/conversion_procs
						|replication/(?:libpqwalreceiver|pgoutput)))/}x;

# Is this PostgreSQL's tree, rather than an extension's?
sub is_postgres_tree
{
	my ($root) = @_;
	return -e "$root/src/include/postgres.h";
}

# Is this file of PostgreSQL's tree part of the executable?
sub is_server_file
{
	my ($file) = @_;
	return $file =~ $SERVER_RE && $file !~ $MODULE_RE;
}

# Is it in a directory that holds loadable modules?
sub is_module_file
{
	my ($file) = @_;
	return scalar($file =~ $MODULE_RE);
}

# The lines that nm prints for these arguments
sub run_nm
{
	my @args = @_;

	local $ENV{LC_ALL} = 'C';
	open my $fh, '-|', 'nm', @args or die "could not run nm: $!\n";
	chomp(my @lines = <$fh>);
	close $fh or die "nm failed\n";
	return @lines;
}

sub read_file
{
	my ($path) = @_;

	open my $fh, '<:raw', $path or die "could not open \"$path\": $!\n";
	my $text = do { local $/ = undef; <$fh> };
	close $fh;
	return $text;
}

# A string that changes whenever the file does; empty if there is no file
sub stamp
{
	my ($path) = @_;
	my @stat = Time::HiRes::lstat($path) or return '';
	return join ' ', @stat[ 1, 2, 7 ],
	  map { sprintf '%.6f', $_ } @stat[ 9, 10 ];
}

# Map each file and symbolic link under $root to its stamp.
sub list_files
{
	my ($root) = @_;
	my %files;
	my @dirs = ('');

	while (defined(my $dir = pop @dirs))
	{
		my $dh;

		if (!opendir $dh, "$root/$dir")
		{
			# Tests may be running in a build tree, and removing directories.
			next if $dir ne '' && $!{ENOENT};
			die "could not open directory \"$root/$dir\": $!\n";
		}
		foreach my $name (grep { !/^\.(?:\.|git)?\z/ } readdir $dh)
		{
			# The file tests reuse the result of stamp()'s lstat.
			my $stamp = stamp("$root/$dir$name") or next;
			if    (-d _)         { push @dirs, "$dir$name/"; }
			elsif (-l _ || -f _) { $files{"$dir$name"} = $stamp; }
		}
		closedir $dh;
	}
	return \%files;
}

# Map each file that may hold backend code to the result of parse_source(),
# with the file's stamp added.  $files comes from list_files().  $previous is
# an earlier result, from which unchanged files are taken.
sub parse_tree
{
	my ($root, $files, $previous) = @_;
	my $postgres = is_postgres_tree($root);
	my %parsed;

	foreach my $file (keys %$files)
	{
		my ($stem, $suffix) = $file =~ /^(.*)\.([chly])\z/s or next;

		next if $postgres && $file !~ $SERVER_RE && $file !~ $MODULE_RE;

		# Leave bison's and flex's output to be made again.
		next
		  if $suffix =~ /[ch]/
		  && ($files->{"$stem.y"} || $files->{"$stem.l"});

		my $old = $previous->{$file};
		if ($old && $old->{stamp} eq $files->{$file})
		{
			$parsed{$file} = $old;
		}
		elsif (!-l "$root/$file")
		{
			$parsed{$file} = parse_source($file, read_file("$root/$file"));
			$parsed{$file}{stamp} = $files->{$file};
		}
	}
	return \%parsed;
}

1;
