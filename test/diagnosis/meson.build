if not (have_cli and has_nccl_on_cpu)
  subdir_done()
endif

# Other work takes CPU from these ranks, which is a second fault. So this suite runs only when it is named, and a
# run that misses is tried again.
add_test_setup('usual', exclude_suites: 'diagnosis', is_default: true)
test('top, report and bench in each situation', find_program('measure'),
  args: ['--build', meson.project_build_root(), '--runs', '1', '--tries', '3', '--at-once', '2'],
  depends: [plugin, nccl_ucx_command, gpu_stand_in, nccl_on_cpu],
  env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
  suite: 'diagnosis',
  timeout: 900,
)
