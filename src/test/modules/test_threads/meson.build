# Copyright (c) 2026, PostgreSQL Global Development Group

if host_system != 'linux'
  subdir_done()
endif

foreach name : ['test_threads', 'test_threads_faults', 'test_threads_heap', 'test_threads_hooks',
                'test_threads_mappings', 'test_threads_memory', 'test_threads_replies',
                'test_threads_orphan', 'test_threads_restart', 'test_threads_scale',
                'test_threads_seccomp', 'test_threads_stale', 'test_threads_syslog',
                'test_threads_unmarked']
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
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_identity.pl',
      't/002_settings.pl',
      't/003_signals.pl',
      't/004_locale.pl',
      't/005_exit.pl',
      't/006_libraries.pl',
      't/007_crash.pl',
      't/008_containment.pl',
      't/009_hazards.pl',
      't/010_commands.pl',
      't/011_auth.pl',
      't/012_vanilla.pl',
      't/013_io.pl',
      't/014_kills.pl',
      't/015_soak.pl',
      't/020_faults.pl',
      't/021_recovery_kills.pl',
      't/022_worker_restart.pl',
      't/023_seccomp.pl',
      't/030_limits.pl',
      't/031_crl_dir.pl',
      't/032_walsender_reader.pl',
      't/033_export_mode.pl',
      't/034_huge_pages.pl',
      't/035_orphan.pl',
      't/038_icu_names.pl',
      't/039_locale_names.pl',
      't/040_block_pool.pl',
      't/041_first_use.pl',
      't/042_deadlocks.pl',
      't/043_stale_memory.pl',
      't/044_heap.pl',
      't/046_session_memory.pl',
      't/047_total_memory.pl',
      't/048_kernel_limits.pl',
      't/049_hot_memory.pl',
      't/050_held_replies.pl',
    ],
  },
}
