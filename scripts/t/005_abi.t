# The ABI comparison accepts what is harmless, and finds each kind of break.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;
use MockProject;
use Test::More;

my $header = <<'END';
typedef struct Latch { int is_set; char shared; int pid; } Latch;
typedef struct { long first; long second; } Nameless;
struct Unused { int a; struct { short x; short y; } inner; unsigned bits:3; };
typedef enum NodeTag { T_A, T_B } NodeTag;
enum { LOOSE_A, LOOSE_B };
typedef int Count;
typedef void (*hook_type) (int);
extern int work_mem;
extern char path[64];
extern int SetLatch(Latch *latch, int how);
END

# Make an installation from the header, edited by a Perl expression.
sub install
{
	my ($prefix, $edit) = @_;
	spew("$prefix/include/postgres.h", $header);
	system('perl', '-pi', '-e', $edit, "$prefix/include/postgres.h") == 0
	  or BAIL_OUT("bad edit: $edit");
	spew("$prefix/bin/pg_config",
		"#!/bin/sh\n[ \$1 = --cppflags ] || echo $prefix/include\n", 1);
	spew("$prefix/main.c",
		slurp("$prefix/include/postgres.h") =~
		  s/^(extern .*\));/$1 { return 0; }/mgr =~
		  s/^extern //mgr . "int main(void) { return 0; }\n");
	system("gcc -rdynamic -o $prefix/bin/postgres $prefix/main.c") == 0
	  or BAIL_OUT("cannot compile: $edit");
	return;
}

new_project();
install('old', '1');

install('new', <<'END');
s/char shared;/char shared; short slot;/;
s/T_B/T_B, T_C/;
s/LOOSE_B/LOOSE_B, LOOSE_C/;
s/^extern int work_mem;/extern __thread int work_mem;\nextern int added(void);/;
END
succeeds('scripts/compare-abi old new', 'harmless changes');

for my $case (
	[ 'a struct grows', 's/int pid;/int pid; int more;/', 'Latch' ],
	[ 'a member moves', 's/char shared;/char slot; char shared;/', 'Latch' ],
	[
		'a member widens into padding',
		's/char shared;/short shared;/',
		'Latch'
	],
	[ 'a member goes', 's/char shared;//', 'Latch' ],
	[
		'members swap',
		's/long first; long second;/long second; long first;/', 'first'
	],
	[
		'inner members swap',
		's/short x; short y;/short y; short x;/',
		'inner.x'
	],
	[
		'a bit field moves',
		's/unsigned bits/unsigned more:1; unsigned bits/', 'bits'
	],
	[ 'a node tag changes', 's/T_A,/T_A, T_C,/', 'T_B' ],
	[ 'a constant changes', 's/LOOSE_A,/LOOSE_A, LOOSE_C,/', 'LOOSE_B' ],
	[ 'a typedef changes', 's/int Count/long Count/', 'Count' ],
	[ 'a hook changes', 's/\(int\)/(int, int)/', 'hook_type' ],
	[ 'a variable widens', 's/int work_mem/long work_mem/', 'work_mem' ],
	[ 'an array becomes a pointer', 's/path\[64\]/*path/', 'path' ],
	[
		'a function gains an argument',
		's/int how/int how, int why/',
		'SetLatch'
	],
	[ 'an argument changes', 's/int how/double how/', 'SetLatch' ],
	[ 'a result changes', 's/int SetLatch/long SetLatch/', 'SetLatch' ],
	[
		'a function becomes inline',
		's/extern (int SetLatch.*);/static inline $1 { return 0; }/',
		'SetLatch'
	])
{
	my ($name, $edit, $culprit) = @$case;
	install('new', $edit);
	fails('scripts/compare-abi old new',
		qr/ABI has changed.*$culprit/s, $name);
}

done_testing();
