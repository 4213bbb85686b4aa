#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "oob/address.h"
#include "oob/channel.h"

namespace nccl_ucx::oob {

// A plain TCP connection to a peer process. Its kernel answers for it, so a stopped peer stays alive.
// Any thread may send; the poller does the rest.
class ControlSocket final : public Channel {
 public:
  // Starts to connect.
  ControlSocket(const Address& peer, int epoll, std::chrono::seconds timeout);
  ControlSocket(FileDescriptor accepted, const Address& peer, int epoll, std::chrono::seconds timeout);

  void send(const Frame& frame) override;
  void authenticate() override { authenticated_ = true; }
  std::optional<Loss> loss() const override;
  bool isAcknowledged() const override;
  uint64_t sentBytes() const override;
  uint64_t acknowledgedBytes() const override;
  std::chrono::microseconds roundTrip() const override;

  const Address& peer() const { return peer_; }
  Clock::time_point created() const { return created_; }
  bool isAuthenticated() const { return authenticated_; }
  bool hasOutput() const;

  // Writes what waits, and returns the frames that have come.
  std::vector<Frame> exchange();
  // Applies the limits that the kernel leaves open.
  void checkTime(Clock::time_point now);
  // Gives up the descriptor, though others may still hold this object.
  void close();

 private:
  void configure();
  void enqueue(const std::string& bytes);
  void write();
  void read(std::vector<Frame>& frames);
  void releaseRequests();
  void lose(int code);
  void lose(Loss loss);

  const Address peer_;
  const int epoll_;
  const std::chrono::seconds timeout_;
  const Clock::time_point created_ = Clock::now();
  std::atomic<bool> authenticated_ = false;

  mutable std::mutex mutex_;
  FileDescriptor socket_;
  bool connecting_ = false;
  bool awaitsRoom_ = false;
  bool awaitsAcknowledgement_ = false;
  std::string input_;
  std::string output_;
  uint64_t sentBytes_ = 0;
  std::deque<std::string> heldRequests_;
  unsigned unansweredRequests_ = 0;
  std::optional<int> writeError_;
  std::optional<Loss> loss_;
};

}  // namespace nccl_ucx::oob
