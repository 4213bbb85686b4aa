oob_sources = files(
  'address.cpp',
  'control_socket.cpp',
  'frames.cpp',
  'handle.cpp',
  'interfaces.cpp',
  'listening.cpp',
  'name_filter.cpp',
  'neighbour.cpp',
  'peer_info.cpp',
  'poller.cpp',
  'route.cpp',
)
