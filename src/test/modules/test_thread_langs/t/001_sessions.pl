
# Copyright (c) 2026, PostgreSQL Global Development Group

# In each language, state is private to a session and ends with it.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my @libraries = (
	built_with('perl') ? 'plperl' : (),
	built_with('python') ? 'plpython3' : (),
	built_with('tcl') ? 'pltcl' : ());
my $node = start_node(needs => [qw(perl python tcl)]);
my $path = $node->data_dir . '/PG_VERSION';

sub is_held
{
	my %files = open_files($node->server_pid);
	return scalar grep { $_ eq $path } values %files;
}

sub check_privacy
{
	my ($variant, $name) = @_;
	my ($one, $two) = map { connect_for($node, $variant) } 1 .. 2;

	$one->query_safe("SELECT remember('one')");
	is($two->query("SELECT remember('two')"), '', "$name: globals are private");
	is($one->query("SELECT remember('one')"), 'one', "$name: and persist");
	$_->quit foreach $one, $two;
	return;
}

foreach my $variant (variants())
{
	check_privacy($variant, $variant);

	# The thread ends even though the function would go on.
	my $session = connect_for($node, $variant);
	is($session->query("SELECT remember('')"), '', "$variant: a fresh start");
	$node->block($session, "SELECT persist('SELECT pg_sleep(1000)')",
		'PgSleep');
	$node->query('SELECT pg_terminate_backend(' . $session->pid . ')');
	like($session->answer, $DIED, "$variant: a function cannot catch FATAL");
	wait_until('the thread is gone', sub { !is_running($session->pid) });

	next if is_trusted($variant);

	my $nested = $DIE;
	$nested = "SELECT $_.run(\$$_\$ $nested \$$_\$) AS v" foreach variants();

	foreach my $case (
		[ 'a goodbye', sub { $_[0]->quit } ],
		[ 'FATAL in a function', sub { $_[0]->query("SELECT run('$DIE')") } ],
		[ 'FATAL within all languages', sub { $_[0]->query($nested) } ])
	{
		my ($how, $end) = @$case;

		$session = connect_for($node, $variant);
		$session->query_safe("SELECT hold('$path')");
		is(is_held(), 1, "$variant: a file is open");
		$end->($session);
		wait_until('the thread is gone', sub { !is_running($session->pid) });
		is(is_held(), 0, "$variant: and closed after $how");
	}
}

$node->append_conf('postgresql.conf',
	"shared_preload_libraries = '@{[ join ',', @libraries ]}'");
$node->restart;
check_privacy($_, "$_, preloaded") foreach variants();

$node->stop;
unlike(slurp_file($node->logfile),
	qr/terminated by signal|Exception ignored|leaked|panic/,
	'the interpreters have no complaints');

done_testing();
