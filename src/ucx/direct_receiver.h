#pragma once

#include "ucx/receiver.h"

namespace nccl_ucx::ucx {

// Grants each buffer to the sender as soon as it is posted.
class DirectReceiver final : public Receiver {
 public:
  DirectReceiver(Session& session, Flow& flow, uint32_t number) : Receiver(session, flow, number) {}

 private:
  void post(Buffer& buffer) override { name(buffer); }
  bool announce(const Buffer& buffer) override;
  bool hasOpenGrants() override;
  void releaseResources(bool) override {}
};

}  // namespace nccl_ucx::ucx
