
# Copyright (c) 2026, PostgreSQL Global Development Group

# Libraries that need other libraries, C++, and unusual relocations

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Spec;
use InstanceTest;
use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

plan skip_all => 'there is no C++ compiler' unless can_run('c++');

# This stands for a directory of the system, which no module names.
my $system_dir = library_dir() . '/system';
mkdir $system_dir or die $!;

my $node = ThreadTest::Cluster->create('main',
	conf => "thread_safe_libraries = 'libcaller, libshared.so.1'");
{
	local $ENV{LD_LIBRARY_PATH} = join ':', $ENV{LD_LIBRARY_PATH} // (),
	  '$ORIGIN/'
	  . File::Spec->abs2rel($system_dir, pg_config('ours', '--bindir'));
	$node->start;
}
$node->query('CREATE EXTENSION pg_threads');

# Call a module's function twice in one session, then in another, then again in
# the first.
sub interleave
{
	my ($path) = @_;
	my ($one, $two) = map { $node->session(work_mem => $_) } 1000, 2000;

	$node->query(declare('f', $path));
	return join ' ', map { $_->query('SELECT f()') } $one, $one, $two, $one;
}

append_to_file(library_dir() . '/versions', 'V1 { global: *; };');
compile(
	'libinner',
	'int inner; __attribute__((constructor)) static void init(void) { inner = 10; }',
	'-Wl,--version-script=' . library_dir() . '/versions');
compile('libouter',
	'extern int inner; int outer(void) { return ++inner; }', '-linner');
compile('libshared', 'int shared(void) { static int n; return ++n; }');

compile('libnamesake',
	'int pg_strtoint32(void) { return -1; } int atoi(const char *s) { return -1; }');

my $counter = 'inline int &counter() { static int n; return n; }';
compile(
	'libthrower++', qq{
		#include <stdexcept>
		$counter
		void thrower() { counter()++; throw std::runtime_error("5"); }
	});

foreach my $flavor (flavors())
{
	my $module = sub { compile_module($flavor, "${flavor}_$_[0]", @_[ 1 .. $#_ ]) };

	is( interleave(
			$module->(
				'private',
				'extern int inner, outer(void); static int run(void) { outer(); return inner; }',
				'-louter', '-linner')),
		'11 12 11 13',
		"$flavor: dependencies are per session, and each is there once");

	is( interleave(
			$module->(
				'cxx++', qq{
				$counter
				void thrower();
				static std::string digits = std::to_string(work_mem);
				static int run() {
					try { thrower(); }
					catch (const std::exception &e) {
						return std::stoi(digits) + 10 * std::stoi(e.what()) + counter();
					}
					return 0;
				}}, qw(-include stdexcept -include string -lthrower))),
		'1051 1052 2051 1053',
		"$flavor: C++ exceptions, static objects and unique symbols");

	is( interleave(
			$module->(
				'tls',
				'static __thread int n = 5; static int run(void) { return ++n; }')),
		'6 7 6 8',
		"$flavor: its own thread-local variables");

	is( interleave(
			$module->(
				'ifunc', q{
				static int n;
				static int next(void) { return ++n; }
				static void *choose(void) { return next; }
				static int run(void) __attribute__((ifunc("choose")));})),
		'1 2 1 3',
		"$flavor: indirect functions");

	is( interleave(
			$module->(
				'shadowed',
				'extern int32 pg_strtoint32(const char *);
				static int (*volatile convert)(const char *) = atoi;
				static int run(void) { return pg_strtoint32("20") + convert("7"); }',
				'-Wl,--no-as-needed', '-lnamesake')),
		'27 27 27 27',
		"$flavor: the server and libc come before a dependency");

	is( interleave(
			$module->(
				'hooking', q{
				#include "executor/executor.h"
				static ExecutorStart_hook_type next;
				static int n;
				static void start(QueryDesc *query, int flags) {
					n++;
					(next ? next : standard_ExecutorStart)(query, flags);
				}
				__attribute__((constructor)) static void init(void) {
					next = ExecutorStart_hook;
					ExecutorStart_hook = start;
				}
				static int run(void) { return n; }})),
		'0 1 0 2',
		"$flavor: a constructor may install a hook");

	# Linkers that lack the option only warn.
	is( interleave(
			$module->(
				'packed', q{
				static int n;
				static int *volatile p[200] = {[0 ... 99] = &n, [150 ... 199] = &n};
				static int run(void) {
					for (int i = 0; i < 200; i++) if (p[i]) ++*p[i];
					return n;
				}}, '-Wl,-z,pack-relative-relocs')),
		'150 300 150 450',
		"$flavor: packed relocations");

	# One module uses what another exports, without linking to it.
	my $provider = $module->(
		'provider',
		"int ${flavor}_total; static int run(void) { return ${flavor}_total; }");
	my $user = $module->(
		'user',
		"extern int ${flavor}_total; static int run(void) { return ++${flavor}_total; }"
	);
	my $missing = qr/could not load library .*undefined symbol: ${flavor}_total/;
	my ($one, $two, $three) = map { $node->session } 1 .. 3;

	like($one->query("LOAD '$user'"), $missing, "$flavor: a module needs another");
	$one->query_safe(declare('total', $provider) . ';' . declare('bump', $user));
	is($one->query('SELECT bump(), bump(), total()'),
		'1|2|2', "$flavor: and finds it once it is loaded");
	is($two->query('SELECT total(), bump(), total()'),
		'0|1|1', "$flavor: each session's finds its own");
	like($three->query("LOAD '$user'"),
		$missing, "$flavor: and not another session's");

	is( interleave(
			$module->(
				'finder', qq{
				#include <dlfcn.h>
				static int run(void) {
					void *handle;
					load_external_function("$provider", "entry", true, &handle);
					++*(int *) dlsym(handle, "${flavor}_total");
					return ++*(int *) dlsym(RTLD_DEFAULT, "${flavor}_total");
				}})),
		'2 4 2 6',
		"$flavor: dlsym() finds the session's too");

	# Another session has loaded a native module that has this name too.
	is( interleave(
			$module->(
				'namesake', q{
				int pg_libraries(void) { static int n; return ++n; }
				static int run(void) { return pg_libraries(); }})),
		'1 2 1 3',
		"$flavor: its own symbols stay its own");

	my $raced = $module->(
		'raced', 'extern int outer(void); static int run(void) { return outer(); }',
		'-louter');
	my @racers = map { $node->session } 1 .. 3;
	$_->send_query(declare('pg_temp.f', $raced) . '; SELECT pg_temp.f()')
	  foreach @racers;
	is(join(' ', map { $_->answer } @racers),
		'11 11 11', "$flavor: sessions load a new library at once");
	$_->quit foreach @racers;

	# In vanilla, a new session picks up a file that has been replaced.
	my $path = $module->('upgraded', 'static int run(void) { return 1; }');
	$one->query_safe(declare('f', $path));
	$module->('upgraded', 'static int run(void) { return 2; }');
	is($one->query('SELECT f()') . $node->query('SELECT f()'),
		'12', "$flavor: a new version reaches new sessions");
}

SKIP:
{
	skip 'only for threads', 6 unless threaded();

	is( interleave(
			compile_module(
				'ours', 'sharing',
				'extern int shared(void); static int run(void) { return shared(); }',
				'-lshared')),
		'1 2 3 4',
		'a library in thread_safe_libraries is shared');
	is( $node->query(
			q{SELECT string_agg(substring(path FROM '\w+(?=\.so$)') || ' ' || mode, ', ' ORDER BY path)
			FROM pg_libraries WHERE NOT is_module}),
		'libinner private, libnamesake private, libouter private, libthrower private',
		'pg_libraries shows private dependencies');

	compile(
		'libannouncer', q{
		#include <stdio.h>
		int announced;
		__attribute__((constructor)) static void init(void) {
			announced = fputs("announcing\n", stderr) >= 0;
		}});
	my $listener = compile_module('ours', 'listener',
		'extern int announced; static int run(void) { return announced; }',
		'-lannouncer');

	compile('libcaller',
		'int callee(void) { return 1; } int caller(void) { return callee(); }');
	my $overrider = compile_module(
		'ours', 'overrider',
		'extern int caller(void); int callee(void) { return 2; }
		static int run(void) { return caller(); }', '-lcaller');

	rename library_dir() . "/$_.so", "$system_dir/$_.so" or die $!
	  foreach qw(libannouncer libcaller);

	is($node->query(declare('f', $listener) . '; SELECT f()'),
		1, "a dependency is found in the system's directories");
	is(scalar(() = slurp_file($node->logfile) =~ /^announcing$/mg),
		1, 'and only its instance is initialized');
	is(interleave($overrider), '1 1 1 1',
		'a shared dependency does not call into a prototype');

	my $native = compile(
		'native', q{
		#include "postgres.h"
		#include "fmgr.h"
		PG_MODULE_MAGIC_REENTRANT;
		extern int announced;
		int peek(void) { return announced; }},
		'-I' . pg_config('ours', '--includedir-server'));
	like(
		$node->session->query("LOAD '$listener'; LOAD '$native'"),
		qr/native\.so": cannot run in a thread/,
		'a native library cannot use an instance');
}

SKIP:
{
	skip 'VANILLA_PREFIX is not set', 1 unless $ENV{VANILLA_PREFIX};

	compile('libreader',
		'extern int work_mem; int *volatile address = &work_mem; int reader(void) { return *address; }'
	);
	is( interleave(
			compile_module(
				'vanilla', 'reading',
				'extern int reader(void); static int run(void) { return reader(); }',
				'-lreader')),
		'1000 1000 2000 1000',
		"a dependency finds the server's variables too");
}

$node->query('CREATE ROLE plain; CREATE ROLE monitor IN ROLE pg_monitor');
like(
	$node->session->query('SET ROLE plain; TABLE pg_libraries'),
	qr/permission denied/,
	'pg_libraries is not for everyone');
is( $node->query(
		"SET ROLE monitor; SELECT mode FROM pg_libraries WHERE path ~ 'pg_threads.so'"),
	'native',
	'but for pg_monitor, and shows native libraries');

done_testing();
