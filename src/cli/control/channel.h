#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "cli/host/json.h"

namespace nccl_ucx::cli {

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// JSON values over a stream socket, one on each line. Any thread may send; one at a time receives.
class Channel {
 public:
  // A send fails once the other end has taken nothing for `timeout`.
  Channel(FileDescriptor socket, std::chrono::seconds timeout);

  int descriptor() const { return socket_.get(); }

  // False if the other end is gone or stuck. The next receive then says so too.
  bool send(const Json& value) noexcept;
  // Never waits. Throws once the other end has closed, or if it sends something that is not JSON.
  std::optional<Json> receive();

 private:
  FileDescriptor socket_;
  std::mutex sending_;
  std::string received_;
};

// Returns when one of the descriptors is readable, or at the deadline.
void awaitInput(const std::vector<int>& descriptors, Clock::time_point deadline);

// Forks a process that dies with this one, and connects the two. The pid is 0 in the child.
std::pair<pid_t, FileDescriptor> forkConnected();

// Kills a child if it still runs, and returns its wait status.
int reap(pid_t child);

}  // namespace nccl_ucx::cli
