#pragma once

#include <unistd.h>

#include <cstdint>

#include "base/status.h"

namespace nccl_ucx {

// Fit for secrets, and for names that no other process picks.
inline uint64_t randomNumber() {
  uint64_t number = 0;
  if (getentropy(&number, sizeof number) != 0) throw systemError("cannot get random bytes");
  return number;
}

}  // namespace nccl_ucx
