#----------------------------------------------------------------------
#
# Declarations.pm
#    Find the writable variables of static storage duration in a source file
#
# This is not a C parser.  It sees the text before preprocessing, so that it
# finds the variables of every configuration, and it relies on PostgreSQL's
# coding style.  It does not see a variable that a macro declares;
# check_binaries.pl exists to notice what is missed here.
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/Declarations.pm
#
#----------------------------------------------------------------------

package Declarations;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
our @EXPORT_OK = qw(parse_source $CLASS_RE $CORE_MARKER);

# The words that varclass.h defines
our $CLASS_RE = qr/session_local|pg_global|static_singleton|postmaster_guc/;
our $CORE_MARKER = 'core_variable';

my $STORAGE_RE = qr/static|extern|NON_EXEC_STATIC|PGDLLIMPORT|PGDLLEXPORT/;
my $PARENS_RE = qr/(\((?:[^()]++|(?-1))*+\))/;
my $BRACES_RE = qr/(\{(?:[^{}]++|(?-1))*+\})/;

# All the text that we ignore is overwritten with spaces, rather than removed,
# so that offsets stay those of the file.
sub blank
{
	my ($text) = @_;
	$text =~ tr/\n/ /c;
	return $text;
}

# Blank all of a bison or flex file that is not C at file scope, except for
# one-line static declarations within actions.
sub blank_grammar
{
	my ($text) = @_;
	my ($section, $closer, $result) = (0, undef, '');

	foreach my $line (split /^/, $text)
	{
		my $keep = 0;

		if ($section == 2)
		{
			$keep = 1;
		}
		elsif (defined $closer)
		{
			$keep = $line !~ $closer;
			undef $closer unless $keep;
		}
		elsif ($line =~ /^%%/)
		{
			$section++;
		}
		elsif ($section == 1)
		{
			$keep = $line =~ /^\s+static\s.*;\s*$/;
		}
		elsif ($line =~ /^%\{/)
		{
			$closer = qr/^%\}/;
		}
		elsif ($line =~ /^%(?:top|code)[\w\s]*\{\s*$/)
		{
			$closer = qr/^\}\s*$/;
		}
		$result .= $keep ? $line : blank($line);
	}
	return $result;
}

# Blank comments, literals and preprocessor directives.  Conditionals leave a
# control character behind: \1 for #if, \2 for #elif and #else, \3 for #endif.
sub blank_non_code
{
	my ($text) = @_;

	$text =~ s/^\xEF\xBB\xBF/   /;
	$text =~ s{(?=[/"'])(/\*.*?\*/|//[^\n]*
			   |"(?:[^"\\\n]++|\\\r?.)*+"|'(?:[^'\\\n]++|\\.)*+')}
			  {' ' x length $1}gsex;
	$text =~ s{^([ \t]*\#[ \t]*(\w*)(?:[^\n\\]++|\\\r?\n|\\)*+)}{
		my ($length, $word) = (length $1, $2);
		my $mark =
			$word =~ /^if/ ? "\1"
		  : $word =~ /^el/ ? "\2"
		  : $word eq 'endif' ? "\3"
		  : ' ';
		$mark . ' ' x ($length - 1);
	}gme;

	# An extern "C" block opens no scope; its closing brace is ignored later.
	$text =~ s/\b(extern\s+\{)/blank($1)/ge;
	return $text;
}

# Return the name that one declarator declares and whether the object is
# const, or nothing if it is not a variable.  $base_const says whether the
# declaration's specifiers include const.
sub parse_declarator
{
	my ($text, $base_const) = @_;
	my ($before, $name);

	if ($text =~ /^([^(]*\(\s*\*[\w\s*]*?)\b(\w+)\s*\)/)
	{
		# pointer to function or array
		($before, $name) = ($1, $2);
	}
	elsif ($text =~ /^([^(]*?)\b(\w+)\s*$/)
	{
		($before, $name) = ($1, $2);
	}
	else
	{
		return;
	}

	return ($name, $base_const) unless $before =~ /\*([^*]*)$/;
	return ($name, scalar($1 =~ /\bconst\b/));
}

# Describe the statement that starts at $offset, if it declares writable
# variables.  $text excludes the semicolon.
sub parse_statement
{
	my ($text, $offset) = @_;

	$text =~ tr/\1-\3/ /;
	$text =~ /^\s*((?:(?:$STORAGE_RE)\s+)*)/;
	my $storage = $1;
	my $insert_at = $offset + $+[0];
	$text = substr($text, $+[0]);

	return if $text =~ /^typedef\b/;

	$text =~ s/$BRACES_RE/ {} /g;
	$text =~ s/\b(?:pg_attribute_\w+|__attribute__|alignas)\s*$PARENS_RE/ /g;
	$text =~ s/\bPG_USED_FOR_ASSERTS_ONLY\b/ /g;
	$text =~ s/(\[(?:[^\[\]]++|(?-1))*+\])/ /g;

	# a type spelled with a macro, like OpenSSL's STACK_OF(X509)
	$text =~ s/^((?:\w+\s+)*[A-Z_]+)\(\w+\)(?=[\s*]+\w+\s*(?:=|,|$))/$1/;

	my ($class, $marked, $class_end);
	if ($text =~ s/^($CLASS_RE)\b//)
	{
		$class = $1;
		$class_end = $insert_at + length $class;
	}
	$class = $1 if $text =~ s/\b($CLASS_RE)\b//;
	$marked = $text =~ s/\b$CORE_MARKER\b//;

	# Only the commas outside parentheses separate declarators.
	$text =~ s/$PARENS_RE/$1 =~ tr{,=}{ }r/ge;
	my @declarators = map { s/=.*//sr } split /,/, $text;
	return unless @declarators;

	# The first must have a type as well as a name.
	$declarators[0] =~
	  s/\b(?:struct|union|enum)\b\s*(?:\w+\s*(?:\{\})?|\{\})/type /;
	return unless $declarators[0] =~ /^\s*\w+[\s*(]+.*\w/s;

	my $base_const = $declarators[0] =~ /^[^*(]*\bconst\b/;
	my @names;
	foreach my $declarator (@declarators)
	{
		my ($name, $const) = parse_declarator($declarator, $base_const);
		push @names, $name if defined $name && !$const;
	}
	return unless @names;

	return {
		names => \@names,
		storage => $storage =~ /\bextern\b/ ? 'extern'
		: $storage =~ /\bstatic\b/ ? 'static'
		: 'global',
		class => $class,
		marked => $marked,
		plain => scalar($declarators[0] !~ /\*/),
		offset => $class_end // $insert_at,
	};
}

# Find the declarations in code that has been through blank_non_code().
sub find_declarations
{
	my ($code) = @_;
	my (@found, @conditionals, %functions);

	my $depth = 0;    # of braces
	my $function;     # whose body we are in
	my $start = 0;    # of the statement being collected, if any
	my $start_depth = 0;

	while ($code =~ /([{};\1-\3]|\b(?:static|extern)\b)/g)
	{
		my ($token, $at) = ($1, $-[0]);

		if ($token eq ';')
		{
			next unless defined $start && $depth == $start_depth;

			my $decl =
			  parse_statement(substr($code, $start, $at - $start), $start);
			if ($decl)
			{
				$decl->{function} = $function if $decl->{storage} eq 'static';
				push @found, $decl;
			}
			$start = defined $function ? undef : $at + 1;
		}
		elsif ($token eq '{')
		{
			next if $depth++ > 0;

			my $head = substr($code, $start, $at - $start) =~ tr/\1-\3/ /r;
			next unless $head =~ /\)\s*$/ && $head !~ /=/;

			$head =~ s/\b(?:pg_attribute_\w+|__attribute__)\s*$PARENS_RE//g;
			next unless $head =~ /(\w+)\s*(?:$PARENS_RE\s*)+$/;
			$function = $1;
			$functions{$function} = 1;
			undef $start;
		}
		elsif ($token eq '}')
		{
			if ($depth == 0 || (--$depth == 0 && defined $function))
			{
				undef $function;
				($start, $start_depth) = ($at + 1, 0);
			}
		}
		elsif ($token eq "\1")
		{
			push @conditionals, [ $depth, $function ];
		}
		elsif ($token eq "\2")
		{
			# Each branch may open the same block, so start each afresh.
			next if !@conditionals || $depth == $conditionals[-1][0];
			($depth, $function) = @{ $conditionals[-1] };
			($start, $start_depth) = (defined $function ? undef : $at + 1, 0);
		}
		elsif ($token eq "\3")
		{
			pop @conditionals;
		}
		elsif (defined $function || $depth == 0)
		{
			# This also drops a preceding macro call that has no semicolon.
			($start, $start_depth) = ($at, $depth);
		}
	}

	# A prototype written with a typedef looks just like a variable.
	return grep {
		!(     $_->{plain}
			&& !defined $_->{function}
			&& $functions{ $_->{names}[0] })
	} @found;
}

# Parse the contents of a .c, .h, .y or .l file.  Returns a hash of:
#
# frontend: true if the file is compiled only as frontend code
# magic: the offsets just past "PG_MODULE_MAGIC" in uses of that macro and of
#   PG_MODULE_MAGIC_EXT
# declarations: for each declaration of writable variables, a hash of
#   names: the variables
#   storage: "static", "extern" or "global"
#   function: the enclosing function of a static variable, if any
#   class: the class it is already annotated with, if any
#   marked: whether it already has $CORE_MARKER
#   plain: whether the first declarator lacks a "*"
#   offset: where the class belongs, or just past the class it has
sub parse_source
{
	my ($path, $text) = @_;

	my $frontend = $text =~ /^#\s*include "postgres_fe\.h"/m
	  && $text !~ /^#\s*include "postgres\.h"/m;

	$text = blank_grammar($text) if $path =~ /\.[yl]$/;
	my $code = blank_non_code($text);

	my @magic;
	push @magic, $+[1] while $code =~ /\b(PG_MODULE_MAGIC)(?:_EXT)?\b/g;

	return {
		frontend => $frontend,
		magic => \@magic,
		declarations => [ find_declarations($code) ],
	};
}

1;
