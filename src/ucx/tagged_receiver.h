#pragma once

#include "ucx/receiver.h"

namespace nccl_ucx::ucx {

// Matches messages and offers to buffers by tag, each in its order of coming.
class TaggedReceiver final : public Receiver {
 public:
  TaggedReceiver(Session& session, Flow& flow, uint32_t number) : Receiver(session, flow, number) {}

 private:
  static void onFetched(void* request, ucs_status_t status, size_t size, void* buffer) noexcept;

  void post(Buffer& buffer) override;
  bool onTagged(const Record& record, Bytes body) override;
  bool onRendezvous(const Record& record, void* descriptor) override;
  bool onMore(Bytes body) override;
  bool announce(const Buffer& buffer) override;
  void onFailure() override;
  void releaseResources(bool keepArrivals) override;

  Buffer* takePosted(int tag);
  bool onMessage(const Record& record, Bytes body);
  bool onOffer(const Record& record, void* descriptor);
  void unstash(Buffer& buffer, const Arrival& arrival);
  void accept(Buffer& buffer, const Record& offer, void* descriptor);
  void release(Arrival& arrival);

  Queue<Buffer> posted_;
  Queue<Arrival> early_;
  Arrival* stashing_ = nullptr;
  uint32_t sequence_ = 0;
  SlotPool<Arrival, kMaxSends> offers_;
};

}  // namespace nccl_ucx::ucx
