
# Copyright (c) 2026, PostgreSQL Global Development Group

=pod

=head1 NAME

PostgreSQL::Test::ProcessMode - run a TAP script against servers that fork

=head1 SYNOPSIS

  perl -MPostgreSQL::Test::ProcessMode=019_replslot_limit t/019_replslot_limit.pl

=head1 DESCRIPTION

A few scripts test what only a server with a process for each backend can do.
Their suites' build files load this module into each script, and name those
scripts.  In one of them it adds C<multithreaded = off> to C<TEMP_CONFIG>, and
in any other it does nothing.

=cut

package PostgreSQL::Test::ProcessMode;

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Copy     qw(copy);
use File::Temp;

# The file lasts as long as this variable.
my $config;

sub import
{
	my ($class, @scripts) = @_;

	# With meson this is how we are loaded, and other programs cannot find us.
	$ENV{PERL5OPT} =~ s/-M\Q$class\E=\S*// if defined $ENV{PERL5OPT};

	return unless grep { $_ eq basename($0, '.pl') } @scripts;

	$config = File::Temp->new;
	if (defined $ENV{TEMP_CONFIG})
	{
		copy($ENV{TEMP_CONFIG}, $config)
		  or die "could not copy \"$ENV{TEMP_CONFIG}\": $!";
	}
	print {$config} "\nmultithreaded = off\n";
	close $config or die "could not write \"$config\": $!";

	$ENV{TEMP_CONFIG} = $config->filename;
	print STDERR "# $0 runs with \"multithreaded = off\"\n";
	return;
}

1;
