#----------------------------------------------------------------------
#
# VariableList.pm
#    Read and write the list of variables' classes
#
# The format is described at the top of variables.list.
#
# Portions Copyright (c) 1996-2025, PostgreSQL Global Development Group
#
# src/tools/varclass/VariableList.pm
#
#----------------------------------------------------------------------

package VariableList;

use strict;
use warnings FATAL => 'all';

use Declarations qw($CLASS_RE);
use Text::Wrap   ();

sub new
{
	my ($class) = @_;

	# {files}{PATH}{NAME} is a hash of class and reason; {skip}{PATH} a reason
	return bless { preamble => '', files => {}, skip => {} }, $class;
}

sub load
{
	my ($class, $path) = @_;
	my $self = $class->new;

	open my $fh, '<', $path or die "could not open \"$path\": $!\n";
	my @lines = map { s/\r?\n\z//r } <$fh>;
	close $fh;

	my ($lineno, $file) = (0, undef);
	while (defined(my $line = shift @lines))
	{
		my $where = "$path:" . ++$lineno;

		if ($line =~ /^\s*(?:#|$)/)
		{
			die "$where: comments belong at the top of the file\n"
			  if defined $file && $line =~ /#/;
			$self->{preamble} .= "$line\n" unless defined $file;
			next;
		}
		if ($line =~ /^\[(.+)\]$/)
		{
			$file = $1;
			next;
		}
		while (@lines && $lines[0] =~ /^\s+\S/)
		{
			$line .= shift(@lines) =~ s/^\s+/ /r;
			$lineno++;
		}

		die "$where: entry precedes the first [file]\n" unless defined $file;
		if ($line =~ /^skip -- (\S.*)$/)
		{
			$self->{skip}{$file} = $1;
			next;
		}

		my ($varclass, $names, $reason) =
		  $line =~ /^($CLASS_RE):([\w. ]+?)(?: -- (\S.*))?$/
		  or die "$where: expected \"CLASS: NAME ... [-- REASON]\"\n";
		die "$where: class $varclass needs a reason\n"
		  if $varclass ne 'session_local' && !defined $reason;

		foreach my $name (split ' ', $names)
		{
			die "$where: \"$name\" is listed twice\n"
			  if $self->{files}{$file}{$name};
			$self->add($file, $name, $varclass, $reason);
		}
	}
	return $self;
}

sub add
{
	my ($self, $file, $name, $class, $reason) = @_;
	$self->{files}{$file}{$name} = { class => $class, reason => $reason };
	return;
}

sub remove
{
	my ($self, $file, $name) = @_;
	delete $self->{files}{$file}{$name};
	return;
}

# The class of a variable, or undef if it is not listed
sub class_of
{
	my ($self, $file, $name) = @_;
	my $entry = ($self->{files}{$file} // {})->{$name};
	return $entry ? $entry->{class} : undef;
}

# All the listed variables, as [file, name] pairs
sub entries
{
	my ($self) = @_;
	my @entries;
	foreach my $file (sort keys %{ $self->{files} })
	{
		push @entries,
		  map { [ $file, $_ ] } sort keys %{ $self->{files}{$file} };
	}
	return @entries;
}

# Does a "skip" entry cover this file?
sub is_skipped
{
	my ($self, $file) = @_;

	$self->{skip_re} //= join '|', '(?!)',
	  map { quotemeta($_) =~ s/\\\*/.*/gr } sort keys %{ $self->{skip} };
	return scalar($file =~ /^(?:$self->{skip_re})$/);
}

sub wrap_entry
{
	my ($text) = @_;

	local $Text::Wrap::columns = 80;
	local $Text::Wrap::unexpand = 0;
	local $Text::Wrap::huge = 'overflow';
	return Text::Wrap::wrap('', '  ', $text) . "\n";
}

# The list in its canonical form
sub as_text
{
	my ($self) = @_;
	my $text = $self->{preamble};

	foreach my $file (sort keys %{ $self->{skip} })
	{
		$text .= "[$file]\n" . wrap_entry("skip -- $self->{skip}{$file}");
	}
	foreach my $file (sort keys %{ $self->{files} })
	{
		my $variables = $self->{files}{$file};
		my %groups;

		foreach my $name (sort keys %$variables)
		{
			my ($class, $reason) = @{ $variables->{$name} }{qw(class reason)};
			push @{ $groups{$class}{ defined $reason ? " -- $reason" : '' } },
			  $name;
		}
		next unless %groups;

		$text .= "[$file]\n";
		foreach my $class (sort keys %groups)
		{
			$text .= wrap_entry("$class: @{ $groups{$class}{$_} }$_")
			  foreach sort keys %{ $groups{$class} };
		}
	}
	return $text;
}

1;
