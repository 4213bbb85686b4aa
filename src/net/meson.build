net_sources = files(
  'cm/connect_request.cpp',
  'cm/connection_manager.cpp',
  'cm/listener.cpp',
  'cm/rail_pairing.cpp',
  'cm/router.cpp',
  'contexts.cpp',
  'device_table.cpp',
  'observe_api.cpp',
  'progress_thread.cpp',
  'runtime.cpp',
  'setup_api.cpp',
  'transfer_api.cpp',
)
