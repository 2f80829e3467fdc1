# Copyright (c) 2026, PostgreSQL Global Development Group

# A client that sends any sequence of messages, and keeps a transcript of every
# reply.

package Wire;

use strict;
use warnings FATAL => 'all';

use Carp;

# Connects with the given startup parameters.
sub new
{
	my ($class, $node, %parameters) = @_;
	my $self = bless { socket => $node->raw_connect, transcript => '' }, $class;

	$parameters{user} //= getpwuid($>);
	my $packet = pack('N(Z*)*', 0x30000, %parameters) . "\0";
	$self->{socket}->send(pack('N', length($packet) + 4) . $packet);
	my $replies = $self->replies;
	croak $replies if $replies =~ /^E/m;
	$self->{transcript} = '';
	return $self;
}

sub put
{
	my ($self, $type, $body) = @_;

	$self->{socket}->send($type . pack('N', length($body) + 4) . $body);
	return $self;
}

sub _get
{
	my ($self, $length) = @_;
	my $data = '';

	while (length($data) < $length)
	{
		sysread($self->{socket}, $data, $length - length($data), length($data))
		  or croak 'connection lost';
	}
	return $data;
}

# Reads up to ReadyForQuery, and returns a line for each message.
sub replies
{
	my ($self) = @_;
	my ($lines, $type) = ('', '');

	while ($type ne 'Z')
	{
		($type, my $length) = unpack('aN', $self->_get(5));
		my $body = $self->_get($length - 4);

		if ($type eq 'D')
		{
			my ($count, $rest) = unpack('na*', $body);
			my @fields;
			for (1 .. $count)
			{
				my $size = unpack('l>', substr($rest, 0, 4, ''));
				push @fields, $size < 0 ? 'NULL' : substr($rest, 0, $size, '');
			}
			$body = join('|', @fields);
		}
		elsif ($type eq 'T')
		{
			# Leave out the OIDs of tables.
			$body = join(',', unpack('n/(Z* x4 n N n N n)', $body));
		}
		$lines .= "$type " . ($body =~ tr/\0\n/  /r) . "\n";
	}
	$self->{transcript} .= $lines;
	return $lines;
}

sub query
{
	my ($self, $sql) = @_;

	return $self->put('Q', "$sql\0")->replies;
}

# Returns the first row of a query, which must have one.
sub row
{
	my ($self, $sql) = @_;
	my $replies = $self->query($sql);

	return $replies =~ /^D (.*)/m ? $1 : croak $replies;
}

# These use the unnamed statement.
sub parse
{
	my ($self, $sql, @types) = @_;

	return $self->put('P', pack('Z* Z* n/N*', '', $sql, @types));
}

sub bind_portal
{
	my ($self, $portal, @values) = @_;

	return $self->put(
		'B',
		pack('Z* Z* n n', $portal, '', 0, scalar @values)
		  . join('', map { defined ? pack('N/a*', $_) : pack('l>', -1) } @values)
		  . pack('n', 0));
}

sub execute
{
	my ($self, $portal) = @_;

	return $self->put('D', "P$portal\0")->put('E', pack('Z* N', $portal, 0));
}

sub sync
{
	my ($self) = @_;

	return $self->put('S', '')->replies;
}

# Runs a step of a test: a simple query, a statement with its parameters in an
# array, or a function of the session.
sub step
{
	my ($self, $step) = @_;

	return $self->query($step) unless ref $step;
	return $step->($self) if ref $step eq 'CODE';

	my ($sql, @values) = @$step;
	return $self->parse($sql)->bind_portal('', @values)->execute('')->sync;
}

1;
