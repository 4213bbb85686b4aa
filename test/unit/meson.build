other_user = shared_library('other_user', 'ucx/other_user.cpp', dependencies: [ucx_dep, system_deps])

unit = executable('unit',
  '../../src/net/device_table.cpp',
  'base/fair_mutex_test.cpp',
  'base/nccl_variables_test.cpp',
  'base/settings_test.cpp',
  'base/text_test.cpp',
  'cli/diagnosis_test.cpp',
  'cli/rules_test.cpp',
  'configuration_test.cpp',
  'containers_test.cpp',
  'made_up_machine.cpp',
  'net/device_table_test.cpp',
  'oob/control_socket_test.cpp',
  'oob/interfaces_test.cpp',
  'oob/neighbour_test.cpp',
  'proto/controller_test.cpp',
  'proto/link_events_test.cpp',
  'proto/parts_test.cpp',
  'proto/pieces_test.cpp',
  'telemetry/counters_test.cpp',
  'telemetry/file_test.cpp',
  'telemetry/kernel_counts_test.cpp',
  'telemetry/snapshot_test.cpp',
  'ucx/admission_test.cpp',
  'ucx/device_choice_test.cpp',
  'ucx/fabric_test.cpp',
  'ucx/library_test.cpp',
  'ucx/parallelism_test.cpp',
  'ucx/standby_test.cpp',
  'ucx/tuning_test.cpp',
  'wire_test.cpp',
  top_finding_sources,
  cpp_args: '-DNCCL_UCX_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: [catch_dep, core_dep],
  link_with: [diagnose_lib, other_user],
  override_options: ['optimization=0'],
)
test('unit', unit, suite: 'unit', timeout: 120)

unshare = find_program('unshare', required: false)
if unshare.found()
  test('unit, in a network namespace', unshare, args: ['--map-root-user', '--net', unit, '[netns]'], suite: 'unit')
endif
