compat_sources = files(
  'signatures.cpp',
  'tables.cpp',
)
