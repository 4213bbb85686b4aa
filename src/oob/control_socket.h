#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "oob/address.h"
#include "oob/channel.h"

namespace nccl_ucx::oob {

// A plain TCP connection to a peer process. Any thread may send; the poller does the rest.
class ControlSocket final : public Channel {
 public:
  // Starts to connect. `idleTime` is how long it may be idle before the kernel checks on the other end.
  ControlSocket(const Address& peer, int epoll, std::chrono::seconds idleTime);
  ControlSocket(FileDescriptor accepted, int epoll, std::chrono::seconds idleTime);

  void send(const Frame& frame) override;
  void hangUp() override;
  void authenticate() override { authenticated_ = true; }
  bool isAuthenticated() const override { return authenticated_; }
  std::optional<Loss> loss() const override;
  bool isAcknowledged() const override;
  std::chrono::microseconds roundTrip() const override;

  Clock::time_point created() const { return created_; }
  // Whether this end dialled, and has written all that it was given.
  bool mayBeDropped() const;

  // Writes what waits, and returns the frames that have come.
  std::vector<Frame> exchange();
  // Gives up the descriptor, though others may still hold this object.
  void close();

 private:
  void configure(std::chrono::seconds idleTime);
  void write();
  void read(std::vector<Frame>& frames);
  void lose(int code);
  void lose(Loss loss);

  const int epoll_;
  const bool dialled_;
  const Clock::time_point created_ = Clock::now();
  std::atomic<bool> authenticated_ = dialled_;

  mutable std::mutex mutex_;
  FileDescriptor socket_;
  bool connecting_ = dialled_;
  bool awaitsRoom_ = dialled_;
  bool hasReceived_ = false;
  std::string input_;
  std::string output_;
  std::optional<int> writeError_;
  std::optional<Loss> loss_;
};

}  // namespace nccl_ucx::oob
