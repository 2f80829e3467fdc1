# Copyright (c) 2026, PostgreSQL Global Development Group

tests += {
  'name': 'service',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {'with_ssl': ssl_library},
    'tests': [
      't/001_environment.pl',
      't/002_sentinel.pl',
      't/003_sigterm.pl',
    ],
  },
}
