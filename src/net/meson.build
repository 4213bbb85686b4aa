net_sources = files(
  'attempt.cpp',
  'contexts.cpp',
  'device_table.cpp',
  'exchange.cpp',
  'housekeeper.cpp',
  'listener.cpp',
  'rails.cpp',
  'runtime.cpp',
  'setup_api.cpp',
  'transfer_api.cpp',
)
