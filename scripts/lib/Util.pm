# Files, commands and git, for the scripts that maintain the source tree.

package Util;

use strict;
use warnings FATAL => 'all';

use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use File::Temp;
use POSIX ();

our @EXPORT_OK = qw(fail slurp spew remove_file run git git_line try_git);

# End with a message for the user.
sub fail
{
	my ($message) = @_;
	chomp $message;
	print STDERR "error: $message\n";
	exit 1;
}

sub slurp
{
	my ($path) = @_;
	open my $in, '<:raw', $path or fail("could not read \"$path\": $!");
	local $/;
	return scalar <$in>;
}

# Give a file this content and mode, atomically.  If it has them already, it is
# left alone, so that make sees no change.
sub spew
{
	my ($path, $content, $executable) = @_;
	return
		 if -f $path
	  && !((stat _)[2] & oct 100) == !$executable
	  && slurp($path) eq $content;

	make_path(dirname($path));
	my $temp = File::Temp->new(DIR => dirname($path));
	binmode $temp;
	(   print {$temp} $content
		  and close $temp
		  and chmod oct($executable ? 755 : 644),
		"$temp" and rename "$temp",
		$path) or fail("could not write \"$path\": $!");
	$temp->unlink_on_destroy(0);
	return;
}

# Remove a file, and the directories that this leaves empty.
sub remove_file
{
	my ($path) = @_;
	unlink $path or $!{ENOENT} or fail("could not remove \"$path\": $!");
	do { $path = dirname($path) } while rmdir $path;
	return;
}

# Run a command that reports its own errors, and end if it fails.
sub run
{
	my @command = @_;
	system(@command) == 0 or exit 1;
	return;
}

# Run git in build/postgresql, unaffected by the user's global settings.  The
# first argument may be a hash of options: input, and env.  Returns whether it
# succeeded, its output, and its error output.
sub try_git
{
	my @args = @_;
	my %options = ref $args[0] ? %{ shift @args } : ();
	my ($input, $errors) = (File::Temp->new, File::Temp->new);
	binmode $input;
	print {$input} $options{input} // '';
	close $input or fail("could not write \"$input\": $!");

	my $pid = open(my $pipe, '-|') // fail("could not fork: $!");
	if ($pid == 0)
	{
		local %ENV = (
			(map { $_ => $ENV{$_} } grep { !/^GIT_/ } keys %ENV),
			GIT_CONFIG_GLOBAL => '/dev/null',
			GIT_CONFIG_NOSYSTEM => 1,
			GIT_DIR => '.git',
			GIT_WORK_TREE => '.',
			%{ $options{env} // {} });
		open STDIN, '<', "$input" or POSIX::_exit(127);
		open STDERR, '>', "$errors" or POSIX::_exit(127);
		chdir 'build/postgresql' or POSIX::_exit(127);
		exec 'git', @args or POSIX::_exit(127);
	}
	binmode $pipe;
	my $output = do { local $/; <$pipe> };
	return (close($pipe), $output // '', slurp("$errors"));
}

# The same, for a command that must succeed.  Returns its output.
sub git
{
	my @args = @_;
	my ($ok, $output, $errors) = try_git(@args);
	$ok or fail("git failed in build/postgresql:\n$errors");
	return $output;
}

sub git_line
{
	my @args = @_;
	return git(@args) =~ s/\n\z//r;
}

1;
