# Copyright (c) 2025, PostgreSQL Global Development Group

tests += {
  'name': 'row_queue',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_queue.pl',
      't/002_deadlocks.pl',
      't/003_stress.pl',
      't/004_upsert.pl',
      't/005_aborting.pl',
    ],
  },
}
