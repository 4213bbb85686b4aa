link_sources = files(
  'address.cpp',
  'frames.cpp',
  'interfaces.cpp',
  'link.cpp',
  'name_filter.cpp',
  'party.cpp',
  'route.cpp',
  'switchboard.cpp',
  'ticket.cpp',
)
