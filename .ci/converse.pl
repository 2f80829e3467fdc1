# Hold a fixed conversation with a server, and print every message that it sends,
# less what differs from one build or connection to the next.
#
# Usage: converse.pl SOCKET

use strict;
use warnings FATAL => 'all';

use IO::Socket::UNIX;

my $socket;
alarm 60;

sub put
{
	my ($type, $body) = @_;
	print {$socket} $type, pack('N', 4 + length $body), $body;
	return;
}

# Print messages up to one of the given type, or to the end of the connection.
# Parameters come in the order of a hash table, so sort each run of them.
sub show_until
{
	my ($last) = @_;
	my @parameters;
	while (read($socket, my $header, 5) == 5)
	{
		my ($type, $length) = unpack 'a N', $header;
		read($socket, my $body, $length - 4) == $length - 4
		  or die "truncated message\n";

		$body = length($body) . ' bytes' if $type eq 'K';
		substr($body, 0, 4, 'pid ') if $type eq 'A';
		$body =~ s/\0[FLR][^\0]*//g if $type =~ /[EN]/;
		$body =~ s/^(server_version\0[\d.]+).*/$1/s if $type eq 'S';
		$body =~ s/([^ -~])/sprintf '\\x%02x', ord $1/ge;
		if ($type eq 'S')
		{
			push @parameters, "S $body\n";
			next;
		}
		print sort @parameters;
		@parameters = ();
		print "$type $body\n";
		return if $type eq $last;
	}
	print "closed\n";
	return;
}

sub start
{
	my ($major, $minor, $user) = @_;
	$socket = IO::Socket::UNIX->new(Peer => $ARGV[0])
	  or die "could not connect: $!\n";
	put('',
		pack('n n', $major, $minor) . "user\0$user\0database\0postgres\0\0");
	show_until('Z');
	return;
}

sub query
{
	my ($sql, $last) = @_;
	put('Q', "$sql\0");
	show_until($last // 'Z');
	return;
}

start(3, 0, 'nobody');
start(4, 0, 'postgres');
for my $minor (0, 2, 9)
{
	start(3, $minor, 'postgres');
	query($_)
	  for q{SELECT 1 AS one, 'two'::text, 3.0, NULL}, '', 'SELECT 1 / 0',
	  'SELECT lenght(1)', q{SET DateStyle = German},
	  'LISTEN c; NOTIFY c, $$x$$',
	  q{DO $$BEGIN RAISE NOTICE 'hello'; END$$},
	  'BEGIN; CREATE TEMP TABLE t (a int)';

	query('COPY t FROM STDIN', 'G');
	put('d', "1\n2\n");
	put('c', '');
	show_until('Z');
	query($_) for 'COPY t TO STDOUT', 'syntax error', 'ROLLBACK';

	put('P', "s\0SELECT \$1::numeric * 2\0" . pack 'n', 0);
	put('D', "Ss\0");
	put('B', "\0s\0" . pack 'n n N/a* n n', 0, 1, '21', 1, 1);
	put('E', "\0" . pack 'N', 0);
	put('S', '');
	show_until('Z');

	query('SET statement_timeout = 100; SELECT pg_sleep(30)');
	query('SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(30)');
}
