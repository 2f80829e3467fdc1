# Copyright (c) 2026, PostgreSQL Global Development Group

pg_threads_sources = files(
  'pg_fd_cache.c',
  'pg_libraries.c',
  'pg_threads.c',
)

if host_system == 'windows'
  pg_threads_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'pg_threads',
    '--FILEDESC', 'pg_threads - title, CPU time, I/O and memory of each backend',])
endif

pg_threads = shared_module('pg_threads',
  pg_threads_sources,
  kwargs: contrib_mod_args,
)
contrib_targets += pg_threads

install_data(
  'pg_threads.control',
  'pg_threads--1.0.sql',
  'pg_threads--1.0--1.1.sql',
  'pg_threads--1.1--1.2.sql',
  kwargs: contrib_data_args,
)

tests += {
  'name': 'pg_threads',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_pg_threads.pl',
      't/002_peak.pl',
    ],
  },
}
