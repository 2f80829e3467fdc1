
# Copyright (c) 2026, PostgreSQL Global Development Group

# Symbols and files are found as the dynamic linker finds them in a process.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Config;
use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $dir = library_dir();
my $node = ThreadTest::Cluster->create('main',
	conf => "check_function_bodies = off\n"
	  . "thread_safe_libraries = 'libsafe_a, libsafe_b, libxml2'");
$node->start;

# In a new session, call the functions of some modules in turn.
sub call
{
	my $session = $node->session;
	my @results = map { $session->query(declare('pg_temp.f', $_) . '; SELECT pg_temp.f()') } @_;

	$session->quit;
	return join ' ', @results;
}

sub versioned
{
	my ($code, $script) = @_;

	unlink "$dir/script";
	append_to_file("$dir/script", $script);
	return compile('libversioned', $code, "-Wl,--version-script=$dir/script");
}

# Give the entries of the global offset table an addend, as "ld -z mark-plt" does.
sub add_addends
{
	my ($path) = @_;
	my $file = slurp_file($path);
	my ($sections, $count) = unpack('x40 Q x12 S', $file);
	my $changed = 0;

	foreach my $i (0 .. $count - 1)
	{
		my ($type, $start, $size) =
		  unpack('x4 L x16 Q Q', substr($file, $sections + 64 * $i));

		next unless $type == 4;    # SHT_RELA
		for (my $at = $start; $at < $start + $size; $at += 24)
		{
			# R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT
			next unless unpack('L', substr($file, $at + 8)) =~ /^[67]$/;
			substr($file, $at + 16, 8, pack('Q', 0x1030));
			$changed++;
		}
	}
	die "no relocations in $path" unless $changed;
	unlink $path or die $!;
	append_to_file($path, $file);
	return;
}

compile('libhooked', 'int hook(void) { return 1; } int hooked(void) { return hook(); }');
compile('libsymbolic', 'int hook(void) { return 1; } int symbolic(void) { return hook(); }',
	'-Wl,-Bsymbolic');
compile('libneedy', 'extern int given; int needy(void) { return given; }');
compile('libmute',
	'extern int heard; __attribute__((constructor)) static void init(void) { heard = 6; }');
compile('libping', '');
compile('libpong', 'int ping(int); int pong(int n) { return 1 + ping(n); }',
	'-Wl,--no-as-needed', '-lping');
compile('libping', 'int pong(int); int ping(int n) { return n ? pong(n - 1) : 0; }',
	'-lpong', '-Wl,--hash-style=sysv');
compile(
	'libindirect', q{
	#include <stdlib.h>
	static int n;
	static int next(void) { return ++n; }
	static void *choose(void) { return next; }
	int indirect(void) __attribute__((ifunc("choose")));
	const int *pg_finfo_deep(void) { static const int version = 1; return &version; }
	long deep(void *call) { return 5; }});

# None of these says where its own dependency is.
foreach my $prefix (qw(plain_ safe_a_ safe_b_))
{
	local $InstanceTest::rpath = undef;
	my $name = $prefix =~ s/_$//r;

	compile("lib${prefix}leaf", "int ${prefix}leaf(void) { return 7; }");
	compile("lib$name",
		"int ${prefix}leaf(void); int $name(void) { return ${prefix}leaf(); }",
		"-l${prefix}leaf");
}

foreach my $flavor (flavors())
{
	# A process has a way of its own to load vanilla's modules if they have one.
	my $constructor = '__attribute__((constructor)) static void init(void) { work_mem++; }';
	my $module = sub {
		my ($name, $declarations, $result, @flags) = @_;

		return compile_module($flavor, "${flavor}_$name",
			"$constructor $declarations static int run(void) { return $result; }",
			'-Wl,--no-as-needed', @flags);
	};

	my @answer = ('int answer(void);', 'answer()', '-lversioned');
	my @first = ('int answer(void) { return 1; }', 'V1 { global: answer; local: *; };');

	compile('libversioned', $first[0]);
	my $oldest = $module->('oldest', @answer);
	versioned(@first);
	my $old = $module->('old', @answer);
	versioned(
		q{int one(void) { return 1; } int two(void) { return 2; }
		__asm__(".symver one, answer@V1; .symver two, answer@@V2");},
		"$first[1] V2 { global: answer; } V1;");
	my $new = $module->('new', @answer);

	is(call($oldest, $old, $new), '1 1 2',
		"$flavor: a module gets the version that it was linked with");
	versioned(@first);
	like(call($new), qr/^ERROR: could not load .* version `V2' not found/,
		"$flavor: or else an error");

	my $overrider = $module->(
		'overrider', 'int hooked(void), symbolic(void); int hook(void) { return 2; }',
		'10 * hooked() + symbolic()', '-lhooked', '-lsymbolic');
	my $bystander = $module->('bystander', 'int hooked(void);', 'hooked()', '-lhooked');

	is(call($overrider, $bystander), '21 2',
		"$flavor: a module overrides its dependency's function, unless that forbids it");
	is(call($bystander, $overrider), '1 11',
		"$flavor: only in its own session, and only if it comes first");
	is(call($module->('giver', 'int needy(void), given = 3;', 'needy()', '-lneedy')),
		3, "$flavor: a dependency may need the module's variable");
	is(call($module->('cyclic', 'int ping(int);', 'ping(4)', '-lping')),
		4, "$flavor: dependencies may need each other");
	is(call($module->('listener', 'int heard;', 'heard', '-lmute')),
		6, "$flavor: a dependency need not export anything");

	my $weak = $module->('weak', 'int optional(void) __attribute__((weak));',
		'optional ? optional() : 0');
	my $provider = $module->('provider', 'int optional(void) { return 1; }', 9);

	is(join(', ', call($weak), call($provider, $weak), call($weak)),
		'0, 9 1, 0', "$flavor: each session settles a weak reference for itself");

	my $indirect = $module->('indirect', 'int indirect(void);', 'indirect()', '-lindirect');

	is(call($indirect, $indirect) . ', ' . call($indirect),
		'1 2, 1', "$flavor: a dependency's indirect function");
	is( $node->session->query(
			"CREATE FUNCTION pg_temp.deep() RETURNS int LANGUAGE C AS '$indirect'; SELECT pg_temp.deep()"),
		5,
		"$flavor: an SQL function may be in a dependency");

	my ($rpath, $runpath) = map { "-Wl,--$_-new-dtags" } qw(disable enable);

	foreach my $names ([qw(plain plain)], [qw(safe_a safe_b)])
	{
		my ($one, $two) = @$names;

		is(call($module->("rpath_$one", "int $one(void);", "$one()", $rpath, "-l$one")),
			7, "$flavor: lib$one inherits an RPATH");
		is( call(
				$module->(
					"sibling_$two", "int $two(void);", "$two()",
					$runpath, "-l$two", "-l${two}_leaf")),
			7,
			"$flavor: lib$two finds what the module links to");
	}
	like(
		call($module->('runpath', 'int plain(void);', 'plain()', $runpath, '-lplain')),
		qr/libplain_leaf\.so: cannot open/,
		"$flavor: a RUNPATH is not inherited");
	is( call(
			$module->(
				'pointer', 'int safe_a(void); __thread int (*volatile pointer)(void) = safe_a;',
				'pointer()', $rpath, '-lsafe_a')),
		7,
		"$flavor: a thread-local variable may start with an address in a shared library");

	# Linkers that lack the option only warn.
	my $marked = $module->(
		'marked', 'int hooked(void); int own(void) { return 10; }',
		'(getpid() == MyProcPid) + 2 * hooked() + own()',
		'-include', 'unistd.h', '-lhooked', '-Wl,-z,mark-plt');

	add_addends($marked) if $Config{archname} =~ /^x86_64/;
	is(call($marked), 13, "$flavor: the addends of a marked PLT are ignored");
}

# The first call's results must outlast another session's calls.
my $lookups = compile_module(
	'ours', 'lookups', q{
	#include <arpa/inet.h>
	#include <netdb.h>
	#include <pwd.h>
	#include <unistd.h>
	static int run(void) {
		static struct hostent *host;
		static struct passwd *user;
		if (host == NULL) {
			host = gethostbyname(psprintf("127.0.0.%d", work_mem));
			user = getpwuid(work_mem == 100 ? 0 : geteuid());
		}
		return 10 * host->h_addr_list[0][3] + (user->pw_uid == 0);
	}});
my @pair = map { $node->session(work_mem => $_) } 100, 101;

$node->query(declare('lookups', $lookups));
is(join(' ', map { $_->query('SELECT lookups()') } @pair, @pair),
	'1001 1010 1001 1010', 'each session has its own results of lookups');

SKIP:
{
	skip 'the server does not link to libxml2', 2
	  unless check_pg_config('#define USE_LIBXML 1');

	# This calls libxml2 as PostGIS does.  It must get an instance although the
	# library is listed, and not the executable's copy of the variable xmlFree.
	my $parser = compile_module(
		'ours', 'parser', q{
		void xmlInitParser(void), xmlCleanupParser(void), xmlFreeDoc(void *);
		void *xmlReadMemory(const char *, int, const char *, const char *, int);
		void *xmlDocGetRootElement(void *);
		char *xmlNodeGetContent(void *);
		extern void (*xmlFree)(void *);
		static int run(void) {
			void *document;
			char *text;
			int result;
			xmlInitParser();
			document = xmlReadMemory("<a>42</a>", 9, NULL, NULL, 0);
			text = xmlNodeGetContent(xmlDocGetRootElement(document));
			result = xmlFree == free ? atoi(text) : -1;
			xmlFree(text);
			xmlFreeDoc(document);
			xmlCleanupParser();
			return result;
		}}, '-lxml2');
	my $xpath = q{SELECT xpath('/a/text()', '<a>1</a>')};
	my @results;

	$node->query(declare('parse', $parser));
	foreach (1 .. 3)
	{
		my $session = $node->session;
		my $pid = $session->pid;

		push @results, map { $session->query($_) } ($xpath, 'SELECT parse()') x 2;
		$session->quit;
		wait_until('the session has ended', sub { !-e "/proc/$pid" });
	}
	is("@results", join(' ', ('{1} 42') x 6),
		'a module may use a library that the server links to as well');
	is($pair[0]->query($xpath), '{1}', 'and other sessions go on');
}

done_testing();
