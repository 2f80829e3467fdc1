# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

tests += {
  'name': 'test_thread_langs',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
      'with_llvm': llvm.found() ? 'yes' : 'no',
      'with_perl': perl_dep.found() ? 'yes' : 'no',
      'with_python': python3_dep.found() ? 'yes' : 'no',
      'with_tcl': tcl_dep.found() ? 'yes' : 'no',
    },
    'tests': [
      't/001_sessions.pl',
      't/002_tcl.pl',
      't/003_perl.pl',
      't/004_python.pl',
      't/005_jit.pl',
      't/006_stress.pl',
      't/007_leaks.pl',
      't/008_python_process.pl',
      't/009_python_start.pl',
    ],
  },
}
