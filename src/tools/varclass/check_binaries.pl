#!/usr/bin/perl
#----------------------------------------------------------------------
#
# check_binaries.pl
#    Check that no variable is shared between threads by accident
#
# Each writable object in the linked server and in the annotated modules must
# be thread-local, or have a shared class.  This catches what annotate.pl
# cannot see, such as variables declared by macros or in generated files.
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/check_binaries.pl
#
#----------------------------------------------------------------------

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename dirname);
use Getopt::Long;

use FindBin;
use lib $FindBin::RealBin;

use SourceTree qw(is_module_file is_server_file list_files parse_tree run_nm);
use VariableList;

my $usage = "Usage: check_binaries.pl [--source DIR] BUILD_DIR\n";
my $source = "$FindBin::RealBin/../../..";

GetOptions('source=s' => \$source) or die $usage;
die $usage unless @ARGV == 1;
my ($build) = @ARGV;

my $list = VariableList->load("$source/src/tools/varclass/variables.list");
my @shared = shared_variables();
my $failures = 0;

check_binary('src/backend/postgres',
	grep { is_server_file($_->{file}) } @shared);

foreach my $module (sort keys %{ list_files($build) })
{
	next
	  if $module !~ /\.so\z/
	  || !is_module_file($module)
	  || $list->is_skipped($module);

	my $dir = dirname($module);
	check_binary($module,
		grep { $_->{file} =~ m{^(?:\Q$dir\E|src/include)/} } @shared);
}

die "give these variables a class, or make them const\n" if $failures;
exit 0;


# The variables that the list or an annotation says are shared
sub shared_variables
{
	my $parsed = parse_tree($source, list_files($source), {});
	my @variables;

	foreach my $file (keys %$parsed)
	{
		foreach my $decl (@{ $parsed->{$file}{declarations} })
		{
			next if $decl->{storage} eq 'extern';

			my $prefix =
			  defined $decl->{function} ? "$decl->{function}." : '';
			foreach my $name (@{ $decl->{names} })
			{
				my $class = $decl->{class}
				  // $list->class_of($file, "$prefix$name");

				next if !defined $class || $class eq 'session_local';
				push @variables,
				  {
					file => $file,
					name => $name,
					prefix => $prefix,
					global => $decl->{storage} eq 'global'
				  };
			}
		}
	}
	return @variables;
}

# Report the writable objects of a binary that are not among @allowed.
sub check_binary
{
	my ($binary, @allowed) = @_;
	my %global;

	# These are never written, but have no declaration that we could annotate.
	my %static = (
		'*' => { yyloc_default => 1, yy_start_state_list => 1 },
		'aio_target.c' => { __compound_literal => 1, '.compoundliteral' => 1 }
	);

	# The list does not cover C++.  The JIT's two are pg_global in its source,
	# and LLVM's headers define the third.
	$static{'llvmjit_error.cpp'}{$_} = 1
	  foreach qw(_ZL15old_new_handler _ZL13handlers_once);
	$global{"_ZN4llvm$_"} = 1
	  foreach
	  qw(29VerifyEnableABIBreakingChecksE 30VerifyDisableABIBreakingChecksE);

	foreach my $variable (@allowed)
	{
		my ($file, $name) = @$variable{qw(file name)};

		# What looks global can be static after all, through NON_EXEC_STATIC.
		$global{$name} = 1 if $variable->{global};

		# A header's variable can turn up in any file, and configure links
		# pg_sema.c and pg_shmem.c to the platform's implementations.
		my $unit =
		  $file =~ /\.h\z/ ? '*' : basename($file) =~ s/\.[ly]\z/.c/r;
		$unit =~ s/^[a-z]+_/pg_/
		  if $file =~ m{^src/backend/port/\w+_s(?:ema|hmem)\.c\z};

		# gcc names a function's variable NAME.NUMBER, and clang FUNCTION.NAME.
		$static{$unit}{$_} = 1 foreach $name, "$variable->{prefix}$name";
	}

	# In symbol table order, each file's name precedes its static variables.
	my ($unit, $symbols) = ('', 0);
	foreach my $line (
		run_nm(qw(--format=sysv --no-sort --debug-syms), "$build/$binary"))
	{
		my ($name, undef, $kind, $type, undef, undef, $section) =
		  map { s/^\s+|\s+$//gr } split /\|/, $line, -1;

		next unless defined $section;
		$symbols++;
		$unit = $name =~ s{.*/}{}r if $type eq 'FILE';
		next unless $type eq 'OBJECT' && $section =~ /^\.[ls]?(?:data|bss)$/;

		# These belong to the C library, the compiler or the linker.
		next
		  if $name =~ /@|^(?:__(?!compound_literal)|DW\.ref\.)/
		  || ($unit eq 'crtstuff.c' && $kind =~ /[a-z]/);

		# The linker makes a module's hidden symbols local, after a blank FILE.
		$name =~ s/\.\d+$//;
		my $is_static = $kind =~ /[a-z]/ && $unit ne '';
		next
		  if $is_static
		  ? $static{$unit}{$name} || $static{'*'}{$name}
		  : $global{$name};

		print "$binary: "
		  . ($is_static ? "$unit: " : '')
		  . "\"$name\" is writable, but neither thread-local nor shared\n";
		$failures++;
	}
	die "\"$build/$binary\" has no symbol table\n" unless $symbols;
	return;
}
