
# Copyright (c) 2026, PostgreSQL Global Development Group

# A server with the same functions in each language that the build has.
#
# Each variant has a schema with its name, which holds:
#
#	remember(value)   store a global variable, and return its old value
#	run(query)        return the column "v" of the query's first row
#	persist(query)    run the query forever, whatever errors it raises
#	fail()            raise the language's own error
#	stumble()         cause an error of the server's; in Perl and Python, one
#	                  that the language does not turn into an exception
#	hold(path)        open a file and keep it open; only if untrusted

package Languages;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

our @EXPORT = qw(built_with connect_for is_trusted jit_settings start_node
  variants $DIE $DIED);

our $DIE = 'SELECT pg_terminate_backend(pg_backend_pid()) AS v';
our $DIED = qr/^FATAL: terminating connection due to administrator/;

my %bodies = (
	tcl => {
		remember => q{
			set old [expr {[info exists ::value] ? $::value : {}}]
			set ::value $1
			return $old},
		run => 'spi_exec $1; return $v',
		persist => 'while 1 { catch { spi_exec $1 } }',
		fail => 'error "on purpose"',
		stumble => 'elog NOTICE "\0"',
		hold => 'set ::file [open $1]; return held',
	},
	perl => {
		remember => q{
			my $old = $_SHARED{value} // '';
			$_SHARED{value} = $_[0];
			return $old},
		run => 'return spi_exec_query($_[0])->{rows}[0]{v}',
		persist => 'while (1) { eval { spi_exec_query($_[0]) } }',
		fail => 'die "on purpose\n"',
		stumble => 'quote_literal("\0")',
		hold => 'open $_SHARED{file}, "<", $_[0] or die; return "held"',
	},
	python => {
		remember =>
		  "old = GD.get('value', '')\nGD['value'] = args[0]\nreturn old",
		run => "return plpy.execute(args[0])[0]['v']",
		persist =>
		  "while True:\n try:\n  plpy.execute(args[0])\n except:\n  pass",
		fail => "raise ValueError('on purpose')",
		stumble => q{plpy.notice('\ud800')},
		hold => "GD['file'] = open(args[0])\nreturn 'held'",
	});

# From each variant to its language in SQL, and in configure's terms
my %variants = (
	tcl => [ 'pltcl', 'tcl' ],
	tclu => [ 'pltclu', 'tcl' ],
	perl => [ 'plperl', 'perl' ],
	perlu => [ 'plperlu', 'perl' ],
	python => [ 'plpython3u', 'python' ],
	python_shared => [ 'plpython3u', 'python' ]);

sub built_with { return ($ENV{"with_$_[0]"} // '') eq 'yes'; }
sub is_trusted { return $variants{ $_[0] }[0] !~ /u$/; }

sub variants
{
	return grep { built_with($variants{$_}[1]) } sort keys %variants;
}

# Startup parameters that have every expression compiled, with inlining
sub jit_settings
{
	return (
		jit => 'on',
		map { ("jit_${_}above_cost" => 0) } '', 'inline_', 'optimize_');
}

# Open a session for a variant, or for "jit".
sub connect_for
{
	my ($node, $variant, %params) = @_;

	$params{'plpython.shared_interpreter'} = 'on'
	  if $variant eq 'python_shared';
	%params = (jit_settings(), %params) if $variant eq 'jit';
	return $node->session(search_path => "$variant, public", %params);
}

# Start a node, or skip the script if the build has nothing that it "needs".
sub start_node
{
	my (%params) = @_;

	require_threads();
	plan skip_all => "this build lacks @{ $params{needs} }"
	  unless grep { built_with($_) } @{ $params{needs} };

	my $node = ThreadTest::Cluster->create(
		'main',
		extra => [ '--encoding=UTF8', '--no-locale' ],
		conf => "autovacuum = off\nlog_statement = none\njit = off\n"
		  . ($params{conf} // ''));
	$node->start;

	foreach my $variant (variants())
	{
		my ($language, $family) = @{ $variants{$variant} };
		my $session = connect_for($node, $variant);

		$session->query_safe(
			"CREATE EXTENSION IF NOT EXISTS $language; CREATE SCHEMA $variant");
		foreach my $name (sort keys %{ $bodies{$family} })
		{
			next if $name eq 'hold' && is_trusted($variant);
			$session->query_safe(
				"CREATE FUNCTION $name(text DEFAULT '') RETURNS text
				 LANGUAGE $language AS \$f\$\n$bodies{$family}{$name}\n\$f\$");
		}
		$session->quit;
	}
	return $node;
}

1;
