if not has_connectx or not have_cuda
  subdir_done()
endif

# Exported, because devices.cpp comes between the plugin and UCX.
mlx5_tests = executable('mlx5-tests',
  'credits.cpp', 'devices.cpp', 'failover.cpp', 'flushes.cpp', '../gpu/checks.cpp', '../gpu/end.cpp', '../gpu/gpu.cpp',
  cpp_args: '-DTROUBLESHOOTING_PAGE="@0@"'.format(meson.project_source_root() / 'docs/troubleshooting.md'),
  dependencies: [cuda_dep, harness_dep],
  link_args: ['-Wl,--export-dynamic-symbol=uct_*', '-Wl,--export-dynamic-symbol=ucs_*'],
  override_options: ['optimization=0'],
)

own = [mlx5_tests, cuda_stand_in]
parts = {
  'faults': [faults],
  'failover': own,
  'credits': own,
  'contract': [contract],
  'devices': own,
  'flushes': own,
  'gpu': [gpu_tests, no_cuda_plugin, cuda_stand_in],
}
if has_nccl_on_cpu
  parts += {'nccl': [nccl_job, nccl_on_cpu, gpu_stand_in], 'rccl': [gpu_tests, rccl_on_cpu]}
endif

foreach part, programs : parts
  test('mlx5, ' + part, find_program('env'),
    args: [with_connectx, files('run'), meson.project_build_root() / 'test', part],
    depends: [plugin, connectx, programs],
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
    # The sanitizers cannot be preloaded into the real libraries.
    suite: part in ['nccl', 'rccl'] ? ['mlx5', 'mlx5-jobs'] : 'mlx5',
    timeout: 400,
  )
endforeach
