
# Copyright (c) 2026, PostgreSQL Global Development Group

# A client connection that costs no process.  It knows trust authentication
# and simple queries.
#
# An answer is the rows as "psql -At" prints them, or else the error, as in
# "ERROR: division by zero", or else "closed".

package ThreadTest::Session;

use strict;
use warnings FATAL => 'all';

use Carp;
use IO::Select;
use PostgreSQL::Test::Utils ();
use Socket                  qw(MSG_NOSIGNAL);

# Open a socket, and send nothing yet.
sub new
{
	my ($class, $node) = @_;

	return bless {
		node => $node,
		socket => $node->raw_connect,
		input => '',
		notices => [],
		notifications => [],
	}, $class;
}

sub pid { return $_[0]->{pid}; }

sub send_bytes
{
	my ($self, $bytes) = @_;

	# With Utils.pm's handler, the exit of a child would cut the call short.
	local $SIG{CHLD} = 'DEFAULT';

	# If the server has hung up, the answer will tell.
	$self->{socket}->send($bytes, MSG_NOSIGNAL);
	return $self;
}

sub send_message
{
	my ($self, $type, $body) = @_;
	return $self->send_bytes($type . pack('N', 4 + length $body) . $body);
}

sub send_startup
{
	my ($self, %params) = @_;

	%params = (user => scalar getpwuid($>), database => 'postgres', %params);
	return $self->send_message('',
		pack('nn(Z*)*', 3, 0, map({ $_ => $params{$_} } sort keys %params),
			''));
}

sub send_query
{
	my ($self, $sql) = @_;
	return $self->send_message('Q', "$sql\0");
}

# Return the next $count bytes, or undef if the connection ends first.
sub read_bytes
{
	my ($self, $count) = @_;

	while (length $self->{input} < $count)
	{
		local $SIG{CHLD} = 'DEFAULT';
		IO::Select->new($self->{socket})
		  ->can_read($PostgreSQL::Test::Utils::timeout_default)
		  or confess 'timed out waiting for the server';
		sysread($self->{socket}, $self->{input}, 65536, length $self->{input})
		  or return;
	}
	return substr($self->{input}, 0, $count, '');
}

# Return the next message's type and body, or nothing if the connection ends.
sub read_message
{
	my ($self) = @_;
	my ($type, $length) = unpack('aN', $self->read_bytes(5) // return);

	# The postmaster's own refusal is a bare string.
	if ($type eq 'E' && $length > 30000)
	{
		$self->read_bytes(30000);
		return ('E',
			"VFATAL\0M" . pack('N', $length) . substr($self->{input}, 0, 30000, ''));
	}

	my $body = $self->read_bytes($length - 4) // return;

	return ($type, $body);
}

sub _report
{
	my %fields = map { unpack 'aa*' } split /\0/, $_[0];
	return "$fields{V}: $fields{M}";
}

sub _row
{
	my ($body) = @_;
	my @values;

	foreach (1 .. unpack('n', substr($body, 0, 2, '')))
	{
		my $length = unpack('l>', substr($body, 0, 4, ''));
		push @values, $length < 0 ? '' : substr($body, 0, $length, '');
	}
	return join '|', @values;
}

# Wait until the server is ready for a query, or has hung up.
sub answer
{
	my ($self) = @_;
	my (@rows, $error);

	while (my ($type, $body) = $self->read_message)
	{
		return $error // join("\n", @rows) if $type eq 'Z';

		push @rows, _row($body) if $type eq 'D';
		$error = _report($body) if $type eq 'E';
		push @{ $self->{notices} }, _report($body) if $type eq 'N';
		push @{ $self->{notifications} }, join(' ', unpack('NZ*Z*', $body))
		  if $type eq 'A';
		@$self{qw(pid key)} = unpack('Na*', $body) if $type eq 'K';
	}
	return $error // 'closed';
}

sub query
{
	my ($self, $sql) = @_;
	return $self->send_query($sql)->answer;
}

sub query_safe
{
	my ($self, $sql) = @_;
	my $answer = $self->query($sql);

	confess "$sql: $answer" if $answer =~ /^(?:ERROR|FATAL|PANIC): |^closed$/;
	return $answer;
}

# These two return what has come since they were last called.
sub notices       { return join "\n", splice @{ $_[0]->{notices} }; }
sub notifications { return join "\n", splice @{ $_[0]->{notifications} }; }

# Has the server sent anything that we have not read, or hung up?
sub has_input
{
	my ($self) = @_;
	return $self->{input} ne ''
	  || scalar(() = IO::Select->new($self->{socket})->can_read(0)) > 0;
}

# Send a cancel request, and wait until the server has acted on it.
sub cancel
{
	my ($self) = @_;

	ref($self)->new($self->{node})
	  ->send_message('', pack('nnNa*', 1234, 5678, @$self{qw(pid key)}))
	  ->answer;
	return $self;
}

# Say goodbye, and wait for the server to hang up.
sub quit
{
	my ($self) = @_;

	$self->send_message('X', '')->answer;
	return $self->hang_up;
}

sub hang_up
{
	my ($self) = @_;

	$self->{socket}->close;
	return;
}

1;
