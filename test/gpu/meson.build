if not have_cuda
  subdir_done()
endif

gpu_tests = executable('gpu-tests',
  'cases.cpp',
  'checks.cpp',
  'end.cpp',
  'failover.cpp',
  'gpu.cpp',
  'gpudirect.cpp',
  'main.cpp',
  'rocm.cpp',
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

# The plugin as a machine without cuda.h builds it, from the same objects but one.
no_cuda_plugin = shared_library('nccl-net-ucx-no-cuda', no_cuda_source,
  dependencies: [ucx_dep, system_deps],
  include_directories: includes,
  link_args: plugin_link_args,
  link_whole: [core_lib, codec_lib],
  objects: plugin.extract_all_objects(recursive: false),
)

foreach group : ['staged', 'host-only', 'no-driver']
  test(group, gpu_tests,
    args: [group],
    depends: [plugin, cuda_stand_in],
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path(), 'PLUGIN_TEST_CUDA_DRIVER': cuda_stand_in_dir},
    suite: 'gpu',
    timeout: 120,
  )
endforeach

foreach group : ['staged', 'rccl-host']
  test(group + ', ROCm', gpu_tests,
    args: [group],
    depends: [plugin, rccl_on_cpu],
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path(), 'PLUGIN_TEST_ROCM_RUNTIME': rccl_on_cpu_dir},
    suite: 'gpu',
    timeout: 120,
  )
endforeach
