# Copyright (c) 2025, PostgreSQL Global Development Group

if not zlib.found() or not zstd.found()
  subdir_done()
endif

test_compression_sources = files(
  'test_compression.c',
)

if host_system == 'windows'
  test_compression_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'test_compression',
    '--FILEDESC', 'test_compression - test code for compression access methods',])
endif

test_compression = shared_module('test_compression',
  test_compression_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_compression

test_install_data += files(
  'test_compression.control',
  'test_compression--1.0.sql',
)

tests += {
  'name': 'test_compression',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'methods',
      'columns',
      'containment',
      'drop',
      'corruption',
    ],
  },
  'isolation': {
    'specs': [
      'concurrent_drop',
      'rewrite_recently_dead',
    ],
  },
  'tap': {
    'env': {'with_readline': readline.found() ? 'yes' : 'no'},
    'tests': [
      't/001_fixture.pl',
      't/002_dump.pl',
      't/003_replication.pl',
      't/004_vanilla.pl',
      't/005_sessions.pl',
      't/006_tab_completion.pl',
    ],
  },
}
