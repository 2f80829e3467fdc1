# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

test_install_libs += shared_module('test_thread_libs',
  files('test_thread_libs.c'),
  kwargs: pg_test_mod_args + {
    'dependencies': pg_test_mod_args['dependencies'] + [libxml],
  },
)

if pam.found()
  test_install_libs += shared_module('test_thread_pam',
    files('test_thread_pam.c'),
    kwargs: pg_test_mod_args + {
      'dependencies': pg_test_mod_args['dependencies'] + [pam],
    },
  )
endif

test_install_data += files(
  'test_thread_libs.control',
  'test_thread_libs--1.0.sql',
)

tests += {
  'name': 'test_thread_libs',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'with_krb_srvnam': 'postgres',
    },
    'tests': [
      't/001_libpq.pl',
      't/002_basebackup.pl',
      't/003_modules.pl',
      't/004_xml.pl',
      't/005_gssapi.pl',
      't/006_ldap.pl',
      't/007_pam.pl',
      't/008_nls.pl',
      't/009_io_uring.pl',
    ],
  },
}
