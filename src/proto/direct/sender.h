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
  [[gnu::noinline]] bool poll() override;
  // The second ends the sending time of a send that is tested late.
  void tick() override {
    poll();
    isMemoryInUse();
  }
  std::shared_ptr<void> exposedMemory() const override { return closeReceived_ ? nullptr : ring_; }

 private:
  struct Ring {
    explicit Ring(size_t size) : memory(size, "cannot make a slot ring") {}

    const Mapping memory;
    std::vector<std::shared_ptr<const Keys>> keys;  // for each link
  };

  bool readNext(const Slot& copy) const {
    return copy.read(slots_ + nextSlot_ % kSlots * copy.size(), nextSlot_);
  }
  bool putAtOnce(Send& send, const Slot& slot);
  [[gnu::noinline]] void match(Send& send, int32_t tag);
  // Its placement holds its slot.
  [[gnu::noinline]] void start(Send& send);

  const std::shared_ptr<Ring> ring_;
  uint64_t* const slots_;
  const bool isPlain_;  // one link, and one queue pair for a message
  uint64_t nextSlot_ = kFirstCount;
  // Slots that were read on the way to one with another tag, oldest first. No waiting send fits any.
  std::vector<uint64_t> passed_;
};

}  // namespace nccl_ucx::proto::direct
