# The protocol alone, with no UCX. Optimised in every build, since it runs thousands of jobs.
simulation = executable('simulation',
  'counters_test.cpp',
  'failover_test.cpp',
  'job.cpp',
  'network.cpp',
  'protocol_test.cpp',
  base_sources,
  counters_sources,
  p2p_sources,
  '../../src/oob/frames.cpp',
  '../../src/oob/peer_info.cpp',
  dependencies: [catch_dep, system_deps],
  override_options: ['optimization=1'],
)
test('simulation', simulation, suite: 'unit', timeout: 300)
