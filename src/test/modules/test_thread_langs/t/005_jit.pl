
# Copyright (c) 2026, PostgreSQL Global Development Group

# The JIT compiles, and inlines, for the thread that runs the code.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin, "$FindBin::RealBin/../../test_threads/t";

use Languages;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadTest::Utils;

my $node = start_node(needs => ['llvm']);
my ($one, $two) = map { connect_for($node, 'jit') } 1 .. 2;

is($one->query('SELECT pg_jit_available()'), 't', 'the JIT is available');
like(
	$one->query(
		'EXPLAIN ANALYZE SELECT sum(i) FROM generate_series(1, 10) i'),
	qr/Functions: [1-9].*Inlining true/s,
	'and compiles a query');

# pg_backend_pid() returns a thread-local variable.
my $query = 'SELECT max(pg_backend_pid() + i) FROM generate_series(0, 0) i';
$one->query_safe('SET jit_dump_bitcode = on');
is($_->query($query), $_->pid, "inlined code reads its own thread's variable")
  foreach $one, $two;

# The optimizer drops the declaration of a function that it has inlined.
my @dumps = glob $node->data_dir . '/' . $one->pid . '.*.optimized.bc';
is(scalar @dumps, 1, 'the module is dumped');
unlike(slurp_file($dumps[0]), qr/pg_backend_pid/, 'and has no call left');

# The inliner knows a library's functions by names that start with "pgextern".
$one->query_safe(
	"CREATE FUNCTION probe(text) RETURNS int LANGUAGE c AS 'test_instances'");
unlink glob $node->data_dir . '/*.bc';
is($_->query("SELECT probe('count')"), 101, 'each session calls its instance')
  foreach $one, $two;
my $module = join '', map { slurp_file($_) } glob $node->data_dir . '/*.bc';
ok($module =~ /pgoidextern/ && $module !~ /pgextern/, 'and does not inline it');

$one->query_safe('SET jit_dump_bitcode = off');
is( $one->query(
		'SET debug_parallel_query = on;
		 SELECT sum(i::numeric) FROM generate_series(1, 100) i'),
	5050,
	'parallel workers compile too');

$node->stop;

done_testing();
