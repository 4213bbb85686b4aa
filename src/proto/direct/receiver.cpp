#include "proto/direct/receiver.h"

namespace nccl_ucx::proto::direct {

Receiver::Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id)
    : proto::Receiver(peer, std::move(rails), id),
      slotWords_(links().size() + kWordsBesideKeys),
      slots_(std::make_unique_for_overwrite<uint64_t[]>(kSlots * slotWords_)) {}

[[gnu::flatten]] Receive* Receiver::receive(std::span<const Target> targets) {
  Receive* const receive = add(targets);
  if (!receive || !isActive()) return receive;
  for (size_t i = 0; i < targets.size(); ++i) {
    Buffer& buffer = receive->all[i];
    expose(buffer);
    const std::span words(&slots_[posted_ % kSlots * slotWords_], slotWords_);
    words[0] = reinterpret_cast<uintptr_t>(buffer.data);
    for (size_t link = 0; link < slotWords_ - kWordsBesideKeys; ++link)
      words[1 + link] = buffer.memory->keys[link].remote;
    Slot(words).seal(buffer.capacity, targets[i].tag, buffer.number, posted_);
    sequences_[buffer.number] = posted_++;
  }
  if (poll()) askToBePolled();
  return receive;
}

// Slots may have been lost with an earlier endpoint, so those that are not known to be read are written
// again.
bool Receiver::poll() {
  if (!isActive()) return false;
  if (std::exchange(endpoint_, controlPath().id()) != endpoint_) wordsWritten_ = read_ * slotWords_;
  const size_t ringWords = kSlots * slotWords_;
  while (const uint64_t due = posted_ * slotWords_ - wordsWritten_) {
    const size_t first = wordsWritten_ % ringWords;
    const Bytes bytes = std::as_bytes(std::span(&slots_[first], std::min(due, ringWords - first)));
    const size_t taken = controlPath().putCopy(bytes, ringAddress_ + first * sizeof(uint64_t), ringKeys_);
    if (taken == 0) return true;
    wordsWritten_ += taken / sizeof(uint64_t);
  }
  return false;
}

[[gnu::flatten]] void Receiver::onRecord(Path& path, const Record& record, Bytes body) {
  if (record.kind != RecordKind::Put) {
    if (record.kind == RecordKind::Open) onOpen(body);
    return proto::Receiver::onRecord(path, record, body);
  }
  if (isActive()) {
    Buffer* buffer = findUnfilled(record.message.index);
    if (!buffer || record.body > 0) rejectRecord();
    read_ = std::max(read_, sequences_[buffer->number] + 1);
    if (admit(*buffer, record)) fill(*buffer, record);
  }
  countRecord(path, record);
}

void Receiver::onOpen(Bytes body) {
  if (!take(body, ringAddress_) || body.size() != links().size() * sizeof(uint64_t)) rejectRecord();
  std::memcpy(ringKeys_.data(), body.data(), body.size());
}

}  // namespace nccl_ucx::proto::direct
