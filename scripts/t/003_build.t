# Flags for upstream's configure, and the forwarding of targets.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

sub arguments
{
	my ($dir) = @_;
	return slurp("build/$dir/arguments") =~ s/\A--quiet\n//r =~ tr/\n/|/r;
}

new_project();
fails('make world-bin', qr{run \./configure first}, 'before configure');
succeeds('make stage stop', 'but our own targets work');

succeeds(
	q{CFLAGS='-O3 -g' ./configure --prefix "/opt/it's \$here" --without-lz4});
my $common =
  '--enable-depend|--with-lz4|--with-zstd|--with-ssl=openssl|CFLAGS=-O3 -g';
my $version = '--with-extra-version= (threads 1.0)';
is( arguments('release'),
	"$common|--prefix=/opt/it's \$here|--without-lz4|$version|",
	"the user's flags follow the defaults, intact");

succeeds('make stage vanilla');
like(
	arguments('stage'),
	qr{^\Q$common|--without-lz4|$version\E\|--prefix=/.*/build/install\|$},
	'stage has the same flags');
like(
	arguments('vanilla/build'),
	qr{^\Q$common\E\|--without-lz4\|--prefix=/.*/build/vanilla/install\|$},
	'and so has vanilla');

like(
	succeeds(q{make -j3 install-world-bin DESTDIR='/a b'}),
	qr{^made install-world-bin level=0 destdir=/a b flags=.*-j3 --jobserver}m,
	'targets, variables and jobs are forwarded');

spew('build/release/object.o', '');
spew('build/postgresql/contrib/new/Makefile', '');
succeeds('make');
ok(-d 'build/release/contrib/new', 'a new directory reaches the build tree');
ok(-e 'build/release/object.o', 'without a rebuild');
ok(!-e 'build/vanilla/src/contrib/new', 'and not vanilla');

succeeds('./configure --without-ssl --with-extra-version=-mine');
is( arguments('release'),
	'--enable-depend|--with-lz4|--with-zstd|--with-extra-version=-mine (threads 1.0)|',
	'no SSL, and an extra version');
ok(!-e 'build/release/object.o', 'new flags start a new build');

succeeds('./configure && make stage');
spew('build/stage/object.o', '');
succeeds('./configure --quiet --prefix=/elsewhere && make stage');
ok(-e 'build/stage/object.o', 'but not those that concern only the release');

fails('./configure --fail', qr/as asked/, "upstream's configure fails");
fails(
	'make',
	qr{run \./configure first},
	'which leaves nothing half configured');
succeeds('./configure && make && make distclean');
is(succeeds('ls build'), "postgresql\n", 'distclean keeps the tree');

fails(
	'mv ../project "../a b" && ./configure',
	qr/without spaces/,
	'a path with spaces');

done_testing();
