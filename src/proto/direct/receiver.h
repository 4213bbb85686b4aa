#pragma once

#include "proto/connection/receiver.h"
#include "proto/direct/slot.h"

namespace nccl_ucx::proto::direct {

// Writes each buffer's place into the sender's slot ring. The record behind a put names the buffer by its
// number.
class Receiver final : public proto::Receiver {
 public:
  Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id);

  Receive* receive(std::span<const Target> targets) override;
  void onRecord(Path& path, const Record& record, Bytes body) override;
  bool takeWhole(Path& path, const Record& record) override;
  // Writes the slots that are due.
  [[gnu::noinline]] bool poll() override;
  void tick() override {
    if (poll()) askToBePolled();
  }

 private:
  Receive* post(std::span<const Target> targets, size_t slotWords);
  [[gnu::noinline]] Receive* postAny(std::span<const Target> targets) { return post(targets, slotWords_); }
  bool write(size_t count, size_t slotWords);
  void onOpen(Bytes body);

  const size_t slotWords_;
  const std::unique_ptr<uint64_t[]> slots_;  // as they are to be at the sender
  uint64_t ringAddress_ = 0;
  std::array<uint64_t, kMaxRails> ringKeys_{};
  uint32_t endpoint_ = 0;  // that they were written through

  // Running counts of slots.
  uint64_t posted_ = kFirstCount;
  uint64_t read_ = kFirstCount;  // as far as filled buffers show
  uint64_t written_ = kFirstCount;
  std::array<uint64_t, kSlots> sequences_;  // by the buffer's number
};

}  // namespace nccl_ucx::proto::direct
