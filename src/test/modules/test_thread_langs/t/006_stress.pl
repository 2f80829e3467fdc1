
# Copyright (c) 2026, PostgreSQL Global Development Group

# Sixteen sessions run each language, and the JIT, at once, with errors, cancels
# and terminations.  TEST_LANGUAGES_SECONDS is for how long.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my $seconds = $ENV{TEST_LANGUAGES_SECONDS} // 4;
my $node = start_node(
	needs => [qw(llvm perl python tcl)],
	conf => "max_connections = 200\nlog_min_messages = panic");
my @variants = variants();
my $killer = $node->session;
my (@clients, %seen, @wrong);

$node->query('CREATE TABLE counter AS SELECT 0 AS n');
push @clients, map { { variant => $_ } } ($_) x 16
  foreach @variants, built_with('llvm') ? 'jit' : ();

# A query for the client, and a pattern for its answer
sub pick_query
{
	my ($client) = @_;
	my $pid = $client->{session}->pid;
	my $other = $variants[ rand @variants ];
	my @queries =
	  $client->{variant} eq 'jit'
	  ? (
		[   'SELECT max(pg_backend_pid() + i) FROM generate_series(-999, 0) i',
			qr/^$pid$/
		],
		[ 'SELECT 1 / i FROM generate_series(0, 1) i', qr/^ERROR: division/ ],
		[ 'SELECT pg_sleep(i / 100.0) FROM generate_series(1, 1) i', qr/^$/ ])
	  : (
		[ "SELECT remember('$pid')", qr/^$pid$/ ],
		[ 'SELECT fail()', qr/^ERROR: .*on purpose/ ],
		[ 'SELECT stumble()', qr/^ERROR: (?:invalid byte|could not convert)/ ],
		[ "SELECT run('SELECT 1 / 0')", qr/^ERROR: .*division by zero/ ],
		[ "SELECT run('SELECT 1.5 AS v FROM pg_sleep(0.01)')", qr/^1.5$/ ],
		[   "SELECT run('UPDATE counter SET n = n + 1 RETURNING 1 AS v')",
			qr/^1$/
		],
		[   "SELECT run('SELECT $other.run(''SELECT pg_backend_pid() AS v'') AS v')",
			qr/^$pid$/
		]);

	return @{ $queries[ rand @queries ] };
}

my $deadline = time + $seconds;
my $rounds = 0;
until (@wrong || (time >= $deadline && $rounds >= 10 && keys %seen == 3))
{
	$rounds++;
	foreach my $client (grep { !$_->{session} } @clients)
	{
		my $session = connect_for($node, $client->{variant});

		$client->{session} = $session;
		$client->{new} = $client->{variant} ne 'jit';
		$session->send_query('SELECT remember(pg_backend_pid()::text)')
		  if $client->{new};
	}
	foreach my $client (grep { delete $_->{new} } @clients)
	{
		my $answer = $client->{session}->answer;
		push @wrong, "$client->{variant} started with $answer" if $answer ne '';
	}

	foreach my $client (@clients)
	{
		my $pid = $client->{session}->pid;
		my $dice = rand;

		@$client{qw(sql expected)} = pick_query($client);
		$client->{session}->send_query($client->{sql});
		$client->{doomed} = $dice < 0.04;
		$killer->query_safe("SELECT pg_terminate_backend($pid)")
		  if $client->{doomed};
		$killer->query_safe("SELECT pg_cancel_backend($pid)") if $dice > 0.9;
	}

	foreach my $client (@clients)
	{
		my $answer = $client->{session}->answer;

		if ($client->{doomed})
		{
			$seen{terminated}++;
			delete($client->{session})->hang_up;
		}
		elsif ($answer =~ /canceling statement/) { $seen{canceled}++; }
		elsif ($answer =~ $client->{expected})   { $seen{answered}++; }
		else { push @wrong, "$client->{variant}: $client->{sql}: $answer"; }
	}
}

note join ', ', map { "$seen{$_} $_" } sort keys %seen;
is_deeply(\@wrong, [], 'every answer is right');
is($killer->query('SELECT 1'), 1, 'the server has not crashed');

$node->stop;

done_testing();
