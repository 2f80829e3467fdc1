#!/usr/bin/perl
#----------------------------------------------------------------------
#
# annotate.pl
#    Write each variable's class into its declarations
#
# See README, or run with --help.
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/annotate.pl
#
#----------------------------------------------------------------------

use strict;
use warnings FATAL => 'all';

use Cwd            qw(abs_path);
use Digest::SHA    qw(sha1_hex);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use Getopt::Long;
use Storable qw(nfreeze thaw);

use FindBin;
use lib $FindBin::RealBin;

use Declarations qw($CORE_MARKER);
use SourceTree
  qw(is_postgres_tree is_server_file list_files parse_tree read_file stamp);
use VariableList;

my $usage = <<'EOT';
Usage: annotate.pl --source DIR [--output DIR | --in-place] [OPTION]...

  --source DIR    PostgreSQL's source tree, or an extension's
  --output DIR    keep an annotated copy of the tree in DIR
  --in-place      annotate the tree itself
  --list FILE     the variables' classes (default: variables.list, in
                  src/tools/varclass or at the top of an extension's tree)
  --headers DIR   for an extension, the server's installed headers
                  (default: pg_config --includedir-server)
  --strict        fail if the list lacks a variable or has a stale entry
  --update        add missing variables to the list, and drop stale entries

With neither --output nor --in-place, the list is only checked or updated.
EOT

# What we remember about an output directory, kept in that directory
my $STATE_FILE = '.varclass-state';

# The header that tells the server whether it has been annotated
my $CLASSES_HEADER = 'src/include/varclass.h';

my ($source, $output, $in_place, $list_path, $headers, $strict, $update);
GetOptions(
	'source=s' => \$source,
	'output=s' => \$output,
	'in-place' => \$in_place,
	'list=s' => \$list_path,
	'headers=s' => \$headers,
	'strict' => \$strict,
	'update' => \$update,
	'help' => sub { print $usage; exit 0; }) or die $usage;
die $usage if @ARGV || !defined $source || (defined $output && $in_place);
die "\"$source\" is not a directory\n" unless -d $source;

my $postgres = is_postgres_tree($source);
die "\"$source\" has been configured, so a copy would use its unannotated "
  . "files; run \"make distclean\" there, or copy another checkout\n"
  if $postgres && defined $output && -e "$source/config.status";

my $list = load_list();
my $state = load_state();
my $files = list_files($source);
my $parsed = parse_tree($source, $files, $state->{parsed});

my %edits;          # for each file, the text to insert at each offset
my %definitions;    # for each name, the class it has in each defining file

reconcile_list();
annotate_definitions();
annotate_externs();
mark_modules();
$edits{$CLASSES_HEADER} //= {} if $files->{$CLASSES_HEADER};

if (defined $output)
{
	mirror();
}
elsif ($in_place)
{
	write_file("$source/$_", annotated_text($_), mode_of("$source/$_"))
	  foreach sort keys %edits;
}
exit 0;


sub load_list
{
	return VariableList->load($list_path) if defined $list_path && !$update;

	$list_path //=
	  $source . ($postgres ? '/src/tools/varclass' : '') . '/variables.list';
	return -e $list_path || $postgres
	  ? VariableList->load($list_path)
	  : VariableList->new;
}

sub load_state
{
	my $loaded = { parser => '', parsed => {}, copied => {} };
	return $loaded unless defined $output;

	make_path($output);
	my ($from, $to) = map { abs_path($_) =~ s{/?\z}{/}r } $source, $output;
	die "the source and output directories must not contain one another\n"
	  if index($from, $to) == 0 || index($to, $from) == 0;

	$loaded = thaw(read_file("$output/$STATE_FILE"))
	  if -e "$output/$STATE_FILE";

	# What another version of the parser found is of no use.
	my $parser = sha1_hex(read_file($INC{'Declarations.pm'}));
	$loaded->{parsed} = {} if $loaded->{parser} ne $parser;
	$loaded->{parser} = $parser;
	return $loaded;
}

# The declarations of a file, unless it is frontend code
sub declarations_in
{
	my ($file) = @_;
	return $parsed->{$file}{frontend}
	  ? ()
	  : @{ $parsed->{$file}{declarations} };
}

sub definitions_in
{
	my ($file) = @_;
	return grep { $_->{storage} ne 'extern' } declarations_in($file);
}

# What the list calls the variables of a declaration
sub list_names
{
	my ($decl) = @_;
	my $prefix = defined $decl->{function} ? "$decl->{function}." : '';
	return map { "$prefix$_" } @{ $decl->{names} };
}

# Make the list name just the variables that the tree has, and report or save
# the differences.  A variable that is already annotated need not be listed.
sub reconcile_list
{
	my (%seen, @problems);

	foreach my $file (sort grep { !$list->is_skipped($_) } keys %$parsed)
	{
		foreach my $decl (definitions_in($file))
		{
			foreach my $name (list_names($decl))
			{
				$seen{$file}{$name} = 1;
				next if $decl->{class} || $list->class_of($file, $name);
				push @problems,
				  "$file: \"$name\" is not listed, assuming session_local";
				$list->add($file, $name, 'session_local', undef);
			}
		}
	}
	foreach my $entry ($list->entries)
	{
		my ($file, $name) = @$entry;
		next if $seen{$file}{$name};
		push @problems, "$file: \"$name\" is listed but does not exist";
		$list->remove($file, $name);
	}

	warn "warning: $_\n" foreach @problems;
	if ($update)
	{
		write_file($list_path, $list->as_text,
			-e $list_path ? mode_of($list_path) : oct(666) & ~umask);
	}
	elsif ($strict && @problems)
	{
		die "\"$list_path\" is out of date; correct it, or use --update\n";
	}
	return;
}

# The one class that all of a declaration's variables have, if any
sub common_class
{
	my ($file, $decl, @classes) = @_;
	my %distinct = map { ($_ // '') => 1 } @classes;

	die "$file: the declarations of \"@{ $decl->{names} }\" "
	  . "call for different classes\n"
	  if keys %distinct > 1;
	return $classes[0];
}

sub annotate_definitions
{
	foreach my $file (sort keys %$parsed)
	{
		foreach my $decl (definitions_in($file))
		{
			my $class = $decl->{class};

			if (!$class && !$list->is_skipped($file))
			{
				$class = common_class($file, $decl,
					map { $list->class_of($file, $_) } list_names($decl));
				$edits{$file}{ $decl->{offset} } = "$class ";
			}
			next if $decl->{storage} eq 'static';

			# A skipped file of the server defines a variable that is not
			# ours, or that an annotated file defines for other platforms.
			next if !$class && in_server($file);
			$definitions{$_}{$file} = $class foreach @{ $decl->{names} };
		}
	}
	return;
}

sub in_server
{
	my ($file) = @_;
	return $postgres && is_server_file($file);
}

# For an extension, the directory of the server's headers
sub server_headers
{
	return "$source/src/include" if $postgres;
	return $headers if defined $headers;

	$headers = `pg_config --includedir-server`;
	die "could not run pg_config; use --headers\n" if $? != 0;
	chomp $headers;
	return $headers;
}

# For an extension, the class of each variable that the server declares
sub server_variables
{
	my $dir = server_headers();
	my %classes;

	foreach my $header (values %{ parse_tree($dir, list_files($dir), {}) })
	{
		foreach my $decl (grep { $_->{class} } @{ $header->{declarations} })
		{
			$classes{$_} = $decl->{class} foreach @{ $decl->{names} };
		}
	}
	return \%classes;
}

# The classes of the definitions that an extern declaration in $file can
# refer to: those of the same module if there are any, or else the server's.
sub classes_of_extern
{
	my ($file, $name) = @_;
	my @files = keys %{ $definitions{$name} // {} };

	if ($postgres)
	{
		my @near = grep { dirname($_) eq dirname($file) } @files;
		@files =
		  @near && !in_server($file) ? @near : grep { in_server($_) } @files;
	}
	return map { $definitions{$name}{$_} } @files;
}

# An extern declaration takes its class from the definition.  Even a skipped
# module has to agree with the server about the server's variables.
sub annotate_externs
{
	my $server_variables;

	foreach my $file (sort keys %$parsed)
	{
		my $core_header = $postgres && $file =~ m{^src/include/};

		foreach
		  my $decl (grep { $_->{storage} eq 'extern' } declarations_in($file))
		{
			my $class = $decl->{class};
			my @classes;

			foreach my $name (@{ $decl->{names} })
			{
				my @found = classes_of_extern($file, $name);
				@found = ($server_variables //= server_variables())->{$name}
				  if !@found && !$postgres;
				push @classes, @found ? @found : undef;
			}
			my $defined_as = common_class($file, $decl, @classes) or next;

			my $marker =
				 $core_header
			  && $defined_as eq 'session_local'
			  && !$decl->{marked};
			if (!$class)
			{
				$edits{$file}{ $decl->{offset} } =
				  $marker ? "$defined_as $CORE_MARKER " : "$defined_as ";
			}
			elsif ($class ne $defined_as)
			{
				die "$file: \"@{ $decl->{names} }\" is declared $class "
				  . "but defined $defined_as\n";
			}
			elsif ($marker)
			{
				$edits{$file}{ $decl->{offset} } = " $CORE_MARKER";
			}
		}
	}
	return;
}

# Have annotated modules tell the server that they are, if it wants to know.
sub mark_modules
{
	my @modules = grep { @{ $parsed->{$_}{magic} } && !$list->is_skipped($_) }
	  keys %$parsed;

	return unless @modules;
	return
	  unless read_file(server_headers() . '/fmgr.h') =~
	  /^#\s*define\s+PG_MODULE_MAGIC_REENTRANT\b/m;

	foreach my $file (@modules)
	{
		$edits{$file}{$_} = '_REENTRANT' foreach @{ $parsed->{$file}{magic} };
	}
	return;
}

sub annotated_text
{
	my ($file) = @_;
	my $text = read_file("$source/$file");
	my $insertions = $edits{$file} // {};

	die "\"$source/$file\" changed while it was being annotated\n"
	  if %$insertions && stamp("$source/$file") ne $files->{$file};

	substr($text, $_, 0, $insertions->{$_})
	  foreach sort { $b <=> $a } keys %$insertions;
	$text =~ s/^#define VARIABLES_ANNOTATED \Kfalse/true/m
	  if $file eq $CLASSES_HEADER;
	return $text;
}

sub mode_of
{
	my ($path) = @_;
	my @stat = stat $path or die "could not stat \"$path\": $!\n";
	return $stat[2] & oct(7777);
}

# Give $path these contents and this mode, without touching its modification
# time if it has the contents already, and without ever leaving half a file.
sub write_file
{
	my ($path, $text, $mode) = @_;
	my $unchanged = !-l $path && -f _ && read_file($path) eq $text;
	my $target = $unchanged ? $path : "$path.varclass-tmp";

	if (!$unchanged)
	{
		open my $fh, '>:raw', $target
		  or die "could not create \"$target\": $!\n";
		print $fh $text and close $fh
		  or die "could not write \"$target\": $!\n";
	}
	mode_of($target) == $mode
	  or chmod $mode, $target
	  or die "could not change the mode of \"$target\": $!\n";
	$unchanged
	  or rename $target, $path
	  or die "could not rename \"$target\" to \"$path\": $!\n";
	return;
}

sub remove_file
{
	my ($path) = @_;
	unlink $path
	  or $!{ENOENT}
	  or $!{ENOTDIR}
	  or die "could not remove \"$path\": $!\n";
	return;
}

sub copy_file
{
	my ($file) = @_;
	my ($from, $to) = ("$source/$file", "$output/$file");
	my $link = readlink $from;
	my $old_link = readlink $to;

	make_path(dirname($to));
	if (!defined $link)
	{
		write_file($to, annotated_text($file), mode_of($from));
	}
	elsif (!defined $old_link || $old_link ne $link)
	{
		remove_file($to);
		symlink $link, $to
		  or die "could not create symbolic link \"$to\": $!\n";
	}
	return;
}

sub save_state
{
	write_file("$output/$STATE_FILE", nfreeze($state), oct(666) & ~umask);
	return;
}

# Bring the output directory up to date.  For each file that we have put
# there, {copied} has a signature of everything that went into the copy and of
# the copy itself.  Other files in the directory are not ours to touch.
sub mirror
{
	my $copied = $state->{copied};

	delete $files->{$STATE_FILE};
	$state->{parsed} = $parsed;

	# Make would take these for the result of the annotated source.
	delete @{$files}{ map { /^(.*)\.c\z/s ? ("$1.o", "$1.bc") : () }
		  keys %$files };

	foreach my $file (grep { !$files->{$_} } keys %$copied)
	{
		remove_file("$output/$file");
		delete $copied->{$file};

		# Remove the directories that this leaves empty.
		my $dir = dirname($file);
		$dir = dirname($dir) while $dir ne '.' && rmdir "$output/$dir";
	}

	# Claim new files first, so that they are known even if we are interrupted.
	if (my @new = grep { !exists $copied->{$_} } keys %$files)
	{
		$copied->{$_} = '' foreach @new;
		save_state();
	}

	foreach my $file (sort keys %$files)
	{
		my $insertions = $edits{$file} // {};
		my $inputs = join '|', $files->{$file},
		  map { "$_$insertions->{$_}" } sort keys %$insertions;

		next if $copied->{$file} eq "$inputs|" . stamp("$output/$file");
		copy_file($file);
		$copied->{$file} = "$inputs|" . stamp("$output/$file");
	}
	save_state();
	return;
}
