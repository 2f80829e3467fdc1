
# Copyright (c) 2026, PostgreSQL Global Development Group

# conda-forge's PostGIS gives the results that it gives in vanilla.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my ($node, $start_vanilla) = conda_nodes('jit = off');

$node->start;
$node->query(
	q{CREATE EXTENSION postgis;
	CREATE EXTENSION pg_threads;
	CREATE EXTENSION test_threads;
	CREATE TABLE places AS
		SELECT id, ST_Point(5 + id % 23 * 0.2, 45 + id % 17 * 0.3, 4326) AS g
		FROM generate_series(1, 200) id});

my $vanilla = $start_vanilla->();

# What session $n runs: GEOS, PROJ, libxml2, json-c, protobuf-c, and errors
# that GEOS and PROJ report through their global handles.
sub statements
{
	my ($n) = @_;
	my $srid = (3857, 32631, 32632, 2154)[ $n % 4 ];

	return (
		"SELECT md5(ST_AsEWKB(ST_Union(ST_Buffer(ST_Transform(g, $srid), 9000 + $n * 500) ORDER BY id))) FROM places",
		"SELECT ST_AsText(ST_Intersection('POLYGON((0 0, $n $n, $n 0, 0 $n, 0 0))'::geometry, ST_MakeEnvelope(0, 0, 1, 99)))",
		"SELECT ST_IsValidReason('POLYGON((0 0, $n $n, $n 0, 0 $n, 0 0))')",
		"SELECT ST_Transform(ST_Point($n, 100, 4326), $srid)",
		"SELECT ST_RelateMatch('101202FFF', 'bad $n')",
		"SELECT sum(ST_X(ST_GeomFromGML(ST_AsGML(g))) + ST_Y(ST_GeomFromGeoJSON(ST_AsGeoJSON(g))) * $n) FROM places",
		"SELECT ST_AsText(ST_GeomFromGML('<Point><coordinates>$n,48</coordinates></Point>'))",
		"SELECT ST_AsText(ST_GeomFromKML('<Point><coordinates>$n,48</coordinates></Point>'))",
		"SELECT ST_GeomFromKML('<Point>$n')",
		"SELECT md5(ST_AsMVT(q)) FROM (SELECT id, ST_Point(id, $n) FROM places) q");
}

# Takes minutes, all in one call of GEOS
my $slow = q{SELECT ST_Buffer(ST_MakeLine(ST_Point(random(), random())), 0.01)
	FROM generate_series(1, 20000)};

sub run_all
{
	my ($server) = @_;
	my @sessions = map { $server->session } 1 .. 16;
	my @results;

	foreach my $round (0 .. 3)
	{
		# A different quarter is cancelled in each round; the others go on.
		my @victims = grep { $_ % 4 == $round } 0 .. $#sessions;
		my @workers = grep { $_ % 4 != $round } 0 .. $#sessions;

		$sessions[$_]->send_query($slow) foreach @victims;
		foreach my $step (0 .. $#{ [ statements(0) ] })
		{
			my $victim = shift @victims;

			$sessions[$_]->send_query((statements($_ + 1))[$step]) foreach @workers;
			if (defined $victim)
			{
				my $session = $sessions[$victim];

				wait_until('the query is cancelled',
					sub { $session->cancel; $session->has_input });
				like($session->answer, qr/^ERROR: canceling statement/,
					$server->name . ": session $victim is cancelled");
			}
			push @results, map { $sessions[$_]->answer } @workers;
		}
	}
	$_->quit foreach @sessions;
	return \@results;
}

my $expected = run_all($vanilla);
ok((grep { /^ERROR: .*GEOS/ } @$expected), 'there are errors from GEOS');
ok((grep { /^ERROR: transform/ } @$expected), 'and from PROJ');
is_deeply(run_all($node), $expected, "16 sessions get vanilla's results");

if (threaded())
{
	my $monitor = $node->session;
	my $visit = sub {
		foreach my $n (1 .. $_[0])
		{
			my $session = $node->session;
			$session->query($_) foreach statements($n);
			$session->quit;
		}
		return $node->usage($monitor);
	};

	is( $monitor->query(
			"SELECT count(*) FROM pg_libraries WHERE mode = 'private' AND path ~ '/lib(geos|geos_c|proj)\\.so'"),
		3,
		'GEOS and PROJ are private');

	my $before = $visit->(4);
	my $after = $visit->(20);
	note 'bytes left per session: ', ($after->{heap} - $before->{heap}) / 20;
	cmp_ok($after->{heap} - $before->{heap}, '<', 20 * 20_000, 'sessions leave little memory');
	is($after->{descriptors}, $before->{descriptors}, 'and no descriptors');
}

done_testing();
