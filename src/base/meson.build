base_sources = files(
  'log.cpp',
  'text.cpp',
)
