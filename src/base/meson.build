base_sources = files(
  'log.cpp',
  'protocols.cpp',
  'selection.cpp',
  'settings.cpp',
  'text.cpp',
)
