# Optimised in every build, since it fills and checks gibibytes.
harness = static_library('harness',
  'buffer.cpp',
  'captured_log.cpp',
  'comm.cpp',
  'expect.cpp',
  'job.cpp',
  'knobs.cpp',
  'namespaces.cpp',
  'net.cpp',
  'process.cpp',
  'rank.cpp',
  'stream.cpp',
  dependencies: loader_dep,
  include_directories: test_includes,
  override_options: ['optimization=1'],
)

# Gives "support/harness.h" and main().
harness_dep = declare_dependency(dependencies: [catch_dep, loader_dep], link_with: harness)
