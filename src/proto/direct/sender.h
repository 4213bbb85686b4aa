#pragma once

#include "base/mapping.h"
#include "proto/connection/sender.h"
#include "proto/direct/slot.h"

namespace nccl_ucx::proto::direct {

// Reads a buffer's place from its slot ring, and puts the message there.
class Sender final : public proto::Sender {
 public:
  // Pins the ring, and tells the receiver where it is.
  Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow);

  Send* send(const Message& message) override;
  // Starts the sends whose slots have come.
  bool poll() override;
  void tick() override { poll(); }
  std::shared_ptr<void> exposedMemory() const override { return closeReceived_ ? nullptr : ring_; }

 private:
  struct Ring {
    explicit Ring(size_t size) : memory(size, "cannot make a slot ring") {}

    const Mapping memory;
    std::vector<std::shared_ptr<const Keys>> keys;  // for each link
  };

  Slot slotOf(const Send& send) const { return Slot({send.placement, placementWords_}); }
  bool readNext(const Slot& copy) const {
    return copy.read(slots_ + nextSlot_ % kSlots * placementWords_, nextSlot_);
  }
  [[gnu::noinline]] void match(Send& send);
  void start(Send& send);
  [[gnu::noinline]] void startStriped(Send& send);

  const std::shared_ptr<Ring> ring_;
  uint64_t* const slots_;
  uint64_t nextSlot_ = kFirstCount;
  // Slots that were read on the way to one with another tag, oldest first. No waiting send fits any.
  std::vector<uint64_t> passed_;
};

}  // namespace nccl_ucx::proto::direct
