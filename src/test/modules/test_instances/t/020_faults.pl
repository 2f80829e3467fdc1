
# Copyright (c) 2026, PostgreSQL Global Development Group

# An unmarked library's handlers for SIGSEGV and SIGABRT get the signals that it
# causes in their own session, and no others.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;
use POSIX qw(SIGABRT SIGSEGV);

my $library = compile_module(
	'ours', 'faults', q{
	#include <assert.h>
	#include <setjmp.h>
	#include <signal.h>
	#include "utils/guc.h"

	static sigjmp_buf escape;
	static int *volatile bad = (int *) 8;

	static void jump(int signo) { siglongjmp(escape, signo); }
	static void stay(int signo) { }

	#define ASKED(word) strstr(application_name, word)

	static int run(void)
	{
		int caught = sigsetjmp(escape, 1);

		if (caught) return caught;
		if (ASKED("jump")) signal(SIGSEGV, jump), signal(SIGABRT, jump);
		if (ASKED("stay")) signal(SIGSEGV, stay), signal(SIGABRT, stay);
		if (ASKED("once")) __sysv_signal(SIGSEGV, stay);
		if (ASKED("reset")) signal(SIGSEGV, SIG_DFL);
		if (ASKED("fault")) return *bad;
		if (ASKED("raise")) raise(SIGABRT);
		if (ASKED("abort")) abort();
		assert(!ASKED("assert"));
		return 0;
	}
});

my $node = ThreadTest::Cluster->create('main',
	conf => "restart_after_crash = on\nautovacuum = off");
$node->start;
$node->query(declare('act', $library));

# Have a new session do what the words say.  Returns its result, or else the
# signal by which the log says that it has crashed.
sub act
{
	my ($words) = @_;
	my $offset = $node->log_size;
	my $session = $node->session(application_name => $words);
	my $pid = $session->pid;
	my $answer = $session->query('SELECT act()');

	return $answer if $answer ne 'closed';
	wait_until('the server is back',
		sub { $node->log_contains(qr/is ready to accept/, $offset) });
	return slurp_file($node->logfile, $offset) =~
	  /\(PID $pid\) was terminated by (signal \d+)/ ? $1 : 'no report';
}

is(act('jump fault'), SIGSEGV, 'a handler gets a fault');
is(act("jump $_"), SIGABRT, "a handler gets $_()")
  foreach qw(raise abort assert);
is(act('stay raise'), 0, 'it can return to raise()');
is(act('stay abort'), 'signal ' . SIGABRT, 'but not to abort()');
is(act('once fault'), 'signal ' . SIGSEGV, 'a System V handler is called once');

foreach my $words ('stay', 'jump reset')
{
	my $other = $node->session(application_name => $words);

	$other->query_safe('SELECT act()');
	is(act('fault'), 'signal ' . SIGSEGV, "$words: another session crashes");
}

$node->stop;

done_testing();
