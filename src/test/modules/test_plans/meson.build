# Copyright (c) 2026, PostgreSQL Global Development Group

tests += {
  'name': 'test_plans',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_generic.pl',
    ],
  },
}
