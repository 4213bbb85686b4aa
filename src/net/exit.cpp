#include "net/exit.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "proto/peer/timers.h"

namespace nccl_ucx::net {
namespace {

struct Exit {
  std::shared_timed_mutex mutex;
  std::atomic<bool> hasBegun = false;
};

// A forked child has none of the threads that held the lock.
Exit& exitState() {
  static Exit* state = [] {
    pthread_atfork(nullptr, nullptr, [] { new (state) Exit; });
    return new Exit;
  }();
  return *state;
}

}  // namespace

ExitLock postponeExit() {
  ExitLock lock(exitState().mutex);
  return exitState().hasBegun ? ExitLock() : std::move(lock);
}

// A close takes a grace at most. If that is not enough, the lock is held by this very thread, in a signal's
// handler.
void beginExit(const std::function<void()>& halt) {
  const std::unique_lock lock(exitState().mutex,
                              std::chrono::system_clock::now() + proto::kGrace + proto::kSuspicion);
  exitState().hasBegun = true;
  halt();
}

}  // namespace nccl_ucx::net
