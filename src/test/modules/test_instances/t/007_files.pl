
# Copyright (c) 2026, PostgreSQL Global Development Group

# A library's descriptors, streams and file locks belong to its session.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Errno qw(EAGAIN EBADF EDEADLK);
use InstanceTest;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Cluster;
use ThreadTest::Utils;

# Each of these evaluates to a number, or to -1 with errno set.
my %steps = (
	# These leave what they open.
	pipe => 'pipe(fds)',
	socketpair => 'socketpair(AF_UNIX, SOCK_DGRAM, 0, fds)',
	dup => 'dup(STDIN_FILENO)',
	dup_own => 'dup(open_file())',
	dup2 => 'dup2(open_file(), 900)',
	dupfd => 'fcntl(STDIN_FILENO, F_DUPFD, 0)',
	path => 'open(".", O_PATH)',
	fortified => 'open("file", flags)',
	creat => 'creat("created", 0600)',
	epoll => 'epoll_create1(0)',
	eventfd => 'eventfd(0, 0)',
	syscall => 'syscall(SYS_openat, AT_FDCWD, "file", O_RDONLY)',
	tmpfile => 'fileno(tmpfile())',
	opendir => 'dirfd(opendir("."))',
	owned_socket => 'fcntl(socket(AF_UNIX, SOCK_DGRAM, 0), F_SETOWN, 0)',
	received => 'receive_descriptor()',

	write_fortified => 'fputs("line\n", fdopen(open("file", flags), "a"))',
	write_dup => 'fputs("line\n", fdopen(dup(open("file", flags)), "a"))',
	write_redirected => '(stream = fopen("/dev/null", "a"), '
	  . 'dup2(open("file", flags), fileno(stream)), fputs("line\n", stream))',
	write_flushed => '(fputs("line\n", fopen("file", "a")), fflush(NULL))',
	write_memstream => '(stream = fopen("file", "a"), fputs("line\n", stream), '
	  . 'close_memstream(fileno(stream)))',
	write_popen => 'fputs("line\n", popen("cat >>file", "w"))',

	open => '(fd = open_file())',
	basic_open => '(fd = BasicOpenFile("file", O_RDWR))',
	transient => '(fd = OpenTransientFile("file", O_RDWR), CloseTransientFile(fd), fd)',
	fopen => '(stream = fopen("file", "a"), fputs("stray", stream), fd = fileno(stream))',
	transient_stream => '(fd = OpenTransientFile("file", O_RDWR), '
	  . 'fputs("stray", fdopen(fd, "a")), CloseTransientFile(fd), fd)',
	transient_closed => '(fd = OpenTransientFile("file", O_RDWR), close(fd), fd)',
	handed_over => '(fd = syscall(SYS_openat, AT_FDCWD, "occupied", O_RDWR | O_CREAT, 0600), '
	  . '((int (*)(int)) unbound("shared_close"))(fd), fd)',
	stream_handed_over => '(stream = fopen("file", "a"), fd = fileno(stream), '
	  . 'FreeFile(stream), fd)',
	flush_all => '((int (*)(void *)) unbound("shared_fflush"))(NULL)',
	close => 'close(fd)',
	fclose => 'fclose(stream)',
	redirect => 'dup2(STDIN_FILENO, fd)',
	occupy => 'fcntl(open("occupied", O_WRONLY | O_CREAT, 0600), F_DUPFD, n)',

	lock => 'lock(fd, F_SETLK, F_WRLCK, n)',
	share => 'lock(fd, F_SETLK, F_RDLCK, n)',
	await => 'lock(fd, F_SETLKW, F_WRLCK, n)',
	unlock => 'lock(fd, F_SETLK, F_UNLCK, n)',
	holder => 'lock(fd, F_GETLK, F_WRLCK, n)',
	lock_again => 'lock(open_file(), F_SETLK, F_WRLCK, n)',
	lockf => '(lseek(fd, n, SEEK_SET), lockf(fd, F_TLOCK, 1))',
	lock_transient => '(fd = OpenTransientFile("file", O_RDWR), '
	  . 'lock(fd, F_SETLK, F_WRLCK, n) + CloseTransientFile(fd))',
	basic_touch => 'BasicOpenFile("file", O_RDWR)',
	touch => 'close(open_file())',

	select => 'try_select(socket(AF_UNIX, SOCK_DGRAM, 0))',
	select_high => 'try_select(n)',
	free => 'free_by_other_names()');

my $code = q{
	#include <dirent.h>
	#include <fcntl.h>
	#include <sys/epoll.h>
	#include <sys/eventfd.h>
	#include <sys/select.h>
	#include <sys/socket.h>
	#include <sys/syscall.h>
	#include <unistd.h>
	#include "storage/fd.h"
	#include "utils/builtins.h"

	extern void free_sized(void *, size_t) __attribute__((weak));
	extern void free_aligned_sized(void *, size_t, size_t) __attribute__((weak));
	extern void __libc_free(void *);
	#ifdef HIDES_RELEASE
	#include <argz.h>
	void *hides_release = argz_add;
	#endif

	int flags = O_WRONLY | O_APPEND;
	static int fd, fds[2];
	static FILE *stream;

	static int run(void) { return 0; }
	static int open_file(void) { return open("file", O_RDWR); }

	/* What a shared library would call */
	static void *unbound(const char *name) { return load_external_function(SHARED, name, true, NULL); }

	/* Such a stream has no descriptor, and glibc leaves that member unset. */
	static int close_memstream(int garbage)
	{
		char *text;
		size_t size;
		FILE *memory = open_memstream(&text, &size);
		int result;

		memory->_fileno = garbage;
		result = fclose(memory);
		free(text);
		return result;
	}

	static int lock(int file, int command, short type, int byte)
	{
		struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
		int result = fcntl(file, command, &range);
		return command == F_GETLK && range.l_type != F_UNLCK ? range.l_pid : result;
	}

	static int try_select(int file)
	{
		struct timeval now = {0};
		fd_set set;
		FD_ZERO(&set);
		FD_SET(file, &set);
		return select(file + 1, NULL, &set, NULL, &now);
	}

	static int receive_descriptor(void)
	{
		union { struct cmsghdr head; char bytes[CMSG_SPACE(sizeof(int))]; } control =
			{{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
		struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
		socketpair(AF_UNIX, SOCK_DGRAM, 0, fds);
		*(int *) CMSG_DATA(&control.head) = open_file();
		return sendmsg(fds[0], &message, 0) < 0 ? -1 : recvmsg(fds[1], &message, 0);
	}

	/* Blocks of this size are unmapped at once, so a second free() is fatal. */
	static int free_by_other_names(void)
	{
		size_t size = 64 << 20;
		if (free_sized)
			free_sized(malloc(size), size);
		if (free_aligned_sized)
			free_aligned_sized(aligned_alloc(64, size), 64, size);
		__libc_free(malloc(size));
		return 0;
	}

	PG_FUNCTION_INFO_V1(step);
	Datum step(PG_FUNCTION_ARGS)
	{
		const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
		int n = PG_GETARG_INT32(1), result = -1;
		errno = ENOSYS;
		STEPS
		PG_RETURN_INT32(result < 0 ? -errno : result);
	}
};
my $cases = join '',
  map { qq{if (strcmp(name, "$_") == 0) result = $steps{$_};\n} } sort keys %steps;
$code =~ s/STEPS/$cases/;

my $shared = compile_module(
	'ours', 'shared', q{
		#include <unistd.h>
		static int run(void) { return 0; }
		const char PG_REENTRANT_MARK_NAME = 0;
		int shared_close(int fd) { return close(fd); }
		int shared_fflush(FILE *stream) { return fflush(stream); }
	});
my @flags = (qw(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -Wno-unused-result),
	qq{-DSHARED="$shared"});
my %modules = (
	step => compile_module('ours', 'plain', $code, @flags),
	hiding_step => compile_module('ours', 'hiding', $code, @flags, '-DHIDES_RELEASE'));

my $node = ThreadTest::Cluster->create('main', conf => 'autovacuum = off');
my $file = $node->data_dir . '/file';
$node->start;
append_to_file($file, '');
$node->query(
	"CREATE FUNCTION $_(text, int = 0) RETURNS int LANGUAGE C AS '$modules{$_}', 'step'")
  foreach keys %modules;

my $function = 'step';

sub step
{
	my ($session, $name, $n) = @_;
	return $session->query("SELECT $function('$name', " . ($n // 0) . ')');
}

sub end_session
{
	my ($session) = @_;
	my $pid = $session->pid;

	$session->quit;
	return wait_until('the session ends', sub { !-e "/proc/$pid" });
}

my $monitor = $node->session;

# The server keeps relation files and threads' eventfds for later.
sub library_files
{
	my %files = open_files($monitor->pid);

	return join ' ', sort grep { !m{/(base|global|pg_wal)/|eventfd} } values %files;
}

sub eventfds
{
	my %files = open_files($monitor->pid);

	return grep { /eventfd/ } values %files;
}

foreach my $name (sort keys %modules)
{
	$function = $name;

	# The first round loads the library, and makes an eventfd for a thread.
	my @leaking = qw(pipe socketpair dup dup_own dup2 dupfd path fortified creat epoll
	  eventfd syscall tmpfile opendir owned_socket received);
	my @left;
	foreach my $steps (['open'], \@leaking)
	{
		my $session = $node->session;

		is_deeply([ grep { step($session, $_) !~ /^\d+$/ } @$steps ],
			[], "$name: files can be opened");
		end_session($session);
		push @left, library_files() . ' ' . eventfds();
	}
	is($left[1], $left[0], "$name: and end with the session");

	foreach my $how (qw(fortified dup redirected memstream popen))
	{
		my $session = $node->session;

		truncate $file, 0 or die "truncate: $!";
		step($session, "write_$how");
		end_session($session);
		wait_until('the command has written', sub { -s $file }) if $how eq 'popen';
		is(slurp_file($file), "line\n", "$name: a stream is flushed ($how)");
	}

	foreach my $case (
		[qw(open close close)], [qw(basic_open close close)],
		[ 'transient', undef, 'close' ], [qw(fopen fclose close)],
		[qw(fopen close fclose)], [qw(open close redirect)],
		[ 'fopen', 'close', undef ], [ 'transient_stream', undef, 'flush_all' ],
		[ 'handed_over', undef, undef ], [ 'stream_handed_over', undef, undef ])
	{
		my ($open, $close, $again) = @$case;
		my ($one, $two) = map { $node->session } 1 .. 2;
		my $what = join ', ', map { $_ // 'nothing' } @$case;

		step($_, 'touch') foreach $one, $two;
		my $fd = step($one, $open);
		is(step($one, $close), 0, "$name: $open, $close") if $close;
		step($two, 'occupy', $fd);
		my $result = $again && step($one, $again);
		is($result, -EBADF, "$name: $what fails") if $again && $again =~ /close/;
		end_session($one);

		like(readlink('/proc/' . $two->pid . "/fd/$fd") // 'closed',
			qr/occupied$/, "$name: $what spares another session's file");
		end_session($two);
	}
	ok(-z $node->data_dir . '/occupied', "$name: and writes nothing to it");
}

$function = 'step';
my ($one, $two, $three) = map { $node->session } 1 .. 3;
step($_, 'open') foreach $one, $two, $three;

is(step($one, 'lock', 1), 0, 'a session locks a byte');
is(step($two, 'lock', 1), -EAGAIN, 'and another cannot');
is(step($two, 'lockf', 1), -EAGAIN, 'nor with lockf()');
is(step($two, 'lock', 2), 0, 'but can lock the next');
is(step($three, 'holder', $_->[0]), $_->[1]->pid, 'a third learns the holder')
  foreach [ 1, $one ], [ 2, $two ];
is(step($one, 'holder', 1), 0, "a session's own lock is not in its way");
is(step($one, 'lock_again', 1), 0, 'even through another descriptor');
step($one, 'basic_touch');
step($three, 'touch');
is(step($three, 'lock', 1), -EAGAIN, "one's close() does not release another's lock");
step($one, 'touch');
is(step($three, 'lock', 1), 0, 'but releases its own');
end_session($three);
is(step($one, 'lock', 1), 0, 'as does its end');

my $passing = $node->session;
is(step($passing, 'lock_transient', 7), 0, 'a session locks a transient file');
is(step($two, 'lock', 7), 0, "and the server's close() releases the lock");

# The first waits for a byte that the second has, which then does likewise.
sub deadlock
{
	my ($name, $theirs, $mine) = @_;
	my $inode = (stat $file)[1];

	$one->send_query("SELECT step('await', $theirs)");
	wait_until('it waits', sub { slurp_file('/proc/locks') =~ /-> .*:$inode / });
	is(step($two, 'await', $mine), -EDEADLK, "$name is detected");
	step($two, 'unlock', $theirs);
	is($one->answer, 0, 'and the other session gets its lock');
	return;
}

deadlock('a deadlock', 2, 1);
step($_, 'share', 5) foreach $one, $two;
deadlock('a deadlock of two readers', 5, 5);

truncate $file, 0 or die "truncate: $!";
step($passing, 'write_flushed');
is(slurp_file($file), "line\n", "fflush(NULL) flushes the session's streams");

# The end of the transaction closes the number once more.
$passing->query_safe('BEGIN');
my $number = step($passing, 'transient_closed');
step($two, 'occupy', $number);
$passing->query('ROLLBACK');
like(readlink('/proc/' . $two->pid . "/fd/$number") // 'closed',
	qr/occupied$/, "a transient file that a library has closed is not closed again")
  if threaded();

is(step($one, 'select'), 1, 'select() works');
like(
	step($one, 'select_high', 1024),
	qr/^FATAL: a library cannot use descriptor 1024 with select\(\)/,
	'a descriptor that is too high for it ends only its session') if threaded();

is(step($two, 'free'), 0, "a library frees memory by libc's other names");
end_session($two);
is($monitor->query('SELECT 1'), 1, 'and it is not freed again');

$node->stop;
done_testing();
