#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace nccl_ucx::test {

// The stand-in runs inside NCCL's calls and threads, where no exception would be caught.
[[noreturn, gnu::format(printf, 1, 2)]] inline void fatal(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::fputs("nccl-on-cpu: ", stderr);
  std::vfprintf(stderr, format, arguments);
  std::fputc('\n', stderr);
  va_end(arguments);
  std::abort();
}

}  // namespace nccl_ucx::test
