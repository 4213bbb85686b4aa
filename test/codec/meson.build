# Optimised in every build, since they make and compare many megabytes.
codec_samples = static_library('codec_samples', 'samples.cpp',
  include_directories: [includes, test_includes],
  override_options: ['optimization=2'],
)
codec_samples_dep = declare_dependency(
  include_directories: [includes, test_includes],
  link_with: [codec_lib, codec_samples],
)

executable('codec-bench', 'bench.cpp', dependencies: codec_samples_dep)
executable('exchange', 'exchange.cpp', dependencies: codec_samples_dep)

codec_test = executable('codec-test', 'codec_test.cpp',
  dependencies: [catch_dep, codec_samples_dep],
  override_options: ['optimization=1'],
)
test('codec', codec_test, suite: 'codec', timeout: 120)

# ./other-cpus builds this. The target only tells clang-tidy and editors how it compiles.
static_library('emulated_avx512', 'emulated_avx512.cpp',
  build_by_default: false,
  cpp_args: '-Wno-psabi',
  include_directories: includes,
)
