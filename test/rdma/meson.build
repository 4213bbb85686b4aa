if not has_verbs
  subdir_done()
endif

# Exported, because watch.cpp comes between UCX and libibverbs.
rdma_tests = executable('rdma-tests', 'paths.cpp', 'settings.cpp', 'watch.cpp',
  dependencies: harness_dep,
  link_args: ['-Wl,--export-dynamic-symbol=ibv_*'],
  override_options: ['optimization=0'],
)

if not have_cuda
  subdir_done()
endif

# Optimised, since its own instructions are trapped too, though not counted.
executable('measure', 'instructions.cpp', 'measure.cpp', '../gpu/gpu.cpp',
  dependencies: [cuda_dep, loader_dep],
  include_directories: test_includes,
  link_args: ['-Wl,--export-dynamic-symbol=poll'],
  link_with: harness,
  override_options: ['optimization=1'],
)
