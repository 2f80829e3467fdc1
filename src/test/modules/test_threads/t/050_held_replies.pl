
# Copyright (c) 2026, PostgreSQL Global Development Group

# A reply that is held is never lost, overtaken, or sent to another client.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

require_threads();
plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

# On a busy machine, a session that held replies of its own accord could join a
# batch that the test keeps waiting.
my $node = ThreadTest::Cluster->create(
	'main', conf => q{
autovacuum = off
debug_hold_replies = 0
hold_replies = off
});
$node->start;
$node->query(
	'CREATE EXTENSION test_threads; CREATE EXTENSION injection_points');

my $monitor = $node->session;
my ($cpu) = proc_status($monitor->pid, 'Cpus_allowed_list') =~ /(\d+)/;
my $terminated = 'FATAL: terminating connection due to administrator command';

# A session whose replies go to the same batch as the others'
sub pinned_session
{
	my $session = $node->session;

	system_or_bail('taskset', '--cpu-list', '--pid', $cpu, $session->pid);
	return $session;
}

sub wait_event
{
	my ($session, $marker) = @_;

	return $monitor->query_safe(
		"SELECT wait_event FROM pg_stat_activity
		 WHERE state = 'idle' AND query LIKE '%$marker%' AND pid = "
		  . $session->pid);
}

# Have a session compute a value, and hold the reply for longer than we wait.
# With statistics to flush later, a timer would wake it.
my $serial = 0;

sub hold
{
	my ($session, $value, $before) = @_;
	my $marker = '/* ' . ++$serial . ' */';

	$session->send_query(($before // '')
		. "SET hold_replies = on; SET debug_hold_replies = 2000000000;
		   SELECT $value FROM pg_stat_force_next_flush() $marker");
	wait_until(
		'the reply is held',
		sub {
			wait_event($session, $marker) eq 'ClientRead'
			  || wait_event($session, '') eq 'ClientWrite';
		});
	return $session;
}

# The session that has started a batch, and one that has joined it
sub pair
{
	return (hold(pinned_session(), 1, @_), hold(pinned_session(), 2));
}

# Send a message that has no answer.
sub nudge { return $_[0]->send_message('H', ''); }

sub terminate
{
	$monitor->query_safe('SELECT pg_terminate_backend(' . $_[0]->pid . ')');
	return $_[0];
}

sub quit_all
{
	$_->quit foreach @_;
	return;
}

my ($first, $second) = pair();
ok(!$first->has_input && !$second->has_input, 'replies are held');
is(nudge($second)->answer, 2, 'a session that wakes sends its reply');
is(nudge($first)->answer, 1, 'and so does the first');
quit_all($first, $second);

($first, $second) = pair();
nudge($first);
is($second->answer . $first->answer,
	21, 'the first session does not leave its batch behind');
quit_all($first, $second);

my $session = $node->session;
is( $session->query(
		'SET hold_replies = on; SET debug_hold_replies = 1000; SELECT 3'),
	3,
	'a reply is sent at its deadline');
is($session->query('SET debug_hold_replies = 2000000000; BEGIN; SELECT 4'),
	4, 'none is held in a transaction');
is($session->query('SET hold_replies = off; COMMIT; SELECT 5'),
	5, 'or if the session has said so');
$session->quit;

foreach my $victim (0, 1)
{
	my @pair = pair();

	is(terminate($pair[$victim])->answer . ' ' . $pair[$victim]->answer,
		$victim + 1 . " $terminated",
		"session $victim of a batch sends its reply before FATAL");
	is(nudge($pair[ 1 - $victim ])->answer,
		2 - $victim, 'the other is unharmed');
	$pair[ 1 - $victim ]->quit;

	@pair = pair();
	is($pair[$victim]->cancel->answer,
		$victim + 1, "a cancel of session $victim comes too late");
	is($pair[$victim]->query('RESET ALL; SELECT 6'),
		6, 'and does not hit its next query');
	quit_all(@pair);
}

($first, $second) = (hold(pinned_session(), 1), pinned_session());
hold($second, 2, 'LISTEN news;');
$monitor->query_safe('NOTIFY news');
is($second->answer . $second->notifications,
	2, 'a notification does not overtake a reply');
is(($second->read_message)[0], 'A', 'but follows it');
quit_all($first, $second);

($first, $second) = pair();
$second->send_query("SELECT $_") foreach 3 .. 9;
$second->send_query('RESET ALL; SELECT 0');
is(join('', map { $second->answer } 1 .. 9),
	234567890, 'a pipeline is answered in order');
quit_all($first, $second);

# Each reply is sent by the other session, until one does not fit.
($first, $second) = (pinned_session(), pinned_session());
my $count = 0;
until (wait_event($second, '') eq 'ClientWrite')
{
	hold($first, 1);
	hold($second, 'repeat(' . ++$count . '::text, 3000)');
}
is_deeply(
	[ map { nudge($first); nudge($second)->answer } 1 .. $count ],
	[ map { $_ x 3000 } 1 .. $count ],
	'replies that meet a full socket arrive whole');
quit_all($first, $second);

# The batch still lists the session that has gone.
($first, $second) = pair();
my $gone = $second->pid;
$second->hang_up;
wait_until('the session has ended', sub { !is_running($gone) });
my @heirs = map { pinned_session() } 1 .. 3;
is(nudge($first)->answer, 1, 'a batch is sent after a client has hung up');
is(join('', map { $_->query('SELECT 7') } @heirs),
	777, 'the next user of its descriptor gets only its own reply');
quit_all($first, @heirs);

# The first session stops just before it sends the second's reply.
sub stop_in_sending
{
	my @pair = pair(
		q{DO $$BEGIN PERFORM injection_points_set_local(),
		  injection_points_attach('held-reply-sending', 'wait'); END$$;});

	nudge($pair[0]);
	$node->wait_for_event('client backend', 'held-reply-sending');
	return @pair;
}

($first, $second) = stop_in_sending();
terminate($second);
is($monitor->query('SELECT pg_terminate_backend(' . $second->pid . ', 200)'),
	'f', 'a session stays while another sends its reply');
ok(!$second->has_input, 'and says nothing');
$monitor->query_safe("SELECT injection_points_wakeup('held-reply-sending')");
is($second->answer . ' ' . $second->answer,
	"2 $terminated", 'then FATAL follows the reply');
is($first->answer, 1, 'the sender has its own');
$first->quit;

local $ENV{PGOPTIONS} = '-c hold_replies=on -c debug_hold_replies=300';
$node->pgbench(
	'--no-vacuum --client=20 --transactions=100',
	0,
	[qr{processed: 2000/2000}],
	[qr/^$/],
	'a crowd gets its own replies',
	{
		'050_echo' => q{\set sent random(1, 1000000000)
			SELECT :sent AS received \gset
			\set check 1 / (CASE WHEN :sent = :received THEN 1 ELSE 0 END)}
	});
delete $ENV{PGOPTIONS};

# In what share of 2,000 slices are replies held, given the gain from holding in
# the first half and in the second, and perhaps the share that are crowded?
sub share_held
{
	return $monitor->query_safe(
		'SELECT test_threads_reply_trials(' . join(', ', @_) . ')');
}
cmp_ok(share_held(1.5, 1.5), '>', 0.98, 'holding stays on where it pays');
cmp_ok(share_held(0.7, 0.7), '<', 0.02, 'and off where it loses');
cmp_ok(share_held(1, 1), '<', 0.05, 'or makes no difference');
cmp_ok(share_held(0.7, 0.7, $_), '<', 0.03, "or the machine is busy by fits: $_")
  foreach 0.3, 0.6, 0.9;
cmp_ok(share_held(1.5, 1.5, 0.99), '>', 0.85, 'a rare lull costs little');
cmp_ok(abs(share_held(@$_) - 0.5), '<', 0.15, "it follows a change: @$_")
  foreach [ 1.5, 0.7 ], [ 0.7, 1.5 ];
$monitor->quit;

foreach my $mode (qw(fast immediate))
{
	$monitor = $node->session;
	($first, $second) = pair();
	$node->stop($mode);
	is($first->answer . $second->answer,
		12, "replies are sent at a shutdown in mode $mode");
	like(
		$_->answer . $_->notices,
		qr/terminating connection due to (administrator|immediate shutdown)/,
		'and then the reason') foreach $first, $second;
	$node->start;
}

$monitor = $node->session;
$first = hold(pinned_session(), 1, 'SET client_min_messages = error;');
$node->stop('immediate');
is($first->answer, 1, 'a reply is sent even if no reason follows');
$node->start;

$monitor = $node->session;
($first, $second) = pair();
$monitor->quit;
system_or_bail('pg_ctl', 'stop', '--no-wait', '--mode=smart', '--pgdata',
	$node->data_dir);
$node->wait_for_log(qr/received smart shutdown request/);
nudge($first);
is($first->answer . $second->answer,
	12, 'replies are sent during a smart shutdown');
quit_all($first, $second);
$node->wait_for_log(qr/received smart shutdown.*database system is shut down/s);
$node->stop('fast', fail_ok => 1);

done_testing();
