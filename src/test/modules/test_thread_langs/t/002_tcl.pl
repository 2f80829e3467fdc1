
# Copyright (c) 2026, PostgreSQL Global Development Group

# PL/Tcl must not change what belongs to the whole server.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Programs;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(needs => ['tcl']);
my ($one, $two) = map { $node->session } 1 .. 2;

$one->query_safe(
	"CREATE FUNCTION $_->[0](text) RETURNS text LANGUAGE $_->[1] AS 'eval \$1'")
  foreach [ 'trusted', 'pltcl' ], [ 'untrusted', 'pltclu' ];

is($one->query("SELECT untrusted('exec echo hello')"),
	'hello', 'PL/TclU runs programs');
like($two->query("SELECT trusted('$_')"),
	qr/^ERROR: (?:invalid command name|not allowed)/,
	"PL/Tcl cannot $_")
  foreach 'exec echo', 'encoding system utf-8';

# Tcl itself allows these in a safe interpreter.
like($two->query("SELECT trusted('$_')"),
	qr/^ERROR: .* would affect all sessions/,
	"PL/Tcl cannot $_")
  foreach 'chan pipe', 'tcl::encoding::system utf-8';
like($two->query("SELECT trusted('interp $_')"),
	qr/^ERROR: trusted code cannot create interpreters/,
	"nor get them from interp $_")
  foreach 'create', 'cr -safe child';
is($two->query("SELECT trusted('interp alias {} sum {} expr 40 +; sum 2')"),
	42, 'the rest of interp works');

is($one->query("SELECT untrusted('set ::env(PGPORT)')"),
	$node->port, 'env has the environment');
$one->query_safe("SELECT untrusted('set ::env(MINE) 1')");
is($two->query("SELECT untrusted('info exists ::env(MINE)')"),
	0, 'changes to env are private');

like($one->query("SELECT untrusted('$_')"),
	qr/^ERROR: cd would affect all sessions/, "refused: $_")
  foreach 'cd /', 'interp create a; interp create {a b}; interp eval {a b} cd /';
is($one->query("SELECT untrusted('a eval {set env(CHILD) 1}')"),
	1, 'a child interpreter can change env');
is($two->query("SELECT untrusted('exec sh -c {echo x\$CHILD}')"),
	'x', 'but not for another session');

sub call      { return "SELECT untrusted(\$t\$$_[0]\$t\$)"; }
sub untrusted { return $_[0]->query(call($_[1])); }

is(untrusted($one, 'list [array names ::env CHILD] [exec sh -c {echo $CHILD}]'),
	'CHILD 1', "a session's interpreters and programs share its environment");
is( untrusted(
		$one, 'a eval {unset env(CHILD); unset env(MINE)}
			   list [info exists ::env(CHILD)] [array names ::env MINE]'),
	'0 {}',
	'also when a variable is removed');

test_programs(
	$node,
	connect => sub { $node->session },
	call => \&call,
	prepare => 'set ::env(MINE) mine; unset ::env(PGPORT)
				set ::env(PATH) DIR:$::env(PATH)',
	run => [ 'exec probe', 'set f [open |probe]; read $f; close $f' ],
	detach => 'exec probe &');

# Tcl has its own code for time zones, but ":localtime" uses the C library's.
my $epoch = 'list [clock format 0 -format %H:%M] \
				  [clock format 0 -format %H:%M -timezone :localtime]';
my $usual = untrusted($two, $epoch);
is(untrusted($one, "set ::env(TZ) ABC-3:07; $epoch"),
	'03:07 03:07', 'env(TZ) sets the time zone');
is(untrusted($two, $epoch), $usual, 'of that session alone');

like(
	$one->query("SELECT untrusted('exit 3')"),
	qr/^FATAL: terminating connection because Tcl has exited with status 3/,
	'exit ends the session');
wait_until('the thread is gone', sub { !is_running($one->pid) });
is($two->query("SELECT trusted('expr 6 * 7')"), 42, 'and no other');

$node->stop;

done_testing();
