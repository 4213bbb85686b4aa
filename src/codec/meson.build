codec_sources = files('avx2.cpp', 'avx512.cpp', 'codec.cpp', 'kernels.cpp', 'neon.cpp', 'portable.cpp', 'sampling.cpp')

# Optimised in every build: it would otherwise be slower than any link.
codec_lib = static_library('codec', codec_sources,
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: includes,
  override_options: ['optimization=3'],
  pic: true,
)
