#pragma once

#include <mutex>
#include <optional>

#include "base/connection.h"
#include "net/cm/router.h"
#include "net/cm/side.h"

namespace nccl_ucx::net::cm {

// The sending side of a handshake, from the first call of `connect` to the last.
class ConnectRequest {
 public:
  ConnectRequest(Side side, const oob::Handle& handle, oob::Dialer& dialer, const Router& router,
                 Clock::duration peerTimeout)
      : side_(std::move(side)),
        handle_(handle),
        dialer_(dialer),
        router_(router),
        peerTimeout_(peerTimeout) {}

  uintptr_t context() const { return side_.context; }

  // Only keeps the frame, so it never waits for the worker.
  void onAnswer(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);
  // Null for "not yet". Throws if the handshake has failed.
  ConnectionHandle advance();

 private:
  void call(const std::shared_ptr<oob::Channel>& channel);
  bool callElsewhere(const std::optional<oob::Channel::Loss>& loss);
  const oob::Address& dialled() const { return usesSpare_ ? handle_.spare : handle_.address; }
  void requireCarrier() const;
  void requireUniqueAddress() const;
  [[noreturn]] void fail(Status status, const std::string& reason) const;

  const Side side_;
  const oob::Handle handle_;
  oob::Dialer& dialer_;
  const Router& router_;
  const Clock::duration peerTimeout_;
  std::optional<Clock::time_point> deadline_;  // while the calls get nowhere
  Clock::time_point lastCall_;
  unsigned calls_ = 0;
  bool usesSpare_ = false;

  std::mutex mutex_;
  std::shared_ptr<oob::Channel> channel_;
  std::optional<oob::Frame> answer_;
};

}  // namespace nccl_ucx::net::cm
