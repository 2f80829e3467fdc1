
# Copyright (c) 2026, PostgreSQL Global Development Group

# A library that is damaged or unsafe gives an error, and nothing else.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $node = ThreadTest::Cluster->create('main', conf => 'autovacuum = off');
$node->start;
$node->query('CREATE EXTENSION test_threads');

my $session = $node->session;
my $dir = library_dir();
my $trivial = 'static int run(void) { return 1; }';
my @refused;

sub refused
{
	my ($path, $reason, $name) = @_;
	my $offset = $node->log_size;

	like($session->query("LOAD '$path'"), qr/^ERROR: .*"\Q$path\E"/, "$name: error");
	like(slurp_file($node->logfile, $offset), $reason, "$name: reason");
	push @refused, $path;
	return;
}

sub file_with
{
	my ($name, $contents) = @_;

	append_to_file("$dir/$name.so", $contents);
	return "$dir/$name.so";
}

refused(file_with('text', 'not a library' x 10), qr/invalid ELF header/, 'text');
refused(compile('plain', 'int i;'), qr/missing magic block/, 'not a module');

foreach my $flavor (flavors())
{
	my $module = sub { compile_module($flavor, "${flavor}_$_[0]", @_[ 1 .. $#_ ]) };
	my $whole = slurp_file($module->('whole', $trivial, '-s'));

	# Beyond the last segment come only the section headers, which nobody reads.
	refused(
		file_with("${flavor}_cut_$_", substr($whole, 0, $_)),
		qr/file is truncated/,
		"$flavor: first $_ bytes")
	  foreach 0, 40, 100, 2000, length($whole) - 3000;

	substr($whole, 18, 2, pack('v', 21));
	refused(
		file_with("${flavor}_ppc", $whole),
		qr/another kind of processor/,
		"$flavor: another processor");

	refused(
		compile(
			"${flavor}_v17", qq{
				#include "postgres.h"
				#undef PG_VERSION_NUM
				#define PG_VERSION_NUM 170000
				#include "fmgr.h"
				PG_MODULE_MAGIC;
			}, '-I' . pg_config($flavor, '--includedir-server')),
		qr/version mismatch.*library is version 17/s,
		"$flavor: another major version");
	$module->('v17', $trivial);
	is($session->query("LOAD '" . pop(@refused) . "'"),
		'', "$flavor: the right one loads in its place");

	refused(
		$module->(
			'missing', 'extern int absent(void); static int run(void) { return absent(); }'),
		qr/${flavor}_missing\.so: undefined symbol: absent/,
		"$flavor: missing symbol");

	compile('libgone', 'int gone;');
	my $orphan = $module->(
		'orphan', 'extern int gone; static int run(void) { return gone; }', '-lgone');
	unlink "$dir/libgone.so" or die $!;
	refused($orphan, qr/libgone\.so: cannot open/, "$flavor: missing dependency");

	next unless threaded();

	my $way_out = qr/HINT:  Start the server with "multithreaded = off"/;
	foreach my $function (
		qw(fork pthread_create setenv umask sigaction getopt dlopen pg_xml_init
		closefrom errx pthread_exit))
	{
		refused(
			$module->(
				$function, qq{
				extern void forbidden(void) __asm__("$function");
				static int run(void) { forbidden(); return 0; }}),
			qr/cannot run in a thread.*DETAIL:  It calls $function\(\).*$way_out/s,
			"$flavor: $function()");
	}

	refused(
		$module->(
			'eager', qq{
			__attribute__((constructor)) static void init(void) {
				setenv("EAGER", "1", 1);
				fputs("a refused library has run\\n", stderr);
			}
			$trivial}),
		qr/It calls setenv\(\)/,
		"$flavor: a constructor");
	ok(!$node->log_contains(qr/a refused library has run/),
		"$flavor: which has not run");

	compile('libforker', "#include <unistd.h>\nint forker(void) { return fork(); }");
	refused(
		$module->(
			'forker', 'extern int forker(void); static int run(void) { return forker(); }',
			'-lforker'),
		qr/It needs ".*libforker\.so".*It calls fork\(\).*$way_out\.$/ms,
		"$flavor: a dependency that cannot be private");

	compile('libperl', 'int perl;');
	refused(
		$module->(
			'perl', 'extern int perl; static int run(void) { return perl; }', '-lperl'),
		qr/It links to "libperl\.so".*$way_out/s,
		"$flavor: an interpreter");

	refused(
		$module->(
			'tls',
			'static int n; static __thread int *volatile p = &n; static int run(void) { return ++*p; }'),
		qr/initializes a thread-local variable with an address.*$way_out/s,
		"$flavor: an address in a thread-local variable");
}

is($session->query('SELECT 1'), 1, 'the session goes on');

if (threaded())
{
	my $before = $node->usage($session);
	$session->query("LOAD '$_'") foreach (@refused) x 3;
	my $after = $node->usage($session);

	is($after->{descriptors}, $before->{descriptors}, 'failures leave no descriptors');
	unlike(
		slurp_file('/proc/' . $session->pid . '/maps'),
		qr/_(cut_\d+|missing|tls)\.so/,
		'and no mappings');
}

like(
	$node->connection_error(session_preload_libraries => $refused[-1]),
	qr/^FATAL: .*\Q$refused[-1]\E/,
	'a refusal at login ends the connection');
like(
	$session->query("ALTER SYSTEM SET thread_safe_libraries = '/lib/libfoo.so'"),
	qr/invalid value/,
	'thread_safe_libraries takes no paths');
ok(!$node->log_contains(qr/terminated by signal/), 'nothing has crashed');
$node->stop;

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$refused[-1]'");
my $offset = $node->log_size;
ok(!$node->start(fail_ok => 1), 'preloading one prevents the start');
ok($node->log_contains(qr/FATAL: .*\Q$refused[-1]\E/, $offset), 'with the reason');

done_testing();
