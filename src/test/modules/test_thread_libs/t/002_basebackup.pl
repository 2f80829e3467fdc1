# Copyright (c) 2026, PostgreSQL Global Development Group

# A base backup that ends by FATAL frees its compressor.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use ThreadLibs;

my @methods = (
	built_with('HAVE_LIBZ') ? 'gzip' : (),
	built_with('USE_LZ4') ? 'lz4' : (),
	built_with('USE_ZSTD') ? 'zstd:level=1,workers=2' : ());
plan skip_all => 'compression is not supported by this build' unless @methods;

my $node = start_node();

foreach my $method (@methods)
{
	my @command = (
		'pg_basebackup',
		'--dbname' => $node->connstr('postgres'),
		'--target' => 'blackhole',
		'--wal-method' => 'none',
		'--checkpoint' => 'fast',
		'--compress' => "server-$method");

  SKIP:
	{
		skip 'zstd has no workers', 2
		  if $method =~ /workers/
		  && (run_command(\@command))[1] =~ /could not set compression worker/;

		leaks_nothing(
			$node, 2, 100_000,
			sub {
				my $backup =
				  IPC::Run::start([ @command, '--max-rate' => '32k' ]);
				terminate_when($node, "wait_event = 'BaseBackupThrottle'");
				$backup->finish;
			},
			$method);
	}
}

done_testing();
