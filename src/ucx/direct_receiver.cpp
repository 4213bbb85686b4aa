#include "ucx/direct_receiver.h"

namespace nccl_ucx::ucx {

bool DirectReceiver::announce(const Buffer& buffer) {
  Record grant{.kind = RecordKind::Grant,
               .slot = buffer.slot,
               .channel = number(),
               .tag = buffer.tag,
               .total = buffer.capacity};
  const Region* region = buffer.memory->region.get();
  if (!region || !worker().device().canPut) return flow_.append(grant);
  const Placement placement{reinterpret_cast<uintptr_t>(buffer.data), region->number(), region->onGpu()};
  grant.body = sizeof placement + region->packedKey().size();
  oweDelivery();  // the sender's last put is complete only once our NIC has answered
  return flow_.append(grant, bytesOf(placement), region->packedKey());
}

bool DirectReceiver::hasOpenGrants() {
  bool open = false;
  receives_.forEach([&](Receive& receive) {
    for (const Buffer& buffer : receive.buffers()) open |= buffer.state == Buffer::State::Named;
  });
  return open && worker().device().canPut;
}

}  // namespace nccl_ucx::ucx
