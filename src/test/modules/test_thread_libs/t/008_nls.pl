# Copyright (c) 2026, PostgreSQL Global Development Group

# Messages are in each session's language and encoding.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use POSIX qw(setlocale LC_MESSAGES);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'NLS is not supported by this build'
  unless built_with('ENABLE_NLS');
foreach my $locale (qw(de_DE.ISO-8859-1 de_DE.UTF-8))
{
	plan skip_all => "locale $locale is not installed"
	  unless setlocale(LC_MESSAGES, $locale);
}

# "No space left on device" has an a-umlaut in German.
my $libc_is_translated = do { use locale; local $! = POSIX::ENOSPC; "$!" =~ /^Auf/ };
setlocale(LC_MESSAGES, 'C');

my $node = start_node();

my %databases = (
	latin_c => "ENCODING LATIN1 LOCALE 'C'",
	latin_de => "ENCODING LATIN1 LOCALE 'de_DE.ISO-8859-1'",
	utf8_c => "ENCODING UTF8 LOCALE 'C'",
	utf8_de => "ENCODING UTF8 LOCALE 'de_DE.UTF-8'");

# The server converts to the client's UTF-8 from the database's encoding.
my %sessions;
local $ENV{PGCLIENTENCODING} = 'UTF8';
foreach my $name (sort keys %databases)
{
	$node->safe_psql('postgres',
		"CREATE DATABASE $name TEMPLATE template0 $databases{$name}");
	$sessions{$name} = $node->background_psql($name);
	$sessions{$name}->query_safe(
		q{
		CREATE EXTENSION dblink;
		CREATE FUNCTION error_of(command text) RETURNS text LANGUAGE plpgsql AS $$
		DECLARE
			detail text;
		BEGIN
			EXECUTE command;
		EXCEPTION WHEN OTHERS THEN
			GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
			RETURN SQLERRM || ' ' || detail;
		END $$;
		SET lc_messages = 'de_DE.UTF-8';
	});
}

my @cases = (
	[ 'server', q{SELECT 'x'::int}, qr/ung\xc3\xbcltige Eingabesyntax/ ],
	[
		'plural', 'SELECT concat(' . join(',', 1 .. 101) . ')',
		qr/Argumente an eine Funktion \xc3\xbcbergeben/
	],
	[
		'PL/pgSQL', q{DO 'BEGIN RAISE NOTICE ''%''; END'},
		qr/zu wenige Parameter f\xc3\xbcr RAISE/
	],
	[
		'libpq', q{SELECT dblink_connect('no_such_option=1')},
		qr/ung\xc3\xbcltige Verbindungsoption/
	]);
push @cases, [ 'libc', "COPY (SELECT 1) TO '/dev/full'", qr/Ger\xc3\xa4t/ ]
  if $libc_is_translated;

foreach my $case (@cases)
{
	my ($source, $command, $expected) = @$case;

	like($sessions{$_}->query_safe("SELECT error_of(\$\$$command\$\$)"),
		$expected, "$source message in $_")
	  for sort keys %sessions;
}

my $query = q{SELECT error_of($$SELECT 'x'::int$$)};
like(
	$sessions{latin_c}->query_safe("SET lc_messages = 'C'; $query"),
	qr/invalid input syntax/,
	'a session changes its language');
like($sessions{utf8_c}->query_safe($query),
	qr/Eingabesyntax/, 'others keep theirs');

$_->quit for values %sessions;

done_testing();
