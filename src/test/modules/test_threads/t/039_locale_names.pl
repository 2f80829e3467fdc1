
# Copyright (c) 2026, PostgreSQL Global Development Group

# The server accepts the names of locales that the C library does, and keeps
# nothing for the names that it has been given.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

# The first two are usually in the archive, and the third is a directory.
foreach my $locale (qw(de_DE.UTF-8 de_DE.ISO-8859-1 C.utf8))
{
	plan skip_all => "locale $locale is missing" unless have_locale($locale);
}

# Directories for LOCPATH, with each of the parts that a name can have
my $locpath = PostgreSQL::Test::Utils::tempdir;
symlink '/usr/lib/locale/C.utf8', "$locpath/$_"
  or die "could not create link: $!"
  foreach qw(aa bb_BB cc_CC.utf8 dd_DD.UTF-8 ee@mod ff_FF.latin1);

# These sort unlike the others, and have the plain names of some of them.
system_or_bail(qw(localedef --no-archive -i de_DE -f UTF-8), "$locpath/gg.UTF-8");
symlink 'aa', "$locpath/$_"
  or die "could not create link: $!"
  foreach qw(gg gg.utf8 german);

my @names = (
	qw(POSIX posix german GERMAN deutsch . .. / /.. ../locale/C.utf8 _DE .utf8
	  /../locale/C.utf8 C.utf8/ /C.utf8/. /C.utf8/./ /./C.utf8 /C.utf8///x
	  /C.utf8//x /aa/./ //bb_BB// /ee@mod/././ /aa.ISO-10646/UTF8 locale-archive
	  LC_TIME=C; C.utf8@;x), 'C.utf8@' . 'x' x 248, 'C.utf8@' . 'x' x 249);
foreach my $start (
	qw(C C_ C_XX de de_DE de_XX /C //C /de_DE aa aa_XX bb bb_BB cc_CC dd_DD ee ff_FF)
  )
{
	foreach my $codeset ('',
		qw(. .utf8 .UTF-8 .utf-8 .u-t-f-8 .U!TF8 .8859-1 .latin1 .OSF05010001 .-),
		'.UTF8,')
	{
		push @names, map { "$start$codeset$_" } '', '@', '@mod';
	}
}

my $accepted = q{
	CREATE FUNCTION pg_temp.accepts(name text) RETURNS bool LANGUAGE plpgsql AS $$
	BEGIN
		RETURN set_config('lc_time', name, true) = name;
	EXCEPTION WHEN invalid_parameter_value THEN
		RETURN false;
	END $$;
	SELECT name FROM string_to_table('} . "@names" . q{', ' ') name
	 WHERE pg_temp.accepts(name)};

my $node = ThreadTest::Cluster->create('main', conf => 'autovacuum = off');

# Ask a server of processes, and then one in the mode under test, which stays up.
sub compare_with_libc
{
	my ($when) = @_;

	$node->append_conf('postgresql.auto.conf', 'multithreaded = off');
	$node->start;
	my $expected = $node->query($accepted);
	$node->query('ALTER SYSTEM RESET multithreaded');
	$node->restart;

	like($expected, qr/^C\.utf8\@mod$/m, "the C library is lenient $when");
	is_deeply(
		[ split /\n/, $node->query($accepted) ],
		[ split /\n/, $expected ],
		"the same names are accepted $when");
	return;
}

{
	local $ENV{LOCPATH} = $locpath;

	compare_with_libc('with LOCPATH');
	$node->query("CREATE DATABASE unicode TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");

	is( $node->query(
			qq{CREATE COLLATION pg_temp.c (locale = '$_->[0]');
			  SELECT 'a' < 'B' COLLATE pg_temp.c},
			database => 'unicode'),
		$_->[1],
		"$_->[0] has the order of its own directory")
	  foreach [ 'gg.UTF-8', 't' ], [ 'gg.utf-8', 'f' ], [ 'german@mod', 'f' ];

	if (threaded())
	{
		my $main = $node->session;
		my $use_locales = sub {
			$node->query(
				q{SELECT count(set_config('lc_time', 'aa@' || n % 2, true) || to_char(now(), 'TMDay'))
				    FROM generate_series(1, 2000) n});
			return $node->usage($main)->{heap};
		};

		$main->query_safe('CREATE EXTENSION test_threads');
		my $before = $use_locales->();
		cmp_ok($use_locales->() - $before, '<', 100_000, 'LOCPATH costs no memory');
	}

	like($node->session->query("SET lc_time = 'late'"),
		qr/^ERROR: invalid value/, 'a locale is missing');
	symlink 'aa', "$locpath/late" or die "could not create link: $!";
	is($node->session->query("SET lc_time = 'late'"),
		'', 'a new session finds it once it is installed');
	$node->stop;
}

compare_with_libc('without LOCPATH');

$node->query(
	"CREATE DATABASE odd TEMPLATE template0 ENCODING 'UTF8'
	   LOCALE_PROVIDER libc LOCALE 'de_DE.u-t-f-8'");
is( $node->query(
		q{CREATE TABLE output (line text);
		  COPY output FROM PROGRAM 'echo $LC_CTYPE';
		  SELECT datctype, line, 'a' < 'B' FROM pg_database, output WHERE datname = 'odd'},
		database => 'odd'),
	'de_DE.u-t-f-8|de_DE.u-t-f-8|t',
	'a database keeps the spelling of its locale');

# Only threads have a heap in common.
if (threaded())
{
	my $main = $node->session;
	my %kinds = (
		missing => q{'x' || n || '_YY.UTF-8'},
		archive => q{'de_DE.utf8' || translate(n::text, '0123456789', '-_!#^&*()+')},
		modifier => q{'C.utf8@' || n},
		codeset => q{'C.utf8' || translate(n::text, '0123456789', '~|!#^&*()+')},
		'wrong codeset' => q{'C.utf8' || translate(n::text, '0123456789', '-_.:^&*()+')});

	# Use each of a range of names in each way, in a session that then ends.
	my $use_names = sub {
		my ($name, $first, $last) = @_;

		$node->query(
			qq{DO \$\$ DECLARE command text; BEGIN
			  FOR n IN $first .. $last LOOP
				FOREACH command IN ARRAY ARRAY[
				  'SET lc_time = %L; SELECT to_char(now(), ''TMDay'')',
				  'SET lc_monetary = %L; SELECT 1::money',
				  'CREATE COLLATION pg_temp.c (locale = %L); DROP COLLATION pg_temp.c']
				LOOP
				  BEGIN
					EXECUTE format(command, $name);
				  EXCEPTION WHEN invalid_parameter_value THEN
				  END;
				END LOOP;
			  END LOOP;
			END \$\$});
		return $node->usage($main)->{heap};
	};

	foreach my $kind (sort keys %kinds)
	{
		my $before = $use_names->($kinds{$kind}, 1, 50);

		# The C library would keep at least a kilobyte for each.
		cmp_ok($use_names->($kinds{$kind}, 51, 350) - $before,
			'<', 100_000, "names leave nothing behind: $kind");
	}
}
$node->stop;

done_testing();
