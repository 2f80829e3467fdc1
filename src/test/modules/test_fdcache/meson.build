# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

test_install_libs += shared_module('test_fdcache',
  files('test_fdcache.c'),
  kwargs: pg_test_mod_args,
)

test_install_data += files(
  'test_fdcache.control',
  'test_fdcache--1.0.sql',
)

tests += {
  'name': 'test_fdcache',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_sharing.pl',
      't/002_eviction.pl',
      't/003_sizes.pl',
      't/004_fsync.pl',
      't/005_limit.pl',
      't/006_stress.pl',
      't/007_low_numbers.pl',
    ],
  },
}
