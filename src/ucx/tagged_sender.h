#pragma once

#include "ucx/sender.h"

namespace nccl_ucx::ucx {

// Sends without waiting for a receive while the credits last, and otherwise offers the message first.
class TaggedSender final : public Sender {
 public:
  TaggedSender(Session& session, Flow& flow, uint32_t number);

  Status send(const Part& part, Request*& request) override;

 private:
  static void onRendezvousDone(void* request, ucs_status_t status, void* send) noexcept;

  void start(Send& send);
  bool onReply(const Record& record, Bytes body) override;
  Output advance(Send& send) override;
  void releaseResources(bool) override {}
  Output startRendezvous(Send& send);

  // Anything larger goes by UCX's rendezvous, which moves it from buffer to buffer.
  const uint32_t largestCopied_;
  uint32_t sequence_ = 0;
};

}  // namespace nccl_ucx::ucx
