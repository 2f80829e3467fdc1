
# Copyright (c) 2026, PostgreSQL Global Development Group

# Libraries whose files are replaced, and loading in a hardened service

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use File::Basename qw(basename dirname);
use File::Copy qw(cp);
use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

my $dir = library_dir();

# Put a new file with the same contents at a path.
sub reinstall
{
	my ($path) = @_;

	cp($path, "$path.new") or die $!;
	rename "$path.new", $path or die $!;
	return;
}

# Make a reentrant module whose function returns a number.
sub native
{
	my ($name, $number, $version) = @_;
	my $function = $name =~ s/_\d+$//r . '_number';

	$version //= 'NULL';
	return compile(
		$name, qq{
		#include "postgres.h"
		#include "fmgr.h"
		PG_MODULE_MAGIC_REENTRANT_EXT(.version = $version);
		PG_FUNCTION_INFO_V1(entry);
		int $function(void) { return $number; }
		Datum entry(PG_FUNCTION_ARGS) { PG_RETURN_INT32($function()); }},
		'-I' . pg_config('ours', '--includedir-server'));
}

sub library { return compile($_[0], "int $_[0](void) { return $_[1]; }"); }

sub user_of
{
	my ($name, $library, $code) = @_;

	return compile_module('ours', $name,
		"int lib$library(void); static int run(void) { return lib$library(); }"
		  . ($code // ''), "-l$library");
}

sub call
{
	my ($session, $path) = @_;
	return $session->query(declare('pg_temp.f', $path) . '; SELECT pg_temp.f()');
}

# An installation of our own, so that we may replace its executable
my $bindir = pg_config('ours', '--bindir');
my $prefix = "$dir/pgsql";

mkdir $_ or die $! foreach $prefix, "$prefix/bin";
symlink($_, "$prefix/" . basename($_)) or die $!
  foreach grep { $_ ne $bindir } glob(dirname($bindir) . '/*');
cp("$bindir/$_", "$prefix/bin/$_") or die $! foreach qw(postgres pg_ctl);

library($_, 1) foreach qw(libearly liblate);
my $nested = user_of('nested', 'early');
my $nesting = user_of('nesting', 'early',
	qq{void _PG_init(void) { load_file("$nested", false); }});
my $preloaded = native('preloaded', 1);

my $node = ThreadTest::Cluster->create('main',
	conf => "check_function_bodies = off\nshared_preload_libraries = '$nesting, $preloaded'");
{
	local $ENV{PATH} = "$prefix/bin:$ENV{PATH}";
	$node->start;
}

my $old = $node->session;
my $fresh = sub { call($node->session, $_[0]) };

library('libearly', 2);
compile_module('ours', 'nested', 'static int run(void) { return 2; }');
native('preloaded', 2);
is(join(' ', map { $fresh->($_) } $nesting, $nested, $preloaded),
	'1 1 1', 'what is preloaded keeps its code, and so does what that has loaded');

my ($first, $second) = map { user_of($_, 'late') } qw(first second);
call($old, $first);
library('liblate', 2);
is($fresh->($first), 2, 'a new session gets a new version of a dependency');
is(call($old, $second), 1, 'an old one keeps its version, for other modules too');

# Threads cannot have a second version of a reentrant module.
my $restart = threaded() ? qr/^ERROR: library ".*" has changed since the server loaded it/ : qr/^2$/;
my $shared = native('shared', 1);
my $bundled = native('bundled', 1, 'PG_VERSION');

call($old, $_) foreach $shared, $bundled;
utime 1, 1, $shared or die $!;
is($fresh->($shared), 1, "a reentrant module's file may be touched");
reinstall($shared);
is($fresh->($shared), 1, 'a reentrant module may be installed again');
is($fresh->(native('shared_2', 2)), 2, 'a version under another name runs its own code');
is($fresh->(native('preloaded_2', 3)), 1, 'unless the other is preloaded');

native('shared', 2);
native('bundled', 2, 'PG_VERSION');
symlink($dir, "$dir/link") or die $!;
like($fresh->($shared), $restart, 'a new session does not run its old code');
like($fresh->("$dir/link/shared.so"), $restart, 'by whatever path');
like($fresh->($bundled), $restart, "nor that of one of the server's modules");
ok($node->log_contains(qr/HINT:  Restart the server to use the new version\./),
	'the hint says what to do')
  if threaded();
is(call($old, $shared), 1, 'an old session goes on');

reinstall("$prefix/bin/postgres");
is($fresh->($bundled), threaded() ? 1 : 2,
	"the server's modules remain usable while it awaits a restart after an upgrade");
like($fresh->($shared), $restart, 'which does not go for others');

$node->restart;
is(join(' ', map { $fresh->($_) } $shared, $bundled, $preloaded, $nested),
	'2 2 2 2', 'a restart brings the new code');

# This does to its session what systemd's SystemCallFilter=~memfd_create and
# MemoryDenyWriteExecute=yes do to a service.
my $harden = compile_module(
	'ours', 'harden', q{
	#include <linux/filter.h>
	#include <linux/seccomp.h>
	#include <sys/mman.h>
	#include <sys/prctl.h>
	#include <sys/syscall.h>
	#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
	#define UNLESS(test, value, skip) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, skip)
	#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
	#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
	static int run(void) {
		struct sock_filter rules[] = {
			LOAD(nr),
			UNLESS(BPF_JEQ, SYS_memfd_create, 1), KILL,
			UNLESS(BPF_JEQ, SYS_mprotect, 4),
			LOAD(args[2]), UNLESS(BPF_JSET, PROT_EXEC, 1), KILL, ALLOW,
			UNLESS(BPF_JEQ, SYS_mmap, 4),
			LOAD(args[2]), UNLESS(BPF_JSET, PROT_EXEC, 2), UNLESS(BPF_JSET, PROT_WRITE, 1), KILL,
			ALLOW};
		struct sock_fprog filter = {lengthof(rules), rules};
		return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
			prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
	}});
my $temporary = $node->data_dir . '/base/pgsql_tmp';

mkdir $temporary;
foreach my $flavor (flavors())
{
	my $session = $node->session(work_mem => 1234);
	my $maps = '/proc/' . $session->pid . '/maps';
	my $module = sub {
		compile_module(
			$flavor, "${flavor}_$_[0]", q{
			static int seen;
			__attribute__((constructor)) static void init(void) { seen = work_mem; }
			static int get(void) { return seen; }
			static void *choose(void) { return get; }
			static int run(void) __attribute__((ifunc("choose")));});
	};

	is(call($session, $harden), 0, "$flavor: a session is hardened");
	is(call($session, $module->('hardened')), 1234, "$flavor: and loads a library");

	chmod 0500, $temporary or die $!;
	is(call($session, $module->('full')), 1234,
		"$flavor: even if it cannot write to the data directory");
	chmod 0700, $temporary or die $!;

	# So these directories may be mounted with "noexec".
	unlike(slurp_file($maps), qr{^\S+ ..x. .*(pgsql_tmp|memfd)}m,
		"$flavor: no file that the server has written is executable");
}
is_deeply([ grep { !/^\.\.?$/ } slurp_dir($temporary) ], [], 'and none is left');

# A process keeps a library that has failed, and takes it for any file at its path.
# No offset in the second file fits the first.
$node->append_conf('postgresql.conf', 'multithreaded = off');
$node->restart;
foreach my $flavor (flavors())
{
	my $session = $node->session;
	my @results = map {
		call(
			$session,
			compile_module(
				$flavor, "${flavor}_failing", qq{
				static int run(void) { return 0; }
				void _PG_init(void) { elog(ERROR, "at $_, pid %d", MyProcPid); }},
				"-Wl,-Ttext-segment=$_"));
	} '0', '0x700000000000';

	is($results[1], 'ERROR: at 0, pid ' . $session->pid,
		"$flavor: a process may try again after _PG_init() failed and the file was replaced");
}

done_testing();
