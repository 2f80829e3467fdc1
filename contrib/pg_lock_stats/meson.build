# Copyright (c) 2025, PostgreSQL Global Development Group

pg_lock_stats_sources = files('pg_lock_stats.c')

if host_system == 'windows'
  pg_lock_stats_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'pg_lock_stats',
    '--FILEDESC', 'pg_lock_stats - counters of the lock manager',])
endif

pg_lock_stats = shared_module('pg_lock_stats',
  pg_lock_stats_sources,
  kwargs: contrib_mod_args,
)
contrib_targets += pg_lock_stats

install_data(
  'pg_lock_stats.control',
  'pg_lock_stats--1.0.sql',
  kwargs: contrib_data_args,
)

tests += {
  'name': 'pg_lock_stats',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_counters.pl',
    ],
  },
}
