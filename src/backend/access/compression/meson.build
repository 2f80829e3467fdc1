# Copyright (c) 2025, PostgreSQL Global Development Group

backend_sources += files(
  'column_compress.c',
  'column_options.c',
  'compress_datum.c',
  'compress_zlib.c',
  'compress_zstd.c',
  'compressamapi.c',
)
