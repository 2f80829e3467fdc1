# Copyright (c) 2025, PostgreSQL Global Development Group

tests += {
  'name': 'fast_path_locks',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_slots.pl',
      't/002_groups.pl',
      't/003_counters.pl',
      't/004_transfer.pl',
      't/005_disable.pl',
      't/006_full_group.pl',
    ],
  },
}
