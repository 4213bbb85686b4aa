#pragma once

#include "ucx/comm.h"

namespace nccl_ucx::ucx {

class SendComm final : public Comm {
 public:
  // For a connect request that has been accepted. Throws if the session has ended meanwhile.
  static ConnectionHandle open(std::shared_ptr<Worker> worker, const oob::Accept& accept);

  Status send(const Message& message, Request*& request) override;
  Status test(Request& request, bool& done, int* sizes, int* wireSizes) override;

 private:
  using Comm::Comm;

  proto::Sender* sender_ = nullptr;
};

}  // namespace nccl_ucx::ucx
