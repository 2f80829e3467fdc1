# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

foreach name : ['test_threads', 'test_threads_unmarked']
  test_install_libs += shared_module(name,
    files(name + '.c'),
    kwargs: pg_test_mod_args,
  )
endforeach

test_install_data += files(
  'test_threads.control',
  'test_threads--1.0.sql',
)

tests += {
  'name': 'test_threads',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_identity.pl',
      't/002_settings.pl',
      't/003_signals.pl',
      't/004_locale.pl',
      't/005_exit.pl',
      't/006_libraries.pl',
    ],
  },
}
