# Getting upstream's source and tools: each failure is clear, and can be retried.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

# Have the mock apt-get offer this tarball as Debian's source package.
sub debian_offers
{
	my ($tarball, $version) = @_;
	mock_program('apt-get', <<"END");
case "\$*" in
	indextargets*) echo file:/mirror ;;
	*" source "*) cp '$tarball' postgresql-18_$version.orig.tar.bz2 ;;
esac
END
	return;
}

my $tarball = new_project();
my $on_site = '../site/v18.6/postgresql-18.6.tar.bz2';
my $cached = '../cache/postgresql-threads/postgresql-18.6.tar.bz2';

unlink $on_site;
fails(
	'./configure',
	qr/could not get PostgreSQL 18\.6.*--with-upstream=latest/s,
	'failed download');
spew($on_site, 'truncated');
fails('./configure', qr/does not match the pinned checksum/, 'bad download');
is(succeeds('ls -A ../cache/postgresql-threads'), '', 'nothing is cached');
fails(
	"./configure --with-upstream=$on_site",
	qr/is not PostgreSQL 18\.6: its SHA-256/,
	'wrong file');
fails('./configure --with-upstream=absent', qr/cannot read/, 'absent file');

spew($on_site, slurp($tarball));
spew($cached, 'damaged');
succeeds('./configure', 'the next try works');
is(slurp($cached), slurp($tarball), 'a damaged cache is replaced');
unlink $on_site;
succeeds('rm -r build/* && ./configure', 'the cache is used');
rename $cached, "../it's here.tar.bz2" or die "rename: $!";
succeeds(
	q{rm -r build/* && ./configure --with-upstream="../it's here.tar.bz2" && make},
	'a given file is used');
debian_offers($tarball, '18.6');
succeeds('rm -r build/* && ./configure', 'Debian is used');

succeeds('mkdir ../few && for p in dirname perl tar sed printenv; do '
	  . 'ln -s "$(command -v $p)" ../few; done');
fails('PATH=../few ./configure', qr/"git" is not installed/, 'missing tool');

# A new minor release changes a line two away from the patched one.
commit('x/one', 'sed -i s/^a10$/ours/ src/a.c');
succeeds('make save');
my $newer = make_tarball('18.7',
	'src/a.c' => join('', map { $_ == 12 ? "new\n" : "a$_\n" } 1 .. 30));
debian_offers($newer, '18.7');
fails(
	"mv $cached ../kept && scripts/fetch-upstream pinned",
	qr/Debian: it offers postgresql-18_18\.7/,
	'a newer release is not taken unasked');
succeeds("mv ../kept $cached && ./configure --with-upstream=latest && make");
like(slurp('build/source/src/a.c'),
	qr/^ours\na11\nnew$/m, 'latest is patched');
fails(
	'make save',
	qr/not based on the pinned release/,
	'no saving from latest');
succeeds('./configure');
like(slurp('build/source/src/a.c'), qr/^ours\na11\na12$/m, 'back on the pin');

succeeds('make update-upstream');
like(slurp('upstream.conf'), qr/^version=18\.7$/m, 'the pin moves');
like(slurp('patches/x/one.patch'), qr/^ new$/m, 'the patch is rebased');
succeeds('rm -r build/* && make source && scripts/tree verify');

# Packages
mock_program('dpkg-query',
	'case "$*" in *" present") echo installed ;; esac');
mock_program('sudo', '"$@"');
mock_program('apt-get', 'exit 1');
succeeds('scripts/packages present',
	'apt is not run when nothing is missing');
fails(
	'scripts/packages present absent',
	qr/"apt-get install absent"/,
	'failed installation');
mock_program('apt-get', 'echo "apt-get $*"');
like(
	succeeds('scripts/packages present absent'),
	qr/install -y --no-install-recommends absent$/m,
	'only missing packages');

done_testing();
