# ./run builds the fuzzers, with clang. This only tells clang-tidy and editors how their sources compile.
static_library('fuzz_targets', 'frames.cpp', 'handles.cpp', 'pieces.cpp', 'records.cpp', 'seeds.cpp',
  build_by_default: false,
  include_directories: [includes, test_includes],
  override_options: ['unity=off'],
)
