
# Copyright (c) 2026, PostgreSQL Global Development Group

# Each session has the locale of its database and settings, whatever the
# others are doing.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

foreach my $locale (qw(de_DE.UTF-8 de_DE.ISO-8859-1 tr_TR.UTF-8))
{
	plan skip_all => "locale $locale is missing" unless have_locale($locale);
}

my $node = ThreadTest::Cluster->create('main');
{
	local $ENV{LC_ALL} = 'de_DE.UTF-8';
	$node->start;
}

# Text search classifies characters by the C library's current locale, while
# lower() and sorting use a locale object.  A program inherits LC_CTYPE.
my $probe = q{
	SELECT lower('I') = 'i', 'a' < 'B', alias
	  FROM ts_debug('simple', U&'a\00E4a') LIMIT 1;
	SELECT count(*) FROM ts_parse('default', U&'a\00D7a');
	TRUNCATE output;
	COPY output FROM PROGRAM 'echo $LC_CTYPE';
	TABLE output};
my %databases = (
	c => [ 'UTF8', 'C', "t|f|word\n1" ],
	german => [ 'UTF8', 'de_DE.UTF-8', "t|t|word\n3" ],
	latin1 => [ 'LATIN1', 'de_DE.ISO-8859-1', "t|t|word\n3" ],
	turkish => [ 'UTF8', 'tr_TR.UTF-8', "f|t|word\n3" ]);

my %sessions;
foreach my $name (sort keys %databases)
{
	my ($encoding, $locale) = @{ $databases{$name} };

	$node->query(
		"CREATE DATABASE $name TEMPLATE template0 ENCODING '$encoding'
		   LOCALE_PROVIDER libc LOCALE '$locale'");
	$sessions{$name} = $node->session(database => $name);
	$sessions{$name}->query_safe('CREATE TABLE output (line text)');
}

sub check_databases
{
	my ($when) = @_;

	foreach my $name (sort keys %databases)
	{
		my (undef, $locale, $expected) = @{ $databases{$name} };
		is($sessions{$name}->query($probe),
			"$expected\n$locale", "$name, $when");
	}
	return;
}

check_databases('with all connected');
$node->query('', database => 'c');
check_databases('after a session with another locale has ended');

my ($german, $plain) = map { $node->session(database => 'c') } 1 .. 2;
my $formats = q{SELECT to_char(1.5, '9D9'), to_char(date '2000-10-01', 'TMMonth'),
	1234::money::text ~ '^1\.234,00', 1.5::float8};
$german->query_safe(
	"SET lc_$_ = 'de_DE.UTF-8'") foreach qw(monetary numeric time);
$plain->query_safe("SET lc_$_ = 'C'") foreach qw(monetary numeric time);
is($german->query($formats), ' 1,5|Oktober|t|1.5', 'lc_* settings apply');
is($plain->query($formats), ' 1.5|October|f|1.5', 'to one session');

# Checking a locale's name switches to it for a moment.  Meanwhile strtod()
# must not take a comma for the decimal point in another session.
$german->send_query(
	q{DO $$ BEGIN
	    RAISE NOTICE 'started';
	    LOOP PERFORM set_config('lc_numeric', 'de_DE.UTF-8', false); END LOOP;
	  END $$})->read_message;
is( $plain->query(
		q{SELECT sum((n || '.5')::float8) FROM generate_series(1, 300000) n}),
	45000300000,
	'checking a locale does not affect other sessions');
$german->cancel->answer;

is( $german->query("SET lc_time = 'nowhere'"),
	'ERROR: invalid value for parameter "lc_time": "nowhere"',
	'an unknown locale is refused');
like(
	$german->query(
		"CREATE DATABASE bad TEMPLATE template0 ENCODING 'UTF8'
		   LOCALE_PROVIDER libc LOCALE 'de_DE.ISO-8859-1'"),
	qr/^ERROR: encoding "UTF8" does not match locale/,
	'as is one with the wrong encoding');
check_databases('in the end');

# The empty name stands for the database's locale, not the postmaster's.
my %empty = (c => 'f|t', german => 't|t', turkish => 't|f');
foreach my $name (sort keys %empty)
{
	is( $sessions{$name}->query(
			q{CREATE COLLATION empty (locale = '');
			  SELECT 'a' < 'B' COLLATE empty, lower('I' COLLATE empty) = 'i'}),
		$empty{$name},
		"a collation with the empty name in $name");
}
is( $sessions{turkish}->query(
		q{CREATE COLLATION halves (lc_collate = 'C', lc_ctype = '');
		  CREATE COLLATION listed (locale = 'LC_COLLATE=C;LC_CTYPE=');
		  SELECT lower('I' COLLATE halves) = 'i', lower('I' COLLATE listed) = 'i'}),
	'f|f',
	'the empty name for one category');
$sessions{turkish}->query_safe(
	"CREATE DATABASE empty TEMPLATE template0 ENCODING 'UTF8'
	   LOCALE_PROVIDER libc LOCALE ''");
is( $node->query(
		"SELECT datcollate, datctype FROM pg_database WHERE datname = 'empty'"),
	'tr_TR.UTF-8|tr_TR.UTF-8',
	'a database with the empty name');
is( $sessions{german}->query(
		"SET lc_monetary = ''; SET lc_numeric = ''; SET lc_time = ''; $formats"),
	' 1.5|October|f|1.5',
	'settings with the empty name');

# Without a setting, lc_messages stays what the postmaster last had.
$node->adjust_conf('postgresql.conf', 'lc_messages', "'tr_TR.UTF-8'");
$node->reload_and_wait;
$node->adjust_conf('postgresql.conf', 'lc_messages', undef);
$node->reload_and_wait;
is( $node->query(
		q{CREATE TABLE output (line text);
		  COPY output FROM PROGRAM 'echo $LC_MESSAGES'; TABLE output}),
	'tr_TR.UTF-8',
	'lc_messages with the empty name');
$node->stop;

done_testing();
