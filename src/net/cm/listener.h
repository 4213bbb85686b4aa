#pragma once

#include <mutex>

#include "net/cm/router.h"
#include "net/cm/side.h"
#include "proto/session/handshake.h"
#include "ucx/receive_comm.h"

namespace nccl_ucx::net::cm {

// The receiving side of a handshake. It answers by itself, so that `connect` can finish before `accept`.
// Any thread may call.
class Listener {
 public:
  // The router must outlive it.
  Listener(Side side, const Router& router);

  // These take no lock.
  uintptr_t context() const { return context_; }
  uint64_t workerId() const { return workerId_; }
  const oob::Secret& secret() const { return secret_; }
  bool hasSecret(const oob::Secret& shown) const;

  void answer(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel);
  // Null until the connection is through. Throws if the handshake has failed.
  ConnectionHandle accept();
  // Lets go of the worker, so that a task of that worker can never be its last owner.
  void close();

 private:
  const uintptr_t context_;
  const uint64_t workerId_;
  const oob::Secret secret_;
  const Router& router_;

  std::mutex mutex_;
  Side side_;
  proto::Answer answer_;
  bool isClosed_ = false;
  ucx::ReceiveComm::Handle comm_;
};

}  // namespace nccl_ucx::net::cm
