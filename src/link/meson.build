link_sources = files(
  'address.cpp',
  'interfaces.cpp',
  'name_filter.cpp',
)
