# Copyright (c) 2022-2025, PostgreSQL Global Development Group

# There are no kernels on Windows.
if host_system == 'windows'
  subdir_done()
endif

test_numeric_simd_sources = files(
  'compare_kernels.c',
  'test_numeric_simd.c',
)

test_numeric_simd = shared_module('test_numeric_simd',
  test_numeric_simd_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_numeric_simd

test_install_data += files(
  'test_numeric_simd.control',
  'test_numeric_simd--1.0.sql',
)

tests += {
  'name': 'test_numeric_simd',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'test_numeric_simd',
    ],
  },
}
