#pragma once

#include <stdexcept>

namespace nccl_ucx::test {

// A check for code that runs without Catch2 too: the exception fails a case, and is a finding to a fuzzer.
inline void ensure(bool holds, const char* complaint) {
  if (!holds) throw std::logic_error(complaint);
}

}  // namespace nccl_ucx::test
