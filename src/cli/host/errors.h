#pragma once

#include <stdexcept>

namespace nccl_ucx::cli {

enum ExitCode { kPassed = 0, kFailed = 1, kBadUsage = 2 };

// A mistake on the command line, as opposed to a fault of the machine.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace nccl_ucx::cli
