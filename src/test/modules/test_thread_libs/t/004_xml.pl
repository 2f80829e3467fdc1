# Copyright (c) 2026, PostgreSQL Global Development Group

# Sessions share libxml2 and libxslt.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

plan skip_all => 'XML is not supported by this build'
  unless built_with('USE_LIBXML');

my $node = start_node();

my $file = $node->basedir . '/entity';
append_to_file($file, 'private');
my $document = qq{'<!DOCTYPE a [<!ENTITY e SYSTEM "$file">]><a>(&e;)</a>'};

# The second session parses after the first has called pg_xml_done().
my $locker = $node->background_psql('postgres');
$locker->query_safe('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
my %sessions;
foreach my $key (1, 2)
{
	$sessions{$key} = $node->background_psql('postgres');
	$sessions{$key}->query_until(qr/started/,
		"\\echo started\nSELECT expand_xml($document, $key) AS text \\gset\n"
	);
	$node->poll_query_until('postgres',
		'SELECT count(*) FROM pg_locks WHERE NOT granted', $key)
	  or die 'timed out waiting for the session to block';
}
is($node->safe_psql('postgres', "SELECT expand_xml($document)"),
	'(private)', 'other users of libxml2 keep its own loader');
foreach my $key (1, 2)
{
	$locker->query_safe("SELECT pg_advisory_unlock($key)");
	is($sessions{$key}->query_safe("SELECT :'text'"),
		'()', "external entity is not loaded in session $key");
	$sessions{$key}->quit;
}
$locker->quit;

leaks_nothing(
	$node, 2, 100_000,
	sub {
		my (undef, undef, $stderr) = $node->psql(
			'postgres', q{
			SELECT * FROM xmltable('/a/b'
				PASSING xmlparse(DOCUMENT '<a>' || repeat('<b/>', 10000) || '</a>')
				COLUMNS c bool DEFAULT pg_terminate_backend(pg_backend_pid()))
		});
		die $stderr unless $stderr =~ /FATAL:  terminating connection/;
	},
	'XMLTABLE ended by FATAL');

SKIP:
{
	skip 'XSLT is not supported by this build', 1
	  unless built_with('USE_LIBXSLT');

	# node-set() is in the table that xsltCleanupGlobals() frees.
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION xml2;
		CREATE FUNCTION transform(n int) RETURNS text RETURN xslt_process(
			'<a>' || repeat('<b/>', n) || '</a>',
			'<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"
					xmlns:x="http://xmlsoft.org/XSLT/namespace">
				<output method="text"/>
				<template match="b">
					<value-of select="count(x:node-set(.))"/>
				</template>
			</stylesheet>');
	});
	$node->pgbench(
		'--no-vacuum --client=4 --jobs=4 --transactions=5',
		0,
		[qr{processed: 20/20}],
		[qr/^$/],
		'concurrent xslt_process()',
		{
			xslt => q{SELECT 1 / bool_and(transform(n) = repeat('1', n))::int
					  FROM generate_series(1, 100) n}
		});
}

done_testing();
