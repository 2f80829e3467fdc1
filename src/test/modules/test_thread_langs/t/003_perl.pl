
# Copyright (c) 2026, PostgreSQL Global Development Group

# PL/Perl stays trusted beside PL/PerlU, and neither disturbs the server.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Programs;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(
	needs => ['perl'],
	conf => q{plperl.on_init = 'sub load_late { require shift }'});
my ($one, $two) = map { $node->session } 1 .. 2;

$one->query_safe(
	"CREATE FUNCTION $_->[0](text) RETURNS text LANGUAGE $_->[1]
	 AS 'my \$result = eval \$_[0]; die \$@ if \$@; return \$result'")
  foreach [ 'trusted', 'plperl' ], [ 'untrusted', 'plperlu' ];

sub trusted   { return $_[0]->query("SELECT trusted(\$p\$$_[1]\$p\$)"); }
sub untrusted { return $_[0]->query("SELECT untrusted(\$p\$$_[1]\$p\$)"); }

# Stop one function halfway, and have the other session enter Perl meanwhile.
foreach my $case (
	[ 'trusted', \&untrusted, qr/^ERROR: Unable to load/ ],
	[ 'untrusted', \&trusted, qr/^1$/ ])
{
	my ($function, $other, $expected) = @$case;

	$two->query_safe('SELECT pg_advisory_lock(1)');
	$node->block(
		$one, qq{SELECT $function('
			spi_exec_query("SELECT pg_advisory_xact_lock(1)");
			eval "require Text::Tabs" or die \$\@')}, 'advisory');
	is($other->($two, '6 * 7'), 42, 'the other language runs');
	$two->query_safe('SELECT pg_advisory_unlock(1)');
	like($one->answer, $expected, "$function code keeps its own require");
}
like(trusted($one, 'do "Text/Tabs.pm"'),
	qr/^ERROR: Unable to load/, 'trusted code cannot do a file');
like(trusted($one, $_), qr/^ERROR: .* trapped by operation mask/, "nor $_")
  foreach 'pipe my $r, my $w', 'socketpair my $r, my $w, 1, 1, 0';
is(untrusted($one, 'pipe my $r, my $w'), 1, 'which untrusted code can');

my $file = PostgreSQL::Test::Utils::tempdir . '/late.pl';
append_to_file($file, '42');
is(trusted($one, "load_late('$file')"),
	42, 'code from on_init can still load files');

untrusted($one, '$ENV{MINE} = 1');
is(untrusted($two, 'exists $ENV{MINE} ? 1 : 0'), 0, '%ENV is private');
is(untrusted($one, '`echo hello`'), "hello\n", 'PL/PerlU runs programs');
is( untrusted(
		$one, 'my $p = fork; exec "sh", "-c", "exit 3" unless $p;
		       waitpid $p, 0; $? >> 8'),
	3,
	'a forked child can exec');
like(untrusted($one, 'exec "true"'),
	qr/^ERROR: exec would affect all sessions/, 'a session cannot');

test_programs(
	$node,
	connect => sub { $node->session },
	call => sub { "SELECT untrusted(\$p\$$_[0]\$p\$)" },
	prepare => '$ENV{MINE} = "mine"; delete $ENV{PGPORT};
				$ENV{PATH} = "DIR:$ENV{PATH}"',
	run => [
		'system "probe"',
		'`probe`',
		'open my $f, "-|", "probe"; close $f',
		'my $p = fork or exec "probe"; waitpid $p, 0',
		'use threads; threads->create(sub { system "probe" })->join'
	],
	detach => 'require POSIX; fork or do { POSIX::setsid() > 0 and exec "probe"; exit }');

is( untrusted(
		$one, q{
			my $show = sub { `/bin/sh -c 'printf "(%s %s)" "\$MINE" "\$NEW"'` };
			join '', do { local $ENV{MINE} = 2; local $ENV{NEW} = 3; $show->() },
			  $show->(), do { local %ENV = (NEW => 4); $show->() }, $show->()}),
	'(2 3)(1 )( 4)(1 )',
	'"local" applies to the environment');
is( untrusted(
		$one, q{
			my $p = open my $f, '-|';
			unless ($p) { $ENV{NEW} = 5; exec 'sh', '-c', 'printf $MINE$NEW' }
			<$f>}),
	15,
	'a forked child can change its environment');
trusted($one, 'untie %ENV; $ENV{MINE} = "trusted"');
is(untrusted($one, '`printf %s \$MINE`'), 1, 'trusted code cannot');

untrusted($two, '$_SHARED{child} = fork or exit 7; 1');
is( untrusted(
		$one, 'my $p = fork or exit; my @all = (wait, wait); $all[0] == $p && $all[1]'),
	-1,
	'wait takes only the children of its session');
is(untrusted($two, 'wait == $_SHARED{child} && $? >> 8'),
	7, 'and leaves the others');

# An alarm interrupts whatever the function does.  One that repeats may ring again
# after the "eval".
my $timed = 'require POSIX; require Time::HiRes; pipe my $r, my $w; my $rings;
			 local $SIG{ALRM} = sub { die "rang\n" unless $rings++ };';
foreach my $code (
	'alarm 1; sleep 1000 while 1',
	'Time::HiRes::ualarm(1000); 1 while 1',
	'Time::HiRes::setitimer(Time::HiRes::ITIMER_REAL(), 0.01, 0.01); <$r>',
	'POSIX::sigaction(POSIX::SIGALRM(), POSIX::SigAction->new($SIG{ALRM})) or die;
	 Time::HiRes::alarm(0.01); 1 while 1')
{
	is( untrusted(
			$one, "$timed eval { $code }; my \$e = \$@;
				   \$SIG{ALRM} = 'IGNORE'; alarm 0; \$e"),
		"rang\n",
		"an alarm rings: $code");
}
untrusted($two, 'alarm 5000');
like(untrusted($one, 'alarm 1000; join " ", alarm(0), alarm(0)'),
	qr/^\d{3,4} 0$/, 'each session has its own alarm');
cmp_ok(untrusted($two, 'alarm 0'), '>', 1000, 'which others cannot cancel');
like(
	$one->query(
		q{SET statement_timeout = 100; SELECT untrusted('alarm 0;
		  spi_exec_query("SELECT pg_sleep(1000)")')}),
	qr/^ERROR: canceling statement due to statement timeout/,
	"nor can it cancel the server's timeouts");
$one->query('RESET statement_timeout');
is(untrusted($one, 'Time::HiRes::ualarm(1000); select undef, undef, undef, 0.05; 42'),
	42, 'an alarm without a handler does no harm');
like(
	untrusted($one, 'Time::HiRes::setitimer(Time::HiRes::ITIMER_PROF(), 0.01)'),
	qr/^ERROR: a timer for CPU time would affect all sessions/,
	'a timer for CPU time is refused');
is( untrusted(
		$one, 'POSIX::sigaction(POSIX::SIGINT(), POSIX::SigAction->new("IGNORE")) // "failed"'),
	'failed',
	'and so is an action for another signal');

# The C library of this script says what a process would get.  The name that it
# gives to summer time in an unknown zone is of no account.
my $times = q{
	require POSIX;
	local $ENV{TZ} = $zone;
	POSIX::tzset();
	join "\n", (POSIX::tzname())[0, $zone ne 'Nowhere'], map {
		my @time = localtime $_;
		join ' ', @time, POSIX::mktime(@time), POSIX::ctime($_),
		  POSIX::mktime(0, 30, 12, @time[3 .. 5]),
		  POSIX::strftime('%c %Z %z %s %%s', @time)
	} 0, 1678604399, 1678604400, 1699162200, 1699165800, 1690000000, 4e9};
foreach my $zone ('America/New_York', ':Australia/Lord_Howe', '<+0307>-3:07',
	'ABC5DEF,M3.2.0,M11.1.0', 'Nowhere')
{
	my $code = "my \$zone = '$zone'; $times";

	is(untrusted($one, $code), (run_command([ $^X, '-e', "print do { $code }" ]))[0],
		"time zone $zone");
}
my $usual = untrusted($two, 'scalar localtime 0');
like(untrusted($one, '$ENV{TZ} = "ABC-3:07"; scalar localtime 0'),
	qr/ 03:07:00 /, 'the time zone lasts');
is(untrusted($two, 'scalar localtime 0'), $usual, 'in that session alone');

is( untrusted(
		$one, 'my $p = fork or do { $SIG{USR1} = sub { exit 5 }; kill USR1 => $$; sleep 1 while 1 };
			   waitpid $p, 0; $? >> 8'),
	5,
	'%SIG works in a forked child');

untrusted($one, '$SIG{INT} = "IGNORE"');
like(
	$node->sleeper->cancel->answer,
	qr/^ERROR: canceling statement/,
	'%SIG leaves the signals alone');

# Perl would keep the first definition for all sessions.  It looks for the
# subroutine when it compiles the pattern, and failing that when it matches.
$node->query("SELECT trusted('1')");
foreach my $run (\&trusted, \&untrusted)
{
	like(
		$run->($two, $_),
		qr/^ERROR: user-defined property "main::Is\w+" would affect all/,
		"refused: $_")
	  foreach q{sub IsEarly { '0061' } 'a' =~ /\p{IsEarly}/},
	  q{my $r = qr/\p{IsLate}/; eval "sub IsLate { '0061' }"; 'a' =~ $r};
	is($run->($two, q{'a' =~ /\p{IsLower}/}), 1, "Perl's own properties work");
}

# A child has a copy of the row that COPY has yet to write.
my $copy = PostgreSQL::Test::Utils::tempdir . '/copy';
$one->query_safe('SELECT pg_advisory_lock(1)');
$node->block(
	$two, "COPY (SELECT 'row' UNION ALL
				 SELECT 'end' || pg_advisory_xact_lock(1)) TO '$copy'",
	'advisory');
is(untrusted($one, 'my $p = fork or exit 3; waitpid $p, 0; $?'),
	3 << 8, 'a forked child can exit');
is($one->query('SELECT pg_advisory_unlock(1)'),
	't', 'and leaves the locks of its session');
$two->answer;
is(slurp_file($copy), "row\nend\n", 'and the files of others');

# Opening a file takes a mutex that all interpreters share.
$two->send_query("SELECT untrusted('open my \$f, q{<}, q{$file} while -e q{$copy}')");
is( untrusted(
		$one, qq{scalar grep {
			my \$p = fork or exit !open my \$f, '<', '$file';
			waitpid \$p, 0; \$? == 0 } 1 .. 200}),
	200,
	'children can use Perl while another session does');
unlink $copy;
$two->answer;

# Perl's own threads are not sessions.
sub in_thread
{
	return untrusted($one,
		"use threads; threads->create(sub { eval { $_[0] } // \$@ })->join");
}
is(in_thread('warn "from a thread\n"; 42'), 42, 'a thread of Perl can warn');
ok($node->log_contains(qr/^from a thread$/m), 'on standard error');
like(in_thread($_), qr/can only be used by the session's own thread/,
	"but not call $_")
  foreach 'elog(1, "")', 'spi_exec_query("SELECT")', 'quote_ident("a")';
is(untrusted($one, 'quote_ident("A")'), '"A"', 'as the session still can');

SKIP:
{
	skip 'de_DE.UTF-8 is not installed', 3 unless have_locale('de_DE.UTF-8');

	my $query = 'require POSIX; POSIX::setlocale(POSIX::LC_CTYPE())';

	$node->query(
		"CREATE DATABASE german TEMPLATE template0 LOCALE 'de_DE.UTF-8'");
	my $session = $node->session(database => 'german');
	$session->query_safe(
		"CREATE EXTENSION plperlu;
		 CREATE FUNCTION untrusted(text) RETURNS text
		 LANGUAGE plperlu AS 'eval \$_[0]'");
	is(untrusted($session, $query),
		'de_DE.UTF-8', "Perl has the database's locale");
	is(untrusted($two, $query), 'C', 'in each session');

	# Each of the two replaces a locale object that the other has made.
	for (1 .. 3)
	{
		$session->query_safe("SET lc_time = 'de_DE.UTF-8'; SET lc_time = 'C'");
		untrusted($session, 'POSIX::setlocale(POSIX::LC_TIME(), "C.UTF-8")');
	}
	is(untrusted($session, $query), 'de_DE.UTF-8', 'which both can change');
	$session->quit;
}

# These errors jump over Perl's frames, and leave them on its stacks.
foreach my $code ('quote_literal("\0")', 'my @a = sort { quote_literal("\0") } 1, 2',
	'"a" =~ /a(?{ local $x = 1; quote_literal("\0") })/')
{
	my $session = $node->session;

	like(trusted($session, $code), qr/^ERROR: invalid byte sequence/, $code);
	$session->quit;
	wait_until('the thread is gone', sub { !is_running($session->pid) });
	is(trusted($two, '6 * 7'), 42, 'and the interpreter is freed without harm');
}

# Depending on the kernel these are private or refused.
my $session = $node->session;
like(
	untrusted($session, 'umask 0; chdir "/"'),
	qr/^1$|^ERROR: umask would affect all sessions/,
	'chdir and umask');
is(readlink("/proc/@{[ $two->pid ]}/cwd"),
	$node->data_dir, 'leave the directory of other sessions');
is(proc_status($two->pid, 'Umask'), '0077', 'and their umask');
$session->quit;

# Each of these makes Perl call exit().  The last dies when its result is read.
$node->query(
	q{CREATE FUNCTION tied() RETURNS int[] LANGUAGE plperl AS $$
		sub TIEARRAY { bless [] } sub FETCHSIZE { die }
		tie my @result, 'main'; \@result $$});
my $too_much = 'my $n = 2**60; $_ = "x" x $n';
foreach my $call (
	"untrusted('exit 0')", "untrusted('exit 3')", "trusted('$too_much')",
	"perl.run(\$\$SELECT untrusted('$too_much')\$\$)", 'tied()',
	"untrusted('require POSIX; POSIX::_exit(3)')",
	"untrusted('use threads; threads->create(sub { exit 3 })->join')",
	"untrusted('use threads; threads->create(sub { exit })->detach; 1 while 1')")
{
	$session = $node->session;
	like(
		$session->query("SELECT $call"),
		qr/^FATAL: terminating connection because Perl has exited/,
		"$call ends the session");
	wait_until('the thread is gone', sub { !is_running($session->pid) });
	is(trusted($two, '6 * 7'), 42, 'and no other');
}

# A thread of Perl's can exit while the session is idle, or after it has ended.
foreach my $ended (0, 1)
{
	my $flag = PostgreSQL::Test::Utils::tempdir . '/flag';

	$session = $node->session;
	my $thread = untrusted(
		$session, qq{
			use threads;
			pipe my \$r, my \$w;
			threads->create(sub {
				syswrite \$w, readlink('/proc/thread-self') =~ s{.*/}{}r;
				select undef, undef, undef, 0.01 until -e '$flag';
				exit 3 })->detach;
			sysread \$r, my \$id, 20; \$id});
	$session->quit if $ended;
	wait_until('the session is gone', sub { !is_running($session->pid) })
	  if $ended;
	append_to_file($flag, '');
	wait_until('both threads are gone',
		sub { !is_running($thread) && !is_running($session->pid) });
	is(trusted($two, '6 * 7'), 42, "a thread's exit ends no other session");
}

# The same can happen while the session ends.
foreach my $where ('END', 'sub DESTROY')
{
	$session = $node->session;
	is(trusted($session, "$where { $too_much } \$_SHARED{o} = bless []; 1"),
		1, "$where will run out of memory");
	$session->quit;
	wait_until('the thread is gone', sub { !is_running($session->pid) });
	is(trusted($two, '6 * 7'), 42, 'which harms no other session');
}

$node->stop;

done_testing();
