# Copyright (c) 2026, PostgreSQL Global Development Group

test_install_libs += shared_module('test_plans',
  files('test_plans.c'),
  kwargs: pg_test_mod_args,
)

test_install_data += files(
  'test_plans.control',
  'test_plans--1.0.sql',
)

tests += {
  'name': 'test_plans',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_generic.pl',
      't/002_templates.pl',
      't/003_observers.pl',
    ],
  },
}
