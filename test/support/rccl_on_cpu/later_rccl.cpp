// The logger of an RCCL that may number its levels as ROCm 7.2 does, which no package here has. Like RCCL, it
// links HIP.

#include <cstdarg>
#include <cstdio>

#include "support/rccl_on_cpu/hip_api.h"
#include "support/rccl_on_cpu/later_rccl.h"

namespace nccl_ucx::test {
namespace {

LaterRccl state;

void logLine(int level, unsigned long flags, const char* file, int line, const char* format, ...) {
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  int device = 0;
  hipGetDevice(&device);  // as RCCL's does; without a call, the linker would drop HIP
  const int nvidias = level - (state.hasErrorLevel ? 1 : 0);
  if (nvidias == NCCL_LOG_WARN) state.lastError = text;
  if (flags != 0) state.print(nvidias, flags, file, line, "%s", text.data());
}

}  // namespace

extern "C" LaterRccl* laterRccl() {
  state.logger = logLine;
  return &state;
}

extern "C" const char* ncclGetLastError(void* /*communicator*/) {
  return state.lastError.data();
}

}  // namespace nccl_ucx::test
