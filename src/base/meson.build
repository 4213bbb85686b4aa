base_sources = files(
  'connection.cpp',
  'file_descriptor.cpp',
  'log.cpp',
  'protocols.cpp',
  'selection.cpp',
  'settings.cpp',
  'text.cpp',
)
