# The tests load plugins too, so this is built whatever the `cli` option says.
loader_dep = declare_dependency(
  link_with: static_library('loader', 'plugin.cpp', include_directories: includes, build_by_default: false),
  include_directories: includes,
  dependencies: system_deps,
)
