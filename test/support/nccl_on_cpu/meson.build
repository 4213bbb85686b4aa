# Both fill, add and compare many megabytes.
optimised = ['optimization=1']

nccl_job = executable('nccl-job', 'job.cpp',
  dependencies: system_deps,
  include_directories: includes,
  override_options: optimised,
)

# The stand-in rewrites x86-64 instructions in the loaded libnccl.
has_nccl_on_cpu = host_machine.cpu_family() == 'x86_64'
if not has_nccl_on_cpu
  subdir_done()
endif

loaded_nccl = static_library('loaded-nccl', 'loaded_nccl.cpp', pic: true)

builtin_plugin = shared_library('nccl-net-builtin', 'builtin.cpp',
  link_with: loaded_nccl,
  dependencies: system_deps,
)

# Preloaded under this soname, so that no other program in this folder takes it for a driver.
staging_driver = shared_module('staging-driver', 'staging_driver.cpp', link_args: '-Wl,-soname,libcuda.so.1')

gpu_stand_in = shared_library('nvidia-ml',
  'collectives.cpp', 'cuda_driver.cpp', 'cuda_runtime.cpp', 'dma_buf.cpp', 'kernel.cpp', 'nccl_tests_checks.cpp',
  'nvml.cpp',
  soversion: 1,
  link_with: loaded_nccl,
  link_args: '-Wl,-Bsymbolic',
  dependencies: system_deps,
  override_options: optimised,
)

nccl_on_cpu = import('fs').copyfile('nccl-on-cpu')
nccl_on_cpu_dir = meson.current_build_dir()

corrupting_plugin = shared_library('nccl-net-corrupting', 'corrupting.cpp',
  include_directories: includes,
  dependencies: system_deps,
)

checking_profiler = shared_library('nccl-profiler-checking', 'profiler.cpp', include_directories: includes)
