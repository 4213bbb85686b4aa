gpu_sources = files('rocm.cpp', 'runtime.cpp', 'staged.cpp')
no_cuda_source = files('no_cuda.cpp')

# A library of its own, so that the tests can link the plugin with the other source too.
gpu_lib = static_library('gpu', have_cuda ? 'cuda.cpp' : no_cuda_source,
  dependencies: [cuda_dep, system_deps],
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: includes,
  pic: true,
)
