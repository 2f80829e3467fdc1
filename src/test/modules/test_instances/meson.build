# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

test_install_libs += shared_module('test_instances',
  files('test_instances.c'),
  kwargs: pg_test_mod_args,
)

tests += {
  'name': 'test_instances',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_instances.pl',
      't/002_linking.pl',
      't/003_refusals.pl',
      't/004_contrib.pl',
      't/005_pgvector.pl',
      't/006_postgis.pl',
      't/007_files.pl',
      't/008_link_rules.pl',
      't/009_installing.pl',
      't/020_faults.pl',
    ],
  },
}
