base_sources = files(
  'connection.cpp',
  'file_descriptor.cpp',
  'findings.cpp',
  'headroom.cpp',
  'imports.cpp',
  'log.cpp',
  'nccl_variables.cpp',
  'polling_thread.cpp',
  'protocols.cpp',
  'selection.cpp',
  'settings.cpp',
  'text.cpp',
)
