#include "base/fair_mutex.h"

#include <thread>
#include <vector>

#include "support/catch.h"

namespace nccl_ucx::test {

TEST_CASE("a fair mutex admits one thread at a time, and wakes every waiter", "[fair_mutex]") {
  constexpr int kThreads = 4;
  constexpr int kTurns = 100;
  FairMutex mutex;
  int count = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int turn = 0; turn < kTurns; ++turn) {
        const std::lock_guard lock(mutex);
        const int before = count;
        std::this_thread::sleep_for(std::chrono::microseconds(20));
        count = before + 1;
      }
    });
  }
  threads.clear();
  CHECK(count == kThreads * kTurns);
}

}  // namespace nccl_ucx::test
