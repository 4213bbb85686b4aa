#pragma once

#include "ucx/comm.h"

namespace nccl_ucx::ucx {

class SendComm final : public Comm {
 public:
  // For a connect request that has been accepted. Throws if the session has ended meanwhile.
  static ConnectionHandle open(std::shared_ptr<Worker> worker, const oob::Accept& accept,
                               const std::shared_ptr<oob::Channel>& channel);

  Status send(const Message& message, Request*& request) override;
  Status test(Request& request, bool& done, int* sizes) override;

 private:
  using Comm::Comm;

  p2p::Sender* sender_ = nullptr;
};

}  // namespace nccl_ucx::ucx
