
# Copyright (c) 2026, PostgreSQL Global Development Group

# Names of ICU locales mean what they do in a process, however many the server
# has seen, and it keeps nothing for them.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'ICU is not supported by this build'
  unless check_pg_config('#define USE_ICU 1');

my $node = ThreadTest::Cluster->create(
	'main',
	extra => [qw(--encoding=UTF8 --locale=C)],
	conf => "autovacuum = off\nmultithreaded = off");

# ICU lists none of these, and has to fall back from them in different ways.
my @names = qw(sv-XY zh-TW zh-XY zh-Hant-XY sr-ME tr-XY nl-XY no-NO xyz
  en-US-posix en-US-posix-abcde de-XY-u-co-phonebk sv-XY-u-kn-kf-upper
  xyz-u-co-emoji en_XY@colStrength=primary en-XY-u-kr-grek-latn en-XY-u-kr-none);

# The order and the title case of some words in each locale, or else the error
sub meanings
{
	my $session = $node->session;

	return [
		map {
			"$_: " . $session->query(
				qq{CREATE COLLATION pg_temp.c (provider = icu, locale = '$_');
				  SELECT string_agg(initcap(word COLLATE pg_temp.c), ' '
				                    ORDER BY word COLLATE pg_temp.c, n),
				         (SELECT collversion FROM pg_collation WHERE collname = 'c')
				    FROM string_to_table(
				           U&'z a A af \\00E4 aa 10 9 ijs a:b a.b \\010D cz \\03B1 \\554A \\4E00',
				           ' ') WITH ORDINALITY AS t (word, n);
				  DROP COLLATION pg_temp.c})
		} @names
	];
}

# Use a range of new names, in a session that then ends.  ICU would remember each
# of the ways to shorten them.
sub use_names
{
	my ($first, $last) = @_;

	$node->query(
		qq{DO \$\$ BEGIN
		  FOR n IN 10000 + $first .. 10000 + $last LOOP
			EXECUTE format('CREATE COLLATION pg_temp.c (provider = icu, locale = %L);
							SELECT initcap(''a'' COLLATE pg_temp.c); DROP COLLATION pg_temp.c',
						   'de-' || n || (SELECT string_agg('-' || v, '')
											FROM generate_series(90001, 90020) v));
		  END LOOP;
		END \$\$});
	return;
}

$node->start;
my $expected = meanings();
cmp_ok(scalar(grep { !/ERROR/ } @$expected), '>=', @names - 1,
	'processes accept the names');

$node->append_conf('postgresql.conf', 'multithreaded = on');
$node->restart;
my $main = $node->session;
$main->query_safe('CREATE EXTENSION test_threads');

# The page faults of the server's children that have ended
sub helper_faults
{
	my $stat = slurp_file('/proc/' . $node->server_pid . '/stat');
	return (split ' ', $stat =~ s/.*\)//sr)[8];
}

use_names(1, 10);
is(helper_faults(), 0, 'a few names need no helper');

# That is more than the server gives to ICU as they are.
use_names(11, 66);
my $faults = helper_faults();
cmp_ok($faults, '>', 0, 'many names do');
$node->query(q{SELECT initcap('a' COLLATE "sv-x-icu")});
is(helper_faults(), $faults, 'but never one that ICU lists');

my $before = $node->usage($main)->{heap};
use_names(67, 81);
cmp_ok($node->usage($main)->{heap} - $before,
	'<', 50_000, 'further names leave nothing behind');
is_deeply(meanings(), $expected, 'and mean the same');
$node->stop;

done_testing();
