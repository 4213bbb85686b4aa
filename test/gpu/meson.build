if not have_cuda
  subdir_done()
endif

gpu_tests = executable('gpu-tests',
  'cases.cpp',
  'checks.cpp',
  'end.cpp',
  'gpu.cpp',
  'gpudirect.cpp',
  'main.cpp',
  'simulated.cpp',
  'without_gpudirect.cpp',
  dependencies: [cuda_dep, loader_dep],
  include_directories: test_includes,
  link_with: harness,
  override_options: ['optimization=0'],
)

if not has_verbs or not is_variable('plugin')
  subdir_done()
endif

foreach group : ['staged', 'host-only', 'no-driver']
  test(group, find_program('with-cuda-ucx'),
    args: [gpu_tests, group],
    depends: [plugin, cuda_stand_in],
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path(), 'PLUGIN_TEST_CUDA_DRIVER': cuda_stand_in_dir},
    suite: 'gpu',
    timeout: 120,
  )
endforeach
