# Copyright (c) 2025, PostgreSQL Global Development Group

brotlienc = dependency('libbrotlienc', required: false)
brotlidec = dependency('libbrotlidec', required: false)

if not brotlienc.found() or not brotlidec.found()
  subdir_done()
endif

brotli_sources = files(
  'brotli.c',
)

if host_system == 'windows'
  brotli_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'brotli',
    '--FILEDESC', 'brotli - Brotli compression method',])
endif

brotli = shared_module('brotli',
  brotli_sources,
  kwargs: contrib_mod_args + {
    'dependencies': [brotlienc, brotlidec, contrib_mod_args['dependencies']],
  }
)
contrib_targets += brotli

install_data(
  'brotli.control',
  'brotli--1.0.sql',
  kwargs: contrib_data_args,
)

tests += {
  'name': 'brotli',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'brotli',
    ],
  },
}
