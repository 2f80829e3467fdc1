
# Copyright (c) 2025, PostgreSQL Global Development Group

# Test annotate.pl on small source trees.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use File::Path     qw(make_path);
use FindBin;
use PostgreSQL::Test::Utils;
use Test::More;

my @annotate = ($^X, "$FindBin::RealBin/../annotate.pl");
my $LIST = 'src/tools/varclass/variables.list';

sub put
{
	my ($path, $text) = @_;

	make_path(dirname($path));
	open my $fh, '>:raw', $path or die "could not create \"$path\": $!";
	print $fh $text;
	close $fh or die "could not write \"$path\": $!";
	return;
}

# In the fixtures, <<text>> is what annotate.pl should add.
sub before { my ($text) = @_; return $text =~ s/<<.*?>>//gr; }
sub after  { my ($text) = @_; return $text =~ s/<<(.*?)>>/$1/gr; }

sub make_tree
{
	my (%files) = @_;
	my $dir = PostgreSQL::Test::Utils::tempdir() . '/a tree';

	put("$dir/$_", before($files{$_})) foreach keys %files;
	return $dir;
}

sub make_postgres_tree
{
	my (%files) = @_;
	return make_tree('src/include/postgres.h' => '', $LIST => '', %files);
}

# Annotate a tree in place, twice, checking every file each time.
sub check_tree
{
	my ($dir, $files, @options) = @_;

	foreach my $pass ('annotated', 'annotated again')
	{
		command_ok([ @annotate, '--source', $dir, '--in-place', @options ],
			$pass);
		is(slurp_file("$dir/$_"), after($files->{$_}), "$_ $pass")
		  foreach sort keys %$files;
	}
	return;
}

my %syntax = (
	'src/backend/declarators.c' => <<'EOT',
<<session_local >>int			plain;
static <<session_local >>int a = f(1, 2), *b, c[2] = {1, 2};
static <<session_local >>volatile sig_atomic_t flag;
NON_EXEC_STATIC <<session_local >>slock_t *lock = NULL;
static <<session_local >>bool checked PG_USED_FOR_ASSERTS_ONLY = false;
static <<session_local >>char buf[Max(1, 2)] pg_attribute_aligned(8);
static <<session_local >>STACK_OF(X509) *certs;
static <<session_local >>void (*callback) (const char *, int) = NULL;
static <<session_local >>int (*callbacks[4]) (void);
static pg_global int by_hand;
static int	prototype(int (*arg) (void), int x);
static handler_type by_typedef;
typedef int (*function_pointer) (void);
PG_FUNCTION_INFO_V1(something);
StaticAssertDecl(sizeof(int) == 4, "a; b");
static void by_typedef(void) {}
EOT
	'src/backend/const.c' => <<'EOT',
static const int constant = 1;
static int const constant_too = 1;
static <<session_local >>const char *to_const = "a";
static <<session_local >>const char *const *to_const_pointer;
static <<session_local >>const char *array[] = {"a", "b"};
static char *const const_pointer = NULL;
static const char *const const_array[] = {"a"};
static void (*const const_callback) (int *) = NULL;
static const struct { char *member; } const_struct = {0};
EOT
	'src/backend/structs.c' => <<'EOT',
struct forward;
struct tagged { int member; const char *other; };
enum color { RED, GREEN = 2 };
typedef struct { int member; } named;
static <<session_local >>struct { const int member; void (*f) (void); } anonymous[2];
<<session_local >>struct both { int member; } variable = {.member = 1};
static <<session_local >>enum { ON, OFF } state = ON;
static <<session_local >>struct tagged *pointer;
EOT
	'src/backend/functions.c' => <<'EOT',
/* static int in_comment; } */
#define MACRO(x) \
	static int in_macro; {
static int
function(int arg)
{
	static <<session_local >>int counter = 0;
	static const char brace = '}';
	int			automatic = f("static int in_string; }");

#ifdef ONE
	if (arg) {
#else
	if (!arg) {
#endif
		static <<session_local >>struct { int member; } nested;
	}
	int			another;
}
#ifdef __cplusplus
extern "C" {
#endif
#ifdef NEVER
<<session_local >>int			conditional;
#endif
#ifdef __cplusplus
}
#endif
<<session_local >>int			last;
EOT
	'src/backend/crlf.c' => "\xEF\xBB\xBF<<session_local >>int first;\r\n"
	  . "#define M \\\r\n\tstatic int in_macro;\r\n"
	  . "static <<session_local >>int second;\r\n",
	'src/backend/grammar.y' => <<'EOT',
%{
static <<session_local >>int prologue;
%}
%union { int ival; }
%%
rule: TOKEN ';'
	{
		static <<session_local >>int in_action;
	}
	| other rule ;
%%
static <<session_local >>int epilogue;
EOT
	'src/backend/grammar.c' => "static int generated;\n",
	'src/common/frontend.c' => "#include \"postgres_fe.h\"\nint frontend;\n",
	'src/bin/program.c' => "int program;\n");
check_tree(make_postgres_tree(%syntax), \%syntax);

my %classes = (
	$LIST => <<'EOT',
[contrib/old/*]
skip -- not ready
[src/backend/core.c]
session_local: f.count mine
static_singleton: count
  ours -- a reason
[contrib/new/new.c]
session_local: own
EOT
	'src/include/fmgr.h' => "#define PG_MODULE_MAGIC_REENTRANT\n",
	'src/include/core.h' => <<'EOT',
extern PGDLLIMPORT <<session_local core_variable >>int mine;
extern PGDLLIMPORT <<static_singleton >>int ours;
extern PGDLLIMPORT session_local<< core_variable>> int by_hand;
extern char **environ;
EOT
	'src/backend/core.c' => <<'EOT',
<<session_local >>int mine;
<<static_singleton >>int ours;
session_local int by_hand;
static <<static_singleton >>int count;
void f(void) { static <<session_local >>int count; }
EOT
	'contrib/new/new.h' => "extern <<session_local >>int own;\n",
	'contrib/new/new.c' => <<'EOT',
PG_MODULE_MAGIC<<_REENTRANT>>_EXT(.name = "PG_MODULE_MAGIC");
<<session_local >>int own;
void g(void) { extern <<session_local >>int mine; }
EOT
	'contrib/old/old.c' => <<'EOT');
PG_MODULE_MAGIC;
extern int own;
int own;
extern <<session_local >>int mine;
EOT
my $tree = make_postgres_tree(%classes);
check_tree($tree, \%classes, '--strict');

my %extension = ('ext.c' => <<'EOT');
PG_MODULE_MAGIC<<_REENTRANT>>;
extern <<session_local >>int mine;
extern int of_some_library;
static <<session_local >>int own;
EOT
check_tree(make_tree(%extension), \%extension, '--headers',
	"$tree/src/include");

# Only an annotated server may use threads.
my $flag = '#define VARIABLES_ANNOTATED';
my $flagged = PostgreSQL::Test::Utils::tempdir;
$tree = make_postgres_tree('src/include/varclass.h' => "$flag false\n");
foreach my $way ([ $flagged, '--output', $flagged ], [ $tree, '--in-place' ])
{
	my ($dir, @options) = @$way;

	command_ok([ @annotate, '--source', $tree, @options ], $options[0]);
	is(slurp_file("$dir/src/include/varclass.h"),
		"$flag true\n", "$options[0] allows threads");
}

# Keeping the list up to date
$tree = make_postgres_tree(
	$LIST => "[src/backend/a.c]\npg_global: gone kept -- a lock\n",
	'src/backend/a.c' => "int added;\nint kept;\n");
command_checks_all(
	[ @annotate, '--source', $tree ],
	0, [qr/^$/],
	[ qr/a\.c: "added" is not listed/, qr/a\.c: "gone" is listed but/ ],
	'an outdated list');
command_fails_like(
	[ @annotate, '--source', $tree, '--strict' ],
	qr/is out of date/,
	'--strict rejects an outdated list');
command_ok([ @annotate, '--source', $tree, '--update' ], '--update');
is( slurp_file("$tree/$LIST"),
	"[src/backend/a.c]\npg_global: kept -- a lock\nsession_local: added\n",
	'--update adds and drops entries');

put("$tree/src/backend/a.c", "int added, kept;\n");
command_fails_like(
	[ @annotate, '--source', $tree ],
	qr/"added kept" call for different classes/,
	'one declaration cannot have two classes');
put("$tree/$LIST", "[src/backend/a.c]\npg_global: added kept\n");
command_fails_like(
	[ @annotate, '--source', $tree ],
	qr/variables\.list:2: class pg_global needs a reason/,
	'a shared class needs a reason');

# Keeping a copy up to date
$tree = make_postgres_tree(
	'.git/HEAD' => '',
	'configure' => '',
	'doc/doomed' => '',
	'src/backend/a.c' => "int a;\n",
	'src/backend/b.c' => "int b;\n");
chmod 0755, "$tree/configure" or die "could not chmod: $!";

my $copy = PostgreSQL::Test::Utils::tempdir() . '/a copy';
my @mirror = (@annotate, '--source', $tree, '--output', $copy);

command_ok(\@mirror, 'first copy');
is( slurp_file("$copy/src/backend/a.c"),
	"session_local int a;\n",
	'the copy is annotated');
is(slurp_file("$tree/src/backend/a.c"), "int a;\n", 'the source is not');
is((stat "$copy/configure")[2] & 0777, 0755, 'modes are kept');
ok(!-e "$copy/.git", '.git is not copied');

put("$copy/src/backend/a.o", 'foreign');
put("$copy/configure", 'damaged');
utime 1000, 1000, "$copy/src/backend/a.c" or die "could not utime: $!";
put("$tree/src/backend/a.c", "int a;\n");
put("$tree/$LIST", "[src/backend/b.c]\npg_global: b -- a lock\n");
unlink "$tree/doc/doomed" or die "could not unlink: $!";

command_ok(\@mirror, 'second copy');
is((stat "$copy/src/backend/a.c")[9], 1000, 'same contents, same time');
is( slurp_file("$copy/src/backend/b.c"),
	"pg_global int b;\n",
	'a change of class reaches an unchanged file');
is(slurp_file("$copy/configure"), '', 'a damaged copy is replaced');
ok(!-e "$copy/doc", 'vanished files are removed');
ok(-e "$copy/src/backend/a.o", 'foreign files are kept');

command_fails_like(
	[ @annotate, '--source', $tree, '--output', $tree ],
	qr/must not contain one another/,
	'the output cannot be the source');

put("$tree/src/backend/b.$_", 'unannotated') foreach qw(o bc);
command_ok(\@mirror, 'copy of a tree with object files');
ok(!-e "$copy/src/backend/b.$_", "b.$_ is not copied") foreach qw(o bc);

put("$tree/config.status", '');
command_fails_like(
	\@mirror,
	qr/has been configured/,
	'a configured tree is not copied');

# Remove a directory between its discovery and its listing.
{
	local @INC = ("$FindBin::RealBin/..", @INC);
	require SourceTree;

	my $root = PostgreSQL::Test::Utils::tempdir;
	my $stamp = \&SourceTree::stamp;

	put("$root/kept", '');
	make_path("$root/vanishing");
	local *SourceTree::stamp;
	*SourceTree::stamp = sub {
		my $result = $stamp->(@_);
		rmdir $_[0];
		return $result;
	};
	is(join(' ', keys %{ SourceTree::list_files($root) }),
		'kept', 'a directory may vanish while a tree is read');
}

done_testing();
