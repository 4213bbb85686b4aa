#include "proto/direct/receiver.h"

namespace nccl_ucx::proto::direct {

Receiver::Receiver(Peer& peer, std::vector<Rail*> rails, uint32_t id)
    : proto::Receiver(peer, std::move(rails), id),
      slotWords_(links().size() + kWordsBesideKeys),
      slots_(std::make_unique_for_overwrite<uint64_t[]>(kSlots * slotWords_)) {}

// The usual case has a copy of its own, with no loops.
Receive* Receiver::receive(std::span<const Target> targets) {
  return targets.size() == 1 && slotWords_ == kPlainSlotWords ? post(targets.first(1), kPlainSlotWords)
                                                              : postAny(targets);
}

Receive* Receiver::post(std::span<const Target> targets, size_t slotWords) {
  Receive* const receive = add(targets);
  if (!receive || !isActive()) return receive;
  const bool isNext = written_ == posted_ && endpoint_ == controlPath().id();
  for (size_t i = 0; i < targets.size(); ++i) {
    Buffer& buffer = receive->all[i];
    expose(buffer);
    const std::span words(&slots_[posted_ % kSlots * slotWords], slotWords);
    words[0] = reinterpret_cast<uintptr_t>(buffer.data);
    for (size_t link = 0; link < slotWords - kWordsBesideKeys; ++link)
      words[1 + link] = buffer.memory->keys[link].remote;
    Slot(words).seal(buffer.capacity, targets[i].tag, buffer.number, posted_);
    sequences_[buffer.number] = posted_++;
  }
  if (!(targets.size() == 1 && isNext && write(1, slotWords)) && poll()) askToBePolled();
  return receive;
}

bool Receiver::write(size_t count, size_t slotWords) {
  const size_t first = written_ % kSlots * slotWords;
  const Bytes bytes = std::as_bytes(std::span(&slots_[first], count * slotWords));
  if (!controlPath().putCopy(bytes, ringAddress_ + first * sizeof(uint64_t), ringKeys_)) return false;
  written_ += count;
  return true;
}

// Slots may have been lost with an earlier endpoint, so those that are not known to be read are written
// again.
bool Receiver::poll() {
  if (!isActive()) return false;
  if (std::exchange(endpoint_, controlPath().id()) != endpoint_) written_ = read_;
  const uint64_t most = oob::kSmallestSegment / sizeof(uint64_t) / slotWords_;
  while (written_ != posted_) {
    if (!write(std::min({posted_ - written_, kSlots - written_ % kSlots, most}), slotWords_)) return true;
  }
  return false;
}

[[gnu::flatten]] bool Receiver::takeWhole(Path& path, const Record& record) {
  Buffer* buffer = findUnfilled(record.message.index);
  if (!buffer || !isActive() || closeReceived_ || buffer->size != Buffer::kNoSizeYet ||
      record.size > buffer->capacity)
    return false;
  const Record whole{.kind = RecordKind::Put, .size = record.size, .value = record.size};
  buffer->size = whole.size;
  read_ = std::max(read_, sequences_[buffer->number] + 1);
  fill(*buffer, whole);
  countRecord(path, whole);
  return true;
}

void Receiver::onRecord(Path& path, const Record& record, Bytes body) {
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
