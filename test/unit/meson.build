unit = executable('unit',
  'base/settings_test.cpp',
  'base/text_test.cpp',
  'configuration_test.cpp',
  'link/interfaces_test.cpp',
  'made_up_machine.cpp',
  'ucx/device_choice_test.cpp',
  'ucx/library_test.cpp',
  'ucx/tuning_test.cpp',
  cpp_args: '-DNCCL_UCX_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: [catch_dep, core_dep],
  override_options: ['optimization=0'],
)
test('unit', unit, suite: 'unit', timeout: 120)
