
# Copyright (c) 2026, PostgreSQL Global Development Group

# Compiling libraries, against our headers or those of VANILLA_PREFIX.

package InstanceTest;

use strict;
use warnings FATAL => 'all';

use Config;
use Exporter 'import';
use FindBin;
use PostgreSQL::Test::Utils;
use Test::More;

use lib "$FindBin::RealBin/../../test_threads/t";

our @EXPORT = qw(compile compile_module conda_nodes declare flavors library_dir
  pg_config);

INIT
{
	plan skip_all => 'libraries get no instances on this processor'
	  unless $Config{archname} =~ /^(x86_64|aarch64)-/;
}

my $dir;

# Where the libraries that compile() makes look for others, if anywhere
our $rpath = '$ORIGIN';

sub library_dir { return $dir //= PostgreSQL::Test::Utils::tempdir; }

# The kinds of headers that we have
sub flavors { return ('ours', $ENV{VANILLA_PREFIX} ? 'vanilla' : ()); }

sub pg_config
{
	my ($flavor, $option) = @_;
	my $bin = $flavor eq 'vanilla' ? "$ENV{VANILLA_PREFIX}/bin/" : '';

	return (run_command([ "${bin}pg_config", $option ]))[0];
}

# Make NAME.so from source code, and return its path.  It is C++ if the name
# ends in "++".  Libraries made earlier can be named with -l.
sub compile
{
	my ($name, $code, @flags) = @_;
	my $is_cxx = $name =~ s/\+\+$//;
	my $path = library_dir() . "/$name.so";
	my $source = "$dir/$name." . ($is_cxx ? 'cpp' : 'c');

	unlink $source, $path;
	append_to_file($source, $code);
	system_or_bail(
		$is_cxx ? 'c++' : 'cc',
		qw(-shared -fPIC -O1 -D_GNU_SOURCE -o), $path, $source,
		"-Wl,-soname,$name.so", "-L$dir", $rpath ? "-Wl,-rpath,$rpath" : (), @flags);
	return $path;
}

# Make a module from code that defines "static int run(void)".  The SQL
# function that declare() makes of it returns the result.
sub compile_module
{
	my ($flavor, $name, $code, @flags) = @_;
	my ($begin, $end) = $name =~ /\+\+$/ ? ('extern "C" {', '}') : ('', '');

	return compile(
		$name, qq{
			$begin
			#include "postgres.h"
			#include "fmgr.h"
			#include "miscadmin.h"
			PG_MODULE_MAGIC;
			PG_FUNCTION_INFO_V1(entry);
			$end
			$code
			Datum entry(PG_FUNCTION_ARGS) { PG_RETURN_INT32(run()); }
		}, '-I' . pg_config($flavor, '--includedir-server'), @flags);
}

sub declare
{
	my ($function, $path) = @_;

	return "CREATE OR REPLACE FUNCTION $function() RETURNS int"
	  . " LANGUAGE C AS '$path', 'entry'";
}

# Return a stopped node of ours, and a function that starts vanilla on a copy
# of its data.  Both find the extensions in CONDA_EXTENSIONS; see README.
sub conda_nodes
{
	my ($conf) = @_;
	my $conda = $ENV{CONDA_EXTENSIONS};

	plan skip_all => 'CONDA_EXTENSIONS or VANILLA_PREFIX is not set'
	  unless $conda && $ENV{VANILLA_PREFIX};

	$ENV{LD_LIBRARY_PATH} = join ':', $ENV{LD_LIBRARY_PATH} // (), "$conda/lib";
	$ENV{PROJ_DATA} = "$conda/share/proj";

	my $node = ThreadTest::Cluster->create(
		'ours',
		conf => qq{
autovacuum = off
max_connections = 50
dynamic_library_path = '\$libdir:$conda/lib'
extension_control_path = '\$system:$conda/share'
$conf});

	return $node, sub {
		my $vanilla = ThreadTest::Cluster->new('vanilla',
			install_path => $ENV{VANILLA_PREFIX});

		$node->stop;
		$node->backup_fs_cold('copy');
		$node->start;
		$vanilla->init_from_backup($node, 'copy');
		$vanilla->adjust_conf('postgresql.conf', 'multithreaded', undef);
		$vanilla->start;
		return $vanilla;
	};
}

1;
