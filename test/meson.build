# These need no Catch2, so scripts/demo and scripts/gpu-check can use them.
if get_option('tests').allowed()
  test_includes = include_directories('.')
  subdir('support')
  subdir('support/nccl_on_cpu')
  subdir('nccl')
  subdir('support/cuda_driver')
  subdir('support/connectx')
  subdir('support/rccl_on_cpu')
  subdir('rccl')
  subdir('gpu')
  subdir('cli')
  subdir('diagnosis')
  subdir('nccl_tests')
  subdir('layout')
endif

# The wrap is used only with -Dtests=enabled, so a default build never needs the network.
catch2 = dependency('catch2', version: '>=2.13', required: get_option('tests'), include_type: 'system')
if not catch2.found()
  subdir_done()
endif

catch_args = ['-DNCCL_UCX_CATCH_MAJOR=' + catch2.version().split('.')[0]]

# Optimising or instrumenting Catch2 itself would only slow the build.
catch_main = static_library('catch_main', 'support/catch_main.cpp',
  cpp_args: catch_args,
  dependencies: catch2,
  include_directories: test_includes,
  override_options: ['optimization=0', 'debug=false', 'b_sanitize=none'],
)

# Gives "support/catch.h" and main().
catch_dep = declare_dependency(
  compile_args: catch_args,
  dependencies: catch2,
  include_directories: [includes, test_includes],
  link_with: catch_main,
)

# Gives "support/harness.h" too.
harness_dep = declare_dependency(dependencies: [catch_dep, loader_dep], link_with: harness)

subdir('rdma')
subdir('unit')
subdir('codec')
subdir('simulation')
subdir('fuzz')

add_languages('c', native: false)
subdir('contract')
subdir('faults')
subdir('sites')
subdir('mlx5')
