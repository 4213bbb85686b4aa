// Streams for a fault to strike in the middle of.
#pragma once

#include "support/harness.h"

namespace nccl_ucx::test {

// Longer than any case lasts.
inline Plan endlessPlan() {
  return steadyPlan(100000, cappedSize(2 * kMiB), 4);
}

inline void warmUp(Stream& stream) {
  waitUntil("a stream to start", [&] { return stream.advance() || stream.completed() >= 2; });
  EXPECT_OK(stream.result());
}

}  // namespace nccl_ucx::test
