# Copyright (c) 2026, PostgreSQL Global Development Group

backend_sources += files(
  'plan_template.c',
  'template_build.c',
  'template_cache.c',
  'template_query.c',
  'template_table.c',
  'template_values.c',
  'template_verify.c',
)
