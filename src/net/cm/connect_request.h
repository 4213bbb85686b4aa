#pragma once

#include "base/connection.h"
#include "net/cm/router.h"
#include "net/cm/side.h"
#include "proto/session/handshake.h"

namespace nccl_ucx::net::cm {

// Makes a call for one of this process's workers, and checks this host's side if it fails.
class ConnectRequest {
 public:
  ConnectRequest(Side side, const oob::Handle& handle, std::shared_ptr<proto::PeerMonitor> monitor,
                 const Router& router, const Settings& settings);

  uintptr_t context() const { return side_.context; }

  void onAnswer(const oob::Frame& frame) { call_.onAnswer(frame); }
  // Null for "not yet". Throws if the handshake has failed.
  ConnectionHandle advance();

 private:
  void requireCarrier() const;
  void requireUniqueAddress() const;
  [[noreturn]] void fail(Status status, const std::string& reason) const;

  const Side side_;
  const oob::Handle handle_;
  const Router& router_;
  proto::Call call_;
};

}  // namespace nccl_ucx::net::cm
